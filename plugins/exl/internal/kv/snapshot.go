package kv

import (
	"fmt"
	"hash/crc32"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// A checkpoint holds the pages of a sequence's sliding window. For a recurrent model it then holds the hidden states
// from which an MTP head resumes, the recurrent state, and one byte that counts the draft tokens. A snapshot holds the
// pages of the Full pool, followed by a checkpoint.
var _ interface {
	kvcache.Snapshotter
	kvcache.Checkpointer
} = (*Cache)(nil)

// Layout returns the part of [kvcache.Snapshotter]'s layout string that all devices share. Each device adds its own
// format and kernels.
func (c *Cache) Layout() string {
	p := &c.plan
	// LongRoPE's frequencies depend on the context length.
	ropes := crc32.NewIEEE()
	for _, rope := range p.Model.Ropes {
		_, _ = fmt.Fprint(ropes, rope.Frequencies)
	}
	layout := fmt.Sprint("kv 1 ", p.PageTokens, p.PageBytes(Full), p.PageBytes(Sliding), p.Window, ropes.Sum32())
	if c.pending != nil {
		layout += " mtp 1"
	}
	return layout
}

// StateSize implements [kvcache.Snapshotter].
func (c *Cache) StateSize(s sched.Seq) int { return c.pagesSize(Full, c.Len(s)) + c.CheckpointSize(s) }

// Save implements [kvcache.Snapshotter].
func (c *Cache) Save(s sched.Seq, state []byte) error {
	if err := c.feedUpTo(s, c.Len(s)); err != nil {
		return err
	}
	if err := c.savePages(Full, s, state); err != nil {
		return err
	}
	return c.SaveCheckpoint(s, state[c.pagesSize(Full, c.Len(s)):])
}

// Restore implements [kvcache.Snapshotter].
func (c *Cache) Restore(s sched.Seq, n int, state []byte) error {
	size := c.pagesSize(Full, n)
	if len(state) < size {
		return wrongSize(state, n)
	}
	if c.Free() < n {
		return sched.ErrNoSpace
	}
	if err := c.loadPages(Full, s, n, state); err != nil {
		return err
	}
	return c.RollBack(s, s, n, state[size:])
}

// CheckpointSize implements [kvcache.Checkpointer].
func (c *Cache) CheckpointSize(s sched.Seq) int { return c.checkpointSize(c.Extent(s)) }

func (c *Cache) checkpointSize(e Extent) int {
	size := c.pagesSize(Sliding, e.Len)
	if c.recurrent {
		size += c.resumeBytes(e) + c.memory.SavedStateBytes(e) + 1
	}
	return size
}

// SaveCheckpoint implements [kvcache.Checkpointer].
func (c *Cache) SaveCheckpoint(s sched.Seq, state []byte) error {
	e := c.Extent(s)
	if c.recurrent {
		last := len(state) - 1
		state[last] = byte(e.Len - e.Committed)
		rest := state[c.pagesSize(Sliding, e.Len):last]
		if err := c.memory.SaveState(s, e, rest[copy(rest, c.resumeStates(s, e)):]); err != nil {
			return err
		}
	}
	if c.plan.Window == 0 {
		return nil
	}
	return c.savePages(Sliding, s, state)
}

// RollBack implements [kvcache.Checkpointer].
func (c *Cache) RollBack(dst, src sched.Seq, n int, state []byte) error {
	e, last := Extent{n, n}, len(state)-1
	if c.recurrent && last >= 0 {
		e.Committed -= int(state[last])
	}
	if e.Committed < max(n-Rollback, 0) || len(state) != c.checkpointSize(e) {
		return wrongSize(state, n)
	}
	if err := c.feedUpTo(src, n); err != nil {
		return err
	}
	if c.committed[dst] = e.Committed; dst == src {
		c.tables[Full].Truncate(dst, n)
	} else {
		c.tables[Full].Fork(dst, src, n)
	}
	if c.plan.Window > 0 {
		if err := c.loadPages(Sliding, dst, n, state); err != nil {
			return err
		}
	}
	if !c.recurrent {
		return nil
	}
	rest := state[c.pagesSize(Sliding, n):last]
	c.setResumeStates(dst, e, rest[:c.resumeBytes(e)])
	return c.memory.LoadState(dst, e, rest[c.resumeBytes(e):])
}

func wrongSize(state []byte, n int) error {
	return fmt.Errorf("a state of %d bytes does not hold %d tokens", len(state), n)
}

// saved returns the range of pages that a sequence of n tokens needs in order to resume.
func (c *Cache) saved(pool Pool, n int) (first, end int) {
	if pool == Sliding {
		first = c.windowPage(n)
	}
	return first, c.tables[Full].pagesFor(n)
}

func (c *Cache) pagesSize(pool Pool, n int) int {
	first, end := c.saved(pool, n)
	return (end - first) * c.plan.PageBytes(pool)
}

func (c *Cache) savePages(pool Pool, s sched.Seq, state []byte) error {
	size, tokens := c.plan.PageBytes(pool), c.plan.PageTokens
	first, end := c.saved(pool, c.Len(s))
	for i := first; i < end && size > 0; i++ {
		if err := c.memory.SavePage(pool, c.Pages(pool, s)[i], min(tokens, c.Len(s)-i*tokens), state[(i-first)*size:][:size]); err != nil {
			return err
		}
	}
	return nil
}

// loadPages replaces a sequence's pages in a pool with new, unshared ones, filled from state.
func (c *Cache) loadPages(pool Pool, s sched.Seq, n int, state []byte) error {
	t, size := c.tables[pool], c.plan.PageBytes(pool)
	first, end := c.saved(pool, n)
	t.Truncate(s, 0)
	t.skip(s, first)
	for t.freePages() < end-first {
		c.dropPage()
	}
	t.grow(s, n)
	for i := first; i < end && size > 0; i++ {
		if err := c.memory.LoadPage(pool, t.Pages(s)[i], state[(i-first)*size:][:size]); err != nil {
			return err
		}
	}
	return nil
}
