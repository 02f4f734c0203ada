package sched

import (
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/fair"
)

// admit starts waiting jobs in a fair order, and preempts the running ones that should yield their place or space.
func (s *Scheduler) admit() {
	defer s.endAdmissions()
	s.expected = s.expected[:0]
	for candidates := slices.Clone(s.waiting); len(candidates) > 0; {
		j := s.placeNext(candidates)
		if j == nil {
			return
		}
		began := s.now()
		if j.following = s.prefixIsComing(j); j.following || !s.cache.Fetch(&j.Request) {
			// It keeps its place, so that later ones cannot starve it.
			j.ticket.Take()
			s.expected = append(s.expected, j)
		} else if hit, fits := s.cache.Admit(&j.Request); fits {
			s.start(j, hit, s.now().Sub(began))
		} else if victim, ok := fair.Victim(s.running, j); ok {
			s.preempt(victim)
			continue
		} else {
			return
		}
		candidates = without(candidates, j)
	}
}

// placeNext returns the job that gets a place, or nil if there is none to be had.
func (s *Scheduler) placeNext(candidates []*job) *job {
	if len(s.running)+len(s.expected) < s.config.Parallel {
		return fair.Next(candidates)
	}
	j, victim, ok := fair.Preemption(s.running, candidates)
	if !ok {
		return nil
	}
	s.preempt(victim)
	return j
}

// endAdmissions lets the next round give the places of the expected jobs anew, perhaps to a newcomer.
func (s *Scheduler) endAdmissions() {
	for _, j := range s.expected {
		j.ticket.GiveBack()
	}
	s.cache.EndAdmissions()
}

// start runs a job whose sequence took that long to get.
func (s *Scheduler) start(j *job, hit kvcache.Hit, took time.Duration) {
	for _, other := range s.running {
		other.gen.WaitedForOthers(took)
	}
	j.ticket.Take()
	if j.ticket.Use(took); j.paused.IsSet() {
		j.ticket.Resuming(max(took, hit.Took))
		s.endPause(j)
	}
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
