package kv

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// An MTP head's keys and values are one more layer of the Full pool. Those of a position follow from its token and from the
// model's hidden state before it. The cache holds such states back, and has them fed to the head in batches, or else when the
// head is asked, or the pages are shared or saved.

// heldRows is the most states that a sequence holds. It has room for its guesses, and for a batch that is worth reading weights for.
const heldRows = 64

// Entry is what the MTP head gets at a position.
type Entry struct {
	Seq      sched.Seq
	Position int
	Token    int32
	// Hidden is the state at the position before, without the final norm. It is nil at the first.
	Hidden []float32
}

// held is what a sequence has yet to give the head, or may have to give again.
type held struct {
	// rows has the states from the position first on, which is before fed and before any guess.
	rows  []float32
	first int
	// The head has the positions before fed, and tokens has the rest.
	fed    int
	tokens []int32
}

// HeldBytes is the memory of the states that are held for an MTP head, on the host.
func (p Plan) HeldBytes() int64 {
	if p.Model.MTP == nil {
		return 0
	}
	return int64(p.Sequences) * heldRows * int64(4*p.Model.Hidden)
}

// FeedWith gives the function that stores the head's keys and values. A sequence's entries come together, and in order.
func (c *Cache) FeedWith(feed func([]Entry) error) { c.feed = feed }

// Hold takes the states that the spans of the last [Cache.Extend] came to, which lie that many floats apart.
func (c *Cache) Hold(spans []sched.Span, hidden []float32, stride int) error {
	width, rows := c.plan.Model.Hidden, hidden
	for _, span := range spans {
		s, h, start := span.Seq, &c.held[span.Seq], c.before[span.Seq].Len
		if h.tokens = append(h.tokens, span.Tokens...); c.Len(s)-h.first > heldRows {
			c.queue(s, c.settled[s], func(position int) []float32 {
				if position < start {
					return h.row(position, width)
				}
				return rows[(position-start)*stride:][:width]
			})
		}
		rows = rows[len(span.Tokens)*stride:]
	}
	err := c.feedQueued()
	for _, span := range spans {
		h, start := &c.held[span.Seq], c.before[span.Seq].Len
		first := max(min(h.fed, c.settled[span.Seq])-1, h.first)
		h.rows, h.first = slices.Delete(h.rows, 0, min((first-h.first)*width, len(h.rows))), first
		for i := max(first-start, 0); i < len(span.Tokens); i++ {
			h.rows = append(h.allocated(width), hidden[i*stride:][:width]...)
		}
		hidden = hidden[len(span.Tokens)*stride:]
	}
	return err
}

func (h *held) row(position, width int) []float32 { return h.rows[(position-h.first)*width:][:width] }

func (h *held) allocated(width int) []float32 {
	if h.rows == nil {
		return make([]float32, 0, heldRows*width)
	}
	return h.rows
}

// queue lists a sequence's entries up to a position.
func (c *Cache) queue(s sched.Seq, end int, state func(position int) []float32) {
	h := &c.held[s]
	count := max(min(end-h.fed, len(h.tokens)), 0)
	for _, token := range h.tokens[:count] {
		e := Entry{Seq: s, Position: h.fed, Token: token}
		if h.fed > 0 {
			e.Hidden = state(h.fed - 1)
		}
		c.entries, h.fed = append(c.entries, e), h.fed+1
	}
	h.tokens = slices.Delete(h.tokens, 0, count)
}

func (c *Cache) queueHeld(s sched.Seq, end int) {
	c.queue(s, end, func(position int) []float32 { return c.held[s].row(position, c.plan.Model.Hidden) })
}

func (c *Cache) feedQueued() error {
	entries := c.entries
	if c.entries = entries[:0]; len(entries) == 0 {
		return nil
	}
	return c.feed(entries)
}

// CatchUp gives the head all the positions of the entries' sequences.
func (c *Cache) CatchUp(next []Entry) error {
	for _, e := range next {
		c.queueHeld(e.Seq, c.Len(e.Seq))
	}
	return c.feedQueued()
}

// feedUpTo comes before a sequence's first n tokens are shared or saved.
func (c *Cache) feedUpTo(s sched.Seq, n int) error {
	if c.held == nil {
		return nil
	}
	c.queueHeld(s, n)
	return c.feedQueued()
}

// LastHidden is the state of the last token of a sequence that has any.
func (c *Cache) LastHidden(s sched.Seq) []float32 {
	return c.held[s].row(c.Len(s)-1, c.plan.Model.Hidden)
}

// Lend gives the head room for the nth position past a sequence's end, until the next step or cut. It fails if the cache is full,
// or if the head no longer has the positions before that.
func (c *Cache) Lend(s sched.Seq, n int) bool { return c.tables[Full].lend(s, n) }

// carriedFrom is the first position whose state a sequence needs in order to go on from any of its guesses.
func carriedFrom(e Extent) int { return max(e.Settled-1, 0) }

func (c *Cache) carriedBytes(e Extent) int {
	if c.held == nil {
		return 0
	}
	return 4 * c.plan.Model.Hidden * (e.Len - carriedFrom(e))
}

// carried has those states, for a sequence that is cut to the extent.
func (c *Cache) carried(s sched.Seq, e Extent) []byte {
	if c.carriedBytes(e) == 0 {
		return nil
	}
	h := &c.held[s]
	return team.View[byte](h.rows[(carriedFrom(e)-h.first)*c.plan.Model.Hidden:])[:c.carriedBytes(e)]
}

// carry gives them to a sequence whose pages the head has filled.
func (c *Cache) carry(s sched.Seq, e Extent, states []byte) {
	if len(states) == 0 {
		return
	}
	h := &c.held[s]
	*h = held{rows: h.allocated(c.plan.Model.Hidden)[:len(states)/4], first: carriedFrom(e), fed: e.Len, tokens: h.tokens[:0]}
	copy(team.View[byte](h.rows), states)
}

// cutHeld takes a length from which the sequence can resume.
func (c *Cache) cutHeld(s sched.Seq, n int) {
	if c.held == nil {
		return
	}
	h := &c.held[s]
	h.first, h.fed = min(h.first, n), min(h.fed, n)
	h.rows, h.tokens = h.rows[:min((n-h.first)*c.plan.Model.Hidden, len(h.rows))], h.tokens[:min(n-h.fed, len(h.tokens))]
}
