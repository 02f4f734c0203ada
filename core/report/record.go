package report

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/sdk"
)

// Record is all that is known of a request once it has ended.
type Record struct {
	ID, API, Key string
	Priority     sdk.Priority
	Arrived      time.Time
	// Model is a configured name, or empty if the request named none that exists.
	Model string
	Figures
	// Duration runs from the request's arrival.
	Duration time.Duration
	// Explain is nil if the request was refused before it joined a model's queue.
	Explain *Explain
	Err     error
	// Failure is Err in words that hold none of the client's text, for the history.
	Failure Failure
}

// ErrRateLimited is in the chain of an error that refuses a request for one of its key's limits.
var ErrRateLimited = errors.New("rate limited")

var outcomes = map[sdk.ErrorKind]string{
	sdk.Internal: "internal", sdk.Invalid: "invalid", sdk.ContextLength: "context_length", sdk.Unsupported: "unsupported",
	sdk.Overloaded: "overloaded", sdk.Unavailable: "unavailable", sdk.Crashed: "crashed",
}

// Outcomes lists all that [Record.Outcome] can be.
func Outcomes() []string {
	return append([]string{"ok", "cancelled", "rate_limited"}, slices.Sorted(maps.Values(outcomes))...)
}

// Outcome is "ok", "cancelled" or the kind of error.
func (r Record) Outcome() string {
	switch {
	case r.Err == nil:
		return "ok"
	case errors.Is(r.Err, context.Canceled):
		return "cancelled"
	case errors.Is(r.Err, ErrRateLimited):
		return "rate_limited"
	}
	return outcomes[sdk.AsError(r.Err).Kind]
}

// Reporter sends each record to the log, the metrics and the history.
type Reporter struct {
	Log     hclog.Logger
	Metrics *Metrics
	// Keep, if set, gets each record. It must not block.
	Keep func(Record)
	// HideCache keeps cache hits from clients. The log and admins still get them.
	HideCache atomic.Bool

	mu      sync.Mutex
	flights map[*Flight]bool
}

// ForClient returns the figures that a reply may show.
func (r *Reporter) ForClient(f Figures) Figures {
	hidden := f.Withheld || r.HideCache.Load()
	if hidden {
		f.removeCacheCounts()
	}
	if miss := f.Shown; miss != nil {
		if f.Shown = f.explain(miss); hidden {
			// This miss was found without the cached count, so it is safe to show.
			f.Shown = f.Shown.withoutCache()
			f.Shown.Cause, f.Shown.FirstDifference = miss.Cause, miss.FirstDifference
		}
		f.Shown.Summary = summarize(f.Shown, f, f.end, "")
	}
	return f
}

// Deny logs and counts a request that was refused for its key, Host or Origin. It gets no record, or anyone could push
// the real records out of the history.
func (r *Reporter) Deny(id, api, from string, why error) {
	r.Metrics.denied.Inc()
	r.Log.Warn("denied", "id", id, "api", api, "from", from, "error", hclog.Quote(why.Error()))
}

// Finish publishes a record, and returns how long its request took. For a request that has a [Flight], call
// [Flight.Finish] instead.
func (r *Reporter) Finish(record Record) time.Duration {
	// A flight's record already has the duration that its waits were measured against.
	record.Duration, record.Failure = cmp.Or(record.Duration, time.Since(record.Arrived)), failureOf(record)
	// A request that failed before it ran gets no summary: its error says more, and advice about its wait would
	// mislead.
	if e := record.Explain; e != nil && (record.Known() || record.Err == nil || record.Outcome() == "cancelled") {
		e.Summary = summarize(e, record.Figures, record.Duration, "")
	}
	r.Metrics.observe(record)
	if r.Keep != nil {
		r.Keep(record)
	}
	fields := append(make([]any, 0, 64), "id", record.ID, "api", record.API, "model", record.Model, "outcome", record.Outcome())
	if record.Key != "" {
		fields = append(fields, "key", record.Key)
	}
	if record.Priority != sdk.PriorityNormal {
		fields = append(fields, "priority", record.Priority.String())
	}
	fields = appendFigures(fields, record)
	level := hclog.Info
	if record.Err != nil {
		// The message may repeat what the client sent.
		fields = append(fields, "error", hclog.Quote(record.Err.Error()))
		if record.Outcome() != "cancelled" {
			level = hclog.Warn
		}
	}
	r.Log.Log(level, "request", fields...)
	return record.Duration
}

func appendFigures(fields []any, r Record) []any {
	count := func(key string, n *int) {
		if n != nil {
			fields = append(fields, key, *n)
		}
	}
	measure := func(key string, x *float64) {
		if x != nil {
			fields = append(fields, key, math.Round(*x*10)/10)
		}
	}
	if r.Known() {
		t := r.soFar()
		count("prompt_tokens", &r.Prompt)
		count("cache_n", t.CacheN)
		count("prompt_n", &t.PromptN)
		if t.RecomputedN > 0 {
			count("recomputed_n", &t.RecomputedN)
		}
		count("predicted_n", &t.PredictedN)
		if n, ok := r.Reasoning.Get(); ok {
			count("reasoning_n", &n)
		}
		count("draft_n", t.DraftN)
		count("draft_n_accepted", t.DraftNAccepted)
		measure("queue_ms", t.QueueMS)
		measure("prompt_ms", t.PromptMS)
		measure("predicted_ms", t.PredictedMS)
		measure("prompt_per_second", t.PromptPerSecond)
		measure("predicted_per_second", t.PredictedPerSecond)
		if t.Source != "" {
			fields = append(fields, "source", t.Source)
		}
	}
	measure("duration_ms", new(milliseconds(r.Duration)))
	if r.Explain != nil {
		fields = r.Explain.appendFields(fields)
	}
	return fields
}
