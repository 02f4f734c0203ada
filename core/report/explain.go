package report

import (
	"math"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/sdk"
)

// Cause is why part of a prompt was computed.
type Cause string

// The causes. docs/reference/explain.md defines them.
const (
	FirstSeen  Cause = "first_seen"
	Extended   Cause = "extended"
	Changed    Cause = "changed"
	Evicted    Cause = "evicted"
	Reloaded   Cause = "reloaded"
	Rerendered Cause = "rerendered"
)

// Miss is what a comparison with earlier prompts found.
type Miss struct {
	Cause           Cause
	FirstDifference string
	// Lost estimates the tokens that a hit would have saved.
	Lost sdk.Opt[int]
}

// Explain is the `explain` object. What is unknown is left out.
type Explain struct {
	Summary string `json:"summary,omitempty"`
	Dropped int    `json:"dropped_messages,omitempty"`

	// These are the parts of queue_ms.
	PrepareMS *float64 `json:"prepare_ms,omitempty"`
	SwapMS    *float64 `json:"swap_ms,omitempty"`
	LoadMS    float64  `json:"load_ms"`
	BusyMS    *float64 `json:"busy_ms,omitempty"`
	PrefixMS  *float64 `json:"prefix_ms,omitempty"`
	RestoreMS *float64 `json:"restore_ms,omitempty"`

	// These explain prompt_ms.
	PromptWaitMS    *float64 `json:"prompt_wait_ms,omitempty"`
	Tier            string   `json:"tier,omitempty"`
	Cause           Cause    `json:"cause,omitempty"`
	FirstDifference string   `json:"first_difference,omitempty"`
	LostTokens      *int     `json:"lost_tokens,omitempty"`
	LostMS          *float64 `json:"lost_ms,omitempty"`

	// These explain predicted_ms.
	OthersPrefillMS *float64 `json:"others_prefill_ms,omitempty"`
	PreemptedMS     *float64 `json:"preempted_ms,omitempty"`
	BatchSize       *float64 `json:"batch_size,omitempty"`
	BandwidthShare  *float64 `json:"bandwidth_share,omitempty"`
	Bandwidth       int64    `json:"bandwidth,omitempty"`
	Drafts
}

var tiers = map[sdk.Tier]string{sdk.TierLive: "live", sdk.TierRAM: "ram", sdk.TierDisk: "disk"}

// Explain describes the cache miss of the sequence's prompt. The waits are added later, from the whole request's
// figures. If the miss was found without the cached count, nothing else of the cache is shown.
func (s Sequence) Explain(miss Miss) *Explain {
	e := &Explain{Cause: miss.Cause, FirstDifference: miss.FirstDifference}
	lost, known := miss.Lost.Get()
	if !known {
		return e
	}
	cached := s.Usage.Cached.Or(0)
	if e.LostTokens = &lost; cached > 0 {
		e.Tier = tiers[s.Usage.Tier]
	}
	// The lost tokens are among those that were computed, so they took their share of that work.
	if prefill, ok := s.Timings.Prefill.Get(); ok {
		own := max(prefill-s.Timings.PrefillWait.Or(0), 0)
		e.LostMS = new(milliseconds(time.Duration(float64(own) * float64(lost) / float64(max(s.Usage.Prompt-cached, 1)))))
	}
	return e
}

// explain adds the request's waits and drafts to what is known of its cache miss, which may be nil.
func (f Figures) explain(miss *Explain) *Explain {
	var e Explain
	if miss != nil {
		e = *miss
	}
	e.PrepareMS, e.SwapMS, e.LoadMS = optionalMS(f.Prepare), new(milliseconds(f.Waited.Swap)), milliseconds(f.Waited.Load)
	e.BusyMS, e.PrefixMS, e.RestoreMS = optionalMS(f.Busy), optionalMS(f.Prefix), optionalMS(f.Restore)
	e.PromptWaitMS, e.OthersPrefillMS, e.PreemptedMS = optionalMS(f.PrefillWait), optionalMS(f.OthersPrefill), optionalMS(f.Preempted)
	e.BatchSize, e.BandwidthShare, e.Bandwidth = rounded(f.BatchSize), rounded(f.BandwidthShare), f.Bandwidth
	e.Dropped, e.Drafts = f.Dropped, Drafts{DraftSources(f.AcceptedFrom), optionalMS(f.DraftSaved)}
	return &e
}

