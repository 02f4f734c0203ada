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
	// Start is the time from the request's arrival to the call, and End to its return, or 0 before that.
	Start, End time.Duration
	Usage      sdk.Usage
	Timings    sdk.Timings
	// Unread counts the prompt tokens that a sequence which was cut short never reached.
	Unread int
	// Repeat marks a further choice for a prompt that another sequence has counted.
	Repeat bool
	// Shown is the explanation for the client, if it asked.
	Shown *Explain
}

// maxTransit is how long a result may take to get here from its engine.
const maxTransit = 50 * time.Millisecond

// begun is when the prefill began. An upstream may tell none of its queue, or only a part: its phases are then laid
// back from the end, or sequences that ran in turn would seem to have run together.
func (s Sequence) begun() time.Duration {
	told := s.Start + s.Timings.Queue.Or(0)
	latest := s.End - s.Timings.Prefill.Or(0) - s.Timings.Decode.Or(0)
	if s.Timings.Queue.IsSet() && latest-told < maxTransit {
		return told
	}
	return max(told, latest)
}

// Figures are a whole request's counts and durations. Queue runs from its arrival.
type Figures struct {
	sdk.Usage
	sdk.Timings
	Unread int
	// Shown is that of the first sequence.
	Shown *Explain
}

// Combine sums the counts. A phase lasts as long as any sequence was in it, so that sequences which ran
// together count once and those which ran in turn add up. What one sequence does not know is unknown.
func Combine(sequences []Sequence) Figures {
	var (
		f               Figures
		prefill, decode []interval
		cached          int
		cacheKnown      = len(sequences) > 0
		timed           = len(sequences) > 0
		reasoning       int
		reasoningKnown  = len(sequences) > 0
	)
	for _, s := range sequences {
		if !s.Usage.Known() {
			return Figures{}
		}
		reasoning += s.Usage.Reasoning.Or(0)
		reasoningKnown = reasoningKnown && s.Usage.Reasoning.IsSet()
		f.Outside = f.Outside || s.Timings.Outside
		f.Completion += s.Usage.Completion
		f.Drafted += s.Usage.Drafted
		f.Accepted += s.Usage.Accepted
		f.DecodeTokens += s.Timings.DecodeTokens
		begun := s.begun()
		first := begun + s.Timings.Prefill.Or(0)
		decode = append(decode, interval{first, first + s.Timings.Decode.Or(0)})
		timed = timed && s.Timings.Prefill.IsSet() && s.Timings.Decode.IsSet()
		// A further choice computes the prompt's last token beside the first one's decoding. More is prefill.
		if !s.Repeat || s.Usage.Prompt-s.Usage.Cached.Or(0) > 1 {
			prefill = append(prefill, interval{begun, first})
		}
		if s.Repeat {
			continue
		}
		f.Shown = cmp.Or(f.Shown, s.Shown)
		f.Prompt += s.Usage.Prompt
		f.Unread += s.Unread
		cached += s.Usage.Cached.Or(0)
		cacheKnown = cacheKnown && s.Usage.Cached.IsSet()
		if queue, known := s.Timings.Queue.Get(); known {
			f.Queue = sdk.Some(min(s.Start+queue, f.Queue.Or(s.Start+queue)))
		}
	}
	if cacheKnown {
		f.Cached = sdk.Some(cached)
	}
	if reasoningKnown {
		f.Reasoning = sdk.Some(reasoning)
	}
	if timed {
		f.Prefill, f.Decode = sdk.Some(covered(prefill)), sdk.Some(covered(decode))
	}
	return f
}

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

// firstToken is the time from arrival until a token was sampled.
func (f Figures) firstToken() sdk.Opt[time.Duration] {
	if f.Completion == 0 || !f.Queue.IsSet() || !f.Prefill.IsSet() {
		return sdk.Opt[time.Duration]{}
	}
	return sdk.Some(f.Queue.Or(0) + f.Prefill.Or(0))
}

// soFar is the `timings` of the work that was done, which leaves out what was never read of the prompt.
func (f Figures) soFar() *Timings {
	f.Prompt -= f.Unread
	return f.derive()
}

// Computed is the part of the prompt that did not come from the cache.
func (f Figures) Computed() int { return f.Prompt - f.Cached.Or(0) }
