package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/graphhook"
	"github.com/tacho/tacho/plugins/ggml/internal/vision"
	"github.com/tacho/tacho/plugins/internal/bandwidth"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// model adapts a libllama context to [sched.Model].
type model struct {
	// gpus is empty on the CPU.
	gpus
	weights    llama.Model
	watch      *native.Watch
	context    llama.Context
	hook       *graphhook.Hook
	memory     llama.Memory
	batch      llama.Batch
	limits     sched.Limits
	cellCounts *kvcache.CellCounter
	positions  positions
	threads    *native.Threads
	meter      bandwidth.Meter
	vocabSize  int
	rollback
	microBatch int
	// window is the length of the sliding window, or 0 if no sequence can outgrow it.
	window int
	// shortWindow says that the sliding-window layers have room for little more than each sequence's window.
	shortWindow bool
	// shortFactors says that a LongRoPE model was loaded with [withShortFactors].
	shortFactors bool
	// streams says that each sequence has its own KV cache, and shares no cells.
	streams  bool
	adapters []llama.AdapterLora
	layout   string
	// split divides a step into batches. It is nil unless libllama would compute some steps wrongly as one batch.
	split func([]sched.Span) [][]sched.Span
	// projector is nil unless the model reads images.
	projector *vision.Projector
	// decoded, if set, is called after each batch of new tokens, while libllama still holds their hidden states. The
	// spans are in the batch's order, and are already counted in cellCounts. It is not called for tokens that [model.replay]
	// recomputes.
	decoded func([]sched.Span) error
}

var _ interface {
	sched.Model
	sched.Metered
	native.VRAMReporter
} = (*model)(nil)

func (m *model) Limits() sched.Limits { return m.limits }

func (m *model) Free() int { return m.limits.Capacity - m.cellCounts.Used() }

func (m *model) Step(spans []sched.Span) ([]sched.Row, error) {
	return withFileCheck(m.watch, func() ([]sched.Row, error) { return m.step(spans) })
}

func (m *model) step(spans []sched.Span) ([]sched.Row, error) {
	cells := 0
	for _, span := range spans {
		cells += len(span.Tokens)
	}
	if cells > m.Free() {
		return nil, sched.ErrNoSpace
	}
	adaptThreads(m.context, m.threads)
	defer m.threads.StepEnded()
	if err := m.useAdapters(spans[0].Scales); err != nil {
		return nil, err
	}
	clear(m.undoable)
	switch {
	case spans[0].Tile != nil:
		m.commit(spans[0].Seq)
		return nil, m.computeTile(spans[0])
	case m.limits.Rollback > 0:
		return m.decodeWithDrafts(spans)
	}
	return m.decodeAll(spans)
}

// adaptThreads gives a context the number of threads that the next step should use.
func adaptThreads(context llama.Context, threads *native.Threads) {
	if n := int32(threads.Adapt()); n != llama.NThreads(context) {
		llama.SetNThreads(context, n, n)
	}
}

func (m *model) useAdapters(scales []float32) error {
	// libllama drops an adapter whose scale is 0, and does nothing if the scales are those that it has.
	if len(scales) > 0 && llama.SetAdaptersLora(m.context, m.adapters, scales) != 0 {
		return fmt.Errorf("llama.cpp refused the adapters: %s", libraryLog.take())
	}
	return nil
}

func (m *model) decodeAll(spans []sched.Span) ([]sched.Row, error) {
	if m.split != nil {
		return m.decodeEach(m.split(spans))
	}
	return m.decode(spans)
}

func (m *model) computeTile(span sched.Span) error {
	next, err := m.projector.Compute(m.context, span, m.end(span.Seq))
	if err != nil {
		return withLibraryLog(err)
	}
	if err := llama.Synchronize(m.context); err != nil {
		return err
	}
	m.cellCounts.Append(span.Seq, len(span.Tokens))
	m.positions[span.Seq] = append(m.positions[span.Seq], anchor{m.cellCounts.Len(span.Seq), next})
	return nil
}

// end is the position of a sequence's next token.
func (m *model) end(s sched.Seq) llama.Pos { return m.positions.of(s, m.cellCounts.Len(s)) }

// compute appends the spans to their sequences, and returns the batch indices whose logits are wanted.
func (m *model) compute(spans []sched.Span) (outputs []int32, err error) {
	if outputs, err = m.fill(spans); err != nil {
		return nil, err
	}
	if err := decodeBatch(m.context, m.batch, len(m.gpus) > 0); err != nil {
		return nil, err
	}
	for _, span := range spans {
		m.cellCounts.Append(span.Seq, len(span.Tokens))
	}
	return outputs, nil
}

func (m *model) decode(spans []sched.Span) ([]sched.Row, error) {
	outputs, err := m.compute(spans)
	if err != nil {
		return nil, err
	}
	if m.decoded != nil {
		if err := m.decoded(m.inBatchOrder(spans)); err != nil {
			return nil, err
		}
	}
	rows := make([]sched.Row, len(outputs))
	for i, index := range outputs {
		if rows[i].Logits, _ = llama.GetLogitsIth(m.context, index, m.vocabSize); rows[i].Logits == nil {
			return nil, fmt.Errorf("llama.cpp gave no logits: %s", libraryLog.take())
		}
	}
	return rows, nil
}

func (m *model) inBatchOrder(spans []sched.Span) []sched.Span {
	if !m.streams {
		return spans
	}
	// libllama computes streams together only in ascending order.
	return slices.SortedFunc(slices.Values(spans), func(a, b sched.Span) int { return cmp.Compare(a.Seq, b.Seq) })
}

// fill writes the spans into the batch, and returns the batch indices whose logits are wanted.
func (m *model) fill(spans []sched.Span) (outputs []int32, _ error) {
	ends := make([]int32, m.limits.Sequences)
	m.batch.NTokens = 0
	for _, span := range m.inBatchOrder(spans) {
		seq, start := []llama.SeqId{llama.SeqId(span.Seq)}, m.end(span.Seq)
		for i, token := range span.Tokens {
			if err := m.batch.Add(llama.Token(token), start+llama.Pos(i), seq, i >= len(span.Tokens)-span.Rows); err != nil {
				return nil, err
			}
		}
		ends[span.Seq] = m.batch.NTokens
	}
	for _, span := range spans {
		for back := span.Rows; back > 0; back-- {
			outputs = append(outputs, ends[span.Seq]-int32(back))
		}
	}
	return outputs, nil
}
