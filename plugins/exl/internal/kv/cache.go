package kv

import (
	"github.com/tacho/tacho/plugins/internal/bandwidth"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// Memory is a device's storage for the pages of a [Plan], and for each sequence's recurrent state.
type Memory interface {
	CopyPage(pool Pool, dst, src int)
	// SavePage writes a page's first tokens to a buffer of [Plan.PageBytes]. It must zero the rest, which may hold
	// another user's data.
	SavePage(pool Pool, page, tokens int, to []byte) error
	LoadPage(pool Pool, page int, from []byte) error

	// These are called only for a recurrent model. SaveState writes SavedStateBytes bytes, which must hold no data from
	// other tokens.
	CopyState(dst, src sched.Seq)
	SavedStateBytes(Extent) int
	SaveState(s sched.Seq, e Extent, to []byte) error
	LoadState(s sched.Seq, e Extent, from []byte) error
}

// Extent is a sequence's length, and how many of its tokens are committed. The tokens from Committed on are draft
// tokens, which may still be rejected. So a device keeps the recurrent state after the committed tokens, plus what it
// needs to resume at any length up to Len. With no committed token the state is zero, whatever its memory holds.
type Extent struct{ Committed, Len int }

// Cache tracks the sequences of one model.
type Cache struct {
	plan      Plan
	recurrent bool
	memory    Memory
	meter     bandwidth.Meter
	// tables is indexed by [Pool]. It has no Sliding entry if the plan has no sliding window.
	tables []*table
	// For each sequence, committed counts its committed tokens, and before is its extent at the start of its last step.
	committed []int
	before    []Extent

	// pending has each sequence's unread states for the MTP head, and is nil without one. entries is the next batch for feed.
	pending []pending
	entries []Entry
	feed    func([]Entry) error
}

var _ interface {
	kvcache.Model
	kvcache.Windowed
	sched.Metered
} = (*Cache)(nil)

// NewCache returns a cache whose sequences are all empty.
func NewCache(plan Plan, memory Memory) *Cache {
	c := &Cache{plan: plan, recurrent: plan.Recurrent(), memory: memory, committed: make([]int, plan.Sequences), before: make([]Extent, plan.Sequences)}
	if plan.Model.MTP != nil {
		c.pending = make([]pending, plan.Sequences)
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
	l := sched.Limits{Sequences: p.Sequences, Capacity: p.Pages(Full) * p.PageTokens, Batch: p.Batch, CanTruncate: !c.recurrent, SlidingWindow: p.Window > 0}
	if c.recurrent {
		l.Rollback = Rollback
	}
	return l
}

// Free implements [kvcache.Model]. Only the Full pool fills up, and it counts the tokens even if no layer is in it.
func (c *Cache) Free() int { return c.tables[Full].Free() }

// Len is the length of a sequence.
func (c *Cache) Len(s sched.Seq) int { return c.tables[Full].Len(s) }

// Extent returns a sequence's extent. After [Cache.Extend] it includes the step that has yet to be computed.
func (c *Cache) Extent(s sched.Seq) Extent { return Extent{c.committed[s], c.Len(s)} }

// Before returns a sequence's extent as it was before the last [Cache.Extend].
func (c *Cache) Before(s sched.Seq) Extent { return c.before[s] }

// Pages returns a sequence's page table, which is valid until the sequence changes. Pages that have left the sliding
// window may appear as page 0.
func (c *Cache) Pages(pool Pool, s sched.Seq) []int {
	if int(pool) >= len(c.tables) {
		return nil
	}
	return c.tables[pool].Pages(s)
}

// Extend allocates the pages for a step. If it fails, it has changed nothing.
func (c *Cache) Extend(spans []sched.Span) error {
	if err := c.tables[Full].Extend(spans); err != nil {
		return err
	}
	for _, span := range spans {
		s := span.Seq
		c.before[s] = Extent{c.committed[s], c.Len(s) - len(span.Tokens)}
	}
	if c.plan.Window > 0 {
		for c.tables[Sliding].Extend(spans) != nil {
			c.dropPage()
		}
	}
	maxDraftTokens := draft.MaxDraftTokens
	if c.recurrent {
		maxDraftTokens = Rollback
	}
	for _, span := range spans {
		c.committed[span.Seq] = max(c.committed[span.Seq], c.Len(span.Seq)-min(span.Drafts, maxDraftTokens))
	}
	return nil
}

// windowPage returns the first page in the sliding window of the token at a position.
func (c *Cache) windowPage(position int) int {
	return max(position+1-c.plan.Window, 0) / c.plan.PageTokens
}

// dropPage frees a page of the sequence that has the most pages behind its sliding window. Such pages are kept until
// the pool needs them, so that the sequence can be truncated further back.
func (c *Cache) dropPage() {
	t, victim, most := c.tables[Sliding], 0, 0
	for s := range t.sequences {
		if spare := c.windowPage(c.committed[s]) - t.sequences[s].dropped; spare > most {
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
	return (!c.recurrent || n >= c.committed[s]) && (c.plan.Window == 0 || c.windowPage(n) >= c.tables[Sliding].sequences[s].dropped)
}

// Fork implements [kvcache.Model].
func (c *Cache) Fork(dst, src sched.Seq, n int) int {
	if n == 0 || !c.CanResume(src, n) || c.feedUpTo(src, n) != nil {
		return 0
	}
	for _, t := range c.tables {
		t.Fork(dst, src, n)
	}
	if c.committed[dst] = min(c.committed[src], n); c.recurrent {
		c.memory.CopyState(dst, src)
	}
	c.setResumeStates(dst, c.Extent(dst), c.resumeStates(src, c.Extent(dst)))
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
	c.committed[s] = min(c.committed[s], n)
	c.truncatePending(s, n)
	return n
}
