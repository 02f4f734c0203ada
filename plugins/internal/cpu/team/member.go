package team

import (
	"sync/atomic"
	"time"
)

// cacheLine keeps apart what different threads write. Processors fetch lines in pairs.
const cacheLine = 128

type member struct {
	// tasks has the first unclaimed one in its high half, and the end of the run in its low half.
	tasks             atomic.Uint64
	asleep, dismissed atomic.Bool
	wakeup            chan struct{}
	scratch           Scratch
	_                 [cacheLine]byte
}

// assign gives the member a range of tasks, and wakes it.
func (m *member) assign(from, to int) {
	m.tasks.Store(uint64(from)<<32 | uint64(to))
	m.wake()
}

func (m *member) hasTasks() bool {
	tasks := m.tasks.Load()
	return uint32(tasks>>32) < uint32(tasks)
}

// claim takes a task: the first for the member itself, and the last for another that steals it.
func (m *member) claim(own bool) (task int, ok bool) {
	for {
		tasks := m.tasks.Load()
		switch from, to := int(tasks>>32), int(uint32(tasks)); {
		case from == to:
			return 0, false
		case own && m.tasks.CompareAndSwap(tasks, tasks+1<<32):
			return from, true
		case !own && m.tasks.CompareAndSwap(tasks, tasks-1):
			return to - 1, true
		}
	}
}

// spinTime is how long a member spins before it sleeps. Waking takes longer than most gaps between jobs.
const spinTime = 200 * time.Microsecond

func (m *member) await(ready func() bool) {
	if ready() {
		return
	}
	for began := time.Now(); !ready(); {
		if time.Since(began) > spinTime {
			if m.asleep.Store(true); !ready() {
				<-m.wakeup
			}
			m.asleep.Store(false)
			began = time.Now()
		}
	}
}

func (m *member) wake() {
	if m.asleep.Load() {
		select {
		case m.wakeup <- struct{}{}:
		default:
		}
	}
}
