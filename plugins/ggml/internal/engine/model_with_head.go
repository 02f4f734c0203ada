package engine

import (
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/graphhook"
	"github.com/tacho/tacho/plugins/ggml/internal/head"
	"github.com/tacho/tacho/plugins/ggml/internal/seqstate"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// modelWithHead is a model with a draft head. It repeats every change to the model's sequences on the head's. A saved
// state holds the head's part first, and then the model's.
type modelWithHead struct {
	*model
	head     *head.Head
	contexts []llama.Context
	hooks    []*graphhook.Hook
	// These are unset for a head inside the model.
	ownWeights llama.Model
	ownWatch   *native.Watch
}

var _ draft.Head = (*modelWithHead)(nil)

func (h *modelWithHead) Source() sdk.DraftSource { return h.head.Source() }

func (h *modelWithHead) Depth() int { return h.head.Depth() }

func (h *modelWithHead) Predict(spans []draft.HeadSpan) ([]sched.Row, error) {
	rows, err := h.head.Predict(spans)
	if err != nil {
		return nil, withLibraryLog(err)
	}
	return rows, nil
}

func (h *modelWithHead) intact() error {
	if err := h.watch.Check(); err != nil || h.ownWatch == nil {
		return err
	}
	return h.ownWatch.Check()
}

func (h *modelWithHead) Step(spans []sched.Span) ([]sched.Row, error) {
	h.head.BeforeStep()
	first, start := spans[0], h.cellCounts.Len(spans[0].Seq)
	rows, err := h.model.Step(spans)
	if first.Tile != nil && err == nil {
		h.head.AppendImage(first.Seq, start, len(first.Tokens))
	}
	return rows, err
}

func (h *modelWithHead) Fork(dst, src sched.Seq, n int) int {
	if n = h.model.Fork(dst, src, n); n > 0 {
		h.head.Fork(dst, src, n)
	}
	return n
}

func (h *modelWithHead) Truncate(s sched.Seq, n int) int {
	n = h.model.Truncate(s, n)
	h.head.Cut(s, n)
	return n
}

func (h *modelWithHead) StateSize(s sched.Seq) int {
	return h.head.Size(s, seqstate.Whole) + h.model.StateSize(s)
}

func (h *modelWithHead) Save(s sched.Seq, state []byte) error {
	rest, err := h.head.Save(s, seqstate.Whole, state)
	if err != nil {
		return withLibraryLog(err)
	}
	return h.model.Save(s, rest)
}

func (h *modelWithHead) Restore(s sched.Seq, n int, state []byte) error {
	rest, err := h.head.Restore(s, n, state)
	if err != nil {
		return withLibraryLog(err)
	}
	return h.model.Restore(s, n, rest)
}

func (h *modelWithHead) CheckpointSize(s sched.Seq) int {
	return h.head.Size(s, seqstate.Partial) + h.model.CheckpointSize(s)
}

func (h *modelWithHead) SaveCheckpoint(s sched.Seq, state []byte) error {
	rest, err := h.head.Save(s, seqstate.Partial, state)
	if err != nil {
		return withLibraryLog(err)
	}
	return h.model.SaveCheckpoint(s, rest)
}

func (h *modelWithHead) RollBack(dst, src sched.Seq, n int, state []byte) error {
	rest, err := h.head.RollBack(dst, src, n, state)
	if err != nil {
		return withLibraryLog(err)
	}
	return h.model.RollBack(dst, src, n, rest)
}

// freeHead frees the head. It must be called before the model is freed.
func (h *modelWithHead) freeHead() {
	if h.head != nil {
		h.head.Close()
	}
	for _, context := range h.contexts {
		_ = llama.Free(context)
	}
	for _, hook := range h.hooks {
		hook.Close()
	}
	if h.ownWeights != 0 {
		_ = llama.ModelFree(h.ownWeights)
		h.ownWatch.Close()
	}
}
