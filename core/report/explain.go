package report

import (
	"time"

	"github.com/tacho/tacho/sdk"
)

// Cause is why part of a prompt was computed.
type Cause string

// The causes. docs/explain.md defines them.
const (
	FirstSeen Cause = "first_seen"
	Extended  Cause = "extended"
	Changed   Cause = "changed"
	Evicted   Cause = "evicted"
	Reloaded  Cause = "reloaded"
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
	Tier            string   `json:"tier,omitempty"`
	Cause           Cause    `json:"cause"`
	FirstDifference string   `json:"first_difference,omitempty"`
	LostTokens      *int     `json:"lost_tokens,omitempty"`
	LostMS          *float64 `json:"lost_ms,omitempty"`
	LoadMS          float64  `json:"load_ms"`
	RestoreMS       *float64 `json:"restore_ms,omitempty"`
	Drafts
}

var tiers = map[sdk.Tier]string{sdk.TierLive: "live", sdk.TierRAM: "ram", sdk.TierDisk: "disk"}

// Explain describes the miss of the sequence's prompt, whose model took that long to load.
// A miss that was judged without the cached count shows nothing else of the cache.
func (s Sequence) Explain(miss Miss, load time.Duration) *Explain {
	e := &Explain{Cause: miss.Cause, FirstDifference: miss.FirstDifference, LoadMS: milliseconds(load)}
	lost, known := miss.Lost.Get()
	if !known {
		return e
	}
	cached := s.Usage.Cached.Or(0)
	if e.LostTokens, e.RestoreMS = &lost, optionalMS(s.Timings.Restore); cached > 0 {
		e.Tier = tiers[s.Usage.Tier]
	}
	// The lost tokens are among those that were computed, so they took their share of the prefill.
	if prefill, ok := s.Timings.Prefill.Get(); ok {
		e.LostMS = new(milliseconds(time.Duration(float64(prefill) * float64(lost) / float64(max(s.Usage.Prompt-cached, 1)))))
	}
	return e
}
