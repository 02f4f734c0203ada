package kvcache

import (
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
)

// rate is the seconds that a unit of work takes.
type rate struct {
	seconds float64
	// inertia is the work that would move the estimate halfway.
	inertia float64
}

// observe believes only so much of a slow case, which may be a stall of the machine.
func (r *rate) observe(units int64, took time.Duration) {
	if n := float64(units); n > 0 {
		r.seconds += (min(took.Seconds()/n, 4*r.seconds) - r.seconds) * n / (n + r.inertia)
	}
}

// ObservePrefill takes the duration of a step, which restores are weighed against.
func (c *Cache) ObservePrefill(tokens int, took time.Duration) {
	c.prefill.observe(int64(tokens), took)
}

// PauseCost estimates the time to move a running request's sequence to RAM and back or, if RAM has no room for it and
// for the one that takes its place, to compute it again.
func (c *Cache) PauseCost(r *Request) time.Duration {
	seconds := float64(len(r.Computed())) * c.prefill.seconds
	if c.snapshotter != nil {
		if both := 2 * int64(c.snapshotter.StateSize(r.Seq())); both <= c.store.Room()+c.store.Held() {
			seconds = min(seconds, float64(both)*c.restoring.seconds)
		}
	}
	return time.Duration(seconds * float64(time.Second))
}

// bestSnapshot finds the snapshot that saves a request the most time, beyond the live tokens that it can reuse.
func (c *Cache) bestSnapshot(r *Request, live int) (best prefix.Match) {
	if c.snapshotter == nil || r.restored.Tier != 0 {
		return best
	}
	most := 0.0
	for _, m := range c.store.Find(c.wanted(r), live+WorthWaitingFor-1) {
		saved := c.saves(m, live)
		if !c.limits.CutsAnywhere() && m.N < len(m.Tokens) {
			point, rolledBack := c.bestCheckpoint(r, live, m.N)
			m.N, saved = point.N, rolledBack-c.takes(m.Snapshot)
		}
		if saved > most && len(m.Tokens) <= c.limits.Capacity {
			best, most = m, saved
		}
	}
	return best
}

func (c *Cache) wanted(r *Request) prefix.Prefix {
	return prefix.Prefix{Key: c.key(r.Scope), Content: r.reusable()}
}

// saves is the seconds gained by a restore, over going on from the live tokens.
func (c *Cache) saves(m prefix.Match, live int) float64 {
	return float64(m.N-live)*c.prefill.seconds - c.takes(m.Snapshot)
}

func (c *Cache) takes(snapshot *prefix.Snapshot) float64 {
	perByte := c.restoring.seconds
	if snapshot.OnDisk() {
		perByte += c.reading.seconds
	}
	return float64(snapshot.Size()) * perByte
}
