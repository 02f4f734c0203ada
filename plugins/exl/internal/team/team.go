// Package team shares short tasks among threads. Whoever is free takes the next, so a thread that the system
// has set aside holds up no more than the task in its hands.
package team

import (
	"sync/atomic"
	"time"
)

// Job is work in tasks that may run at once. Member is the number of the thread, for its own memory.
type Job interface{ Do(task, member int) }

// Team is threads, of which member 0 is the one that calls its methods.
type Team struct {
	members []member
	active  atomic.Int32
	closed  atomic.Bool

	// These stand still while any task is unfinished.
	job   Job
	tasks int

	unclaimed, unfinished atomic.Int32
}

// New starts a team of that many.
func New(size int) *Team {
	t := &Team{members: make([]member, size)}
	t.active.Store(int32(size))
	for i := range t.members {
		if t.members[i].bell = make(chan struct{}, 1); i > 0 {
			go t.serve(i)
		}
	}
	return t
}

// Size is the number of members.
func (t *Team) Size() int { return len(t.members) }

// Active is the number of members that take tasks.
func (t *Team) Active() int { return int(t.active.Load()) }

// Use lets only the first n members take tasks.
func (t *Team) Use(n int) { t.active.Store(int32(n)) }

// Run returns when all the job's tasks are done. It allocates nothing.
func (t *Team) Run(tasks int, job Job) {
	helpers := min(t.Active(), tasks) - 1
	if helpers <= 0 {
		for task := range tasks {
			job.Do(task, 0)
		}
		return
	}
	t.job, t.tasks = job, tasks
	t.unfinished.Store(int32(tasks))
	t.unclaimed.Store(int32(tasks))
	for i := range helpers {
		t.members[i+1].wake()
	}
	t.work(0)
	t.members[0].await(func() bool { return t.unfinished.Load() == 0 })
}

// Close ends the threads.
func (t *Team) Close() {
	t.closed.Store(true)
	for i := range t.members {
		t.members[i].wake()
	}
}

func (t *Team) serve(i int) {
	for !t.closed.Load() {
		t.members[i].await(func() bool { return t.unclaimed.Load() > 0 && i < t.Active() || t.closed.Load() })
		t.work(i)
	}
}

func (t *Team) work(i int) {
	for left := t.unclaimed.Load(); left > 0 && i < t.Active(); left = t.unclaimed.Load() {
		if !t.unclaimed.CompareAndSwap(left, left-1) {
			continue
		}
		t.job.Do(t.tasks-int(left), i)
		if t.unfinished.Add(-1) == 0 {
			t.members[0].wake()
		}
	}
}

type member struct {
	asleep atomic.Bool
	bell   chan struct{}
}

// patience is how long a member watches before it sleeps. Waking takes longer than most gaps between jobs.
const patience = 200 * time.Microsecond

func (m *member) await(ready func() bool) {
	for began := time.Now(); !ready(); {
		if time.Since(began) > patience {
			if m.asleep.Store(true); !ready() {
				<-m.bell
			}
			m.asleep.Store(false)
			began = time.Now()
		}
	}
}

func (m *member) wake() {
	if m.asleep.Load() {
		select {
		case m.bell <- struct{}{}:
		default:
		}
	}
}
