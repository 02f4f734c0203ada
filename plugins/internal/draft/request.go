package draft

import (
	"github.com/tacho/tacho/plugins/internal/grammar"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sample"
)

// MaxGuesses is the most for one request in one step.
const MaxGuesses = 31

// Reply is what drafting needs to know of the request that it guesses for.
type Reply struct {
	// Target is the request in the target model's cache. Drafting only reads it.
	Target  *kvcache.Request
	Sampler *sample.Sampler
	// Guide is nil if the sampler alone picks the tokens.
	Guide *grammar.Guide
	// Room is the number of tokens that the reply may still take.
	Room func() int
	// MaxGuesses is the request's own limit.
	MaxGuesses int
	// Lookup, if set, is a source of guesses.
	Lookup *Lookup
}

// Request is the drafting for one reply. Each step's guesses come from the lookup or from the draft model.
type Request struct {
	reply Reply
	// looked holds the lookup's guesses for this step, and modelled the draft model's.
	looked, modelled []guess

	// The rest is for the draft model.
	confidence *confidence
	agreement  odds
	cached     kvcache.Request
}

// NewRequest starts the drafting for a reply.
func NewRequest(reply Reply) *Request { return &Request{reply: reply} }

// guessLimit keeps drafts inside the reply's limit, which the step's own token may reach. It keeps them out of
// the step that ends the prefill, whose time is not decoding time, even when that step has one token.
func (r *Request) guessLimit() int {
	if len(r.reply.Target.Tokens) == r.reply.Target.PromptLen {
		return 0
	}
	return min(r.reply.MaxGuesses, MaxGuesses, r.reply.Room()-1)
}

// look takes the lookup's guesses, as far as the reply could follow them.
func (r *Request) look() {
	if r.reply.Lookup == nil {
		return
	}
	if r.looked = r.reply.Lookup.propose(r.reply.Target.Tokens, r.guessLimit()); r.reply.Guide != nil {
		r.looked = r.looked[:r.reply.Guide.Allowed(tokensOf(r.looked))]
	}
}

// pick samples from the draft model's logits, for the token after its earlier guesses.
func (r *Request) pick(row *sample.Row, history []int32) (id int32, ok bool, err error) {
	if r.reply.Guide == nil {
		return r.reply.Sampler.PickFrom(row, history)
	}
	return r.reply.Guide.Guess(row, history, tokensOf(r.modelled))
}

func tokensOf(guesses []guess) (tokens []int32) {
	for _, g := range guesses {
		tokens = append(tokens, g.token)
	}
	return tokens
}
