package pool

import (
	"sync"
	"time"

	"github.com/tacho/tacho/core/internal/host"
)

// Listings start at most foundAtOnce inspections of found models in each foundEvery, as a folder may hold thousands.
const foundAtOnce, foundEvery = 100, time.Minute

// inspections is the queue that all long listings share, so that more of them start no more engines.
type inspections struct {
	mu      sync.Mutex
	queue   []*runner
	workers int
	// pending has a channel for each queued or running one, which is closed at its end.
	pending map[*runner]chan struct{}
	// found counts the found models that were queued since then.
	found int
	since time.Time
}

// add queues those of the runners that it may, and returns what to wait for.
func (q *inspections) add(runners []*runner) (ends []chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.since) > foundEvery {
		q.found, q.since = 0, time.Now()
	}
	for _, r := range runners {
		if q.pending[r] == nil {
			if r.recipe.Found && q.found == foundAtOnce {
				continue
			} else if r.recipe.Found {
				q.found++
			}
			q.queue, q.pending[r] = append(q.queue, r), make(chan struct{})
		}
		ends = append(ends, q.pending[r])
	}
	for ; q.workers < min(len(q.pending), inspectors); q.workers++ {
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
		r.learnDescription(idle)
		q.mu.Lock()
		close(q.pending[r])
		delete(q.pending, r)
	}
	q.workers--
}
