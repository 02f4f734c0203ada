package engine

import (
	"errors"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/seqstate"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
)

var (
	_ kvcache.Windowed     = (*model)(nil)
	_ kvcache.Checkpointer = (*model)(nil)
)

// CanResume reports whether a sequence still holds all that the token in cell n needs.
// libllama does not check: behind a sliding window it would go on, with wrong logits.
func (m *model) CanResume(s sched.Seq, n int) bool {
	switch {
	case n == m.cellCounts.Len(s):
		return true
	case !m.limits.CanTruncate:
		c := m.copyOf(s)
		return c != nil && n >= c.cells
	case m.window == 0:
		return true
	}
	oldest, err := llama.MemorySeqPosMin(m.memory, llama.SeqId(s))
	return err == nil && oldest >= 0 && int(oldest) <= max(int(m.positions.of(s, n))-m.window+1, 0)
}

func (m *model) Fork(dst, src sched.Seq, n int) int {
	if n == 0 || !m.CanResume(src, n) {
		return 0
	}
	err := m.duplicate(dst, src)
	if err == nil {
		err = m.shorten(dst, src, n)
	}
	if err == nil && m.shortWindow {
		// libllama never reuses a shared cell, so the sliding-window layers would fill up.
		err = m.transfer(dst, dst, seqstate.Partial)
	}
	return m.clearOnError(err, dst, n)
}

func (m *model) Truncate(s sched.Seq, n int) int {
	if m.undo(s, n) {
		return n
	}
	if n == 0 || !m.CanResume(s, n) {
		m.clear(s)
		return 0
	}
	return m.clearOnError(m.shorten(s, s, n), s, n)
}

// shorten truncates s, which is src or a copy of it, to n cells. src must be able to resume at n.
func (m *model) shorten(s, src sched.Seq, n int) error {
	switch {
	case !m.limits.CanTruncate && n < m.cellCounts.Len(s):
		_, err := withFileCheck(m.watch, func() ([]sched.Row, error) { return nil, m.replay(s, n, m.copyOf(src)) })
		return err
	case m.depth > 0 && s != src && !m.streams:
		// libllama defers a rollback until the next step, so a fork that shared the state would miss it.
		return m.transfer(s, src, seqstate.Partial)
	}
	return m.cut(s, n)
}

// clearOnError returns n if err is nil. Otherwise it empties the sequence and returns 0, so that its tokens are recomputed.
func (m *model) clearOnError(err error, s sched.Seq, n int) int {
	if err == nil {
		return n
	}
	if errors.Is(err, sched.ErrDeviceLost) {
		native.Abort(err)
	}
	hclog.Default().Warn("a cached prefix is lost", "cause", err)
	m.clear(s)
	return 0
}

func (m *model) CheckpointSize(s sched.Seq) int { return m.stateSize(s, seqstate.Partial) }

func (m *model) SaveCheckpoint(s sched.Seq, state []byte) error {
	return m.getState(s, seqstate.Partial, state)
}

func (m *model) RollBack(dst, src sched.Seq, n int, state []byte) error {
	if dst != src {
		if err := m.duplicate(dst, src); err != nil {
			return err
		}
	}
	m.commit(dst)
	if err := m.setState(dst, seqstate.Partial, state); err != nil {
		return err
	}
	return m.cut(dst, n)
}

// duplicate copies a whole sequence, as several kinds of memory abort on a part.
func (m *model) duplicate(dst, src sched.Seq) error {
	n := m.cellCounts.Len(src)
	m.positions.keep(dst, src, n)
	if m.streams {
		// libllama would defer the copy until the next step, and so overwrite any change to either sequence in between.
		m.cellCounts.Append(dst, n)
		return m.transfer(dst, src, seqstate.Whole)
	}
	m.cellCounts.Fork(dst, src, n)
	return llama.MemorySeqCp(m.memory, llama.SeqId(src), llama.SeqId(dst), -1, -1)
}

// transfer gives dst a copy of src's state, in cells of its own.
func (m *model) transfer(dst, src sched.Seq, part seqstate.Part) error {
	state, err := prefix.NewState(int64(m.stateSize(src, part)))
	if err != nil {
		return err
	}
	defer state.Release()
	if err := m.getState(src, part, state.Bytes); err != nil {
		return err
	}
	return m.setState(dst, part, state.Bytes)
}

// cut removes a sequence's cells from n on.
func (m *model) cut(s sched.Seq, n int) error {
	if n < m.cellCounts.Len(s) && !m.remove(s, m.positions.of(s, n)) {
		return withLibraryLog(errors.New("llama.cpp cannot cut the sequence there"))
	}
	m.cellCounts.Truncate(s, n)
	m.positions.keep(s, s, n)
	return nil
}

func (m *model) clear(s sched.Seq) {
	m.commit(s)
	m.empty(s)
}

func (m *model) empty(s sched.Seq) {
	if !m.remove(s, -1) {
		// The next request in this sequence would see another's tokens.
		native.Abort(withLibraryLog(errors.New("llama.cpp cannot empty a sequence")))
	}
	m.cellCounts.Truncate(s, 0)
	delete(m.positions, s)
}

func (m *model) remove(s sched.Seq, from llama.Pos) bool {
	removed, err := llama.MemorySeqRm(m.memory, llama.SeqId(s), from, -1)
	return removed && err == nil
}
