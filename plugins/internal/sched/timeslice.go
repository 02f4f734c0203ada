package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/tacho/tacho/sdk/fair"
)

// minSlice is the least time for which one set of adapters keeps the model, since changing them rebuilds its graphs.
const minSlice = 100 * time.Millisecond

// timeSlice shares time among jobs that cannot be batched together: those with different adapters, and those whose next
// input is an image tile.
type timeSlice struct {
	// leader is the job that was chosen for the current step, and jobs are all that can be batched with it.
	leader *job
	jobs   []*job
	// adapters is the set in use, and elapsed is how long it has been.
	adapters string
	elapsed  time.Duration
}

// choose takes the tenant that [fair.Leading] picks, and its job that has had the least time. It returns that job and
// all that can be batched with it.
func (t *timeSlice) choose(running []*job) []*job {
	candidates := withAdapters(running, t.adapters)
	if len(candidates) == 0 || t.elapsed >= minSlice {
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

// charge adds a step's duration to the jobs that were chosen for it.
func (t *timeSlice) charge(took time.Duration) {
	for _, j := range t.jobs {
		j.served += took
	}
	t.leader.ticket.Led(took)
	t.leader, t.jobs, t.elapsed = nil, nil, t.elapsed+took
}

// initialServed is the served time that a new job starts with: the least among its tenant's running jobs.
func initialServed(running []*job, j *job) time.Duration {
	own := slices.DeleteFunc(slices.Clone(running), func(other *job) bool { return other.tenant != j.tenant || other.priority != j.priority })
	if len(own) == 0 {
		return 0
	}
	return leastServed(own).served
}

func withAdapters(jobs []*job, adapters string) []*job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.Scope.Adapters != adapters })
}

// leastServed returns the job that has had the least time. The oldest wins a tie, so that new jobs cannot starve it.
func leastServed(jobs []*job) *job {
	return slices.MinFunc(jobs, func(a, b *job) int { return cmp.Compare(a.served, b.served) })
}
