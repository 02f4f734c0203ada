package sdk

import "time"

// Event is a [Started], a [Progress], a [Scored] or a [Delta]. A receiver skips a kind that it does not know.
type Event interface{ event() }

// Started says that the engine has admitted the request. Until then it can still be refused.
type Started struct {
	// Prompt is 0 if the engine does not know it yet.
	Prompt int
	Cached Opt[int]
}

// Progress reports on the prefill.
type Progress struct {
	// Processed counts prompt tokens, the cached ones included.
	Processed int
	// Elapsed is the time since the prefill began.
	Elapsed time.Duration
}

// Delta is more of the reply.
type Delta struct {
	// Bytes may begin or end inside a UTF-8 character.
	Bytes []byte
	// Tokens, if the engine knows them, divide up Bytes in order.
	Tokens []Token
	// Reasoning and Calls answer a [Chat]. In one delta, reasoning comes before Bytes and calls after.
	Reasoning string
	Calls     []CallDelta
	// Usage and Timings are the totals so far, if the engine knows them.
	Usage   Usage
	Timings Timings
}

func (Started) event()  {}
func (Progress) event() {}
func (Delta) event()    {}

// Token is one sampled token.
type Token struct {
	// ID is negative, here and in a [Candidate], if the engine does not know it.
	ID int32
	// Len is its share of the delta's bytes: less than its spelling if a stop string begins inside it.
	Len int
	// Control marks a token whose spelling is not for the reader.
	Control bool
	// Logprob and Top are the model's own, before any sampler. They are set if the request asked.
	Logprob float64
	Top     []Candidate
}

// Candidate is a token that the model rated highly.
type Candidate struct {
	ID      int32
	Bytes   []byte
	Logprob float64
}

// Result is how a request ended and what it cost.
type Result struct {
	Finish  Finish
	Usage   Usage
	Timings Timings
}

// Finish says why a reply ended.
type Finish struct {
	Reason FinishReason
	// Stop is the string that matched, with FinishStop.
	Stop string
}

// FinishReason is the kind of ending. The zero value goes with an error.
type FinishReason int

// The ways in which a reply ends.
const (
	// FinishEOS means that the model ended its reply.
	FinishEOS FinishReason = iota + 1
	// FinishStop means that a stop string matched.
	FinishStop
	// FinishLength means that MaxTokens or the end of the context was reached.
	FinishLength
	// FinishCancelled means that the request's context ended.
	FinishCancelled
)

// Usage counts tokens. A prompt has at least one, so the zero Usage means that the engine cannot count.
type Usage struct {
	// Prompt is the whole prompt, and Cached the part of it that was reused.
	Prompt int
	Cached Opt[int]
	// CachedInScope says that the request's own [Request.CacheScope] has sent or received all the cached tokens before.
	// Only an engine with [Info.SharedCache] needs to set it.
	CachedInScope bool
	// Tier is where the cached tokens were.
	Tier Tier
	// Completion counts every token sampled, EOS and those of a stop string included.
	Completion int
	// Reasoning is the part of Completion spent thinking. Tacho counts it itself for a [Prompt].
	Reasoning Opt[int]
	// Drafted counts draft tokens that were proposed, and Accepted those that were kept.
	// Drafts past the end of the reply are neither.
	Drafted, Accepted int
	// AcceptedFrom divides Accepted by [DraftSource], as far as the engine knows.
	AcceptedFrom DraftCounts
	// Recomputed counts tokens that were prefilled again, because the request was preempted and lost its cache.
	Recomputed int
}

// Tier is a place where prefixes are kept. The zero value is unknown, or goes with no cached tokens.
type Tier int

// The tiers.
const (
	// TierLive is the KV cache itself.
	TierLive Tier = iota + 1
	TierRAM
	TierDisk
)

// Known reports whether the engine counted.
func (u Usage) Known() bool { return u.Prompt > 0 }

// Timings are durations on the engine's monotonic clock. Queue, Prefill and Decode follow one another without gaps.
type Timings struct {
	// Queue runs from the call of Generate until the engine starts computing.
	Queue Opt[time.Duration]
	// These are parts of Queue. Prepare is tokenizing, and compiling a grammar. Busy is waiting for a slot or for KV
	// space. Prefix is waiting for another request to compute a common prefix. Restore is bringing a prefix back into
	// the KV cache.
	Prepare, Busy, Prefix, Restore Opt[time.Duration]
	// Prefill runs from there until the first token is sampled.
	Prefill Opt[time.Duration]
	// PrefillWait is the part of Prefill that went to other requests.
	PrefillWait Opt[time.Duration]
	// Decode runs from the first token to the last.
	Decode Opt[time.Duration]
	// Recompute is the part of Decode spent on [Usage.Recomputed].
	Recompute Opt[time.Duration]
	// OthersPrefill is the part of Decode that went to other requests' prompts, and Preempted the part spent paused.
	OthersPrefill, Preempted Opt[time.Duration]
	// BatchSize is the mean number of requests that Decode's steps decoded, this one included.
	BatchSize Opt[float64]
	// BandwidthShare is the fraction of [Info.Bandwidth] that those steps reached. It may exceed 1 if the model fits in
	// the processor's cache.
	BandwidthShare Opt[float64]
	// DraftSaved estimates how much longer Decode would have been without drafts. It is negative if they cost time,
	// by at most Decode.
	DraftSaved Opt[time.Duration]
	// DecodeTokens counts the tokens produced within Decode: Completion − 1, as the first comes from the prefill.
	DecodeTokens int
	// Outside marks durations that were taken by watching another server's stream.
	Outside bool
}
