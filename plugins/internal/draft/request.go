package draft

import (
	"crypto/sha256"

	"github.com/tacho/tacho/plugins/internal/grammar"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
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
	Sources    Sources
}

// Request is the drafting for one reply.
type Request struct {
	reply Reply
	scope scopeKey
	// checked holds the guesses that were last proposed.
	checked []guess
	freeState
	pacedState
}

// Source says where the ith token of the request's draft came from.
func (r *Request) Source(i int) sdk.DraftSource { return r.checked[i].source }

// NewRequest starts the drafting for a reply.
func NewRequest(reply Reply) *Request {
	r := &Request{reply: reply, scope: sha256.Sum256([]byte(reply.Target.Scope.Client))}
	r.prepare(reply)
	return r
}

// guessLimit keeps drafts inside the reply's limit, which the step's own token may reach. It keeps them out of
// the step that ends the prefill, whose time is not decoding time, even when that step has one token.
func (r *Request) guessLimit() int {
	if len(r.reply.Target.Tokens) == r.reply.Target.PromptLen {
		return 0
	}
	return min(r.reply.MaxGuesses, MaxGuesses, r.reply.Room()-1)
}

func tokensOf(guesses []guess) (tokens []int32) {
	for _, g := range guesses {
		tokens = append(tokens, g.token)
	}
	return tokens
}
