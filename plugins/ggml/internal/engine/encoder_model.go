package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/convert"
	"github.com/tacho/tacho/plugins/ggml/internal/graphhook"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// encoderModel is a libllama context that pools each sequence into one output.
type encoderModel struct {
	weights llama.Model
	watch   *native.Watch
	context llama.Context
	hook    *graphhook.Hook
	batch   llama.Batch
	onGPU   bool
	threads *native.Threads
	// batchSize is less than the longest input only if the model can compute an input in several batches.
	batchSize int
	// width is the size of an output.
	width int
}

// step computes one step for the [encoderQueue].
func (m *encoderModel) step(inputs [][]int32, wanted func() bool) ([][]float32, error) {
	return withFileCheck(m.watch, func() ([][]float32, error) { return m.compute(inputs, wanted) })
}

func (m *encoderModel) compute(inputs [][]int32, wanted func() bool) ([][]float32, error) {
	adaptThreads(m.context, m.threads)
	defer m.threads.StepEnded()
	if memory, _ := llama.GetMemory(m.context); memory != 0 {
		_ = llama.MemoryClear(memory, false)
	}
	m.batch.NTokens = 0
	for i, input := range inputs {
		seq := []llama.SeqId{llama.SeqId(i)}
		for position, token := range input {
			if int(m.batch.NTokens) == m.batchSize {
				if !wanted() {
					return nil, context.Canceled
				}
				if err := m.decode(); err != nil {
					return nil, err
				}
			}
			if err := m.batch.Add(llama.Token(token), llama.Pos(position), seq, true); err != nil {
				return nil, err
			}
		}
	}
	if err := m.decode(); err != nil {
		return nil, err
	}
	outputs := make([][]float32, len(inputs))
	for i := range outputs {
		// This is libllama's own buffer.
		output, _ := llama.GetEmbeddingsSeq(m.context, llama.SeqId(i), int32(m.width))
		if output == nil {
			return nil, fmt.Errorf("llama.cpp gave no embedding: %s", libraryLog.take())
		}
		outputs[i] = slices.Clone(output)
	}
	return outputs, nil
}

// decode computes the batch, and empties it.
func (m *encoderModel) decode() error {
	err := decodeBatch(m.context, m.batch, m.onGPU)
	if m.batch.NTokens = 0; errors.Is(err, sched.ErrDeviceLost) {
		native.Abort(err)
	}
	return err
}

func (m *encoderModel) free() {
	if m.batch.Token != nil {
		_ = llama.BatchFree(m.batch)
	}
	_ = llama.Free(m.context)
	m.hook.Close()
	_ = llama.ModelFree(m.weights)
	m.watch.Close()
}

func (m *encoderModel) createContext(e convert.Encoder, info sdk.Info, stepTokens int, at placement, o options) (err error) {
	m.width = int(llama.ModelNEmbdOut(m.weights))
	if e.Pooling == llama.PoolingTypeRank {
		m.width = int(llama.ModelNClsOut(m.weights))
	}
	// With mean pooling, libllama aborts unless the sequences divide the batch.
	cells := (max(info.Context, stepTokens) + info.Parallel - 1) / info.Parallel * info.Parallel
	// libllama pools each batch on its own. So an input can span batches only in a causal model that pools its last token.
	last := e.Pooling == llama.PoolingTypeLast || e.Pooling == llama.PoolingTypeRank && rerankTemplate(m.weights) != ""
	if m.batchSize = cells; e.Causal && last {
		m.batchSize = stepTokens
	}
	params := o.contextParams(m.threads.Most())
	m.hook = o.hook(&params, at)
	params.NCtx, params.NSeqMax = uint32(cells), uint32(info.Parallel)
	params.NBatch, params.NUbatch = uint32(m.batchSize), uint32(m.batchSize)
	params.Embeddings, params.PoolingType, params.KVUnified = 1, e.Pooling, 1
	if m.context, err = newContext(m.weights, params); err != nil {
		return loadFailure("no context of %d tokens can be made", cells)
	}
	m.batch = llama.BatchInit(int32(m.batchSize), 0, 1)
	// This pages the weights in, so that the first request does not pay for it.
	_, err = m.step([][]int32{{0}}, nil)
	return err
}
