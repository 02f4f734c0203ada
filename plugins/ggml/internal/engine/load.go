package engine

import (
	"sync"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/ggml/internal/seqstate"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

func loadModel(from source, a addOns, at placement, s native.Sizes, o options) (*model, error) {
	var keys []keyOverride
	if o.keepsShortFactors(from.Header, s.Context) {
		keys = withShortFactors(from.Arch)
	}
	weights, watch, err := at.loadWeights(from.path, keys...)
	if err != nil {
		return nil, err
	}
	m := &model{
		weights: weights, watch: watch, gpus: at.gpus, cellCounts: kvcache.NewCellCounter(), positions: positions{},
		threads: native.NewThreads(o.Threads, int(llama.Threads())), split: splitters[from.Arch], shortFactors: keys != nil,
	}
	if err := m.attach(a, at.auxDevice); err != nil {
		m.free()
		return nil, err
	}
	// Doing this while the context is created adds no time to the load, and lowers its peak memory.
	var releasing sync.WaitGroup
	defer releasing.Wait()
	releasing.Go(func() {
		if from.vocab != nil {
			from.vocab()
		}
		releaseGarbage()
	})
	if err := m.createContext(from.Sizes, at, s, o); err != nil {
		m.free()
		return nil, sdk.Errorf(sdk.AsError(err).Kind, "%s: %v", from.path, err)
	}
	return m, nil
}

func (m *model) createContext(sizes offload.Model, at placement, s native.Sizes, o options) (err error) {
	imageBatch := 0
	if m.projector != nil {
		imageBatch = m.projector.MinBatch()
	}
	params, limits := o.decoderParams(sizes, at, s, imageBatch, m.threads.Most())
	if window := int(llama.ModelNSWA(m.weights)); window < s.Context {
		m.window = window
	}
	if m.window > 0 || sizes.Windowed() {
		// libllama allocates cells for all of a batch's micro-batches before it computes any. That evicts cells that
		// are behind the last micro-batch's window, but that the first may still need. So each batch is a single
		// micro-batch.
		params.NBatch, limits.Batch = params.NUbatch, min(limits.Batch, int(params.NUbatch))
		if sizes.Streams || llama.ModelIsHybrid(m.weights) {
			m.split = splitByLength
		}
	}
	m.limits, m.streams = limits, sizes.Streams
	m.limits.Adapters = len(m.adapters)
	m.hook = o.hook(&params, at)
	if m.context, err = newContext(m.weights, params); err != nil {
		return loadFailure("no context of %d tokens can be made", s.KVTokens)
	}
	if m.memory, err = llama.GetMemory(m.context); err != nil {
		return err
	}
	m.limits.SlidingWindow, m.shortWindow = m.window > 0, m.window > 0 && m.window*limits.Sequences+int(params.NUbatch) < int(params.NCtx)
	m.microBatch = int(params.NUbatch)
	m.rollback = rollback{depth: int(llama.NRsSeq(m.context)), undoable: map[sched.Seq]int{}, copyPart: seqstate.Partial, maxCopies: s.Parallel}
	// Ask libllama itself, since the plan may not know that a new architecture has a sliding window.
	if at.rollback.OnDevice && llama.ModelNSWA(m.weights) == 0 {
		m.copyPart, m.maxCopies = seqstate.Partial|seqstate.OnDevice, limits.Sequences
	}
	m.describeLayout(params, at.onGPU())
	m.vocabSize = int(llama.VocabNTokens(llama.ModelGetVocab(m.weights)))
	m.releaseLogits()
	m.batch = llama.BatchInit(int32(m.limits.Batch), 0, 1)
	if err := m.warmUp(); err != nil {
		return err
	}
	if !m.limits.CanTruncate && !at.rollback.Off {
		m.limits.Rollback, m.limits.Replays, m.limits.Undo = maxRollback, true, m.depth
	}
	_, micro := o.batches(at.onGPU())
	m.tune(at.onGPU(), micro, m.hook.AllAttention())
	return nil
}

// warmUp pages the weights in, so that the first request does not pay for it. It also tests whether a sequence can be truncated.
func (m *model) warmUp() error {
	_, err := withFileCheck(m.watch, func() ([]sched.Row, error) { return m.decode([]sched.Span{{Tokens: []int32{0, 0}, Rows: 1}}) })
	if err == nil && m.copyPart&seqstate.OnDevice != 0 {
		err = m.reserveCopies()
	}
	m.limits.CanTruncate = err == nil && m.depth == 0 && m.remove(0, 1)
	m.clear(0)
	return err
}

// tune fits the scheduler's batches to the kernels that compute them.
func (m *model) tune(onGPU bool, microBatch int, ownAttention bool) {
	switch {
	case onGPU:
		m.limits.MixedBatch, m.limits.Align, m.limits.Rebuilds = microBatch, 1, true
	case ownAttention:
		m.limits.MixedBatch, m.limits.Align = 32, 4
	default:
		// ggml's attention needs 64 rows to be quick, so prefill pauses other requests for longer.
		m.limits.MixedBatch, m.limits.Align = 128, 4
	}
	// Our attention skips the cells that a row may not see, and ggml's goes through them.
	m.limits.IdleSequencesSlow = !ownAttention && !m.streams && !llama.ModelIsRecurrent(m.weights)
}

func (m *model) free() {
	if m.batch.Token != nil {
		_ = llama.BatchFree(m.batch)
	}
	_ = llama.Free(m.context)
	m.hook.Close()
	for _, c := range m.copies {
		c.free()
	}
	if m.projector != nil {
		m.projector.Free()
	}
	_ = llama.ModelFree(m.weights)
	m.watch.Close()
}
