package sched

import (
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/internal/draft"
)

func (s *Scheduler) drafters() []draft.Drafter {
	switch {
	case s.config.Head != nil:
		return []draft.Drafter{draft.Free(), draft.OfHead(s.config.Head, s.vocab.Size(), s.now, s.draftFailed)}
	case s.config.DraftModel != nil:
		return []draft.Drafter{draft.Free(), draft.OfModel(s.draftModel())}
	}
	return []draft.Drafter{draft.Free()}
}

func (s *Scheduler) draftModel() draft.Model {
	model := s.config.DraftModel
	limits := model.Limits()
	return draft.Model{
		Cache: model, Limits: limits.ofCache(), Batch: limits.Batch, Rows: limits.rows(),
		VocabSize: s.config.DraftVocab.Size(), TargetVocabSize: s.vocab.Size(), Now: s.now, Failed: s.draftFailed,
		Step: func(batch []draft.Span) ([]Row, error) {
			spans := make([]Span, len(batch))
			for i, span := range batch {
				spans[i] = Span{Seq: span.Seq, Tokens: span.Tokens, Rows: span.Rows, Guesses: span.Guesses}
			}
			return model.Step(spans)
		},
	}
}

func (s *Scheduler) draftFailed(err error) {
	hclog.Default().Warn("a request goes on without the drafts of its head or draft model", "cause", err)
	s.failed(err)
}

// propose adds to a batch of decoding jobs the drafts that are expected to pay, and reports whether there were guesses to weigh.
func (s *Scheduler) propose(batch []work) bool {
	requests := make([]*draft.Request, len(batch))
	for i, w := range batch {
		requests[i] = w.job.draft
	}
	drafts := s.planner.Propose(requests, s.roomForDrafts)
	for i, guesses := range drafts {
		w := &batch[i]
		w.Tokens, w.Rows, w.Guesses = append(slices.Clip(w.Tokens), guesses...), 1+len(guesses), len(guesses)
	}
	return drafts != nil
}

// credit tells each job how much longer its new tokens would have taken in steps without drafts.
func (s *Scheduler) credit(batch []work, guessing, computing, aftermath time.Duration) {
	plain := computing - aftermath
	if slices.ContainsFunc(batch, func(w work) bool { return w.Guesses > 0 }) {
		plain = s.planner.Plain(len(batch))
	}
	for _, w := range batch {
		// The first token's time is the prefill's.
		if j := w.job; w.sampled > 0 && len(j.Tokens)-w.sampled > j.PromptLen {
			j.gen.DraftSaved(time.Duration(w.sampled)*plain - guessing - computing)
		}
	}
}

// roomForDrafts evicts idle prefixes, which come to fill any cache.
func (s *Scheduler) roomForDrafts(rows int) int {
	for s.model.Free() < min(s.limits.rows(), rows) {
		if !s.cache.Evict() {
			break
		}
	}
	return min(s.limits.rows(), s.model.Free())
}
