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
		if j.following = s.prefixIsComing(j, s.cache.lookup(j).n); j.following {
			continue
		}
		m, fits := s.makeRoom(j)
		if !fits {
			return
		}
		if j.slot, j.served = s.cache.acquire(j, m), 0; len(s.running) > 0 {
			j.served = leastServed(s.running).served
		}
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
	if n := leader.common(reusable(follower)); n > len(leader.slot.tokens) {
		return n
	}
	return 0
}

// makeRoom frees idle tokens until a job fits beside what the running ones still need, and returns what it
// can reuse. A lone job always fits, as the cache holds a whole context.
func (s *Scheduler) makeRoom(j *job) (match, bool) {
	reserved := 0
	for _, other := range s.running {
		reserved += len(other.pending()) + headroom
	}
	m := s.cache.lookup(j)
	fits := func() bool { return s.model.Free() >= reserved+len(j.tokens)-m.n }
	if !fits() && len(s.running) > 0 && s.leastHeldWith(j)+reserved > s.limits.Capacity {
		return m, false // Evicting would not help.
	}
	for !fits() {
		switch {
		case s.cache.evict(m.slot):
		case m.n > 0 && !m.slot.busy && len(m.slot.tokens) > m.n:
			s.cache.truncate(m.slot, m.n)
			m = s.cache.lookup(j)
		default:
			return m, len(s.running) == 0
		}
	}
	return m, true
}

// leastHeldWith is the space that the running jobs and this one's prompt take, if all that can be shared is.
func (s *Scheduler) leastHeldWith(j *job) (total int) {
	held := [][]int32{j.tokens}
	for _, other := range s.running {
		held = append(held, other.slot.tokens)
	}
	slices.SortFunc(held, slices.Compare)
	var previous []int32
	for _, tokens := range held {
		total, previous = total+len(tokens)-commonPrefix(previous, tokens), tokens
	}
	return total
}
