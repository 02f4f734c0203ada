package sched

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/draft"
)

// maxDraft is the most guesses for one job in one step.
const maxDraft = 31

// speculation is a job's drafting. Each step's guesses come from the lookup or from the draft model.
type speculation struct {
	// most is the request's own limit on guesses in a step.
	most   int
	lookup *draft.Lookup
	// looked holds the lookup's guesses for this step, and modelled the draft model's.
	looked, modelled []draft.Guess

	// The rest is for the draft model.
	confidence *draft.Confidence
	agreement  draft.Odds
	draftSlot  *slot
}

// guessLimit keeps drafts inside the reply's limit, which the step's own token may reach. It keeps them out of
// the step that ends the prefill, whose time is not decoding time, even when that step has one token.
func (j *job) guessLimit() int {
	if len(j.tokens) == j.promptLen {
		return 0
	}
	return min(j.most, j.gen.Room()-1)
}

// propose adds to a batch of decoding jobs the drafts that are expected to pay.
func (s *Scheduler) propose(batch []work) {
	guesses, found := make([][]draft.Guess, len(batch)), false
	for i, w := range batch {
		if j := w.job; j.lookup != nil {
			j.looked = j.allowed(j.lookup.Propose(j.tokens, j.guessLimit()))
			guesses[i], found = j.looked, found || len(j.looked) > 0
		}
	}
	if !found && s.drafter == nil {
		return
	}
	// Idle prefixes come to fill any cache, and must not crowd out the drafts.
	for s.model.Free() < min(s.limits.rows(), len(batch)*(1+maxDraft)) {
		if !s.cache.evict(nil) {
			break
		}
	}
	maxRows, spent := min(s.limits.rows(), s.model.Free()), 0.0
	if s.drafter != nil {
		spent = s.drafter.draft(batch, guesses, s.costs, maxRows)
	}
	counts, _ := s.costs.Plan(guesses, maxRows, spent)
	for i, n := range counts {
		w := &batch[i]
		w.Tokens, w.Rows = slices.Clip(w.Tokens), 1+n
		for _, g := range guesses[i][:n] {
			w.Tokens = append(w.Tokens, g.Token)
		}
	}
}

// learn compares a step's guesses, checked or not, with the tokens that it sampled.
func (s *Scheduler) learn(j *job, sampled []int32) {
	draft.Judge(j.looked, sampled)
	if s.drafter != nil {
		s.drafter.judge(j, j.modelled, sampled)
	}
	j.looked, j.modelled = nil, nil
}
