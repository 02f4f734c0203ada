package pool

import (
	"sync"
	"time"

	"github.com/tacho/tacho/core/internal/host"
)

// Listings start at most maxFoundInspections of found models in each foundWindow, as a folder may hold thousands.
const maxFoundInspections, foundWindow = 100, time.Minute

// inspections is the queue that all long listings share, so that concurrent listings start no more engines than one.
type inspections struct {
	mu      sync.Mutex
	queue   []*runner
	workers int
	// pending has a channel for each queued or running inspection, which is closed when it ends.
	pending map[*runner]chan struct{}
	// found counts the found models that were queued in the window that began at since.
	found int
	since time.Time
}

// add queues the runners, within the limit on found models, and returns a channel for each one's end.
func (q *inspections) add(runners []*runner) (ends []chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.since) > foundWindow {
		q.found, q.since = 0, time.Now()
	}
	for _, r := range runners {
		if q.pending[r] == nil {
			if r.settings.Found && q.found == maxFoundInspections {
				continue
			} else if r.settings.Found {
				q.found++
			}
			q.queue, q.pending[r] = append(q.queue, r), make(chan struct{})
		}
		ends = append(ends, q.pending[r])
	}
	for ; q.workers < min(len(q.pending), maxInspections); q.workers++ {
		go q.work()
	}
	return ends
}

func (q *inspections) work() {
	idle := host.Idle{}
	defer idle.Close()
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.queue) > 0 {
		r := q.queue[0]
		q.queue = q.queue[1:]
		q.mu.Unlock()
		r.inspectOnce(idle)
		q.mu.Lock()
		close(q.pending[r])
		delete(q.pending, r)
	}
	q.workers--
}
