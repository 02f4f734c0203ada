// Package team is a work-stealing thread pool for short tasks. Start at [Team.Run]. Each member begins with an equal
// run of a job's tasks, so that it reads memory in order. It then steals what the others have left, so a thread that
// the OS has descheduled delays only the task that it is running.
package team

import "sync/atomic"

// Job is work that is divided into tasks, which may run concurrently. member is the thread's number, for finding its
// own memory.
type Job interface{ Do(task, member int) }

// Team is a pool of threads. Member 0 is the one that calls Run.
type Team struct {
	members []member
	active  atomic.Int32
	// job does not change while any task is unfinished.
	job    Job
	shared Scratch

	_          [cacheLine]byte
	unfinished atomic.Int32
}

// New starts a team of that many.
func New(size int) *Team {
	t := Borrow(size)
	for i := 1; i < size; i++ {
		go t.Help(i)
	}
	return t
}

// Borrow returns a team without threads of its own. Other threads, such as ggml's, join it by calling Help.
func Borrow(size int) *Team {
	t := &Team{members: make([]member, size)}
	t.Use(size)
	for i := range t.members {
		t.members[i].wakeup = make(chan struct{}, 1)
	}
	return t
}

// Size is the number of members.
func (t *Team) Size() int { return len(t.members) }

// Active is the number of members that take tasks.
func (t *Team) Active() int { return int(t.active.Load()) }

// Use lets only the first n members take tasks.
func (t *Team) Use(n int) { t.active.Store(int32(n)) }

// Run returns when all the job's tasks are done, so it is the barrier between two jobs. It allocates nothing.
func (t *Team) Run(tasks int, job Job) {
	workers := min(t.Active(), tasks)
	if workers <= 1 {
		for task := range tasks {
			job.Do(task, 0)
		}
		return
	}
	t.job = job
	t.unfinished.Store(int32(tasks))
	for i := workers - 1; i >= 0; i-- {
		t.members[i].assign(Share(tasks, workers, i))
	}
	t.work(0)
	t.members[0].await(func() bool { return t.unfinished.Load() == 0 })
}

// Share is the run of tasks with which one of that many members begins.
func Share(tasks, members, member int) (from, to int) {
	return member * tasks / members, (member + 1) * tasks / members
}

// Help takes tasks as that member until it is dismissed.
func (t *Team) Help(member int) {
	m := &t.members[member]
	for {
		m.await(func() bool { return m.hasTasks() || m.dismissed.Load() })
		if m.dismissed.Swap(false) {
			return
		}
		t.work(member)
	}
}

// Dismiss ends one call of Help for each active member, even if it has yet to begin.
func (t *Team) Dismiss() {
	for i := 1; i < t.Active(); i++ {
		t.members[i].dismissed.Store(true)
		t.members[i].wake()
	}
}

// Close ends the threads that New started.
func (t *Team) Close() {
	t.Use(t.Size())
	t.Dismiss()
}

func (t *Team) work(member int) {
	for i, active := 0, t.Active(); i < active && member < t.Active() && t.unfinished.Load() > 0; i++ {
		var done int32
		for owner := &t.members[(member+i)%active]; ; done++ {
			task, ok := owner.claim(i == 0)
			if !ok {
				break
			}
			t.job.Do(task, member)
		}
		if done > 0 && t.unfinished.Add(-done) == 0 {
			t.members[0].wake()
		}
	}
}
