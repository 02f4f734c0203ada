package sched

import (
	"runtime"
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/sdk"
)

func (s *Scheduler) loop() {
	// Native thread pools belong to the thread that calls them.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(s.closed)
	defer s.cache.Close()
	for s.receive() {
		if s.iterate(); s.alive.Err() != nil {
			return
		}
	}
	for _, j := range slices.Concat(s.running, s.waiting) {
		s.finish(j, errClosed)
	}
	s.cache.Flush()
}

// iterate is one round of the loop: it ends the cancelled jobs, admits waiting ones, and computes one step.
func (s *Scheduler) iterate() {
	began := s.now()
	for _, j := range slices.Concat(s.running, s.waiting) {
		if j.ctx.Err() != nil {
			s.finish(j, nil)
		}
	}
	s.admit()
	if s.stalled = len(s.running) == 0; !s.stalled {
		s.cache.TakeCheckpoints()
		stepping := s.now()
		s.step()
		s.slice.charge(s.now().Sub(stepping))
	}
	s.endIteration(s.now().Sub(began))
	s.cache.WriteBehind(len(s.waiting)+len(s.running) == 0)
	s.kvUsed.Store(int64(s.limits.Capacity - s.model.Free()))
}

// pollInterval is how often a loop with nothing to compute looks for cancelled jobs, and for sequences to write to
// disk.
const pollInterval = 100 * time.Millisecond

// receive queues the newly submitted jobs. It blocks if there is nothing to compute, and reports false after Close.
func (s *Scheduler) receive() bool {
	if s.stalled && s.cache.Reading() != nil || len(s.waiting)+len(s.running) == 0 {
		var poll <-chan time.Time
		if len(s.waiting) > 0 || s.cache.Unwritten() {
			poll = time.After(pollInterval)
		}
		select {
		case <-poll:
		case <-s.cache.Reading():
		case done := <-s.trims:
			s.trim(done)
		case j := <-s.submit:
			s.enqueue(j)
		case <-s.closing:
		}
	}
	for {
		select {
		case j := <-s.submit:
			s.enqueue(j)
		case done := <-s.trims:
			s.trim(done)
		case <-s.closing:
			return false
		default:
			return true
		}
	}
}

func (s *Scheduler) trim(done chan<- struct{}) {
	s.cache.Trim()
	close(done)
}

func (s *Scheduler) enqueue(j *job) {
	j.ticket, s.waiting = s.ledger.Join(j.tenant, j.priority, j.id), append(s.waiting, j)
	j.ticket.PauseCost = func() time.Duration { return s.cache.PauseCost(&j.Request) }
}

// finish ends a job, with an error or without. What it computed stays in the cache.
func (s *Scheduler) finish(j *job, err error) {
	s.leave(j)
	result, _ := j.gen.Result() // The outbox never fails.
	j.out.end(result, err)
}

// leave takes a job out of the scheduler, whether it is waiting or running.
func (s *Scheduler) leave(j *job) {
	s.endPreemption(j)
	s.suspend(j, s.cache.Release)
	s.waiting = without(s.waiting, j)
	j.ticket.Leave()
}

// preempt moves a running job back to waiting. Its tokens stay in the cache until their space is needed.
func (s *Scheduler) preempt(j *job) {
	s.suspend(j, s.cache.Pause)
	j.ticket.Preempt()
	j.preemptedAt, s.waiting = sdk.Some(s.now()), append(s.waiting, j)
}

// suspend takes a job out of running, and gives up its sequences in the target and the draft model.
func (s *Scheduler) suspend(j *job, release func(*kvcache.Request)) {
	if j.Running() {
		j.maxComputed = max(j.maxComputed, len(j.Computed()))
		release(&j.Request)
		j.Reusable, s.running = j.output.FirstRow(), without(s.running, j)
	}
	s.planner.Release(j.draft)
}

func without(jobs []*job, j *job) []*job {
	return slices.DeleteFunc(jobs, func(other *job) bool { return other == j })
}
