package sched

import (
	"cmp"
	"slices"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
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
	defer s.tiers.dropUnwantedRead()
	for _, j := range slices.Clone(s.waiting[:min(places, len(s.waiting))]) {
		live := s.atHand(j)
		stored := s.tiers.best(j, live)
		if j.following = s.prefixIsComing(j, max(live, stored.N)); j.following {
			continue
		}
		if s.park(j) {
			stored = s.tiers.best(j, s.atHand(j))
		}
		if !s.bringBack(j, stored) || !s.rollBack(j) {
			continue
		}
		m, fits := s.makeRoom(j)
		if !fits {
			return
		}
		s.start(j, m)
	}
}

func (s *Scheduler) start(j *job, m match) {
	if j.slot, j.served = s.cache.acquire(j, m), 0; len(s.running) > 0 {
		j.served = leastServed(s.running).served
	}
	s.waiting, s.running = without(s.waiting, j), append(s.running, j)
	s.planCheckpoints(j)
	// A job that resumes after preemption keeps the counts of its first admission.
	if !j.admitted {
		j.admitted = true
		if len(j.slot.tokens) > 0 {
			j.gen.Restored(cmp.Or(j.restored.from, sdk.TierLive), j.restored.took)
		}
		j.gen.Admit(j.promptLen, sdk.Some(len(j.slot.tokens)), s.config.Context)
	}
	j.restored = restored{}
}

// prefixIsComing reports that a running job is about to compute more of j's prompt than the cache has.
func (s *Scheduler) prefixIsComing(j *job, cached int) bool {
	return slices.ContainsFunc(s.running, func(leader *job) bool {
		shared := sharedAhead(leader, j)
		// The choices of one prompt compute it once, however short it is.
		sibling := j.id != "" && j.id == leader.id && shared == j.promptLen-1
		return shared-cached >= worthWaitingFor || (j.following || sibling) && shared > cached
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
	reserved, m := s.reserved(), s.cache.lookup(j)
	fits := func() bool { return s.model.Free() >= reserved+len(j.tokens)-m.n }
	if !fits() && len(s.running) > 0 && s.leastHeldWith(j.scope, j.tokens)+reserved > s.limits.Capacity {
		return m, false // Evicting would not help.
	}
	for !fits() {
		switch {
		case s.cache.evictFor(m.slot, len(j.tokens)):
		case m.n > 0 && !m.slot.busy && len(m.slot.tokens) > m.n:
			s.cache.shorten(m.slot, m.n)
			m = s.cache.lookup(j)
		default:
			return m, len(s.running) == 0
		}
	}
	return m, true
}

// reserved is the space that the running jobs still need.
func (s *Scheduler) reserved() (total int) {
	for _, j := range s.running {
		total += len(j.pending()) + headroom
	}
	return total
}

// leastHeldWith is the space that the running jobs and a prompt take, if all that can be shared is.
func (s *Scheduler) leastHeldWith(in scope, prompt []int32) (total int) {
	scopes := map[scope][][]int32{in: {prompt}}
	for _, other := range s.running {
		scopes[other.scope] = append(scopes[other.scope], other.slot.tokens)
	}
	for _, held := range scopes {
		slices.SortFunc(held, slices.Compare)
		var previous []int32
		for _, tokens := range held {
			total, previous = total+len(tokens)-prefix.CommonTokens(previous, tokens), tokens
		}
	}
	return total
}
