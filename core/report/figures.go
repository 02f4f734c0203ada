package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/tacho/tacho/sdk"
)

// Sequence is one engine call of a request.
type Sequence struct {
	// Admitted says that the engine has accepted the call, and Deltas counts the pieces of the reply that it has sent.
	Admitted bool
	Deltas   int
	// These times run from the request's arrival, and are 0 until known. Start is when the engine was called, Output is
	// when its first delta arrived, and End is when it returned. BegunBy is the latest time at which the prefill can
	// have begun, judging by the engine's progress or its admission.
	Start, BegunBy, Output, End time.Duration
	Usage                       sdk.Usage
	Timings                     sdk.Timings
	// Waited is the request's wait for its model, which came before Start. Bandwidth is [sdk.Info.Bandwidth], or 0.
	Waited    ModelWait
	Bandwidth int64
	// Unread counts the prompt tokens that have not been prefilled: not yet, or never if the sequence was cut short.
	Unread int
	// Repeat marks a further choice for a prompt that another sequence has counted.
	Repeat bool
	// Withheld says that the cache hit may be on another caller's prompt, so that only the log and admins get it.
	Withheld bool
	// Shown is the explanation for the client, if it asked.
	Shown *Explain
}

// begun estimates when the prefill began. The engine's queue time leaves out the call's way to the engine, and an
// upstream may report little of its queue or none. So the durations of the phases are subtracted from each time at
// which a message arrived. Every message arrives a little late, so the earliest result is the best.
func (s Sequence) begun() time.Duration {
	prefill := s.Timings.Prefill.Or(0)
	var by sdk.Opt[time.Duration]
	for _, seen := range [...]struct{ after, at time.Duration }{{0, s.BegunBy}, {prefill, s.Output}, {prefill + s.Timings.Decode.Or(0), s.End}} {
		if seen.at > 0 && s.Timings.Prefill.IsSet() {
			by = earliest(by, sdk.Some(seen.at-seen.after))
		}
	}
	return max(s.Start+s.Timings.Queue.Or(0), by.Or(0))
}

// prefills is false for a further choice whose whole prompt was cached. Its first token takes one step, like any other.
func (s Sequence) prefills() bool { return !s.Repeat || s.Usage.Prompt-s.Usage.Cached.Or(0) > 1 }

// firstToken is when the first token was sampled: by the engine's timings, or when the first delta arrived if that is
// sooner.
func (s Sequence) firstToken() (at sdk.Opt[time.Duration]) {
	if s.Output > 0 {
		at = sdk.Some(s.Output)
	}
	if prefill, timed := s.Timings.Prefill.Get(); timed && s.Usage.Completion > 0 {
		at = earliest(at, sdk.Some(s.begun()+prefill))
	}
	return at
}

func earliest(a, b sdk.Opt[time.Duration]) sdk.Opt[time.Duration] {
	if a.IsSet() && b.IsSet() {
		return sdk.Some(min(a.Or(0), b.Or(0)))
	}
	return a.Else(b)
}

// Figures are a whole request's counts and durations. Prompt and Cached count each prompt once. Recomputed counts all
// that was prefilled beyond that, and Prefill includes its time. Queue and FirstToken run from the request's arrival,
// and Prepare includes the server's own work. The parts of Queue may be known even if nothing else is.
type Figures struct {
	// Dropped counts the chat's old messages that were left out to fit the context.
	Dropped int
	sdk.Usage
	sdk.Timings
	FirstToken sdk.Opt[time.Duration]
	Unread     int
	Withheld   bool
	Waited     ModelWait
	Bandwidth  int64
	// Shown is the explanation for the client, which is that of the first sequence.
	Shown *Explain
	// end is when the last sequence returned.
	end time.Duration
}

// WithDuration sets the request's duration to that of its record, so that the reply and the history have the same
// summary.
func (f Figures) WithDuration(d time.Duration) Figures {
	f.end = d
	return f
}

// Combine gives the figures of a request that is complete. If one sequence has no counts, it has none.
func Combine(sequences []Sequence) Figures {
	f := CombinePartial(sequences)
	if slices.ContainsFunc(sequences, func(s Sequence) bool { return !s.Usage.Known() }) {
		return f.uncounted()
	}
	return f
}

