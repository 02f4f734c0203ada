package sched

import (
	"slices"

	"github.com/tacho/tacho/sdk"
)

const (
	// worthWaitingFor is the least gain in shared tokens for which a job waits on another's prefill.
	worthWaitingFor = 16
	// headroom is the space that each running job should have to grow into before another is admitted.
	headroom = 16
)

// admit starts waiting jobs, in order, while there is a place and space for them.
func (s *Scheduler) admit() {
	// A job that waits for a prefix keeps its place, so that later ones cannot starve it.
	places := s.config.Parallel - len(s.running)
	for _, j := range slices.Clone(s.waiting[:min(places, len(s.waiting))]) {
		m := s.cache.lookup(j)
		if j.following = s.prefixIsComing(j, m.n); j.following {
			continue
		}
		if !s.makeRoom(len(j.tokens)-m.n, m.slot) {
			return
		}
		j.slot = s.cache.acquire(j, m)
		s.waiting, s.running = without(s.waiting, j), append(s.running, j)
		// A job that resumes after preemption keeps the counts of its first admission.
		if !j.admitted {
			j.admitted = true
			j.books.Admit(j.promptLen, sdk.Some(len(j.slot.tokens)), s.config.Context)
		}
	}
}

// prefixIsComing reports that a running job is about to compute more of j's prompt than the cache has.
func (s *Scheduler) prefixIsComing(j *job, cached int) bool {
	return slices.ContainsFunc(s.running, func(leader *job) bool {
		gain := sharedAhead(leader, j) - cached
		return gain >= worthWaitingFor || j.following && gain > 0
	})
}

// sharedAhead is the length of the prefix that a follower shares with a leader, if the leader has yet to
// finish computing it, and otherwise 0.
func sharedAhead(leader, follower *job) int {
	if leader.scope != follower.scope || len(leader.slot.tokens) >= leader.promptLen {
		return 0
	}
	if n := commonPrefix(leader.tokens, reusable(follower)); n > len(leader.slot.tokens) {
		return n
	}
	return 0
}

// makeRoom evicts idle sequences until the tokens fit beside what the running jobs still need.
// A lone job always fits, as the cache holds a whole context.
func (s *Scheduler) makeRoom(tokens int, spared *slot) bool {
	for _, j := range s.running {
		tokens += len(j.pending()) + headroom
	}
	for s.model.Free() < tokens {
		if !s.cache.evict(spared) {
			return len(s.running) == 0
		}
	}
	return true
}
