package engine

import (
	"cmp"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/ggml/internal/vision"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

// minGPUContext is how far a default context may shrink to fit the GPU. Below that, layers move to the CPU instead.
const minGPUContext = 8192

// request builds the planner's request for a KV cache of exactly kvTokens.
func (o options) request(h checkpoint.Header, devices gpus, kvTokens int, c offload.Context) offload.Request {
	r := offload.Request{KVTokens: kvTokens, MinKVTokens: kvTokens, Split: o.split, Context: c, ExpertCache: o.ExpertCacheMB << 20}
	o.subtractOverrides(&r, h, devices)
	if o.GPULayers != nil {
		r.Layers = sdk.Some(*o.GPULayers)
	}
	if o.CPUExperts != nil {
		r.CPUExperts = sdk.Some(*o.CPUExperts)
	}
	return r
}

func (p *prepared) wantedSizes(spec sdk.ModelSpec) native.Sizes {
	return native.WantedSizes(spec, p.options.extended(p.target.TrainedContext))
}

func (p *prepared) request(s native.Sizes, onGPU bool) offload.Request {
	c := p.options.context(s, onGPU, vision.ExpectedBatch(p.addOns.projector, p.target.Sizes.Width))
	r := p.options.request(p.loaded().Header, p.devices, s.KVTokens, c)
	r.Draft, r.AddOns = p.draft.Sizes, p.addOns.bytes()
	if r.Head = p.head.exists(); r.Head {
		step, _ := p.options.batches(onGPU)
		r.Buffers = p.head.Head.Buffers(step)
	}
	if p.head.Head.Standalone {
		r.Draft = p.head.Head.Sizes
	}
	return r
}

// gpuRequest builds the planner's request for GPUs. The KV cache may shrink unless the config sets its size.
func (p *prepared) gpuRequest(spec sdk.ModelSpec) offload.Request {
	s := p.wantedSizes(spec)
	r := p.request(s, true)
	r.MinKVTokens, r.NGram = cmp.Or(spec.KVTokens, spec.Context, min(s.Context, minGPUContext)), !spec.Draft.NoNGram
	return r
}

// fit decides where a generating model's layers go, and chooses the sizes that the config leaves unset.
func (p *prepared) fit(spec sdk.ModelSpec) (_ placement, _ native.Sizes, ram int64, _ error) {
	s, r := p.wantedSizes(spec), p.gpuRequest(spec)
	at, plan, err := place(spec, p.options, p.devices, r)
	if err != nil || at.onGPU() {
		s.KVTokens, s.Context = plan.KVTokens, min(s.Context, plan.KVTokens)
		return at, p.withStreams(s), plan.RAM, err
	}
	s, free, err := p.fitRAM(spec)
	r = p.request(s, false)
	if at.rollback = r.RollbackOnCPU(free); err == nil && at.rollback.Off {
		err = withoutRollback(spec.Draft)
	}
	return at, p.withStreams(s), r.With(at.rollback).OnCPU().RAM, err
}

// fitRAM returns the sizes for a model on the CPU, and the memory that is left after the weights.
func (p *prepared) fitRAM(spec sdk.ModelSpec) (s native.Sizes, free int64, err error) {
	s = p.wantedSizes(spec)
	r := p.request(s, false)
	weights := p.target.WeightBytes + p.draft.WeightBytes + r.AddOns
	if p.head.Head.Standalone {
		weights += p.head.WeightBytes
	}
	free = native.FreeAfterWeights(native.FreeRAM(), weights)
	s, err = s.Fit(spec, r.Caches, free)
	return s, free, err
}

// withStreams adjusts the sizes for a model whose sequences cannot share a KV cache. Only as many requests run at once
// as can each have a full context.
func (p *prepared) withStreams(s native.Sizes) native.Sizes {
	if p.target.Sizes.Streams || p.draft.Sizes.Streams {
		s.Parallel = min(max(s.KVTokens/s.Context, 1), s.Parallel)
		s.KVTokens = min(s.KVTokens, s.Parallel*s.Context)
	}
	return s
}
