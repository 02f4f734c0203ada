package sched

import (
	"errors"
	"slices"

	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

// step computes one batch. When space runs out it evicts idle sequences, then shrinks the batch,
// and then preempts the newest job.
func (s *Scheduler) step() {
	for maxPrefill := s.limits.Batch; len(s.running) > 0; {
		batch, prefill := s.plan(maxPrefill)
		rows, err := s.compute(batch)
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
		case s.cache.evict(nil):
		case prefill > 1:
			maxPrefill = prefill / 2
		case len(s.running) > 1:
			s.preempt(s.running[len(s.running)-1])
		default:
			s.fail(batch, err)
		}
	}
}

func (s *Scheduler) compute(batch []work) ([][]float32, error) {
	spans := make([]Span, len(batch))
	for i, w := range batch {
		w.job.books.Begin()
		spans[i] = w.Span
	}
	return s.model.Step(spans)
}

func (s *Scheduler) preempt(j *job) {
	s.suspend(j)
	s.waiting = slices.Insert(s.waiting, 0, j)
}

// fail ends the jobs of a step that went wrong, and empties their sequences, whose state is unknown.
func (s *Scheduler) fail(batch []work, err error) {
	for _, w := range batch {
		s.model.Truncate(w.Seq, 0)
		w.job.slot.tokens = nil
		s.finish(w.job, err)
	}
}

// advance records a job's computed tokens, and samples from its logits if it has any.
func (s *Scheduler) advance(w work, rows [][]float32) {
	j := w.job
	j.slot.tokens = append(j.slot.tokens, w.Tokens...)
	if len(j.tokens) == j.promptLen {
		j.books.Progress(len(j.slot.tokens))
	}
	if len(rows) == 0 {
		return
	}
	id, ok := j.sampler.Pick(rows[0], j.tokens)
	if !ok {
		s.finish(j, sdk.Errorf(sdk.Internal, "no token can be sampled: every logit is banned or not a number"))
		return
	}
	s.accept(j, id, rows[0])
	if j.books.Done() {
		s.finish(j, nil)
	}
}

// accept adds a sampled token to the reply.
func (s *Scheduler) accept(j *job, id int32, logits []float32) {
	j.tokens = append(j.tokens, id)
	entry := s.vocab.tokens[id]
	if entry.End {
		j.books.End()
		return
	}
	token := sdk.Token{ID: id, Control: entry.Control}
	if alternatives, ok := j.logprobs.Get(); ok {
		norm := sample.LogSumExp(logits)
		token.Logprob = float64(logits[id]) - norm
		for _, c := range sample.Top(nil, logits, alternatives) {
			spelling := []byte(s.vocab.tokens[c.ID].Spelling)
			token.Top = append(token.Top, sdk.Candidate{ID: c.ID, Bytes: spelling, Logprob: float64(c.Logit) - norm})
		}
	}
	j.books.Add(token, []byte(entry.Spelling))
}
