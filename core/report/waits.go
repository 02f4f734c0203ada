package report

import (
	"time"

	"github.com/tacho/tacho/sdk"
)

// divideQueue sets the parts of the queue time, from the prompt that began first. Further choices are skipped, since
// they were held back until their prompt had been admitted.
func (f *Figures) divideQueue(sequences []Sequence) {
	var first *Sequence
	for i := range sequences {
		if s := &sequences[i]; s.Start > 0 && !s.Repeat && (first == nil || s.beganBefore(first)) {
			first = s
		}
	}
	if first == nil {
		return
	}
	t := &first.Timings
	f.Waited, f.Bandwidth = first.Waited, first.Bandwidth
	waited, begun := f.Waited.Swap+f.Waited.Load, first.begun()
	prepare := first.Start - waited
	// If the engine reports its own waits, the rest of the time was the call's way to it. Otherwise a queue may be
	// hidden in that time.
	if own, named := t.Prepare.Get(); named {
		prepare = begun - waited - t.Queue.Or(0) + own
	}
	left := remainder(f.Queue.Or(begun) - waited)
	f.Restore, f.Prefix, f.Busy, f.Prepare = left.take(t.Restore), left.take(t.Prefix), left.take(t.Busy), left.take(sdk.Some(prepare))
}

// beganBefore puts a sequence that was admitted before one that only waited.
func (s *Sequence) beganBefore(other *Sequence) bool {
	if s.Usage.Known() != other.Usage.Known() {
		return s.Usage.Known()
	}
	return s.begun() < other.begun()
}

// remainder is the time of a phase that has not yet been given to one of its parts.
type remainder time.Duration

func (r *remainder) take(part sdk.Opt[time.Duration]) sdk.Opt[time.Duration] {
	d, known := part.Get()
	if !known {
		return part
	}
	d = max(min(d, time.Duration(*r)), 0)
	*r -= remainder(d)
	return sdk.Some(d)
}

// dividePhases sets how much of the prefill and of the decoding went to other requests. overlap is the time during
// which the request was in both phases. An engine sees each sequence as a request, so the time that this request's
// sequences took from each other is left out.
func (f *Figures) dividePhases(sequences []Sequence, overlap time.Duration) {
	var (
		promptWait, others, preempted, batch, share mean
		computing                                   time.Duration
	)
	for i := range sequences {
		s, t := &sequences[i], &sequences[i].Timings
		if !s.Usage.Known() {
			continue
		}
		if computing += t.Recompute.Or(0); s.prefills() {
			promptWait.addPart(t.PrefillWait, t.Prefill.Or(0))
			computing += t.Prefill.Or(0) - t.PrefillWait.Or(0)
		}
		decode := t.Decode.Or(0) - t.Recompute.Or(0)
		others.addPart(t.OthersPrefill, decode)
		preempted.addPart(t.Preempted, decode)
		batch.add(t.BatchSize, float64(max(t.DecodeTokens, 1)))
		share.add(t.BandwidthShare, float64(max(t.DecodeTokens, 1)))
	}
	prefill, decode := f.Prefill.Or(0), f.Decode.Or(0)
	left := remainder(prefill - computing)
	f.PrefillWait = left.take(promptWait.of(prefill, 0))
	left = remainder(decode)
	f.Preempted, f.OthersPrefill = left.take(preempted.of(decode, 0)), left.take(others.of(decode, overlap))
	f.BatchSize, f.BandwidthShare = batch.value(), share.value()
}

// mean is a weighted mean of the values that are known.
type mean struct {
	sum, weight float64
	known       bool
}

func (m *mean) add(value sdk.Opt[float64], weight float64) {
	if x, ok := value.Get(); ok {
		*m = mean{m.sum + x*weight, m.weight + weight, true}
	}
}

// addPart adds the share that a part has of its whole.
func (m *mean) addPart(part sdk.Opt[time.Duration], whole time.Duration) {
	if d, ok := part.Get(); ok {
		*m = mean{m.sum + float64(d), m.weight + float64(whole), true}
	}
}

func (m mean) value() sdk.Opt[float64] {
	if !m.known {
		return sdk.Opt[float64]{}
	}
	return sdk.Some(m.sum / max(m.weight, 1))
}

// of returns the mean share of whole, minus less.
func (m mean) of(whole, less time.Duration) sdk.Opt[time.Duration] {
	if share, ok := m.value().Get(); ok {
		return sdk.Some(time.Duration(share*float64(whole)+0.5) - less)
	}
	return sdk.Opt[time.Duration]{}
}
