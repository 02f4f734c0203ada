package draft

import (
	"crypto/sha256"

	"github.com/tacho/tacho/plugins/internal/grammar"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

// MaxDraftTokens is the most draft tokens for one request in one step.
const MaxDraftTokens = 31

// Reply is what drafting needs to know about the request that it drafts for.
type Reply struct {
	// Target is the request in the target model's cache. Drafting only reads it.
	Target  *kvcache.Request
	Sampler *sample.Sampler
	// Guide is nil if the sampler alone picks the tokens.
	Guide *grammar.Guide
	// Room is the number of tokens that the reply may still take.
	Room func() int
	// MaxDraft is the request's own limit on draft tokens in a step.
	MaxDraft int
	Sources  Sources
}

// Request is the drafting for one reply.
type Request struct {
	reply Reply
	scope scopeKey
	// proposed holds the draft that [Planner.Propose] last returned.
	proposed []draftToken
	modelFreeState
	networkState
}

// Source says where the ith token of the request's draft came from.
func (r *Request) Source(i int) sdk.DraftSource { return r.proposed[i].source }

// NewRequest starts the drafting for a reply.
func NewRequest(reply Reply) *Request {
	r := &Request{reply: reply, scope: sha256.Sum256([]byte(reply.Target.Scope.Client))}
	r.prepare(reply)
	return r
}

// draftLimit is the longest draft that fits the reply's limit, with the token that the step yields anyway. It is 0 for
// the step that ends the prefill, even if that has one token, since its time does not count as decoding.
func (r *Request) draftLimit() int {
	if len(r.reply.Target.Tokens) == r.reply.Target.PromptLen {
		return 0
	}
	return min(r.reply.MaxDraft, MaxDraftTokens, r.reply.Room()-1)
}

func tokensOf(draft []draftToken) (tokens []int32) {
	for _, g := range draft {
		tokens = append(tokens, g.token)
	}
	return tokens
}