func rounded(o sdk.Opt[float64]) *float64 {
	if x, ok := o.Get(); ok {
		return new(math.Round(x*1e3) / 1e3)
	}
	return nil
}

// withoutCache leaves out the summary, the miss and all that would reveal a cache hit. The hidden waits are added to
// others, so that they cannot be found by subtraction: restore to prepare, and prefix to busy.
func (e Explain) withoutCache() *Explain {
	return &Explain{
		PrepareMS: plus(e.PrepareMS, e.RestoreMS), SwapMS: e.SwapMS, LoadMS: e.LoadMS, BusyMS: plus(e.BusyMS, e.PrefixMS),
		PromptWaitMS: e.PromptWaitMS, OthersPrefillMS: e.OthersPrefillMS, PreemptedMS: e.PreemptedMS,
		BatchSize: e.BatchSize, BandwidthShare: e.BandwidthShare, Bandwidth: e.Bandwidth, Dropped: e.Dropped,
	}
}

// plus adds to a duration, if that is known. The sum is rounded like any duration, or its last digits would reveal that
// it has two terms.
func plus(ms, more *float64) *float64 {
	if ms == nil {
		return nil
	}
	return new(math.Round((*ms+orZero(more))*1e3) / 1e3)
}

func orZero(x *float64) float64 {
	if x == nil {
		return 0
	}
	return *x
}

// waitNames are the waits as the metrics label them. In replies and in the log they end in _ms.
var waitNames = [...]string{"prepare", "swap", "load", "busy", "prefix", "restore", "prompt_wait", "others_prefill", "preempted"}

// waits are in the order of their names, and 0 if unknown.
func (e *Explain) waits() [len(waitNames)]float64 {
	return [...]float64{
		orZero(e.PrepareMS), orZero(e.SwapMS), e.LoadMS, orZero(e.BusyMS), orZero(e.PrefixMS), orZero(e.RestoreMS),
		orZero(e.PromptWaitMS), orZero(e.OthersPrefillMS), orZero(e.PreemptedMS),
	}
}

// appendFields appends the keys and values for the log line, except those that are 0.
func (e *Explain) appendFields(fields []any) []any {
	word := func(key, value string) {
		if value != "" {
			fields = append(fields, key, value)
		}
	}
	number := func(key string, x, scale float64) {
		if x = math.Round(x*scale) / scale; x != 0 {
			fields = append(fields, key, x)
		}
	}
	if e.Dropped > 0 {
		fields = append(fields, "dropped_messages", e.Dropped)
	}
	word("tier", e.Tier)
	word("cause", string(e.Cause))
	if word("first_difference", e.FirstDifference); e.LostTokens != nil && *e.LostTokens > 0 {
		fields = append(fields, "lost_tokens", *e.LostTokens)
		number("lost_ms", orZero(e.LostMS), 10)
	}
	fields = append(fields, e.fields()...)
	number("draft_saved_ms", orZero(e.SavedMS), 10)
	for i, ms := range e.waits() {
		if ms > 0 {
			number(waitNames[i]+"_ms", ms, 10)
		}
	}
	number("batch_size", orZero(e.BatchSize), 10)
	if number("bandwidth_share", orZero(e.BandwidthShare), 100); e.Bandwidth > 0 {
		fields = append(fields, "bandwidth", e.Bandwidth)
	}
	if e.Summary != "" {
		fields = append(fields, "summary", hclog.Quote(e.Summary))
	}
	return fields
}
