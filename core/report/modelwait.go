package report

import (
	"sync"
	"time"
)

// ModelWait is how long a request waited for its model. Swap is for others to make room, and Load for its own load.
type ModelWait struct{ Swap, Load time.Duration }

// ModelClock times one request's [ModelWait]. It is safe for concurrent use.
type ModelClock struct {
	mu     sync.Mutex
	waited ModelWait
	// phase is empty while the request does not wait.
	phase Phase
	since time.Time
}

// Enter says that the request now waits in [Swapping] or [Loading].
func (c *ModelClock) Enter(phase Phase) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.waited, c.phase, c.since = c.at(now), phase, now
}

// Stop ends the wait.
func (c *ModelClock) Stop() { c.Enter("") }

// Read returns the wait so far, and its phase if it goes on.
func (c *ModelClock) Read() (ModelWait, Phase) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.at(time.Now()), c.phase
}

func (c *ModelClock) at(now time.Time) ModelWait {
	waited := c.waited
	switch c.phase {
	case Swapping:
		waited.Swap += now.Sub(c.since)
	case Loading:
		waited.Load += now.Sub(c.since)
	}
	return waited
}
