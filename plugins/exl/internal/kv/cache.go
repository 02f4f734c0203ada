// Package kv tracks a model's sequences for any device: their pages of keys and values, their sliding
// windows and their recurrent states. [Plans] sizes a cache, and a [Cache] tells the device's [Memory] what to copy.
package kv

import (
	"github.com/tacho/tacho/plugins/internal/bandwidth"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// Memory is where a device has the pages of a [Plan], and a recurrent state for each sequence.
type Memory interface {
	CopyPage(pool Pool, dst, src int)
	// SavePage fills [Plan.PageBytes] with a page's first tokens, and with zeros for the rest, which may be another user's.
	SavePage(pool Pool, page, tokens int, to []byte) error
	LoadPage(pool Pool, page int, from []byte) error

	// These are called only for a recurrent model. SaveState fills SavedStateBytes, with nothing of other tokens.
	CopyState(dst, src sched.Seq)
	SavedStateBytes(Extent) int
	SaveState(s sched.Seq, e Extent, to []byte) error
	LoadState(s sched.Seq, e Extent, from []byte) error
}

// Extent is how far a sequence has come. The tokens from Settled on are guesses, which a recurrent state must be able to
// forget: it is the state after the settled tokens, and what is needed to go on to any length up to Len.
// A sequence with no settled token begins from zeros, whatever its memory holds.
type Extent struct{ Settled, Len int }

// Cache is a model's sequences.
type Cache struct {
	plan      Plan
	recurrent bool
	memory    Memory
	meter     bandwidth.Meter
	// tables lacks the Sliding one if there is no window.
	tables []*table
	// These are by sequence: its settled tokens now, and its extent when its last step began.
	settled []int
	before  []Extent

	// held is by sequence too, and is nil without an MTP head. entries are about to go to feed.
	held    []held
	entries []Entry
	feed    func([]Entry) error
}

var _ interface {
	kvcache.Model
	kvcache.Windowed
	sched.Metered
} = (*Cache)(nil)

// NewCache returns empty sequences.
func NewCache(plan Plan, memory Memory) *Cache {
	c := &Cache{plan: plan, recurrent: plan.Recurrent(), memory: memory, settled: make([]int, plan.Sequences), before: make([]Extent, plan.Sequences)}
	if plan.Model.MTP != nil {
		c.held = make([]held, plan.Sequences)
	}
	for pool := range Pools {
		if pool == Full || plan.Window > 0 {
			c.tables = append(c.tables, newTable(plan.Sequences, plan.Pages(pool), plan.PageTokens, func(dst, src int) { memory.CopyPage(pool, dst, src) }))
		}
	}
	return c
}

// Limits returns the scheduler's limits, as far as they follow from the plan.
func (c *Cache) Limits() sched.Limits {
	p := &c.plan
	l := sched.Limits{Sequences: p.Sequences, Capacity: p.Pages(Full) * p.PageTokens, Batch: p.Batch, Rewinds: !c.recurrent, SlidingWindow: p.Window > 0}
	if c.recurrent {
		l.Rollback = Rollback
	}
	return l
}

// Free implements [kvcache.Model]. Only the Full pool fills up, and it counts the tokens even if no layer is in it.
func (c *Cache) Free() int { return c.tables[Full].Free() }

// Len is the length of a sequence.
func (c *Cache) Len(s sched.Seq) int { return c.tables[Full].Len(s) }

// Extent is how far a sequence has come. After [Cache.Extend] it includes the step that is yet to be computed.
func (c *Cache) Extent(s sched.Seq) Extent { return Extent{c.settled[s], c.Len(s)} }

// Before is where the last [Cache.Extend] found a sequence.
func (c *Cache) Before(s sched.Seq) Extent { return c.before[s] }

// Pages lists a sequence's pages from its first token on, until it next changes. Behind a window, page 0 may stand in.
func (c *Cache) Pages(pool Pool, s sched.Seq) []int {
	if int(pool) >= len(c.tables) {
		return nil
	}
	return c.tables[pool].Pages(s)
}

// Extend makes room for a step, or else changes nothing.
func (c *Cache) Extend(spans []sched.Span) error {
	if err := c.tables[Full].Extend(spans); err != nil {
		return err
	}
	for _, span := range spans {
		s := span.Seq
		c.before[s] = Extent{c.settled[s], c.Len(s) - len(span.Tokens)}
	}
	if c.plan.Window > 0 {
		for c.tables[Sliding].Extend(spans) != nil {
			c.dropPage()
		}
	}
	mostGuesses := draft.MaxGuesses
	if c.recurrent {
		mostGuesses = Rollback
	}
	for _, span := range spans {
		c.settled[span.Seq] = max(c.settled[span.Seq], c.Len(span.Seq)-min(span.Guesses, mostGuesses))
	}
	return nil
}

// windowPage is the first page that the token at a position sees.
func (c *Cache) windowPage(position int) int {
	return max(position+1-c.plan.Window, 0) / c.plan.PageTokens
}

// dropPage takes a page from the sequence that has the most of them behind its window. Such pages are kept until
// the pool needs them, so that the sequence can be cut further back.
func (c *Cache) dropPage() {
	t, victim, most := c.tables[Sliding], 0, 0
	for s := range t.sequences {
		if spare := c.windowPage(c.settled[s]) - t.sequences[s].dropped; spare > most {
			victim, most = s, spare
		}
	}
	if most == 0 {
		panic("kv: a step has more tokens than were planned")
	}
	t.drop(sched.Seq(victim))
}

// CanResume implements [kvcache.Windowed].
func (c *Cache) CanResume(s sched.Seq, n int) bool {
	return (!c.recurrent || n >= c.settled[s]) && (c.plan.Window == 0 || c.windowPage(n) >= c.tables[Sliding].sequences[s].dropped)
}

// Fork implements [kvcache.Model].
func (c *Cache) Fork(dst, src sched.Seq, n int) int {
	if n == 0 || !c.CanResume(src, n) || c.feedUpTo(src, n) != nil {
		return 0
	}
	for _, t := range c.tables {
		t.Fork(dst, src, n)
	}
	if c.settled[dst] = min(c.settled[src], n); c.recurrent {
		c.memory.CopyState(dst, src)
	}
	c.carry(dst, c.Extent(dst), c.carried(src, c.Extent(dst)))
	return n
}

// Truncate implements [kvcache.Model].
func (c *Cache) Truncate(s sched.Seq, n int) int {
	if !c.CanResume(s, n) {
		n = 0
	}
	for _, t := range c.tables {
		t.Truncate(s, n)
	}
	c.settled[s] = min(c.settled[s], n)
	c.cutHeld(s, n)
	return n
}
