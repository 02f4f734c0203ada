package sched

import (
	"errors"
	"time"

	"github.com/tacho/tacho/sdk/fair"
)

// step proposes, computes and accepts one batch. Plain decoding is a draft of none. When space runs out it
// evicts idle sequences, then shrinks the batch, and then preempts a job.
func (s *Scheduler) step() {
	maxPrefill := s.limits.Batch
	for firstTry := true; len(s.running) > 0; firstTry = false {
		batch, prefill := s.plan(maxPrefill)
		// A step that prefills has no idle capacity for drafts to use.
		drafting := firstTry && prefill == 0
		began := s.now()
		guessed := drafting && s.propose(batch)
		guessing := s.now().Sub(began)
		rows, took, err := s.compute(batch)
		switch {
		case err == nil:
			shares := s.divide(batch, took)
			s.reportWaits(batch, shares)
			aftermath := s.observe(batch, prefill, took)
			if took += s.advance(batch, rows); guessed || aftermath > 0 {
				s.credit(batch, guessing, took, aftermath)
			}
			shares.charge(batch, s.now().Sub(began))
			s.conclude(batch)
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
	return rows, s.now().Sub(began), s.notice(err)
}

// observe takes a step's duration, and returns the part of it that is owed to an earlier step's drafts.
func (s *Scheduler) observe(batch []work, prefill int, took time.Duration) (aftermath time.Duration) {
	size := 0
	for _, w := range batch {
		size += len(w.Tokens)
		if again := min(w.job.reached-len(w.job.Computed()), len(w.Tokens)); again > 0 {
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

// advance records what a step computed, and gives each job that has rows its scores or its next tokens.
// It returns the time that went into taking back wrong guesses.
func (s *Scheduler) advance(batch []work, rows []Row) time.Duration {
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
		// The guesses that were wrong go, and the last token is yet to be computed.
		s.cache.Truncate(&j.Request, len(j.Tokens)-min(w.sampled, 1))
	}
	return s.now().Sub(began)
}

// conclude ends the jobs that a step has brought to their end.
func (s *Scheduler) conclude(batch []work) {
	for _, w := range batch {
		switch j := w.job; {
		case w.err != nil || w.sampled > 0 && j.gen.Done():
			s.finish(j, s.notice(w.err))
		case w.Rows > 0 && j.unscored > 0 && j.scoring.Distribution:
			// Distributions are too large to pile up. The job gives up its place, as if preempted, and its
			// reader submits it again once it has taken these.
			s.leave(j)
			j.out.pause()
		}
	}
}
