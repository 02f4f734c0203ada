package report

import (
	"time"

	"github.com/tacho/tacho/sdk"
)

// Timings is the `timings` object of every API, with llama-server's keys. Nil is unknown, and left out.
type Timings struct {
	CacheN              *int     `json:"cache_n,omitempty"`
	PromptN             int      `json:"prompt_n"`
	RecomputedN         int      `json:"recomputed_n,omitempty"`
	PromptMS            *float64 `json:"prompt_ms,omitempty"`
	PromptPerTokenMS    *float64 `json:"prompt_per_token_ms,omitempty"`
	PromptPerSecond     *float64 `json:"prompt_per_second,omitempty"`
	PredictedN          int      `json:"predicted_n"`
	PredictedMS         *float64 `json:"predicted_ms,omitempty"`
	PredictedPerTokenMS *float64 `json:"predicted_per_token_ms,omitempty"`
	PredictedPerSecond  *float64 `json:"predicted_per_second,omitempty"`
	DraftN              *int     `json:"draft_n,omitempty"`
	DraftNAccepted      *int     `json:"draft_n_accepted,omitempty"`
	QueueMS             *float64 `json:"queue_ms,omitempty"`
	// Source is "proxy" if the durations were taken from outside the server that computed.
	Source string `json:"source,omitempty"`
}

// Report derives the `timings` object, which is nil without the counts.
func (f Figures) Report() *Timings {
	if !f.Known() {
		return nil
	}
	return f.derive()
}

func (f Figures) derive() *Timings {
	t := &Timings{
		PromptN: f.computed(), RecomputedN: f.Recomputed, PredictedN: f.Completion,
		QueueMS: optionalMS(f.Queue), PromptMS: optionalMS(f.Prefill), PredictedMS: optionalMS(f.Decode),
	}
	// Without the cached count there is no telling how many tokens the prefill computed.
	if cached, ok := f.Cached.Get(); ok {
		t.CacheN = &cached
		t.PromptPerTokenMS, t.PromptPerSecond = rates(t.PromptN, t.PromptMS)
	}
	t.PredictedPerTokenMS, t.PredictedPerSecond = rates(f.DecodeTokens, t.PredictedMS)
	if f.Drafted > 0 {
		t.DraftN, t.DraftNAccepted = &f.Drafted, &f.Accepted
	}
	if f.Outside && f.Prefill.IsSet() {
		t.Source = "proxy"
	}
	return t
}

// UsageExtras are tabbyAPI's keys in `usage`, for the clients that keep nothing else. Times are in seconds.
type UsageExtras struct {
	DraftTokens            *int     `json:"draft_tokens,omitempty"`
	DraftTokensAccepted    *int     `json:"draft_tokens_accepted,omitempty"`
	PromptTime             *float64 `json:"prompt_time,omitempty"`
	CompletionTime         *float64 `json:"completion_time,omitempty"`
	TotalTime              float64  `json:"total_time"`
	PromptTokensPerSec     *float64 `json:"prompt_tokens_per_sec,omitempty"`
	CompletionTokensPerSec *float64 `json:"completion_tokens_per_sec,omitempty"`
}

// Extras derives the extra keys of `usage`, for a request that took that long from its arrival.
func (f Figures) Extras(total time.Duration) UsageExtras {
	t := f.derive()
	extras := UsageExtras{
		DraftTokens: t.DraftN, DraftTokensAccepted: t.DraftNAccepted, TotalTime: seconds(total),
		PromptTokensPerSec: t.PromptPerSecond, CompletionTokensPerSec: t.PredictedPerSecond,
	}
	if f.Prefill.IsSet() {
		extras.PromptTime, extras.CompletionTime = new(seconds(f.Prefill.Or(0))), new(seconds(f.Decode.Or(0)))
	}
	return extras
}

// Progress is the `prompt_progress` object. Processed includes the cache.
type Progress struct {
	Total     int     `json:"total"`
	Cache     *int    `json:"cache,omitempty"`
	Processed int     `json:"processed"`
	TimeMS    float64 `json:"time_ms"`
}

// Progress describes the prefill of the prompt that the figures count.
func (f Figures) Progress(p sdk.Progress) *Progress {
	return &Progress{Total: f.Prompt, Cache: f.derive().CacheN, Processed: p.Processed, TimeMS: milliseconds(p.Elapsed)}
}

func rates(tokens int, ms *float64) (perTokenMS, perSecond *float64) {
	switch {
	case ms == nil:
		return nil, nil
	case tokens == 0 || *ms == 0:
		return new(0.0), new(0.0)
	}
	return new(*ms / float64(tokens)), new(1000 * float64(tokens) / *ms)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e3 }

func seconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e6 }

func optionalMS(o sdk.Opt[time.Duration]) *float64 {
	if d, ok := o.Get(); ok {
		return new(milliseconds(d))
	}
	return nil
}
