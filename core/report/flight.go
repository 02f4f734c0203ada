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

// Flight is a request that has found its model and not yet ended.
type Flight struct {
	reporter *Reporter
	record   Record
	clock    *ModelClock

	mu        sync.Mutex
	phase     Phase
	sequences []Sequence
}

// Begin starts to follow the request that the record names, and whose wait for its model the clock times.
// The caller must call [Flight.Finish].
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

// Send takes one of the request's sequences as it goes to its engine.
func (f *Flight) Send(index int, s Sequence) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.put(index, &s)
}

// Advance takes the latest of one of the request's sequences, which its engine has admitted.
func (f *Flight) Advance(index int, s Sequence) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.phase == Queued {
		f.phase = Prefilling
		f.reporter.Metrics.inFlight(f.record.Model, -1, 1)
	}
	// An upstream's output may come with no counts.
	if s.Usage.Completion > 0 || s.Output > 0 {
		f.phase = Decoding
	}
	f.put(index, &s)
}

func (f *Flight) put(index int, s *Sequence) {
	if missing := index + 1 - len(f.sequences); missing > 0 {
		f.sequences = append(f.sequences, make([]Sequence, missing)...)
	}
	f.sequences[index] = *s
}

// recordOf is the request's record with those figures, and with its cache miss if that is known.
func (f *Flight) recordOf(figures Figures, miss *Explain) (_ Record, waiting Phase) {
	record := f.record
	figures.Waited, waiting = f.clock.Read()
	record.Swap, record.Load, record.Duration = figures.Waited.Swap, figures.Waited.Load, time.Since(record.Arrived)
	if !figures.Prepare.IsSet() {
		// No engine has had the request.
		figures.Prepare = sdk.Some(record.Duration - record.Swap - record.Load)
	}
	record.Figures, record.Explain = figures, figures.explain(miss)
	return record, waiting
}

// Finish reports the request, and returns how long it took. Nothing may advance it afterwards.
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
