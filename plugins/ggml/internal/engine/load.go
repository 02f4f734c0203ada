package engine

import (
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// The rows that are computed at a time. A GPU's step is several such batches, as in llama-server, so that
// the next is prepared while the device works on one.
const cpuBatch, gpuBatch, gpuStep = 256, 512, 2048

func loadModel(path string, a addOns, at placement, s native.Sizes, o options) (*model, error) {
	weights, watch, err := at.loadWeights(path)
	if err != nil {
		return nil, err
	}
	m := &model{
		weights: weights, watch: watch, gpus: at.gpus, ledger: sched.NewLedger(), positions: positions{},
		threads: native.NewThreads(o.Threads, int(llama.Threads())),
	}
	if err := m.attach(a, at.side); err != nil {
		m.free()
		return nil, err
	}
	if err := m.createContext(at.onGPU(), s, o); err != nil {
		m.free()
		return nil, sdk.Errorf(sdk.AsError(err).Kind, "%s: %v", path, err)
	}
	return m, nil
}

func isRecurrent(weights llama.Model) bool {
	return llama.ModelIsRecurrent(weights) || llama.ModelIsHybrid(weights)
}

func (m *model) createContext(onGPU bool, s native.Sizes, o options) (err error) {
	recurrent := isRecurrent(m.weights)
	m.limits = sched.Limits{Sequences: s.Sequences(recurrent), Batch: cpuBatch, MixedBatch: 128, Align: 4, Rewinds: !recurrent}
	batch := cpuBatch
	if onGPU {
		batch = gpuBatch
		m.limits.Batch, m.limits.MixedBatch, m.limits.Align = min(max(s.KVTokens, gpuBatch), gpuStep), gpuBatch, 1
	}
	if m.projector != nil {
		batch = max(batch, m.projector.LeastBatch())
	}
	params := o.contextParams(m.threads.Most(), onGPU)
	params.NCtx, params.NSeqMax = uint32(max(s.KVTokens, batch)), uint32(m.limits.Sequences)
	params.NBatch, params.NUbatch = uint32(max(m.limits.Batch, batch)), uint32(batch)
	// One pool lets forks share cells, and a full-size window cache lets them resume behind the window.
	params.KVUnified, params.SwaFull = 1, 1
	if params.CbEval != 0 && params.TypeK == llama.GGMLTypeF16 {
		// ggml's attention needs 64 rows to be quick. Ours does not, so prefill can pause other requests for less.
		m.limits.MixedBatch = 32
	}
	if m.context, err = newContext(m.weights, params); err != nil {
		return loadFailure("no context of %d tokens can be made", s.KVTokens)
	}
	m.memory, _ = llama.GetMemory(m.context)
	m.limits.Capacity, m.limits.Adapters = s.KVTokens, len(m.adapters)
	m.window = int(llama.ModelNSWA(m.weights))
	m.describeCache(params, onGPU)
	m.vocabSize = int(llama.VocabNTokens(llama.ModelGetVocab(m.weights)))
	m.batch = llama.BatchInit(int32(m.limits.Batch), 0, 1)
	return m.warmUp()
}

// warmUp pages the weights in, so that the first request does not pay for it.
func (m *model) warmUp() error {
	_, err := m.Step([]sched.Span{{Tokens: []int32{0}, Rows: 1}})
	m.Truncate(0, 0)
	return err
}

func (m *model) free() {
	if m.batch.Token != nil {
		_ = llama.BatchFree(m.batch)
	}
	_ = llama.Free(m.context)
	if m.projector != nil {
		m.projector.Free()
	}
	_ = llama.ModelFree(m.weights)
	m.watch.Close()
}
