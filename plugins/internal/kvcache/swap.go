package kvcache

// minSwappedTokens is the fewest idle tokens of other conversations that are worth swapping out.
const minSwappedTokens = 1024

// swapOut moves other conversations to RAM before a request starts alone on a model with [Limits.IdleSequencesSlow]. If the
// request's own conversation would be the only one left, it moves too, so that it is restored at the front of the KV
// cache.
func (c *Cache) swapOut(r *Request) {
	if !c.limits.IdleSequencesSlow || c.snapshotter == nil || c.anyRunning() || r.restored.Tier != 0 {
		return
	}
	var foreign, related []*slot
	tokens := 0
	for _, other := range c.slots {
		switch {
		case !other.idle():
		case other.scope == r.Scope && 2*other.Common(r.Content) >= len(other.Tokens):
			related = append(related, other)
		default:
			foreign, tokens = append(foreign, other), tokens+len(other.Tokens)
		}
	}
	if tokens < minSwappedTokens {
		return
	}
	if len(related) == 1 {
		foreign = append(foreign, related...)
	}
	var bytes int64
	for _, other := range foreign {
		bytes += int64(c.snapshotter.StateSize(other.seq))
	}
	// The gain in speed is not worth evicting recently used snapshots from RAM.
	if room := c.store.Room(); bytes > max(room, (room+c.store.Held())/2) {
		return
	}
	for _, other := range foreign {
		c.offload(other)
	}
	// RAM may have refused a sequence in favour of longer ones, or evicted it for the next. Such a one stays live.
	for _, other := range foreign {
		if c.store.InRAM(c.describe(other).Prefix) {
			c.truncate(other, 0)
		}
	}
}
