package report

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tacho/tacho/sdk"
)

// Phase is what a request in flight is doing, or waiting for.
type Phase string

// The phases, in their order.
const (
	Swapping   Phase = "swap"
	Loading    Phase = "load"
	Queued     Phase = "queue"
	Prefilling Phase = "prefill"
	Decoding   Phase = "decode"
)

// Flight is a request that has found its model and has not yet ended. It is the one place where the server keeps a
// request's usage so far: the reply, the key's token budget, the list of live requests and the final record all read
// it from here. It is safe for concurrent use.
type Flight struct {
	reporter *Reporter
	record   Record
	clock    *ModelClock

	mu        sync.Mutex
	phase     Phase
	sequences []Sequence
	totals    Totals
}

// Totals sums the admitted sequences of a request in flight. Unlike [Figures] it is cheap enough to read at each token.
type Totals struct {
	// Admitted counts the sequences, and Uncounted those of them for which the engine has given no token counts.
	Admitted, Uncounted int
	// Prompt counts each prompt once, cached tokens included. In Completion, a delta with no counts is one token.
	Prompt, Completion int
}

// add adds a sequence if sign is 1, and takes it out if sign is −1.
func (t *Totals) add(s *Sequence, sign int) {
	if !s.Admitted {
		return
	}
	t.Admitted += sign
	t.Completion += sign * cmp.Or(s.Usage.Completion, s.Deltas)
	if !s.Usage.Known() {
		t.Uncounted += sign
	}
	if !s.Repeat {
		t.Prompt += sign * s.Usage.Prompt
	}
}

// Begin starts tracking the request that the record names. clock times its wait for the model. The caller must call
// [Flight.Finish].
func (r *Reporter) Begin(record Record, clock *ModelClock) *Flight {
	f := &Flight{reporter: r, record: record, clock: clock, phase: Queued}
	r.mu.Lock()
	if r.flights == nil {
		r.flights = map[*Flight]bool{}
	}
	r.flights[f] = true
	r.mu.Unlock()
	r.Metrics.inFlight(record.Model, 1, 0)
	return f
}

// Reset gives the request that many empty sequences, for a new attempt.
func (f *Flight) Reset(sequences int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sequences, f.totals = make([]Sequence, sequences), Totals{}
}

// Update changes one sequence. change runs under the flight's lock, so it must not call the flight or keep the pointer.
func (f *Flight) Update(index int, change func(*Sequence)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &f.sequences[index]
	f.totals.add(s, -1)
	change(s)
	f.totals.add(s, 1)
	if !s.Admitted {
		return
	}
	if f.phase == Queued {
		f.phase = Prefilling
		f.reporter.Metrics.inFlight(f.record.Model, -1, 1)
	}
	// An upstream's output may come with no counts.
	if s.Usage.Completion > 0 || s.Output > 0 {
		f.phase = Decoding
	}
}

// Sequence returns a copy of one sequence.
func (f *Flight) Sequence(index int) Sequence {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sequences[index]
}

// Sequences returns a copy of all the sequences.
func (f *Flight) Sequences() []Sequence {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.sequences)
}

// Totals returns the request's token counts so far.
func (f *Flight) Totals() Totals {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.totals
}

// recordOf is the request's record with those figures, and with its cache miss if that is known.
func (f *Flight) recordOf(figures Figures, miss *Explain) (_ Record, waiting Phase) {
	record := f.record
	figures.Waited, waiting = f.clock.Read()
	record.Duration = time.Since(record.Arrived)
	if !figures.Prepare.IsSet() {
		// No engine has had the request.
		figures.Prepare = sdk.Some(record.Duration - figures.Waited.Swap - figures.Waited.Load)
	}
	record.Figures, record.Explain = figures, figures.explain(miss)
	return record, waiting
}

// Finish reports the request, and returns how long it took. Nothing may update it afterwards.
func (f *Flight) Finish(figures Figures, miss *Explain, err error) time.Duration {
	record, _ := f.recordOf(figures, miss)
	record.Err = err
	took := f.reporter.Finish(record)
	f.reporter.mu.Lock()
	delete(f.reporter.flights, f)
	f.reporter.mu.Unlock()
	if f.phase != Queued {
		f.reporter.Metrics.inFlight(record.Model, 0, -1)
	} else {
		f.reporter.Metrics.inFlight(record.Model, -1, 0)
	}
	return took
}

// Live is a request in flight, with its figures so far.
type Live struct {
	Record
	Phase Phase
}

// Live lists the requests in flight, the oldest first.
func (r *Reporter) Live() (all []Live) {
	r.mu.Lock()
	flights := slices.Collect(maps.Keys(r.flights))
	r.mu.Unlock()
	for _, f := range flights {
		all = append(all, f.live())
	}
	slices.SortFunc(all, func(a, b Live) int { return cmp.Or(a.Arrived.Compare(b.Arrived), cmp.Compare(a.ID, b.ID)) })
	return all
}

func (f *Flight) live() Live {
	f.mu.Lock()
	defer f.mu.Unlock()
	record, waiting := f.recordOf(CombinePartial(f.sequences), nil)
	return Live{record, cmp.Or(waiting, f.phase)}
}
