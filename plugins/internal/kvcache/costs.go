package kvcache

import (
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
)

// rate is a moving average of the seconds that a unit of work takes.
type rate struct {
	seconds float64
	// inertia is the work that would move the estimate halfway.
	inertia float64
}

// observe adds a measurement. It caps a slow one at four times the estimate, as the machine may have stalled.
func (r *rate) observe(units int64, took time.Duration) {
	if n := float64(units); n > 0 {
		r.seconds += (min(took.Seconds()/n, 4*r.seconds) - r.seconds) * n / (n + r.inertia)
	}
}

// ObservePrefill records the duration of a prefill step. The cache compares the cost of a restore with it.
func (c *Cache) ObservePrefill(tokens int, took time.Duration) {
	c.prefill.observe(int64(tokens), took)
}

// PauseCost estimates the cost of preempting a running request: the time to move its sequence to RAM and back. If RAM
// lacks room for both it and the sequence that replaces it, the cost is the time to compute it again.
func (c *Cache) PauseCost(r *Request) time.Duration {
	seconds := float64(len(r.Computed())) * c.prefill.seconds
	if c.snapshotter != nil {
		if both := 2 * int64(c.snapshotter.StateSize(r.Seq())); both <= c.store.Room()+c.store.Held() {
			seconds = min(seconds, float64(both)*c.restoring.seconds)
		}
	}
	return time.Duration(seconds * float64(time.Second))
}

// bestSnapshot finds the snapshot that saves a request the most time, compared with reusing only the live tokens.
func (c *Cache) bestSnapshot(r *Request, live int) (best prefix.Match) {
	if c.snapshotter == nil || r.restored.Tier != 0 {
		return best
	}
	most := 0.0
	for _, m := range c.store.Find(c.wanted(r), live+MinPrefixGain-1) {
		saved := c.secondsSaved(m, live)
		if !c.limits.CutsAnywhere() && m.N < len(m.Tokens) {
			point, rolledBack := c.bestCheckpoint(r, live, m.N)
			m.N, saved = point.N, rolledBack-c.restoreSeconds(m.Snapshot)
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

// secondsSaved is the time that a restore gains over computing from the live tokens on.
func (c *Cache) secondsSaved(m prefix.Match, live int) float64 {
	return float64(m.N-live)*c.prefill.seconds - c.restoreSeconds(m.Snapshot)
}

func (c *Cache) restoreSeconds(snapshot *prefix.Snapshot) float64 {
	perByte := c.restoring.seconds
	if snapshot.OnDisk() {
		perByte += c.reading.seconds
	}
	return float64(snapshot.Size()) * perByte
}
