package engine

import (
	"cmp"
	"math"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/graphhook"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
)

const (
	// These are the default batch sizes. A GPU's step holds several micro-batches, as in llama-server, so that the next
	// one is prepared while the device computes.
	cpuBatch, gpuBatch, gpuStep = 256, 512, 2048
	minBatch, maxBatch          = 16, 1 << 16
)

func (o options) batches(onGPU bool) (step, micro int) {
	if step, micro = cpuBatch, cpuBatch; onGPU {
		step, micro = gpuStep, gpuBatch
	}
	step = cmp.Or(o.Batch, max(step, o.MicroBatch))
	return step, cmp.Or(o.MicroBatch, min(micro, step))
}

type kvType struct {
	ggml llama.GGMLType
	bits float64
}

var (
	kvTypeNames = []string{"f16", "q8", "q4"}
	kvTypes     = map[string]kvType{"f16": {llama.GGMLTypeF16, 16}, "q8": {llama.GGMLTypeQ8_0, 8.5}, "q4": {llama.GGMLTypeQ4_0, 4.5}}
)

func (o options) keys() kvType   { return kvTypes[cmp.Or(o.KType, o.KVType, "f16")] }
func (o options) values() kvType { return kvTypes[cmp.Or(o.VType, o.KVType, "f16")] }

// rope changes how a model encodes positions. The zero value leaves that to its file.
type rope struct {
	Scaling         string  `json:"rope_scaling"`
	Scale           float64 `json:"rope_scale"`
	OriginalContext int     `json:"rope_original_context"`
	FreqBase        float64 `json:"rope_freq_base"`
}

var ropeScalings = map[string]llama.RopeScalingType{
	"": llama.RopeScalingTypeUnspecified, "none": llama.RopeScalingTypeNone, "linear": llama.RopeScalingTypeLinear, "yarn": llama.RopeScalingTypeYARN,
}

// extended returns the model's trained context after RoPE scaling.
func (r rope) extended(trained int) int {
	if r.Scale == 0 {
		return trained
	}
	return max(int(min(float64(cmp.Or(r.OriginalContext, trained))*r.Scale, math.MaxInt32)), 1)
}

// context returns the settings that determine a context's memory. imageBatch is the micro-batch that an image needs, or 0.
func (o options) context(s native.Sizes, onGPU bool, imageBatch int) offload.Context {
	_, micro := o.batches(onGPU)
	return offload.Context{
		Parallel: s.Parallel, Length: s.Context, Batch: max(micro, imageBatch, s.Parallel),
		KBits: o.keys().bits, VBits: o.values().bits, NoFlashAttention: o.noFlashAttention(),
	}
}

// contextParams returns the parameters that every kind of context shares.
func (o options) contextParams(threads int) llama.ContextParams {
	params := abi.ContextDefaultParams()
	params.NThreads, params.NThreadsBatch, params.NoPerf = int32(threads), int32(threads), 1
	params.TypeK, params.TypeV = o.keys().ggml, o.values().ggml
	params.RopeScalingType, params.RopeFreqBase, params.YarnOrigCtx = ropeScalings[o.Scaling], float32(o.FreqBase), uint32(o.OriginalContext)
	if o.Scale != 0 {
		params.RopeFreqScale = 1 / float32(o.Scale)
	}
	if o.noFlashAttention() {
		params.FlashAttentionType = llama.FlashAttentionTypeDisabled
	} else if o.FlashAttention != nil {
		params.FlashAttentionType = llama.FlashAttentionTypeEnabled
	}
	return params
}

func (o options) ownKernels() bool { return !o.StockKernels && graphhook.Supported() }

// hook installs Tacho's CPU kernels in params. It returns nil if they are not to be used.
func (o options) hook(params *llama.ContextParams, at placement) *graphhook.Hook {
	// Any hook makes libllama synchronize after each split of a graph, which would only slow a model that is entirely on GPUs.
	if !at.onCPU() || !o.ownKernels() {
		return nil
	}
	return graphhook.Install(params)
}

// decoderParams returns the context parameters for a generating model, and the limits that are known before its context exists.
func (o options) decoderParams(m offload.Model, at placement, s native.Sizes, imageBatch, threads int) (llama.ContextParams, sched.Limits) {
	c := o.context(s, at.onGPU(), imageBatch)
	m.Rollback = at.rollback
	shape := c.Shape(m, s.KVTokens)
	step, _ := o.batches(at.onGPU())
	limits := sched.Limits{Sequences: shape.Sequences, Capacity: s.KVTokens, Batch: step, Rows: min(c.Rows(m), step)}

	params := o.contextParams(threads)
	if at.onGPU() && at.offloaded() < len(m.Layers)+1 {
		// libllama probes its fused operations with one token for each sequence. From 32 tokens on, a GPU takes over
		// the work of the CPU's layers. libllama mistakes that for a lack of support, and turns the fused operations
		// off.
		const offloadsFrom = 32
		limits.Sequences = max(min(limits.Sequences, offloadsFrom-1), s.Parallel)
		if limits.Sequences >= offloadsFrom && o.FlashAttention == nil {
			params.FlashAttentionType = llama.FlashAttentionTypeEnabled
		}
	}
	params.NCtx, params.NSeqMax = uint32(shape.Cells*shape.Streams), uint32(limits.Sequences)
	params.NBatch, params.NUbatch = uint32(max(step, c.Batch)), uint32(c.Batch)
	params.NOutputsMax, params.MoeCacheSize = uint32(max(limits.Rows, limits.Sequences)), uint64(at.expertCache)
	params.NRsSeq = uint32(at.rollback.Depth)
	// A unified KV cache lets forks share cells.
	if params.KVUnified, params.SwaFull = 1, 0; m.Streams {
		params.KVUnified = 0
	}
	return params, limits
}

// forDraft returns the options for a draft model, which does not get the target's RoPE settings.
func (o options) forDraft() options {
	o.rope = rope{}
	return o
}
