// Package draft guesses a reply's next tokens, learns how often such guesses hold, and decides how many of
// them are worth checking. Start at [Planner.Propose].
package draft

import "time"

// Planner chooses the drafts of each step, by what they have been measured to cost and to gain. It is for one goroutine.
type Planner struct {
	costs *costs
	// drafter is nil without a draft model.
	drafter *modelDrafter
}

// NewPlanner plans for a target model that takes up to batch tokens in a step, align rows at a time. The draft model may be nil.
func NewPlanner(batch, align int, model *Model) *Planner {
	p := &Planner{costs: newCosts(batch, align)}
	if model != nil {
		p.drafter = newModelDrafter(*model)
	}
	return p
}

// Observe takes the duration of a step of the target that only decoded.
func (p *Planner) Observe(rows int, took time.Duration) { p.costs.observe(rows, took.Seconds()) }

// Propose returns, for each request of a decoding step, the draft that is expected to pay. It returns nil if nothing
// was guessed. Otherwise it calls makeRoom for the most rows that the step could use, and keeps to those that it gets.
func (p *Planner) Propose(requests []*Request, makeRoom func(rows int) int) [][]int32 {
	guesses, found := make([][]guess, len(requests)), false
	for i, r := range requests {
		r.look()
		guesses[i], found = r.looked, found || len(r.looked) > 0
	}
	if !found && p.drafter == nil {
		return nil
	}
	maxRows, spent := makeRoom(len(requests)*(1+MaxGuesses)), 0.0
	if p.drafter != nil {
		spent = p.drafter.draft(requests, guesses, p.costs, maxRows)
	}
	counts, _ := p.costs.plan(guesses, maxRows, spent)
	drafts := make([][]int32, len(requests))
	for i, n := range counts {
		drafts[i] = tokensOf(guesses[i][:n])
	}
	return drafts
}

// Learn compares a step's guesses, checked or not, with the tokens that it sampled.
func (p *Planner) Learn(r *Request, sampled []int32) {
	judge(r.looked, sampled)
	if p.drafter != nil {
		p.drafter.judge(r, r.modelled, sampled)
	}
	r.looked, r.modelled = nil, nil
}

// Release is for a request that has ended or is preempted.
func (p *Planner) Release(r *Request) {
	if r.looked, r.modelled = nil, nil; r.cached.Running() {
		p.drafter.cache.Release(&r.cached)
	}
}
