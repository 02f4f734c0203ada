// Package report is the one reporting layer. It combines what engines measured into a request's figures,
// and is the only place that derives a rate. It is not public API.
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
	// These run from the request's arrival, and are 0 until known. Start is the call, Output the first of its reply and
	// End its return. BegunBy is the latest that the prefill can have begun, going by its progress or its admission.
	Start, BegunBy, Output, End time.Duration
	Usage                       sdk.Usage
	Timings                     sdk.Timings
	// Waited is the request's wait for its model, which came before Start, and Bandwidth that of [sdk.Info], or 0.
	Waited    ModelWait
	Bandwidth int64
	// Unread counts the prompt tokens that a sequence which was cut short never reached.
	Unread int
	// Repeat marks a further choice for a prompt that another sequence has counted.
	Repeat bool
	// Withheld says that the cache hit may be on another caller's prompt, so that only the log and admins get it.
	Withheld bool
	// Shown is the explanation for the client, if it asked.
	Shown *Explain
}

// begun is when the prefill began. An engine's own queue lacks the way there, and an upstream may tell little of its own
// or none. So the phases are laid back from each moment at which the engine was heard. Every message comes a little late,
// and the earliest result is the nearest.
func (s Sequence) begun() time.Duration {
	prefill := s.Timings.Prefill.Or(0)
	var by sdk.Opt[time.Duration]
	for _, heard := range [...]struct{ after, at time.Duration }{{0, s.BegunBy}, {prefill, s.Output}, {prefill + s.Timings.Decode.Or(0), s.End}} {
		if heard.at > 0 && s.Timings.Prefill.IsSet() {
			by = earliest(by, sdk.Some(heard.at-heard.after))
		}
	}
	return max(s.Start+s.Timings.Queue.Or(0), by.Or(0))
}

// prefills is false for a further choice that needs only the step for its first token, as for any other.
func (s Sequence) prefills() bool { return !s.Repeat || s.Usage.Prompt-s.Usage.Cached.Or(0) > 1 }

// firstToken is when the engine says that it sampled a token, unless its output was here sooner.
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

// Figures are a whole request's counts and durations. Prompt and Cached count each prompt once, and Recomputed all that
// was prefilled beyond that. Prefill includes its time. Queue and FirstToken run from the request's arrival,
// and Prepare includes the server's own work. The parts of the queue may be known though nothing else is.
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
	// Shown is that of the first sequence.
	Shown *Explain
	// end is when the last sequence returned.
	end time.Duration
}

// WithDuration gives the figures the duration of their record, so that the reply's summary is the row's.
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

// CombinePartial sums the sequences that have counts. A phase lasts as long as any sequence was in it, so that sequences
// which ran together count once and those which ran in turn add up. What one sequence does not know is unknown.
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
		// A prefill that was timed from outside has the upstream's queue in it.
		if s.Timings.Queue.IsSet() || s.Timings.Prefill.IsSet() && !s.Timings.Outside {
			f.Queue = earliest(f.Queue, sdk.Some(begun))
		}
		first := begun + s.Timings.Prefill.Or(0)
		// An engine tells how long it recomputed, but not when. It is taken to be at the end.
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
		f.forgetCache()
	}
	if reasoningKnown {
		f.Reasoning = sdk.Some(reasoning)
	}
	if timed {
		f.Prefill, f.Decode = sdk.Some(covered(prefill)), sdk.Some(covered(decode))
		f.DraftSaved = draftSaved(sequences, f.Decode.Or(0))
		f.dividePhases(sequences, f.Prefill.Or(0)+f.Decode.Or(0)-covered(append(prefill, decode...)))
	}
	return f
}

// uncounted keeps what needs no count of tokens.
func (f Figures) uncounted() Figures {
	return Figures{
		Timings:    sdk.Timings{Prepare: f.Prepare, Busy: f.Busy, Prefix: f.Prefix, Restore: f.Restore},
		FirstToken: f.FirstToken, Withheld: f.Withheld, Waited: f.Waited, Bandwidth: f.Bandwidth, Shown: f.Shown, end: f.end,
	}
}

// forgetCache leaves the whole prompt as all that is known of the prefill.
func (f *Figures) forgetCache() { f.Cached, f.Recomputed = sdk.Opt[int]{}, 0 }

type interval struct{ from, to time.Duration }

// covered is the length of the intervals' union.
func covered(intervals []interval) (total time.Duration) {
	slices.SortFunc(intervals, func(a, b interval) int { return cmp.Compare(a.from, b.from) })
	var reached time.Duration
	for _, i := range intervals {
		total += max(i.to-max(i.from, reached), 0)
		reached = max(reached, i.to)
	}
	return total
}

// firstToken is FirstToken, which the history's oldest rows lack.
func (f Figures) firstToken() sdk.Opt[time.Duration] {
	if f.FirstToken.IsSet() || f.Completion == 0 || !f.Queue.IsSet() || !f.Prefill.IsSet() {
		return f.FirstToken
	}
	return sdk.Some(f.Queue.Or(0) + f.Prefill.Or(0))
}

// soFar is the `timings` of the work that was done, which leaves out what was never read of the prompt.
func (f Figures) soFar() *Timings {
	f.Prompt -= f.Unread
	return f.derive()
}

// Uncached is the part of the prompt that did not come from the cache.
func (f Figures) Uncached() int { return f.Prompt - f.Cached.Or(0) }

// computed counts each token as often as it was prefilled.
func (f Figures) computed() int { return f.Uncached() + f.Recomputed }
