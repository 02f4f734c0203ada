package sched

// slot is one of the model's sequences, and what it holds.
type slot struct {
	seq Seq
	content
	scope scope
	// promptLen is the length of the prompt that last ran here.
	promptLen int
	busy      bool
	lastUsed  int
}

// scope is what two sequences must have in common, beyond their content, to share a prefix.
type scope struct{ client, adapters string }

// cache is the prefix cache: every sequence keeps its tokens, for any request to fork, until space is needed.
type cache struct {
	model   Model
	rewinds bool
	slots   []*slot
	clock   int
}

func newCache(model Model) *cache {
	limits := model.Limits()
	c := &cache{model: model, rewinds: limits.Rewinds}
	for seq := range limits.Sequences {
		c.slots = append(c.slots, &slot{seq: Seq(seq)})
	}
	return c
}

// match is a prefix of n tokens that a slot holds. With n 0 there is no slot.
type match struct {
	slot *slot
	n    int
}

func commonPrefix(a, b []int32) int {
	n := min(len(a), len(b))
	for i := range n {
		if a[i] != b[i] {
			return i
		}
	}
	return n
}

// reusable is the part of a job that the cache could supply: it keeps no logits.
func reusable(j *job) content {
	if !j.reuse && !j.admitted {
		return content{}
	}
	return content{j.tokens[:j.firstRow()], j.tiles}
}

// lookup finds the longest prefix that a job can reuse.
func (c *cache) lookup(j *job) match {
	var best match
	for _, s := range c.slots {
		if s.scope != j.scope {
			continue
		}
		m := match{s, s.common(reusable(j))}
		if m.n == 0 || !c.rewinds && m.n < len(s.tokens) {
			continue
		}
		if m.n > best.n || m.n == best.n && m.supersedes() {
			best = m
		}
	}
	return best
}

// supersedes reports that the new prompt repeats or continues the slot's own, so that the slot may be taken
// over. A prompt that only begins alike is another conversation, and must leave it whole.
func (m match) supersedes() bool {
	return m.n > 0 && !m.slot.busy && m.n >= min(m.slot.promptLen-1, len(m.slot.tokens))
}

// acquire gives a job a slot that holds as much of the match as the model can keep.
func (c *cache) acquire(j *job, m match) *slot {
	s := m.slot
	if !m.supersedes() {
		s = c.vacant(m.slot)
	}
	if s == m.slot {
		c.truncate(s, m.n)
	} else if c.truncate(s, 0); m.n > 0 {
		s.tokens = append(s.tokens, m.slot.tokens[:c.model.Fork(s.seq, m.slot.seq, m.n)]...)
	}
	s.busy, s.scope, s.tiles, s.promptLen = true, j.scope, j.tiles, j.promptLen
	return s
}

// vacant returns an empty slot, or else the idle one least recently used, or else the spared one.
func (c *cache) vacant(spared *slot) *slot {
	for _, s := range c.slots {
		if !s.busy && len(s.tokens) == 0 {
			return s
		}
	}
	if s := c.oldestIdle(spared); s != nil {
		return s
	}
	return spared
}

func (c *cache) release(s *slot) {
	c.clock++
	s.busy, s.lastUsed = false, c.clock
}

func (c *cache) truncate(s *slot, n int) {
	if n < len(s.tokens) {
		s.tokens = s.tokens[:c.model.Truncate(s.seq, n)]
	}
}

// clear empties a slot whose state is unknown.
func (c *cache) clear(s *slot) {
	c.model.Truncate(s.seq, 0)
	s.tokens = nil
}

// evict empties the idle slot least recently used, and reports whether there was one.
func (c *cache) evict(spared *slot) bool {
	s := c.oldestIdle(spared)
	if s != nil {
		c.truncate(s, 0)
	}
	return s != nil
}

func (c *cache) oldestIdle(spared *slot) (oldest *slot) {
	for _, s := range c.slots {
		if !s.busy && s != spared && len(s.tokens) > 0 && (oldest == nil || s.lastUsed < oldest.lastUsed) {
			oldest = s
		}
	}
	return oldest
}
