package kvcache

// parkFrom is the number of others' idle tokens that are worth parking, where [Limits.IdleSlows].
const parkFrom = 1024

// park moves other conversations to RAM before a request starts alone on a model whose steps pay for them.
// The request's own goes too, if nothing else remains, so as to come back at the front of the cache.
func (c *Cache) park(r *Request) {
	if !c.limits.IdleSlows || c.snapshotter == nil || c.anyRunning() || r.restored.Tier != 0 {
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
	if tokens < parkFrom {
		return
	}
	if len(related) == 1 {
		foreign = append(foreign, related...)
	}
	var bytes int64
	for _, other := range foreign {
		bytes += int64(c.snapshotter.StateSize(other.seq))
	}
	// Speed is not worth losing what was used lately.
	if room := c.store.Room(); bytes > max(room, (room+c.store.Held())/2) {
		return
	}
	for _, other := range foreign {
		c.keep(other)
	}
	// RAM may refuse one for the sake of longer ones, or give its room to the next.
	for _, other := range foreign {
		if c.store.InRAM(c.describe(other).Prefix) {
			c.truncate(other, 0)
		}
	}
}
