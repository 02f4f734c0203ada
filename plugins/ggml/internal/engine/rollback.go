package engine

import (
	"slices"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/plugins/ggml/internal/seqstate"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// maxRollback is a recurrent model's Limits.Rollback. A state copy could roll back any number of tokens.
const maxRollback = 1 + draft.MaxDraftTokens

// rollback lets a recurrent model discard rejected draft tokens. libllama can do that itself after a short step whose
// spans have equal lengths. Otherwise the state is copied before the draft, and the accepted tokens are recomputed.
type rollback struct {
	// depth is how many earlier states libllama keeps for each sequence. It is 0 for a draft model, whose drafts span
	// several steps.
	depth int
	// undoable counts, by sequence, the last step's draft tokens that libllama can roll back. libllama does not check
	// this itself, and loses the earlier states whenever it moves a sequence, which any batch may do.
	undoable map[sched.Seq]int
	// copyPart says what a copy holds, and where. A device has room for a copy of every sequence, and RAM for maxCopies.
	copyPart  seqstate.Part
	maxCopies int
	// copies has the newest last.
	copies []*stateCopy
}

// stateCopy is a copy of a sequence's state at the length cells, with the tokens appended since.
type stateCopy struct {
	// seq is noSeq once the copy is stale. Its memory is then reused.
	seq    sched.Seq
	cells  int
	state  []byte
	tokens []int32
	scales []float32
}

const noSeq sched.Seq = -1

// resize sets the size of the state's buffer, which varies if the model has a sliding window. The buffer is outside
// Go's heap, where it would let an equal amount of garbage accumulate.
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

// commit makes all of a sequence's tokens final, so that they can no longer be rolled back.
func (r *rollback) commit(s sched.Seq) {
	delete(r.undoable, s)
	if c := r.copyOf(s); c != nil {
		c.seq = noSeq
	}
}

// withoutRollback handles a recurrent model that has no memory for rollbacks. It fails if the config asks for drafts,
// and otherwise warns.
func withoutRollback(asked sdk.Draft) error {
	const cause = "there is no memory to roll back this model's draft tokens: lower context, kv_tokens or parallel"
	if asked.NGram || asked.MTP || asked.Source.Path != "" {
		return sdk.Errorf(sdk.Invalid, cause)
	}
	hclog.Default().Warn("serving without drafts", "cause", cause)
	return nil
}

// decodeWithDrafts computes a step in such a way that its draft tokens can be rolled back.
func (m *model) decodeWithDrafts(spans []sched.Span) ([]sched.Row, error) {
	undoable := m.canUndo(spans)
	for _, span := range spans {
		continues := span.Drafts > len(span.Tokens) && m.copyOf(span.Seq) != nil
		if span.Drafts > 0 && !undoable && !continues {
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
		if c := m.copyOf(span.Seq); c != nil && span.Drafts > 0 && !undoable {
			c.tokens = append(c.tokens, span.Tokens...)
		} else if m.commit(span.Seq); undoable {
			m.undoable[span.Seq] = span.Drafts
		}
	}
	return rows, nil
}

// canUndo reports whether libllama will compute the spans as one micro-batch, and keep the state before each draft token.
func (m *model) canUndo(spans []sched.Span) bool {
	n := len(spans[0].Tokens)
	return n <= 1+m.depth && n*len(spans) <= m.microBatch &&
		!slices.ContainsFunc(spans, func(s sched.Span) bool { return len(s.Tokens) != n || s.Drafts >= n })
}

func (m *model) copyState(s sched.Seq, scales []float32) error {
	m.commit(s)
	c := m.copyOf(noSeq)
	if c == nil && len(m.copies) < m.maxCopies {
		c = &stateCopy{}
	} else if c == nil {
		c = m.copies[0]
	}
	m.copies = append(slices.DeleteFunc(m.copies, func(other *stateCopy) bool { return other == c }), c)
	*c = stateCopy{seq: noSeq, cells: m.cellCounts.Len(s), state: c.state[:0], tokens: c.tokens[:0], scales: scales}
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

// undo asks libllama to roll a sequence back to n cells, and reports whether it could.
func (m *model) undo(s sched.Seq, n int) bool {
	back, most := m.cellCounts.Len(s)-n, m.undoable[s]
	if back == 0 || back > most {
		return false
	}
	delete(m.undoable, s) // It can do so only once.
	return m.cut(s, n) == nil
}

// replay truncates s to n cells by restoring a copy and recomputing the tokens after it. s must have the copied
// sequence's tokens.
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

// reserveCopies allocates the device's memory for state copies now, since libllama aborts if that fails later. Sequence
// 0 must not be empty.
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
