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
	passing := false
	for candidates := slices.Clone(s.waiting); len(candidates) > 0; {
		j, placed := s.placeNext(candidates)
		if j == nil {
			return
		}
		if !placed || !s.begin(j) {
			candidates, passing = slices.DeleteFunc(candidates, func(other *job) bool { return !s.passes(other, j) }), true
			continue
		}
		j.outOfTurn, candidates = passing, without(candidates, j)
	}
}

// placeNext returns the job whose turn it is, or nil if no place is to be had. It gets none if it would then lack space.
func (s *Scheduler) placeNext(candidates []*job) (j *job, placed bool) {
	if len(s.running)+len(s.expected) < s.config.Parallel {
		return fair.Next(fair.Contenders(candidates)), true
	}
	j, victim, ok := fair.Preemption(s.running, candidates)
	if !ok {
		return nil, false
	}
	if placed = s.victimsFor(j) != nil; placed {
		s.preempt(victim)
	}
	return j, placed
}

// begin starts a job that has a place, or expects it once its prefix is there. It reports false if there is no space.
func (s *Scheduler) begin(j *job) bool {
	for {
		began := s.now()
		if j.following = s.prefixIsComing(j); j.following || !s.cache.Fetch(&j.Request) {
			// It keeps its place, so that later ones cannot starve it.
			j.ticket.Take()
			s.expected = append(s.expected, j)
			return true
		}
		if hit, fits := s.cache.Admit(&j.Request); fits {
			s.start(j, hit, s.now().Sub(began))
			return true
		}
		victims := s.victimsFor(j)
		if victims == nil {
			return false
		}
		s.preempt(victims[0])
	}
}

// victimsFor lists the jobs that should yield to j, or none if it would not fit even without them all.
func (s *Scheduler) victimsFor(j *job) []*job {
	victims := fair.Victims(s.running, j)
	var paused []*kvcache.Request
	for _, victim := range victims {
		paused = append(paused, &victim.Request)
	}
	if victims == nil || !s.cache.FitsWithout(&j.Request, paused) {
		return nil
	}
	return victims
}

// passes reports that j may go ahead of a job that lacks space. The further choices of a prompt do, while one that
// began in its turn is running, as they take little space and would otherwise run one by one.
func (s *Scheduler) passes(j, blocked *job) bool {
	if j.id == blocked.id && j.tenant == blocked.tenant && j.priority == blocked.priority {
		return false
	}
	if slices.ContainsFunc(s.running, func(other *job) bool { return j.isSibling(other) && !other.outOfTurn && j.PromptLen == other.PromptLen }) {
		return true
	}
	return j.ticket.Passes(blocked.ticket) && (j.priority > blocked.priority || 2*len(j.Tokens) < len(blocked.Tokens))
}

func (j *job) isSibling(other *job) bool { return j.id != "" && j.id == other.id }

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
	j.served = levelWith(s.running, j)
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
		// A lower priority's prefill may have to wait for anything.
		if leader.priority < j.priority {
			return false
		}
		shared := sharedAhead(leader, j)
		// The choices of one prompt compute it once, however short it is.
		sibling := j.isSibling(leader) && shared == j.PromptLen-1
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
