package server

import (
	"time"

	"github.com/tacho/tacho/sdk"
)

// usage is what the upstream has counted so far.
func (r *reply) usage() sdk.Usage {
	u := r.figures.counts()
	if r.figures.progress.Exists() && u.Completion == 0 && r.finish == "" {
		// Until the first token, its timings count only the part of the prompt that is done.
		u = sdk.Usage{Prompt: count(r.figures.progress, "total").Or(0)}
		u.Cached = atMost(count(r.figures.progress, "cache"), u.Prompt)
	}
	return u
}

// timings are the upstream's own if it reported them, and otherwise measured from its stream.
func (r *reply) timings(u sdk.Usage) (t sdk.Timings) {
	own, told := r.figures.durations(u.Completion)
	if !told && u.Completion == 0 && r.figures.progress.Exists() {
		own = sdk.Timings{Prefill: duration(r.figures.progress, "time_ms", time.Millisecond), Decode: sdk.Some(time.Duration(0))}
		told = own.Prefill.IsSet()
	}
	switch {
	case told && u.Known():
		return own
	// Output that came in one piece shows nothing of when it was made.
	case r.outputs > 1:
		last := r.finished
		if last.IsZero() {
			last = r.latest
		}
		return sdk.Timings{
			Prefill: sdk.Some(r.first.Sub(r.sent)), Decode: sdk.Some(max(last.Sub(r.first), 0)),
			DecodeTokens: max(u.Completion-1, 0), Outside: true,
		}
	}
	return t
}

// soFar returns the usage and timings of a reply that may not be complete.
func (r *reply) soFar() sdk.Result {
	u := r.usage()
	if r.request.MaxTokens == sdk.Some(0) {
		u = sdk.Usage{Prompt: u.Prompt, Cached: u.Cached}
	}
	return sdk.Result{Usage: u, Timings: r.timings(u)}
}
