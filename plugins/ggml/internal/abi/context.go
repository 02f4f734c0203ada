package abi

import (
	"errors"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"
)

// Before 1.0.0, llama_context_params had no moe_cache_cpu_share, so the fields after it come one word sooner. Its
// defrag_thold, which does nothing, lies where yzma's struct has padding.
const cpuShareAt, cpuShareBytes = unsafe.Offsetof(llama.ContextParams{}.MoeCacheCpuShare), 8

var lacksCPUShare bool

// ErrMisread means that libllama created a context with other settings than it was given.
var ErrMisread = errors.New("the runtime does not fit this Tacho, which is tested with llama.cpp " + Tested +
	": its llama_context_params is laid out differently")

// ContextDefaultParams replaces yzma's, which knows one layout.
func ContextDefaultParams() llama.ContextParams {
	params := llama.ContextDefaultParams()
	if lacksCPUShare {
		tail := fromCPUShare(&params)
		copy(tail[cpuShareBytes:], tail)
		params.MoeCacheCpuShare = 0
	}
	return params
}

// InitFromModel replaces yzma's, which knows one layout. A library from before 1.0.0 ignores MoeCacheCpuShare.
func InitFromModel(model llama.Model, params llama.ContextParams) (llama.Context, error) {
	passed := params
	if lacksCPUShare {
		tail := fromCPUShare(&passed)
		copy(tail, tail[cpuShareBytes:])
	}
	context, err := llama.InitFromModel(model, passed)
	if err != nil {
		return 0, err
	}
	// A new flag fits into the padding, where defaults do not show it. It would move kv_unified, which is the last.
	if params.KVUnified != 0 && llama.NCtxSeq(context) != llama.NCtx(context) ||
		params.NThreadsBatch > 0 && llama.NThreadsBatch(context) != params.NThreadsBatch {
		return 0, errors.Join(ErrMisread, llama.Free(context))
	}
	return context, nil
}

func fromCPUShare(params *llama.ContextParams) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(params)), unsafe.Sizeof(*params))[cpuShareAt:]
}
