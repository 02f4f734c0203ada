// Package draft guesses a reply's next tokens, learns how often such guesses hold, and decides how many of
// them are worth checking. Start at [Planner.Propose].
package draft

import (
	"slices"
	"time"
)

// Drafter is a source of guesses. Like its [Planner], it is for one goroutine.
type Drafter interface {
	// Draft gives a step's requests guesses, where it has better ones than the drafters before it.
	Draft(*Round)
	// Learn compares its guesses, checked or not, with the tokens that the step sampled.
	Learn(r *Request, sampled []int32)
	// Release is for a request that has ended or is preempted.
	Release(*Request)
}

// Round is the drafting for one step.
type Round struct {
	requests []*Request
	// guesses has the best so far for each request.
	guesses [][]guess
	costs   *costs
	// spent is the time that drafting is reckoned to have taken.
	spent float64
	// computed says that a network has run, whether or not it guessed.
	computed bool
	// maxRows is the most rows that the step may have. Asking may evict idle prefixes.
	maxRows func() int
}

// Planner chooses the drafts of each step, by what they have been measured to cost and to gain. It is for one goroutine.
type Planner struct {
	target   Target
	drafters []Drafter
	// costs has a table for each number of requests, since a request's row costs more than a guess's.
	costs   map[int]*costs
	resizes *resizes
}

// Target is what is known of the target model's costs before they are measured.
type Target struct {
	// It takes up to Batch tokens in a step, Align rows at a time.
	Batch, Align int
	// Replays says that a step takes a pass for each length of draft, and that a wrong guess takes another for the tokens
	// that stay. That is spared if all the step's requests have drafts of one length, up to Undo.
	Replays bool
	Undo    int
	// Rebuilds says that steps are slower for a while after their size changes.
	Rebuilds bool
}

// NewPlanner returns a planner whose cheapest drafter comes first.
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

// Observe takes the duration of a step of the target that only decoded, in one pass. It returns how much of that
// was spent because an earlier step had drafts.
func (p *Planner) Observe(requests, rows int, took time.Duration) (aftermath time.Duration) {
	extra := p.resizes.observe(requests, rows, took.Seconds())
	if c := p.costsOf(requests); p.resizes.known() {
		c.observe(rows, took.Seconds()-extra)
	}
	if extra > 0 && p.resizes.byDrafts {
		return time.Duration(extra * float64(time.Second))
	}
	return 0
}

// Interrupt is for any other step.
func (p *Planner) Interrupt() { p.resizes.interrupt() }

// Plain estimates how long a step for that many requests takes without drafts.
func (p *Planner) Plain(requests int) time.Duration {
	return time.Duration(p.costsOf(requests).seconds(requests) * float64(time.Second))
}

// Propose returns, for each request of a decoding step, the draft that is expected to pay. It returns nil if no drafter
// had a guess or took time. Otherwise it calls makeRoom for the most rows that the step could use, and keeps to those that it gets.
func (p *Planner) Propose(requests []*Request, makeRoom func(rows int) int) [][]int32 {
	costs := p.costsOf(len(requests))
	if costs.isDue() {
		return nil
	}
	maxRows := -1
	round := &Round{requests: requests, guesses: make([][]guess, len(requests)), costs: costs, maxRows: func() int {
		if maxRows < 0 {
			maxRows = makeRoom(len(requests) * (1 + MaxGuesses))
		}
		return maxRows
	}}
	for _, d := range p.drafters {
		d.Draft(round)
	}
	if !round.computed && !slices.ContainsFunc(round.guesses, func(run []guess) bool { return len(run) > 0 }) {
		return nil
	}
	counts, _ := costs.plan(round.guesses, round.maxRows(), round.spent)
	drafts := make([][]int32, len(requests))
	for i, n := range counts {
		requests[i].checked = round.guesses[i][:n]
		drafts[i] = tokensOf(requests[i].checked)
	}
	return drafts
}

// Learn compares a step's guesses, checked or not, with the tokens that it sampled.
func (p *Planner) Learn(r *Request, sampled []int32) {
	for _, d := range p.drafters {
		d.Learn(r, sampled)
	}
}

// Release is for a request that has ended or is preempted.
func (p *Planner) Release(r *Request) {
	for _, d := range p.drafters {
		d.Release(r)
	}
}
