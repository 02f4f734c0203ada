package kvcache

import (
	"cmp"
	"slices"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/sdk"
)

const (
	// MinPrefixGain is the fewest extra cached tokens for which a request waits for a restore, or for another request's
	// prefill.
	MinPrefixGain = 16
	// headroom is the number of tokens that each running request must have room to generate before another is admitted.
	headroom = 16
)

// Lookup is how many of a request's tokens some tier could supply.
func (c *Cache) Lookup(r *Request) int {
	live := c.liveTokens(r)
	return max(live, c.bestSnapshot(r, live).N)
}

// Fetch restores a waiting request's prefix to the KV cache, if that is quicker than computing it. It reports false
// while the disk is being read. Call it again in each round of admissions, or the read is cancelled.
func (c *Cache) Fetch(r *Request) bool {
	c.swapOut(r)
	return c.restore(r) && c.rollBack(r)
}

// Admit gives a request a sequence that holds its cached prefix. It reports false if there is no room yet.
func (c *Cache) Admit(r *Request) (Hit, bool) {
	m, fits := c.makeRoom(r)
	if !fits {
		return Hit{}, false
	}
	c.acquire(r, m)
	c.planCheckpoints(r)
	hit := Hit{cmp.Or(r.restored.Tier, sdk.TierLive), r.restored.Took}
	r.restored = Hit{}
	return hit, true
}

// makeRoom evicts idle tokens until a request fits beside what the running ones still need, and returns the prefix that
// it can reuse. A request that would run alone always fits, as the cache holds a whole context.
func (c *Cache) makeRoom(r *Request) (match, bool) {
	reserved, m := c.reserved(), c.lookup(r)
	fits := func() bool { return c.model.Free() >= reserved+len(r.Tokens)-m.n }
	if !fits() && !c.FitsWithout(r, nil) {
		return m, false // Evicting would not help.
	}
	for !fits() {
		switch {
		case c.evictFor(m.slot, len(r.Tokens)):
		case m.n > 0 && !m.slot.busy() && len(m.slot.Tokens) > m.n:
			c.shorten(m.slot, m.n)
			m = c.lookup(r)
		default:
			return m, !c.anyRunning()
		}
	}
	return m, true
}

// FitsWithout reports whether r would fit if the given running requests were paused and all idle tokens were evicted.
func (c *Cache) FitsWithout(r *Request, paused []*Request) bool {
	staying := slices.DeleteFunc(slices.Collect(c.running), func(other *Request) bool { return slices.Contains(paused, other) })
	return len(staying) == 0 || minCells(staying, r.Scope, r.Tokens) <= c.limits.Capacity
}

// reserved is the space that the running requests still need.
func (c *Cache) reserved() (total int) {
	for r := range c.running {
		total += r.reserved()
	}
	return total
}

func (r *Request) reserved() int { return len(r.Pending()) + headroom }

// minCells is the space that the running requests and a new prompt need, reservations included, if they share every
// common prefix.
func minCells(running []*Request, in Scope, prompt []int32) (total int) {
	scopes := map[Scope][][]int32{in: {prompt}}
	for _, other := range running {
		scopes[other.Scope], total = append(scopes[other.Scope], other.slot.Tokens), total+other.reserved()
	}
	for _, held := range scopes {
		slices.SortFunc(held, slices.Compare)
		var previous []int32
		for _, tokens := range held {
			total, previous = total+len(tokens)-prefix.CommonTokens(previous, tokens), tokens
		}
	}
	return total
}
