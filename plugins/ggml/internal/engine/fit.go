package engine

import (
	"cmp"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

// leastGPUContext is how far a context that was left open shrinks, before layers leave the GPU in its stead.
const leastGPUContext = 8192

func wanted(o options, s native.Sizes, header, draft checkpoint.Header, a addOns) offload.Request {
	r := o.request(header.Sizes, s.KVTokens, s.Sequences(header.Sizes.Recurrent()), gpuBatch)
	r.Draft, r.AddOns = draft.Sizes, a.bytes()
	return r
}

// fit decides where a model that generates goes, and the sizes that were left open.
func fit(spec sdk.ModelSpec, o options, devices gpus, header, draft checkpoint.Header, a addOns) (_ placement, _ native.Sizes, ram int64, _ error) {
	s := native.WantedSizes(spec, header.TrainedContext)
	r := wanted(o, s, header, draft, a)
	r.LeastKVTokens = cmp.Or(spec.KVTokens, spec.Context, min(s.Context, leastGPUContext))
	at, plan, err := place(spec, o, devices, r)
	if err != nil || at.onGPU() {
		s.KVTokens, s.Context = plan.KVTokens, min(s.Context, plan.KVTokens)
		return at, s, plan.RAM, err
	}
	room := native.WeightsAside(native.FreeRAM(), header.WeightBytes+draft.WeightBytes+a.bytes())
	s, err = s.Fit(spec, int64(float64(header.KVBytesPerToken+draft.KVBytesPerToken)*r.KVBits/16), room)
	r.KVTokens, r.Batch = s.KVTokens, cpuBatch
	return at, s, r.OnCPU().RAM, err
}
