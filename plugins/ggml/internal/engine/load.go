package engine

import (
	"runtime"
	"slices"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/graphhook"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

func loadModel(path string, a addOns, devices gpus, s native.Sizes, o options) (*model, error) {
	params := llama.ModelDefaultParams()
	params.NGpuLayers = -1 // All of them.
	list := slices.Concat(devices, gpus{0})
	defer runtime.KeepAlive(list)
	if err := params.SetDevices(list); err != nil {
		return nil, err
	}
	weights, err := llama.ModelLoadFromFile(path, params)
	if err != nil {
		return nil, sdk.Errorf(sdk.Invalid, "%s: llama.cpp cannot load it: %s", path, libraryLog.take())
	}
	m := &model{weights: weights, ledger: sched.NewLedger(), positions: positions{}, threads: native.NewThreads(o.Threads, int(llama.Threads()))}
	if err := m.attach(a, devices); err != nil {
		m.free()
		return nil, err
	}
	if err := m.createContext(len(devices) > 0, s, o); err != nil {
		m.free()
		return nil, sdk.Errorf(sdk.AsError(err).Kind, "%s: %v", path, err)
	}
	return m, nil
}

func (m *model) createContext(onGPU bool, s native.Sizes, o options) (err error) {
	if llama.ModelHasEncoder(m.weights) || llama.ModelIsDiffusion(m.weights) {
		return sdk.Errorf(sdk.Unsupported, "only decoder-only models can be served")
	}
	recurrent := llama.ModelIsRecurrent(m.weights) || llama.ModelIsHybrid(m.weights)
	m.limits = sched.Limits{Sequences: s.Sequences(recurrent), Batch: 256, MixedBatch: 128, Align: 4, Rewinds: !recurrent}
	if onGPU {
		m.limits.Batch, m.limits.MixedBatch, m.limits.Align = 512, 512, 1
	}
	batch := m.limits.Batch
	if m.projector != nil {
		batch = max(batch, m.projector.LeastBatch())
	}
	params := llama.ContextDefaultParams()
	params.NCtx, params.NSeqMax = uint32(max(s.KVTokens, batch)), uint32(m.limits.Sequences)
	params.NBatch, params.NUbatch = uint32(batch), uint32(batch)
	params.NThreads, params.NThreadsBatch = int32(m.threads.Most()), int32(m.threads.Most())
	// One pool lets forks share cells, and a full-size window cache lets them resume behind the window.
	params.KVUnified, params.SwaFull, params.NoPerf = 1, 1, 1
	if o.FlashAttention != nil {
		params.FlashAttentionType = llama.FlashAttentionTypeDisabled
		if *o.FlashAttention {
			params.FlashAttentionType = llama.FlashAttentionTypeEnabled
		}
	}
	if !onGPU && !o.StockKernels {
		// ggml's attention needs 64 rows to be quick. Ours does not, so prefill can pause other requests for less.
		if params.CbEval = graphhook.Callback(m.threads.Most()); params.CbEval != 0 {
			m.limits.MixedBatch = 32
		}
	}
	if m.context, err = llama.InitFromModel(m.weights, params); err != nil {
		return sdk.Errorf(sdk.Invalid, "no context of %d tokens can be made: %s", s.KVTokens, libraryLog.take())
	}
	if m.memory, err = llama.GetMemory(m.context); err != nil || m.memory == 0 {
		return sdk.Errorf(sdk.Unsupported, "this model does not generate text")
	}
	m.limits.Capacity, m.limits.Adapters = s.KVTokens, len(m.adapters)
	m.window = int(llama.ModelNSWA(m.weights))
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
}
