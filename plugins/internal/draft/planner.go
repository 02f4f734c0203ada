package draft

import (
	"slices"
	"time"
)

// Drafter is a source of draft tokens. Like its [Planner], it is for one goroutine.
type Drafter interface {
	// Draft sets the drafts of a step's requests, where it has better ones than the drafters before it.
	Draft(*Round)
	// Learn compares its draft tokens, verified or not, with the tokens that the step sampled.
	Learn(r *Request, sampled []int32)
	// Release is called when a request ends or is preempted.
	Release(*Request)
}

// Round is the drafting for one step.
type Round struct {
	requests []*Request
	// drafts holds the best draft so far for each request.
	drafts [][]draftToken
	costs  *costs
	// spent is the estimated time that drafting has taken, in seconds.
	spent float64
	// computed says that a network has run, whether or not it produced a token.
	computed bool
	// maxRows is the most rows that the step may have. Asking may evict idle prefixes.
	maxRows func() int
}

// Planner chooses the drafts of each step, from their measured costs and acceptance rates. It is for one goroutine.
type Planner struct {
	target   Target
	drafters []Drafter
	// costs has a table for each number of requests, since a request's row costs more than a draft token's.
	costs   map[int]*costs
	resizes *resizes
}

// Target is what is known of the target model's costs before they are measured.
type Target struct {
	// The model takes up to Batch tokens in a step, and its kernels take Align rows at a time.
	Batch, Align int
	// Replays says that a step takes one pass for each draft length in it, and that a rejection takes another pass to
	// recompute the accepted tokens. That replay is not needed if all the step's requests have drafts of the same
	// length, up to Undo.
	Replays bool
	Undo    int
	// Rebuilds says that steps are slower for a while after their size changes.
	Rebuilds bool
}

// NewPlanner returns a planner. The drafters run in the given order, so pass the cheapest first.
func NewPlanner(target Target, drafters ...Drafter) *Planner {
	p := &Planner{target: target, drafters: drafters, costs: map[int]*costs{}}
	if target.Rebuilds {
		p.resizes = &resizes{}
	}
	return p
}

func (p *Planner) costsOf(requests int) *costs {
	if p.costs[requests] == nil {
		c := newCosts(p.target.Batch, p.target.Align)
		c.base, c.replays, c.undo, c.resizes = requests, p.target.Replays, p.target.Undo, p.resizes
		p.costs[requests] = c
	}
	return p.costs[requests]
}

// Observe records the duration of a step of the target that only decoded, in one pass. It returns the part of that
// duration which an earlier step's drafts caused.
func (p *Planner) Observe(requests, rows int, took time.Duration) (draftOverhead time.Duration) {
	extra := p.resizes.observe(requests, rows, took.Seconds())
	if c := p.costsOf(requests); p.resizes.known() {
		c.observe(rows, took.Seconds()-extra)
	}
	if extra > 0 && p.resizes.byDrafts {
		return time.Duration(extra * float64(time.Second))
	}
	return 0
}

// Interrupt must be called for each step that is not given to [Planner.Observe].
func (p *Planner) Interrupt() { p.resizes.interrupt() }

// Plain estimates how long a step for that many requests takes without drafts.
func (p *Planner) Plain(requests int) time.Duration {
	return time.Duration(p.costsOf(requests).seconds(requests) * float64(time.Second))
}

// Propose returns the draft to verify for each request of a decode step. It returns nil if no drafter had a token or
// took any time. Otherwise it calls makeRoom with the most rows that the step could use, and stays within the number
// that makeRoom returns.
func (p *Planner) Propose(requests []*Request, makeRoom func(rows int) int) [][]int32 {
	costs := p.costsOf(len(requests))
	if costs.baselineDue() {
		return nil
	}
	maxRows := -1
	round := &Round{requests: requests, drafts: make([][]draftToken, len(requests)), costs: costs, maxRows: func() int {
		if maxRows < 0 {
			maxRows = makeRoom(len(requests) * (1 + MaxDraftTokens))
		}
		return maxRows
	}}
	for _, d := range p.drafters {
		d.Draft(round)
	}
	if !round.computed && !slices.ContainsFunc(round.drafts, func(run []draftToken) bool { return len(run) > 0 }) {
		return nil
	}
	counts, _ := costs.plan(round.drafts, round.maxRows(), round.spent)
	chosen := make([][]int32, len(requests))
	for i, n := range counts {
		requests[i].proposed = round.drafts[i][:n]
		chosen[i] = tokensOf(requests[i].proposed)
	}
	return chosen
}

// Learn compares a step's draft tokens, verified or not, with the tokens that it sampled.
func (p *Planner) Learn(r *Request, sampled []int32) {
	for _, d := range p.drafters {
		d.Learn(r, sampled)
	}
}

// Release must be called when a request ends or is preempted.
func (p *Planner) Release(r *Request) {
	for _, d := range p.drafters {
		d.Release(r)
	}
}
