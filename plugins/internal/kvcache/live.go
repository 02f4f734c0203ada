package kvcache

import (
	"cmp"
	"slices"
	"time"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
)

const (
	// gracePeriod is how long after its last use a long sequence is protected from eviction by short requests.
	gracePeriod = time.Hour
	// trimStep is how many tokens at a time a protected sequence loses, when there is no other room.
	trimStep = 32
)

// slot is one of the model's sequences, and what it holds.
type slot struct {
	seq Seq
	prefix.Content
	scope Scope
	// promptLen is the length of the prompt that last ran here, or of its [Request.Stable] part.
	promptLen int
	// owner is the request that runs here, or nil.
	owner    *Request
	lastUsed int
	usedAt   time.Time
	// offeredToRAM and offeredToDisk say that the slot has been offered to that tier since its last use.
	offeredToRAM, offeredToDisk bool
}

// Live tracks the prefixes in a model's KV cache. Every sequence keeps its tokens, for any request to fork, until its
// space is needed.
type Live struct {
	model  Model
	limits Limits
	slots  []*slot
	clock  int
	now    func() time.Time
	// onEvict is called before an idle slot loses tokens to make room.
	onEvict func(*slot)
}

// NewLive returns a cache without tiers, for a model whose sequences are empty.
func NewLive(model Model, limits Limits, now func() time.Time) *Live {
	c := &Live{model: model, limits: limits, now: now, onEvict: func(*slot) {}}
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

// Lookup is how many of a request's tokens the KV cache can supply.
func (c *Live) Lookup(r *Request) int { return c.lookup(r).n }

// lookup finds the longest prefix that a request can reuse.
func (c *Live) lookup(r *Request) match {
	var best match
	for _, s := range c.slots {
		m := match{s, r.shared(s.scope, s.Content)}
		if m.n == 0 || m.n < best.n || !c.canResume(s, m.n) {
			continue
		}
		if m.n > best.n || m.supersedes() {
			best = m
		}
	}
	return best
}

// closest finds the slot that shares the longest prefix with a request, whether or not the model can resume from there.
func (c *Live) closest(r *Request) (best match) {
	for _, s := range c.slots {
		if m := (match{s, r.shared(s.scope, s.Content)}); m.n > best.n {
			best = m
		}
	}
	return best
}

func (c *Live) canResume(s *slot, n int) bool {
	if n == len(s.Tokens) || c.limits.CutsAnywhere() {
		return true
	}
	windowed := c.limits.CanTruncate || c.limits.Rollback > 0
	return windowed && c.model.(Windowed).CanResume(s.seq, n)
}

// supersedes reports whether the new prompt repeats or continues the slot's own, so that it may take the slot over. A
// prompt that only begins alike is another conversation, and must leave the slot intact.
func (m match) supersedes() bool {
	return m.n > 0 && !m.slot.busy() && m.n >= min(m.slot.promptLen-1, len(m.slot.Tokens))
}

// Acquire gives a request a sequence that holds its cached prefix, whether or not the rest will fit.
func (c *Live) Acquire(r *Request) { c.acquire(r, c.lookup(r)) }

// acquire gives a request a slot that holds as much of the match as the model can keep.
func (c *Live) acquire(r *Request, m match) {
	s := m.slot
	if !m.supersedes() {
		s = c.forkTarget(m.slot, len(r.Tokens))
	}
	if s == m.slot {
		c.truncate(s, m.n)
	} else if m.n > 0 {
		s.Tokens = append(s.Tokens, m.slot.Tokens[:c.model.Fork(s.seq, m.slot.seq, m.n)]...)
	}
	r.slot, s.owner, s.scope, s.Tiles, s.promptLen = s, r, r.Scope, r.Tiles, cmp.Or(r.Stable, r.PromptLen)
}

// forkTarget returns a slot for a fork of src. That is src itself if no other slot is idle.
func (c *Live) forkTarget(src *slot, size int) *slot {
	if s := c.vacate(src, size); s != nil {
		return s
	}
	c.onEvict(src)
	return src
}

// vacate returns an empty slot for a sequence of that size, evicting one if need be. It returns nil if only spared is
// idle.
func (c *Live) vacate(spared *slot, size int) *slot {
	s := c.empty()
	if s == nil {
		if s, _ = c.victim(spared, size); s != nil {
			c.shorten(s, 0)
		}
	}
	return s
}

func (c *Live) empty() *slot {
	for _, s := range c.slots {
		if !s.busy() && len(s.Tokens) == 0 {
			return s
		}
	}
	return nil
}

// Release ends a request's hold on its sequence, which stays in the cache.
func (c *Live) Release(r *Request) {
	c.release(r.slot)
	r.slot = nil
}

// Pause is Release for a preempted request. Its reply so far counts as part of its prompt, so that a request which
// repeats the original prompt does not take the slot over.
func (c *Live) Pause(r *Request) {
	r.slot.promptLen = len(r.Tokens)
	c.Release(r)
}

// release makes a slot idle, and marks it as the most recently used.
func (c *Live) release(s *slot) {
	c.clock++
	s.owner, s.lastUsed, s.usedAt, s.offeredToRAM, s.offeredToDisk = nil, c.clock, c.now(), false, false
}

func (s *slot) busy() bool { return s.owner != nil }

func (s *slot) idle() bool { return !s.busy() && len(s.Tokens) > 0 }

// Truncate cuts a running request's sequence to n tokens, or to fewer if the model cannot resume from there.
func (c *Live) Truncate(r *Request, n int) { c.truncate(r.slot, n) }

func (c *Live) truncate(s *slot, n int) {
	if n < len(s.Tokens) {
		s.Tokens = s.Tokens[:c.model.Truncate(s.seq, n)]
	}
}

// Clear empties a running request's sequence, whose state is unknown.
func (c *Live) Clear(r *Request) { c.clear(r.slot) }

func (c *Live) clear(s *slot) {
	c.model.Truncate(s.seq, 0)
	s.Tokens = nil
}

// shorten evicts all but the first n tokens of an idle slot.
func (c *Live) shorten(s *slot, n int) {
	c.onEvict(s)
	c.truncate(s, n)
}

// Evict frees idle tokens for the running requests, and reports whether there were any.
func (c *Live) Evict() bool {
	longest := 0
	for _, s := range c.slots {
		if s.busy() {
			longest = max(longest, len(s.Tokens), s.promptLen)
		}
	}
	return c.evictFor(nil, longest)
}

// evictFor frees idle tokens for a sequence of that size.
func (c *Live) evictFor(spared *slot, size int) bool {
	s, protected := c.victim(spared, size)
	if s == nil {
		return false
	}
	n := s.Boundary(max(len(s.Tokens)-trimStep, 0))
	if !protected || !c.canResume(s, n) {
		n = 0
	}
	c.shorten(s, n)
	return true
}

// victim returns the least recently used idle slot. Recent sequences that are far longer than size are protected, and
// are chosen last.
func (c *Live) victim(spared *slot, size int) (oldest *slot, protected bool) {
	now := c.now()
	for _, s := range c.slots {
		if !s.idle() || s == spared {
			continue
		}
		long := prefix.MuchLarger(int64(len(s.Tokens)), int64(size)) && now.Sub(s.usedAt) < gracePeriod
		if oldest == nil || protected && !long || protected == long && s.lastUsed < oldest.lastUsed {
			oldest, protected = s, long
		}
	}
	return oldest, protected
}

// running yields the requests that hold a slot.
func (c *Live) running(yield func(*Request) bool) {
	for _, s := range c.slots {
		if s.busy() && !yield(s.owner) {
			return
		}
	}
}

func (c *Live) anyRunning() bool { return slices.ContainsFunc(c.slots, (*slot).busy) }
