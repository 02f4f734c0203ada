package sched

import "sync/atomic"

// inParallel calls do for each work of the batch that has rows, on as many threads as the model computes with, the
// loop's included. Threads claim works one by one, so the loop never waits for a thread that has yet to wake.
func (s *Scheduler) inParallel(batch []work, do func(*work)) {
	var works []*work
	for i := range batch {
		if len(batch[i].rows) > 0 {
			works = append(works, &batch[i])
		}
	}
	if len(works) < 2 || s.config.Threads == nil {
		for _, w := range works {
			do(w)
		}
		return
	}
	var claimed, finished atomic.Int32
	fetches, done := make(chan func()), make(chan struct{})
	claim := func(before func(*work)) {
		for i := int(claimed.Add(1)); i <= len(works); i = int(claimed.Add(1)) {
			before(works[i-1])
			if do(works[i-1]); int(finished.Add(1)) == len(works) {
				close(done)
			}
		}
	}
	for range min(s.config.Threads(), len(works)) - 1 {
		go claim(func(w *work) { w.fetchThrough(fetches) })
	}
	claim(func(*work) { runWaiting(fetches) })
	for {
		select {
		case fetch := <-fetches:
			fetch()
		case <-done:
			return
		}
	}
}

// fetchThrough makes the work's rows fetch their logits on the loop's thread, the only one that may use the model. Each
// row is copied, since the next fetch may overwrite it.
func (w *work) fetchThrough(loop chan<- func()) {
	for i := range w.rows {
		row, j := &w.rows[i], w.job
		if fetch := row.Fetch; fetch != nil {
			row.Fetch = func() ([]float32, error) {
				failed := make(chan error, 1)
				loop <- func() {
					logits, err := fetch()
					j.fetched = append(j.fetched[:0], logits...)
					failed <- err
				}
				if err := <-failed; err != nil {
					return nil, err
				}
				return j.fetched, nil
			}
		}
	}
}

func runWaiting(calls <-chan func()) {
	for {
		select {
		case call := <-calls:
			call()
		default:
			return
		}
	}
}
