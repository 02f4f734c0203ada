package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/tacho/tacho/sdk/fair"
)

// leastSlice is how long a choice of adapters keeps the model, since changing them rebuilds its graphs.
const leastSlice = 100 * time.Millisecond

// timeSlice shares time among jobs that cannot share a step: those with different adapters, and those at a tile.
type timeSlice struct {
	// jobs may take part in the current step, which leader chose.
	leader *job
	jobs   []*job
	// adapters have had the model for elapsed.
	adapters string
	elapsed  time.Duration
}

// choose picks the leading tenant's job that has had the least time, and all that can share a step with it.
func (t *timeSlice) choose(running []*job) []*job {
	candidates := withAdapters(running, t.adapters)
	if len(candidates) == 0 || t.elapsed >= leastSlice {
		candidates = running
	}
	first := leastServed(fair.Leading(candidates))
	if t.leader = first; first.Scope.Adapters != t.adapters {
		t.adapters, t.elapsed = first.Scope.Adapters, 0
	}
	if t.jobs = []*job{first}; !first.atTile() {
		t.jobs = slices.DeleteFunc(withAdapters(running, t.adapters), (*job).atTile)
	}
	return t.jobs
}

// charge ends a step.
func (t *timeSlice) charge(took time.Duration) {
	for _, j := range t.jobs {
		j.served += took
	}
	t.leader.ticket.Led(took)
	t.leader, t.jobs, t.elapsed = nil, nil, t.elapsed+took
}

// levelWith is the time that a newcomer counts as having had: the least of its tenant's running jobs.
func levelWith(running []*job, j *job) time.Duration {
	own := slices.DeleteFunc(slices.Clone(running), func(other *job) bool { return other.tenant != j.tenant || other.priority != j.priority })
	if len(own) == 0 {
		return 0
	}
	return leastServed(own).served
}

func withAdapters(jobs []*job, adapters string) []*job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.Scope.Adapters != adapters })
}

// leastServed gives a tie to the oldest, so that newcomers cannot starve it.
func leastServed(jobs []*job) *job {
	return slices.MinFunc(jobs, func(a, b *job) int { return cmp.Compare(a.served, b.served) })
}
