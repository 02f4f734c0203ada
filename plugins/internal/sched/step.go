package sched

import (
	"errors"
	"slices"

	"github.com/tacho/tacho/sdk"
)

// step proposes, computes and accepts one batch. Plain decoding is a draft of none. When space runs out it
// evicts idle sequences, then shrinks the batch, and then preempts the newest job.
func (s *Scheduler) step() {
	maxPrefill := s.limits.Batch
	for firstTry := true; len(s.running) > 0; firstTry = false {
		batch, prefill := s.plan(maxPrefill)
		// A step that prefills has no idle capacity for drafts to use.
		drafting := firstTry && prefill == 0
		if drafting {
			s.propose(batch)
		}
		rows, err := s.compute(batch, prefill == 0)
		switch {
		case err == nil:
			for _, w := range batch {
				s.advance(w, rows[:w.Rows])
				rows = rows[w.Rows:]
			}
			return
		case !errors.Is(err, ErrNoSpace):
			s.fail(batch, err)
			return
		case s.cache.Evict() || drafting:
		case prefill > 1:
			maxPrefill = prefill / 2
		case len(s.running) > 1:
			s.preempt(s.running[len(s.running)-1])
		default:
			s.fail(batch, err)
		}
	}
}

func (s *Scheduler) compute(batch []work, onlyDecodes bool) ([]Row, error) {
	size := 0
	for _, w := range batch {
		size += len(w.Tokens)
		w.job.gen.Begin()
	}
	began := s.now()
	rows, err := s.model.Step(spans(batch))
	if err != nil {
		return nil, s.notice(err)
	}
	took := s.now().Sub(began)
	if onlyDecodes {
		s.planner.Observe(len(rows), took)
	} else {
		s.cache.ObservePrefill(size, took)
	}
	for _, w := range batch {
		if again := min(w.job.reached-len(w.job.Computed()), len(w.Tokens)); again > 0 {
			w.job.gen.Recomputed(again, took)
		}
	}
	return rows, nil
}

func (s *Scheduler) preempt(j *job) {
	s.suspend(j)
	s.waiting = slices.Insert(s.waiting, 0, j)
}

// fail ends the jobs of a step that went wrong, and empties their sequences, whose state is unknown.
func (s *Scheduler) fail(batch []work, err error) {
	for _, w := range batch {
		s.cache.Clear(&w.job.Request)
		s.finish(w.job, err)
	}
}

// advance records a job's computed tokens, and scores or samples with its logits if it has any.
func (s *Scheduler) advance(w work, rows []Row) {
	j := w.job
	j.Append(w.Tokens)
	if len(j.Tokens) == j.PromptLen {
		j.gen.Progress(len(j.Computed()))
	}
	rows, err := s.score(j, rows)
	if err != nil {
		s.finish(j, s.notice(err))
	}
	if len(rows) == 0 {
		return
	}
	before := len(j.Tokens)
	err = s.verify(j, w.Tokens[len(w.Tokens)-len(rows)+1:], rows)
	s.planner.Learn(j.draft, j.Tokens[before:])
	s.cache.Truncate(&j.Request, max(len(j.Tokens)-1, before))
	if err != nil || j.gen.Done() {
		s.finish(j, s.notice(err))
	}
}

// verify samples from each row as if there were no draft, for as long as the draft foresaw the result.
// So a draft changes neither the reply's distribution nor, given a seed, the reply.
func (s *Scheduler) verify(j *job, draft []int32, rows []Row) error {
	for i := range rows {
		id, err := j.pick(&rows[i])
		if err != nil {
			return err
		}
		foreseen := i < len(draft) && draft[i] == id
		if i < len(draft) {
			j.gen.Drafted(foreseen)
		}
		if err := s.accept(j, id, &rows[i]); err != nil || j.gen.Done() {
			return err
		}
		if !foreseen {
			for range len(draft) - i - 1 {
				j.gen.Drafted(false)
			}
			return nil
		}
	}
	return nil
}

// accept adds a sampled token to the reply.
func (s *Scheduler) accept(j *job, id int32, row *Row) (err error) {
	j.Tokens = append(j.Tokens, id)
	entry := s.vocab.Token(id)
	if entry.End && j.scoring == nil {
		j.gen.End()
		return nil
	}
	token := sdk.Token{ID: id, Control: entry.Control}
	if alternatives, ok := j.logprobs.Get(); ok {
		if token.Logprob, token.Top, err = s.logprobs(row, id, alternatives); err != nil {
			return err
		}
	}
	if entry.End {
		j.gen.EndWith(token, []byte(entry.Spelling))
	} else {
		j.gen.Add(token, []byte(entry.Spelling))
	}
	return nil
}
