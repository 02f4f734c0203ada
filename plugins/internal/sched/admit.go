package sched

import (
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/fair"
)

// admit starts waiting jobs in fair-share order. It preempts running jobs that should give up their slot or their KV
// cache space to them.
func (s *Scheduler) admit() {
	defer s.endAdmissions()
	s.awaitingPrefix = s.awaitingPrefix[:0]
	overtaking := false
	for candidates := slices.Clone(s.waiting); len(candidates) > 0; {
		j, hasSlot := s.nextWithSlot(candidates)
		if j == nil {
			return
		}
		if !hasSlot || !s.tryStart(j) {
			candidates, overtaking = slices.DeleteFunc(candidates, func(other *job) bool { return !s.mayOvertake(other, j) }), true
			continue
		}
		j.overtook, candidates = overtaking, without(candidates, j)
	}
}

// nextWithSlot returns the waiting job that should run next, or nil if no slot is free and none can be preempted. It
// preempts for the slot only if the job would then fit in the KV cache, and otherwise reports hasSlot false.
func (s *Scheduler) nextWithSlot(candidates []*job) (j *job, hasSlot bool) {
	if len(s.running)+len(s.awaitingPrefix) < s.config.Parallel {
		return fair.Next(fair.Contenders(candidates)), true
	}
	j, victim, ok := fair.Preemption(s.running, candidates)
	if !ok {
		return nil, false
	}
	if hasSlot = s.victimsFor(j) != nil; hasSlot {
		s.preempt(victim)
	}
	return j, hasSlot
}

// tryStart starts a job that has a slot, or adds it to awaitingPrefix if its prefix is still being computed or read. It
// reports false if the KV cache has no space for the job.
func (s *Scheduler) tryStart(j *job) bool {
	for {
		began := s.now()
		if j.following = s.prefixInProgress(j); j.following || !s.cache.Fetch(&j.Request) {
			// It keeps its slot while it waits, so that later jobs cannot starve it.
			j.ticket.Take()
			s.awaitingPrefix = append(s.awaitingPrefix, j)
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

// victimsFor lists the running jobs that should be preempted for j, in order. It returns nil if j would not fit even
// without all of them.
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

// mayOvertake reports whether j may be admitted ahead of a job that lacks space. A prompt's further choices always may,
// while a choice that was admitted in order is running: they take little space, and would otherwise run one by one.
func (s *Scheduler) mayOvertake(j, blocked *job) bool {
	if j.id == blocked.id && j.tenant == blocked.tenant && j.priority == blocked.priority {
		return false
	}
	if slices.ContainsFunc(s.running, func(other *job) bool { return j.isSibling(other) && !other.overtook && j.PromptLen == other.PromptLen }) {
		return true
	}
	return j.ticket.Passes(blocked.ticket) && (j.priority > blocked.priority || 2*len(j.Tokens) < len(blocked.Tokens))
}

// isSibling reports whether both jobs are choices of one request.
func (j *job) isSibling(other *job) bool { return j.id != "" && j.id == other.id }

// endAdmissions frees the slots of the jobs that await a prefix, so that the next round can assign them anew, perhaps
// to a new job.
func (s *Scheduler) endAdmissions() {
	for _, j := range s.awaitingPrefix {
		j.ticket.GiveBack()
	}
	s.cache.EndAdmissions()
}

// start moves a job from waiting to running. took is how long it took to get the job its sequence.
func (s *Scheduler) start(j *job, hit kvcache.Hit, took time.Duration) {
	for _, other := range s.running {
		other.gen.WaitedForOthers(took)
	}
	j.ticket.Take()
	if j.ticket.Use(took); j.preemptedAt.IsSet() {
		j.ticket.Resuming(max(took, hit.Took))
		s.endPreemption(j)
	}
	j.served = initialServed(s.running, j)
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

// prefixInProgress reports whether a running job is about to compute more of j's prompt than the cache holds.
func (s *Scheduler) prefixInProgress(j *job) bool {
	cached := s.cache.Lookup(&j.Request)
	return slices.ContainsFunc(s.running, func(leader *job) bool {
		// A prefill of lower priority can be delayed indefinitely, so it is not worth waiting for.
		if leader.priority < j.priority {
			return false
		}
		shared := pendingSharedPrefix(leader, j)
		// The choices of one prompt compute it once, however short it is.
		sibling := j.isSibling(leader) && shared == j.PromptLen-1
		return shared-cached >= kvcache.MinPrefixGain || (j.following || sibling) && shared > cached
	})
}

// pendingSharedPrefix is the length of the prefix that follower shares with leader, or 0 if leader has already computed
// all of it.
func pendingSharedPrefix(leader, follower *job) int {
	if len(leader.Computed()) >= leader.PromptLen {
		return 0
	}
	if n := follower.CanReuse(&leader.Request); n > len(leader.Computed()) {
		return n
	}
	return 0
}
