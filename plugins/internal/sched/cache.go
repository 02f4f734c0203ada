package sched

import (
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
)

const (
	// shelter is how long after its last use a long sequence is safe from short requests.
	shelter = time.Hour
	// trimming is how many tokens at a time such a sequence gives up, when there is no other room.
	trimming = 32
)

// slot is one of the model's sequences, and what it holds.
type slot struct {
	seq Seq
	content
	scope scope
	// promptLen is the length of the prompt that last ran here.
	promptLen int
	busy      bool
	lastUsed  int
	usedAt    time.Time
	// kept and written say that RAM and the disk have been offered the slot since its last use.
	kept, written bool
}

// scope is what two sequences must have in common, beyond their content, to share a prefix.
type scope struct{ client, adapters string }

// cache is the prefix cache: every sequence keeps its tokens, for any request to fork, until space is needed.
type cache struct {
	model  Model
	limits Limits
	slots  []*slot
	clock  int
	now    func() time.Time
	// leaving is told of an idle slot that is about to lose tokens for want of room.
	leaving func(*slot)
}

func newCache(model Model, now func() time.Time) *cache {
	c := &cache{model: model, limits: model.Limits(), now: now, leaving: func(*slot) {}}
	for seq := range c.limits.Sequences {
		c.slots = append(c.slots, &slot{seq: Seq(seq)})
	}
	return c
}

// match is a prefix of n tokens that a slot holds. With n 0 there is no slot.
type match struct {
	slot *slot
	n    int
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
		if m.n == 0 || m.n < best.n || !c.canResume(s, m.n) {
			continue
		}
		if m.n > best.n || m.supersedes() {
			best = m
		}
	}
	return best
}

// closest finds the slot that has the most of a job's prompt, whether or not it can resume there.
func (c *cache) closest(j *job) (best match) {
	for _, s := range c.slots {
		if m := (match{s, s.common(reusable(j))}); s.scope == j.scope && m.n > best.n {
			best = m
		}
	}
	return best
}

func (c *cache) canResume(s *slot, n int) bool {
	return n == len(s.tokens) || c.limits.Rewinds && (!c.limits.SlidingWindow || c.model.(kvcache.Windowed).CanResume(s.seq, n))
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
		s = c.beside(m.slot, len(j.tokens))
	}
	if s == m.slot {
		c.truncate(s, m.n)
	} else if m.n > 0 {
		s.tokens = append(s.tokens, m.slot.tokens[:c.model.Fork(s.seq, m.slot.seq, m.n)]...)
	}
	s.busy, s.scope, s.tiles, s.promptLen = true, j.scope, j.tiles, j.promptLen
	return s
}

// beside returns a slot for a fork of src, which is src itself if no other is idle.
func (c *cache) beside(src *slot, size int) *slot {
	if s := c.vacate(src, size); s != nil {
		return s
	}
	c.leaving(src)
	return src
}

// vacate returns an empty slot for a sequence of that size, or nil if only the spared one is idle.
func (c *cache) vacate(spared *slot, size int) *slot {
	s := c.empty()
	if s == nil {
		if s, _ = c.victim(spared, size); s != nil {
			c.shorten(s, 0)
		}
	}
	return s
}

func (c *cache) empty() *slot {
	for _, s := range c.slots {
		if !s.busy && len(s.tokens) == 0 {
			return s
		}
	}
	return nil
}

// release makes a slot the idle one most recently used.
func (c *cache) release(s *slot) {
	c.clock++
	s.busy, s.lastUsed, s.usedAt, s.kept, s.written = false, c.clock, c.now(), false, false
}

func (s *slot) idle() bool { return !s.busy && len(s.tokens) > 0 }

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

// shorten takes room from an idle slot.
func (c *cache) shorten(s *slot, n int) {
	c.leaving(s)
	c.truncate(s, n)
}

// evict frees idle tokens for the running jobs, and reports whether there were any.
func (c *cache) evict(spared *slot) bool {
	longest := 0
	for _, s := range c.slots {
		if s.busy {
			longest = max(longest, len(s.tokens), s.promptLen)
		}
	}
	return c.evictFor(spared, longest)
}

// evictFor frees idle tokens for a sequence of that size.
func (c *cache) evictFor(spared *slot, size int) bool {
	s, sheltered := c.victim(spared, size)
	if s == nil {
		return false
	}
	n := s.boundary(max(len(s.tokens)-trimming, 0))
	if !sheltered || !c.canResume(s, n) {
		n = 0
	}
	c.shorten(s, n)
	return true
}

// victim is the idle slot least recently used. Those far longer than the sequence that needs room come last.
func (c *cache) victim(spared *slot, size int) (oldest *slot, sheltered bool) {
	now := c.now()
	for _, s := range c.slots {
		if !s.idle() || s == spared {
			continue
		}
		long := prefix.Dwarfs(int64(len(s.tokens)), int64(size)) && now.Sub(s.usedAt) < shelter
		if oldest == nil || sheltered && !long || sheltered == long && s.lastUsed < oldest.lastUsed {
			oldest, sheltered = s, long
		}
	}
	return oldest, sheltered
}