// CombinePartial sums the sequences that have counts. A phase lasts as long as any sequence was in it, so sequences
// that ran together count once, and those that ran one after another add up. A figure that one sequence lacks is
// unknown for the whole request.
func CombinePartial(sequences []Sequence) Figures {
	var (
		f                 Figures
		prefill, decode   []interval
		cached, reasoning int
	)
	cacheKnown, reasoningKnown, timed := true, true, true
	for _, s := range sequences {
		f.Shown, f.end = cmp.Or(f.Shown, s.Shown), max(f.end, s.End)
		if f.FirstToken = earliest(f.FirstToken, s.firstToken()); !s.Usage.Known() {
			continue
		}
		reasoning += s.Usage.Reasoning.Or(0)
		reasoningKnown = reasoningKnown && s.Usage.Reasoning.IsSet()
		cacheKnown = cacheKnown && s.Usage.Cached.IsSet()
		timed = timed && s.Timings.Prefill.IsSet() && s.Timings.Decode.IsSet()
		f.Outside = f.Outside || s.Timings.Outside
		f.Completion += s.Usage.Completion
		f.Drafted += s.Usage.Drafted
		f.Accepted += s.Usage.Accepted
		f.AcceptedFrom = addDraftCounts(f.AcceptedFrom, s.Usage.AcceptedFrom)
		f.Recomputed += s.Usage.Recomputed
		f.DecodeTokens += s.Timings.DecodeTokens

		begun := s.begun()
		// A prefill that was timed from outside includes the upstream's queue, so it does not tell when that ended.
		if s.Timings.Queue.IsSet() || s.Timings.Prefill.IsSet() && !s.Timings.Outside {
			f.Queue = earliest(f.Queue, sdk.Some(begun))
		}
		first := begun + s.Timings.Prefill.Or(0)
		// An engine reports how long it recomputed, but not when. It is assumed to be at the end.
		last := first + s.Timings.Decode.Or(0)
		decoded := last - s.Timings.Recompute.Or(0)
		decode, prefill = append(decode, interval{first, decoded}), append(prefill, interval{decoded, last})
		if !s.prefills() {
			continue
		}
		if prefill = append(prefill, interval{begun, first}); s.Repeat {
			f.Recomputed += s.Usage.Prompt - s.Usage.Cached.Or(0) - s.Unread
			continue
		}
		f.Withheld = f.Withheld || s.Withheld
		f.Prompt += s.Usage.Prompt
		f.Unread += s.Unread
		cached += s.Usage.Cached.Or(0)
	}
	if f.divideQueue(sequences); !f.Known() {
		return f.uncounted()
	}
	if f.Cached = sdk.Some(cached); !cacheKnown {
		f.removeCacheCounts()
	}
	if reasoningKnown {
		f.Reasoning = sdk.Some(reasoning)
	}
	if timed {
		f.Prefill, f.Decode = sdk.Some(unionLength(prefill)), sdk.Some(unionLength(decode))
		f.DraftSaved = draftSaved(sequences, f.Decode.Or(0))
		f.dividePhases(sequences, f.Prefill.Or(0)+f.Decode.Or(0)-unionLength(append(prefill, decode...)))
	}
	return f
}

// uncounted keeps only the figures that do not depend on token counts.
func (f Figures) uncounted() Figures {
	return Figures{
		Timings:    sdk.Timings{Prepare: f.Prepare, Busy: f.Busy, Prefix: f.Prefix, Restore: f.Restore},
		FirstToken: f.FirstToken, Withheld: f.Withheld, Waited: f.Waited, Bandwidth: f.Bandwidth, Shown: f.Shown, end: f.end,
	}
}

// removeCacheCounts makes the cached and recomputed counts unknown, so that only the prompt's length remains.
func (f *Figures) removeCacheCounts() { f.Cached, f.Recomputed = sdk.Opt[int]{}, 0 }

type interval struct{ from, to time.Duration }

// unionLength is the length of the intervals' union.
func unionLength(intervals []interval) (total time.Duration) {
	slices.SortFunc(intervals, func(a, b interval) int { return cmp.Compare(a.from, b.from) })
	var reached time.Duration
	for _, i := range intervals {
		total += max(i.to-max(i.from, reached), 0)
		reached = max(reached, i.to)
	}
	return total
}

// firstToken is FirstToken, or an estimate of it for the history's oldest rows, which lack it.
func (f Figures) firstToken() sdk.Opt[time.Duration] {
	if f.FirstToken.IsSet() || f.Completion == 0 || !f.Queue.IsSet() || !f.Prefill.IsSet() {
		return f.FirstToken
	}
	return sdk.Some(f.Queue.Or(0) + f.Prefill.Or(0))
}

// soFar is the `timings` object for the work that was done. It leaves out the prompt tokens that were not prefilled.
func (f Figures) soFar() *Timings {
	f.Prompt -= f.Unread
	return f.derive()
}

// Uncached is the part of the prompt that did not come from the cache.
func (f Figures) Uncached() int { return f.Prompt - f.Cached.Or(0) }

// computed counts each token as often as it was prefilled.
func (f Figures) computed() int { return f.Uncached() + f.Recomputed }
