package infer

import (
	"context"
	"fmt"
	"sync"
)

// maxUnread is how many events a client may fall behind by.
const maxUnread = 1 << 16

var errSlowClient = fmt.Errorf("the client fell %d chunks behind: %w", maxUnread, context.Canceled)

// queue holds events for their reader, so that an engine never waits for a client.
type queue struct {
	ready chan struct{}

	mu     sync.Mutex
	events []Event
	ended  bool
}

func newQueue() *queue { return &queue{ready: make(chan struct{}, 1)} }

// Ready receives when there may be something to Take.
func (q *queue) Ready() <-chan struct{} { return q.ready }

// Take returns the events since the last call, and whether they are the last.
func (q *queue) Take() (events []Event, ended bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	events, q.events = q.events, nil
	return events, q.ended
}

func (q *queue) put(e Event) (fits bool) {
	defer q.signal()
	q.mu.Lock()
	defer q.mu.Unlock()
	if fits = len(q.events) < maxUnread; fits {
		q.events = append(q.events, e)
	}
	return fits
}

func (q *queue) end() {
	defer q.signal()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ended = true
}

func (q *queue) signal() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}
