package engine

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/seqstate"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// windowed is a model whose window layers have 256 cells, with a way to compute as the scheduler does.
type windowed struct {
	*model
	checker
}

func loadWindowed(t *testing.T) windowed {
	path := testmodel.Gemma3(t)
	sizes := native.Sizes{Context: 768, Parallel: 2, KVTokens: 768}
	// A micro-batch of this size ends inside a window as the sequence wraps around the cells.
	m, err := loadModel(sourceOf(t, path), addOns{}, placement{}, sizes, options{Threads: 1, Batch: 512, MicroBatch: 22})
	require.NoError(t, err)
	t.Cleanup(m.free)
	require.True(t, m.shortWindow)
	return windowed{m, checker{t: t, oracle: testmodel.Load(t, path)}}
}

// compute makes steps as long as the limits allow, and returns the first row of logits that was asked for.
func (w windowed) compute(spans ...sched.Span) (logits []float32) {
	for len(spans) > 0 {
		var step []sched.Span
		for room := w.limits.Batch; room > 0 && len(spans) > 0; {
			span := spans[0]
			if len(span.Tokens) > room {
				span.Tokens, span.Rows, spans[0].Tokens = span.Tokens[:room], 0, span.Tokens[room:]
			} else {
				spans = spans[1:]
			}
			step, room = append(step, span), room-len(span.Tokens)
		}
		rows, err := w.Step(step)
		require.NoError(w.t, err)
		if len(rows) > 0 {
			logits = slices.Clone(rows[0].Logits)
		}
	}
	return logits
}

// A long sequence cycles through all the cells of the sliding-window layers, so a fork must not share them.
func TestAForkHasAWindowOfItsOwn(t *testing.T) {
	w, prompt := loadWindowed(t), tokens(1, 600)
	w.compute(sched.Span{Seq: 0, Tokens: prompt})
	require.Equal(t, 595, w.Fork(1, 0, 595))
	for seq, history := range [][]int32{prompt, prompt[:595]} {
		more := tokens(2+seq, 10)
		got := w.compute(sched.Span{Seq: sched.Seq(seq), Tokens: more, Rows: 1})
		require.InDeltaSlice(t, w.fresh(slices.Concat(history, more)), got, tolerance)
	}
}

// Where a window's cells are out of order, a later micro-batch of a step would drop some that an earlier one needs.
func TestAStepKeepsTheWindowsThatItNeeds(t *testing.T) {
	w := loadWindowed(t)
	for length := 256; length < 256+testmodel.Window; length += 2 {
		prompt, more := tokens(1, length), tokens(2, 12)
		w.compute(sched.Span{Seq: 0, Tokens: prompt})
		require.NoError(t, w.transfer(0, 0, seqstate.Whole))
		got := w.compute(sched.Span{Seq: 0, Tokens: more, Rows: len(more)}, sched.Span{Seq: 1, Tokens: tokens(3, 400)})
		require.InDeltaSlice(t, w.fresh(append(prompt, more[0])), got, tolerance, "after %d tokens", length)
		w.Truncate(0, 0)
		w.Truncate(1, 0)
	}
}
