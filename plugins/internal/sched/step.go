package sched

import (
	"errors"
	"time"

	"github.com/tacho/tacho/sdk/fair"
)

// step schedules, computes and samples one batch. When the KV cache is full it tries again: first without drafts and
// with idle sequences evicted, then with less prefill, and last with a job preempted.
func (s *Scheduler) step() {
	maxPrefill := s.limits.Batch
	for firstTry := true; len(s.running) > 0; firstTry = false {
		batch, prefill := s.schedule(maxPrefill)
		// A step that prefills has no idle capacity for drafts to use.
		drafting := firstTry && prefill == 0
		began := s.now()
		drafted := drafting && s.propose(batch)
		draftTime := s.now().Sub(began)
		rows, took, err := s.compute(batch)
		switch {
		case err == nil:
			split := s.splitTime(batch, took)
			s.reportWaits(batch, split)
			draftOverhead := s.observe(batch, prefill, took)
			if took += s.postprocess(batch, rows); drafted || draftOverhead > 0 {
				s.reportDraftSavings(batch, draftTime, took, draftOverhead)
			}
			split.charge(batch, s.now().Sub(began))
			s.finishDone(batch)
			return
		case !errors.Is(err, ErrNoSpace):
			s.fail(batch, err)
			return
		case s.cache.Evict() || drafting:
		case prefill > 1:
			maxPrefill = prefill / 2
		case len(s.running) > 1:
			s.preempt(fair.Last(s.running))
		default:
			s.fail(batch, err)
		}
	}
}

func (s *Scheduler) compute(batch []work) ([]Row, time.Duration, error) {
	for _, w := range batch {
		w.job.gen.Begin()
	}
	began := s.now()
	rows, err := s.model.Step(spans(batch))
	return rows, s.now().Sub(began), s.checkLost(err)
}

// observe gives a step's duration to the cost models of the cache and the draft planner. It returns the part of the
// duration that an earlier step's drafts caused.
func (s *Scheduler) observe(batch []work, prefill int, took time.Duration) (draftOverhead time.Duration) {
	size := 0
	for _, w := range batch {
		size += len(w.Tokens)
		if again := min(w.job.maxComputed-len(w.job.Computed()), len(w.Tokens)); again > 0 {
			w.job.gen.Recomputed(again, took)
			w.job.ticket.Resuming(took)
		}
	}
	if prefill > 0 {
		s.cache.ObservePrefill(size, took)
	} else if s.limits.onePass(batch) {
		return s.planner.Observe(len(batch), size, took)
	}
	s.planner.Interrupt()
	return 0
}

// fail ends the jobs of a step that went wrong, and empties their sequences, whose state is unknown.
func (s *Scheduler) fail(batch []work, err error) {
	for _, w := range batch {
		s.cache.Clear(&w.job.Request)
		s.finish(w.job, err)
	}
}

// postprocess records what a step computed, and gives each job that has rows its scores or its next tokens. It returns
// the time spent removing rejected draft tokens.
func (s *Scheduler) postprocess(batch []work, rows []Row) time.Duration {
	for i := range batch {
		w, j := &batch[i], batch[i].job
		w.rows, rows = rows[:w.Rows], rows[w.Rows:]
		if j.Append(w.Tokens); len(j.Tokens) == j.PromptLen {
			j.gen.Progress(len(j.Computed()))
		}
	}
	s.inParallel(batch, s.sample)
	began := s.now()
	for _, w := range batch {
		j := w.job
		if w.sampled > 0 {
			s.planner.Learn(j.draft, j.Tokens[len(j.Tokens)-w.sampled:])
		}
		// Remove the rejected draft tokens. The last sampled token has yet to be computed.
		s.cache.Truncate(&j.Request, len(j.Tokens)-min(w.sampled, 1))
	}
	return s.now().Sub(began)
}

// sample gives a job its rows. It runs beside the calls for other jobs, so it touches only its own.
func (s *Scheduler) sample(w *work) {
	began := s.now()
	w.sampled, w.err = w.job.output.Process(w.Tokens, w.rows, w.job.draft.Source)
	w.sampling = s.now().Sub(began)
}

// finishDone ends the jobs that finished or failed in this step.
func (s *Scheduler) finishDone(batch []work) {
	for _, w := range batch {
		switch j := w.job; {
		case w.err != nil || w.sampled > 0 && j.gen.Done():
			s.finish(j, s.checkLost(w.err))
		case w.Rows > 0 && j.output.ScoringDistributions():
			// Distributions are too large to queue. The job gives up its slot, as if preempted, and its reader submits
			// it again after taking these.
			s.leave(j)
			j.out.pause()
		}
	}
}
