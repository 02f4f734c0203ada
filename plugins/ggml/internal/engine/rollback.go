package engine

import (
	"slices"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// mostGuesses is a recurrent model's Limits.Rollback. A copy would serve for any number.
const mostGuesses = 1 + draft.MaxGuesses

// rollback is how a recurrent model takes guesses back. libllama's own way serves for a short step whose spans are of
// one length. Otherwise the state is copied before the guesses, and the tokens that stay are computed again.
type rollback struct {
	// depth is how many earlier states libllama keeps of each sequence. A draft model has none, as its guesses span steps.
	depth int
	// undoable has the guesses of the last step that libllama can take back. It does not check this itself:
	// it loses the earlier states whenever it moves a sequence, which any batch may do.
	undoable map[sched.Seq]int
	// copyPart is what a copy holds, and where. The device has room for each sequence's, and RAM for mostCopies.
	copyPart   statePart
	mostCopies int
	// copies has the newest last.
	copies []*stateCopy
}

// stateCopy is a sequence's state after its first cells, and the tokens that have followed.
type stateCopy struct {
	// seq is noSeq once the copy is out of date. Its memory is used again.
	seq    sched.Seq
	cells  int
	state  []byte
	tokens []int32
	scales []float32
}

const noSeq sched.Seq = -1

// resize keeps the state outside Go's heap, where it would let as much garbage stand. A window makes its size vary.
func (c *stateCopy) resize(size int) (err error) {
	if size > cap(c.state) {
		c.free()
		if c.state, err = unix.Mmap(-1, 0, size+size/8, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE); err != nil {
			return err
		}
	}
	c.state = c.state[:size]
	return nil
}

func (c *stateCopy) free() {
	if cap(c.state) > 0 {
		_ = unix.Munmap(c.state[:cap(c.state)])
	}
}

func (r *rollback) copyOf(s sched.Seq) *stateCopy {
	for _, c := range r.copies {
		if c.seq == s {
			return c
		}
	}
	return nil
}

// settle makes all of a sequence's tokens final.
func (r *rollback) settle(s sched.Seq) {
	delete(r.undoable, s)
	if c := r.copyOf(s); c != nil {
		c.seq = noSeq
	}
}

// withoutRollback is for a recurrent model that has no memory for one. It fails if the config asked for drafts.
func withoutRollback(asked sdk.Draft) error {
	const cause = "there is no memory to take this model's guesses back: lower context, kv_tokens or parallel"
	if asked.NGram || asked.MTP || asked.Source.Path != "" {
		return sdk.Errorf(sdk.Invalid, cause)
	}
	hclog.Default().Warn("serving without drafts", "cause", cause)
	return nil
}

// decodeGuesses computes a step so that its guesses can be taken back.
func (m *model) decodeGuesses(spans []sched.Span) ([]sched.Row, error) {
	undoable := m.canUndo(spans)
	for _, span := range spans {
		continues := span.Guesses > len(span.Tokens) && m.copyOf(span.Seq) != nil
		if span.Guesses > 0 && !undoable && !continues {
			if err := m.copyState(span.Seq, span.Scales); err != nil {
				return nil, err
			}
		}
	}
	rows, err := m.decodeAll(spans)
	if err != nil {
		return nil, err
	}
	for _, span := range spans {
		if c := m.copyOf(span.Seq); c != nil && span.Guesses > 0 && !undoable {
			c.tokens = append(c.tokens, span.Tokens...)
		} else if m.settle(span.Seq); undoable {
			m.undoable[span.Seq] = span.Guesses
		}
	}
	return rows, nil
}

// canUndo reports that libllama computes the spans as one micro-batch, and keeps the state before each guess.
func (m *model) canUndo(spans []sched.Span) bool {
	n := len(spans[0].Tokens)
	return n <= 1+m.depth && n*len(spans) <= m.microBatch &&
		!slices.ContainsFunc(spans, func(s sched.Span) bool { return len(s.Tokens) != n || s.Guesses >= n })
}

func (m *model) copyState(s sched.Seq, scales []float32) error {
	m.settle(s)
	c := m.copyOf(noSeq)
	if c == nil && len(m.copies) < m.mostCopies {
		c = &stateCopy{}
	} else if c == nil {
		c = m.copies[0]
	}
	m.copies = append(slices.DeleteFunc(m.copies, func(other *stateCopy) bool { return other == c }), c)
	*c = stateCopy{seq: noSeq, cells: m.ledger.Len(s), state: c.state[:0], tokens: c.tokens[:0], scales: scales}
	if c.cells > 0 {
		if err := c.resize(m.stateSize(s, m.copyPart)); err != nil {
			return err
		}
		if err := m.getState(s, m.copyPart, c.state); err != nil {
			return err
		}
	}
	c.seq = s
	return nil
}

// undo has libllama take a sequence back to n cells, if it can.
func (m *model) undo(s sched.Seq, n int) bool {
	back, most := m.ledger.Len(s)-n, m.undoable[s]
	if back == 0 || back > most {
		return false
	}
	delete(m.undoable, s) // It can do so only once.
	return m.cut(s, n) == nil
}

// replay cuts s to n cells. It has the tokens of the sequence that was copied.
func (m *model) replay(s sched.Seq, n int, from *stateCopy) error {
	if from.cells == 0 {
		m.empty(s)
	} else if err := m.setState(s, m.copyPart, from.state); err != nil {
		return err
	} else if err := m.cut(s, from.cells); err != nil {
		return err
	}
	kept := from.tokens[:n-from.cells]
	if from.seq == s {
		from.tokens = kept
	}
	if err := m.useAdapters(from.scales); err != nil {
		return err
	}
	for tokens := range slices.Chunk(kept, m.limits.Batch) {
		if _, err := m.compute([]sched.Span{{Seq: s, Tokens: tokens}}); err != nil {
			return err
		}
	}
	return nil
}

// reserveCopies takes the device's memory for the copies now, as libllama aborts if there is none later. Sequence 0 has tokens.
func (m *model) reserveCopies() error {
	for s := range sched.Seq(m.limits.Sequences) {
		if s > 0 {
			if err := m.duplicate(s, 0); err != nil {
				return err
			}
		}
		if err := m.copyState(s, nil); err != nil {
			return err
		}
		if s > 0 {
			m.clear(s)
		}
	}
	return nil
}
