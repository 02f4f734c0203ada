package sched

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/sdk"
)

// admit starts waiting jobs, in order, while there is a place and space for them.
func (s *Scheduler) admit() {
	// A job that waits for a prefix keeps its place, so that later ones cannot starve it.
	places := s.config.Parallel - len(s.running)
	defer s.cache.EndAdmissions()
	for _, j := range slices.Clone(s.waiting[:min(places, len(s.waiting))]) {
		if j.following = s.prefixIsComing(j); j.following || !s.cache.Fetch(&j.Request) {
			continue
		}
		hit, fits := s.cache.Admit(&j.Request)
		if !fits {
			return
		}
		s.start(j, hit)
	}
}

func (s *Scheduler) start(j *job, hit kvcache.Hit) {
	if j.served = 0; len(s.running) > 0 {
		j.served = leastServed(s.running).served
	}
	s.waiting, s.running = without(s.waiting, j), append(s.running, j)
	// A job that resumes after preemption keeps the counts of its first admission.
	if !j.admitted {
		j.admitted = true
		cached := len(j.Computed())
		if cached > 0 {
			j.gen.Restored(hit.Tier, hit.Took)
		}
		j.gen.Admit(j.PromptLen, sdk.Some(cached), s.config.Context)
	}
}

// prefixIsComing reports that a running job is about to compute more of j's prompt than the cache has.
func (s *Scheduler) prefixIsComing(j *job) bool {
	cached := s.cache.Lookup(&j.Request)
	return slices.ContainsFunc(s.running, func(leader *job) bool {
		shared := sharedAhead(leader, j)
		// The choices of one prompt compute it once, however short it is.
		sibling := j.id != "" && j.id == leader.id && shared == j.PromptLen-1
		return shared-cached >= kvcache.WorthWaitingFor || (j.following || sibling) && shared > cached
	})
}

// sharedAhead is the length of the prefix that a follower shares with a leader, if the leader has yet to
// finish computing it, and otherwise 0.
func sharedAhead(leader, follower *job) int {
	if len(leader.Computed()) >= leader.PromptLen {
		return 0
	}
	if n := follower.CanReuse(&leader.Request); n > len(leader.Computed()) {
		return n
	}
	return 0
}
