package kv

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// An MTP head's keys and values are one more layer of the Full pool. At each position they depend on the token, and on
// the model's hidden state at the position before. The cache queues those states and feeds them to the head in batches.
// It flushes the queue early when the head must draft, or when the pages are shared or saved.

// maxPending is the most hidden states that a sequence queues. It fits a full draft, and a batch large enough to be
// worth reading the head's weights for.
const maxPending = 64

// Entry is the MTP head's input at one position.
type Entry struct {
	Seq      sched.Seq
	Position int
	Token    int32
	// Hidden is the model's hidden state at the previous position, before the final norm. It is nil at position 0.
	Hidden []float32
}

// pending holds the inputs that the head has not read yet, or may have to read again after a rollback.
type pending struct {
	// rows has the hidden states from position first on. That position precedes both fed and any draft token.
	rows  []float32
	first int
	// The head has read the positions before fed. tokens has the tokens from there on.
	fed    int
	tokens []int32
}

// PendingBytes is the host memory for the hidden states that are queued for an MTP head.
func (p Plan) PendingBytes() int64 {
	if p.Model.MTP == nil {
		return 0
	}
	return int64(p.Sequences) * maxPending * int64(4*p.Model.Hidden)
}

// FeedWith sets the function that writes the head's keys and values. It gets each sequence's entries together and in order.
func (c *Cache) FeedWith(feed func([]Entry) error) { c.feed = feed }

// AddHidden queues the final hidden states of the spans given to the last [Cache.Extend]. Rows are stride floats apart.
func (c *Cache) AddHidden(spans []sched.Span, hidden []float32, stride int) error {
	width, rows := c.plan.Model.Hidden, hidden
	for _, span := range spans {
		s, h, start := span.Seq, &c.pending[span.Seq], c.before[span.Seq].Len
		if h.tokens = append(h.tokens, span.Tokens...); c.Len(s)-h.first > maxPending {
			c.queue(s, c.committed[s], func(position int) []float32 {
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
		h, start := &c.pending[span.Seq], c.before[span.Seq].Len
		first := max(min(h.fed, c.committed[span.Seq])-1, h.first)
		h.rows, h.first = slices.Delete(h.rows, 0, min((first-h.first)*width, len(h.rows))), first
		for i := max(first-start, 0); i < len(span.Tokens); i++ {
			h.rows = append(h.allocated(width), hidden[i*stride:][:width]...)
		}
		hidden = hidden[len(span.Tokens)*stride:]
	}
	return err
}

func (h *pending) row(position, width int) []float32 {
	return h.rows[(position-h.first)*width:][:width]
}

func (h *pending) allocated(width int) []float32 {
	if h.rows == nil {
		return make([]float32, 0, maxPending*width)
	}
	return h.rows
}

// queue appends a sequence's entries before position end to the next batch.
func (c *Cache) queue(s sched.Seq, end int, state func(position int) []float32) {
	h := &c.pending[s]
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

func (c *Cache) queuePending(s sched.Seq, end int) {
	c.queue(s, end, func(position int) []float32 { return c.pending[s].row(position, c.plan.Model.Hidden) })
}

func (c *Cache) feedQueued() error {
	entries := c.entries
	if c.entries = entries[:0]; len(entries) == 0 {
		return nil
	}
	return c.feed(entries)
}

// Flush feeds the head every pending position of the sequences in next.
func (c *Cache) Flush(next []Entry) error {
	for _, e := range next {
		c.queuePending(e.Seq, c.Len(e.Seq))
	}
	return c.feedQueued()
}

// feedUpTo feeds the head a sequence's first n tokens. It must be called before they are shared or saved.
func (c *Cache) feedUpTo(s sched.Seq, n int) error {
	if c.pending == nil {
		return nil
	}
	c.queuePending(s, n)
	return c.feedQueued()
}

// LastHidden returns the hidden state of a sequence's last token. The sequence must not be empty.
func (c *Cache) LastHidden(s sched.Seq) []float32 {
	return c.pending[s].row(c.Len(s)-1, c.plan.Model.Hidden)
}

// ReserveDraft reserves the nth position past a sequence's end for the head, until the next step or truncation. It
// reports false if the cache is full, or if the positions before that one are no longer reserved.
func (c *Cache) ReserveDraft(s sched.Seq, n int) bool { return c.tables[Full].reserveDraft(s, n) }

// resumeFrom returns the first position whose hidden state the head needs to resume at any of the extent's draft tokens.
func resumeFrom(e Extent) int { return max(e.Committed-1, 0) }

func (c *Cache) resumeBytes(e Extent) int {
	if c.pending == nil {
		return 0
	}
	return 4 * c.plan.Model.Hidden * (e.Len - resumeFrom(e))
}

// resumeStates returns the hidden states from [resumeFrom] on, for a sequence truncated to the extent.
func (c *Cache) resumeStates(s sched.Seq, e Extent) []byte {
	if c.resumeBytes(e) == 0 {
		return nil
	}
	h := &c.pending[s]
	return team.View[byte](h.rows[(resumeFrom(e)-h.first)*c.plan.Model.Hidden:])[:c.resumeBytes(e)]
}

// setResumeStates gives those hidden states to a sequence whose pages the head has already filled.
func (c *Cache) setResumeStates(s sched.Seq, e Extent, states []byte) {
	if len(states) == 0 {
		return
	}
	h := &c.pending[s]
	*h = pending{rows: h.allocated(c.plan.Model.Hidden)[:len(states)/4], first: resumeFrom(e), fed: e.Len, tokens: h.tokens[:0]}
	copy(team.View[byte](h.rows), states)
}

// truncatePending drops what is queued from position n on. The sequence must be able to resume at n.
func (c *Cache) truncatePending(s sched.Seq, n int) {
	if c.pending == nil {
		return
	}
	h := &c.pending[s]
	h.first, h.fed = min(h.first, n), min(h.fed, n)
	h.rows, h.tokens = h.rows[:min((n-h.first)*c.plan.Model.Hidden, len(h.rows))], h.tokens[:min(n-h.fed, len(h.tokens))]
}
