package kvcache

import (
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/sdk"
)

// Scope is what two sequences must have in common, beyond their content, to share a prefix.
type Scope struct{ Client, Adapters string }

// Request is one request's sequence in the cache. It runs from its admission until its release, and may then be
// admitted again.
type Request struct {
	// The tokens are the prompt and then the reply so far.
	prefix.Content
	PromptLen int
	// Stable, unless it is 0, is how much of the prompt the next request will repeat. That one may overwrite the rest.
	Stable int
	Scope  Scope
	// Reusable is how many of the tokens may come from the cache. The rest must be computed for their logits, which the
	// cache does not keep.
	Reusable int
	Arrived  time.Time

	// slot is set while the request runs.
	slot     *slot
	restored Hit
	// checkpoints are those yet to be taken, in order.
	checkpoints []checkpoint
	// divergence is where the prompt first differs from the closest cached sequence. continues says that this is at
	// that sequence's end, or well into its reply.
	divergence int
	continues  bool
}

// Hit says where a request's cached tokens were, and how long it took to bring them back.
type Hit struct {
	Tier sdk.Tier
	Took time.Duration
}

// Running reports whether the request holds one of the model's sequences. Seq, Computed, Pending and Append may be
// called only while it does.
func (r *Request) Running() bool { return r.slot != nil }

// Seq is the request's sequence.
func (r *Request) Seq() Seq { return r.slot.seq }

// Computed returns the tokens that are in the KV cache.
func (r *Request) Computed() []int32 { return r.slot.Tokens }

// Pending is what the model has yet to compute: one token while decoding, more in prefill.
func (r *Request) Pending() []int32 { return r.Tokens[len(r.slot.Tokens):] }

// Append records tokens that the model has added to the sequence.
func (r *Request) Append(tokens []int32) { r.slot.Tokens = append(r.slot.Tokens, tokens...) }

// CanReuse is how many tokens r could take from other, once other has computed them.
func (r *Request) CanReuse(other *Request) int { return r.shared(other.Scope, other.Content) }

func (r *Request) shared(scope Scope, content prefix.Content) int {
	if scope != r.Scope {
		return 0
	}
	return content.Common(r.reusable())
}

func (r *Request) reusable() prefix.Content {
	return prefix.Content{Tokens: r.Tokens[:r.Reusable], Tiles: r.Tiles}
}
