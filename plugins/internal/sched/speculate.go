package sched

import (
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/params"
	"github.com/tacho/tacho/sdk"
)

func (s *Scheduler) drafters() []draft.Drafter {
	switch {
	case s.config.Head != nil:
		return []draft.Drafter{draft.ModelFree(), draft.OfHead(s.config.Head, s.vocab.Size(), s.now, s.draftFailed)}
	case s.config.DraftModel != nil:
		return []draft.Drafter{draft.ModelFree(), draft.OfModel(s.draftModel())}
	}
	return []draft.Drafter{draft.ModelFree()}
}

func (s *Scheduler) draftModel() draft.Model {
	model := s.config.DraftModel
	limits := model.Limits()
	return draft.Model{
		Cache: model, Limits: limits.cacheLimits(), Batch: limits.Batch, Rows: limits.rows(),
		VocabSize: s.config.DraftVocab.Size(), TargetVocabSize: s.vocab.Size(), Now: s.now, Failed: s.draftFailed,
		Step: func(batch []draft.Span) ([]Row, error) {
			spans := make([]Span, len(batch))
			for i, span := range batch {
				spans[i] = Span{Seq: span.Seq, Tokens: span.Tokens, Rows: span.Rows, Drafts: span.Drafts}
			}
			return model.Step(spans)
		},
	}
}

func (s *Scheduler) draftFailed(err error) {
	hclog.Default().Warn("a request goes on without the drafts of its head or draft model", "cause", err)
	s.failed(err)
}

func (s *Scheduler) newDraftRequest(j *job, r *sdk.Request, p params.Params) *draft.Request {
	reply := draft.Reply{
		Target: &j.Request, Sampler: j.output.Sampler, Guide: j.output.Guide, Room: j.gen.Room,
		MaxDraft: min(p.MaxDraft, s.limits.cacheLimits().MaxDraft()),
		Sources:  draft.Sources{NGram: s.config.NGram, Reuse: p.CachePrompt, Ends: s.vocab.Ends()},
	}
	// A reply's first and last tokens are never drafted. So a request that only scores its prompt need not be indexed, and must
	// not evict another cache scope's replies.
	if limit, ok := r.MaxTokens.Get(); ok && limit <= 2 {
		reply.MaxDraft = 0
	}
	if r.Prediction != "" && reply.MaxDraft > 0 {
		reply.Sources.Prediction = s.vocab.Encode(r.Prediction)
	}
	return draft.NewRequest(reply)
}

// propose adds draft tokens to a batch of decoding jobs, where they are expected to save time. It reports whether any
// drafting was done, even if no draft was chosen.
func (s *Scheduler) propose(batch []work) bool {
	requests := make([]*draft.Request, len(batch))
	for i, w := range batch {
		requests[i] = w.job.draft
	}
	drafts := s.planner.Propose(requests, s.roomForDrafts)
	for i, tokens := range drafts {
		w := &batch[i]
		w.Tokens, w.Rows, w.Drafts = append(slices.Clip(w.Tokens), tokens...), 1+len(tokens), len(tokens)
	}
	return drafts != nil
}

// reportDraftSavings records, for each job, how much longer its new tokens would have taken in steps without drafts.
func (s *Scheduler) reportDraftSavings(batch []work, draftTime, computing, draftOverhead time.Duration) {
	plain := computing - draftOverhead
	if slices.ContainsFunc(batch, func(w work) bool { return w.Drafts > 0 }) {
		plain = s.planner.Plain(len(batch))
	}
	for _, w := range batch {
		// The time of a reply's first token counts as prefill.
		if j := w.job; w.sampled > 0 && len(j.Tokens)-w.sampled > j.PromptLen {
			j.gen.DraftSaved(time.Duration(w.sampled)*plain - draftTime - computing)
		}
	}
}

// roomForDrafts returns how many rows the step may have. It evicts idle prefixes to make room for that many, since they
// fill any cache in time.
func (s *Scheduler) roomForDrafts(rows int) int {
	for s.model.Free() < min(s.limits.rows(), rows) {
		if !s.cache.Evict() {
			break
		}
	}
	return min(s.limits.rows(), s.model.Free())
}
