package report

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// Phase is what a request in flight is doing, or waiting for.
type Phase string

// The phases, in their order.
const (
	Loading    Phase = "load"
	Queued     Phase = "queue"
	Prefilling Phase = "prefill"
	Decoding   Phase = "decode"
)

// Flight is a request that has found its model and not yet ended.
type Flight struct {
	reporter *Reporter

	mu        sync.Mutex
	record    Record
	phase     Phase
	sequences []Sequence
}

// Begin starts to follow the request that the record names. The caller must call [Flight.Finish].
func (r *Reporter) Begin(record Record) *Flight {
	f := &Flight{reporter: r, record: record, phase: Loading}
	r.mu.Lock()
	if r.flights == nil {
		r.flights = map[*Flight]bool{}
	}
	r.flights[f] = true
	r.mu.Unlock()
	r.Metrics.inFlight(record.Model, 1, 0)
	return f
}

// Loaded ends the wait for the model, which took that long.
func (f *Flight) Loaded(wait time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.record.Load, f.phase = wait, Queued
}

// Advance takes the latest of one of the request's sequences, which its engine has admitted.
func (f *Flight) Advance(index int, s Sequence) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.sequences) == 0 {
		f.phase = Prefilling
		f.reporter.Metrics.inFlight(f.record.Model, -1, 1)
	}
	if s.Usage.Completion > 0 {
		f.phase = Decoding
	}
	if missing := index + 1 - len(f.sequences); missing > 0 {
		f.sequences = append(f.sequences, make([]Sequence, missing)...)
	}
	f.sequences[index] = s
}

// Finish reports the request, and returns how long it took. Nothing may advance it afterwards.
func (f *Flight) Finish(figures Figures, explain *Explain, err error) time.Duration {
	record := f.record
	record.Figures, record.Explain, record.Err = figures, explain.WithDrafts(figures), err
	took := f.reporter.Finish(record)
	f.reporter.mu.Lock()
	delete(f.reporter.flights, f)
	f.reporter.mu.Unlock()
	if len(f.sequences) > 0 {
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
	live := Live{f.record, f.phase}
	live.Figures = CombinePartial(f.sequences)
	if live.Duration = time.Since(live.Arrived); f.phase == Loading {
		live.Load = live.Duration
	}
	return live
}
