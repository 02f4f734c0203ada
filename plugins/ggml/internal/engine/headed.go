package engine

import (
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/graphhook"
	"github.com/tacho/tacho/plugins/ggml/internal/head"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// headed is a model whose head follows all that is done to its sequences. A saved state begins with the head's.
type headed struct {
	*model
	head     *head.Head
	contexts []llama.Context
	hooks    []*graphhook.Hook
	// These are unset for a head inside the model.
	ownWeights llama.Model
	ownWatch   *native.Watch
}

var _ draft.Head = (*headed)(nil)

func (h *headed) Source() sdk.DraftSource { return h.head.Source() }

func (h *headed) Depth() int { return h.head.Depth() }

func (h *headed) Guess(spans []draft.HeadSpan) ([]sched.Row, error) {
	rows, err := h.head.Guess(spans)
	if err != nil {
		return nil, explained(err)
	}
	return rows, nil
}

func (h *headed) intact() error {
	if err := h.watch.Check(); err != nil || h.ownWatch == nil {
		return err
	}
	return h.ownWatch.Check()
}

func (h *headed) Step(spans []sched.Span) ([]sched.Row, error) {
	h.head.BeforeStep()
	first, start := spans[0], h.ledger.Len(spans[0].Seq)
	rows, err := h.model.Step(spans)
	if first.Tile != nil && err == nil {
		h.head.AppendImage(first.Seq, start, len(first.Tokens))
	}
	return rows, err
}

func (h *headed) Fork(dst, src sched.Seq, n int) int {
	if n = h.model.Fork(dst, src, n); n > 0 {
		h.head.Fork(dst, src, n)
	}
	return n
}

func (h *headed) Truncate(s sched.Seq, n int) int {
	n = h.model.Truncate(s, n)
	h.head.Cut(s, n)
	return n
}

func (h *headed) StateSize(s sched.Seq) int { return h.head.Size(s, head.Whole) + h.model.StateSize(s) }

func (h *headed) Save(s sched.Seq, state []byte) error {
	rest, err := h.head.Save(s, head.Whole, state)
	if err != nil {
		return explained(err)
	}
	return h.model.Save(s, rest)
}

func (h *headed) Restore(s sched.Seq, n int, state []byte) error {
	rest, err := h.head.Restore(s, n, state)
	if err != nil {
		return explained(err)
	}
	return h.model.Restore(s, n, rest)
}

func (h *headed) CheckpointSize(s sched.Seq) int {
	return h.head.Size(s, head.Overwritten) + h.model.CheckpointSize(s)
}

func (h *headed) SaveCheckpoint(s sched.Seq, state []byte) error {
	rest, err := h.head.Save(s, head.Overwritten, state)
	if err != nil {
		return explained(err)
	}
	return h.model.SaveCheckpoint(s, rest)
}

func (h *headed) RollBack(dst, src sched.Seq, n int, state []byte) error {
	rest, err := h.head.RollBack(dst, src, n, state)
	if err != nil {
		return explained(err)
	}
	return h.model.RollBack(dst, src, n, rest)
}

// freeHead comes before the model is freed.
func (h *headed) freeHead() {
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
