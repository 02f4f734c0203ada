// Package graphhook puts Tacho's kernels for attention and for quantized products into libllama's CPU graphs.
//
// libllama shows each node of a graph to a callback before computing it. This one turns each node that it
// can handle into a custom operation, which ggml then calls on its own threads.
package graphhook

import (
	"math"
	"runtime"
	"slices"
	"structs"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/internal/attention"
)

// tensor is the start of ggml_tensor as the hook takes it. [probe] holds the library to it.
type tensor struct {
	_        structs.HostLayout
	kind     llama.GGMLType
	buffer   uintptr
	size     [4]int
	stride   [4]int
	op       int32
	params   [16]uint32
	flags    int32
	sources  [10]*tensor
	viewOf   uintptr
	viewFrom uintptr
	data     unsafe.Pointer
}

var (
	// The numbers of ggml's operations.
	opAttention, opProduct, opCustom int32
	// The C functions that stand for claim, attend and multiply.
	claimC, attendC, multiplyC uintptr //nolint:unused // The assembly reads claimC.
)

// Callback returns the CbEval of a CPU context with up to that many threads, or 0 if this machine or
// this library cannot use it. The backends must be loaded.
func Callback(threads int) uintptr {
	if !attention.Supports(64, 64) || Misfit() != nil {
		return 0
	}
	// Each of ggml's threads takes a P. With none to spare, Go's monitor takes them back after every call
	// and wakes threads to look for work, which cost 5 ms a step on two cores.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), threads+2))
	return filterC
}

// Misfit says, and warns once, why the library keeps out kernels that this machine could run. Otherwise it returns nil.
var Misfit = sync.OnceValue(func() error {
	if !attention.Supports(64, 64) {
		return nil
	}
	claimC, attendC, multiplyC = purego.NewCallback(claim), purego.NewCallback(attend), purego.NewCallback(multiply)
	err := bindGGML()
	if err == nil {
		err = probe()
	}
	if err != nil {
		hclog.Default().Warn("Tacho's CPU kernels do not fit this llama.cpp, so its own are used, which batch more slowly. "+
			"To have them, set runtime to a tested version or upgrade Tacho", "reason", err, "tested", abi.Tested)
	}
	return err
})

// claim returns false, which tells libllama not to stop at the node.
func claim(node *tensor, _ bool, claims *Claims) uintptr {
	if node.op == opAttention {
		claimAttention(node)
		claims.note(node.op == opCustom)
	} else if beatsGGML {
		claimProduct(node)
	}
	return 0
}

// become makes the node a custom operation, whose parameters are its function, its number of threads
// (−1 is all) and a word for the function.
func (t *tensor) become(function uintptr, word uint32) {
	t.op, t.params = opCustom, [16]uint32{uint32(function), uint32(uint64(function) >> 32), math.MaxUint32, 0, word}
}

// usesOnly reports that the node has no source and no parameter after so many. A later ggml may give one a meaning.
func (t *tensor) usesOnly(sources, params int) bool {
	return !slices.ContainsFunc(t.sources[sources:], func(s *tensor) bool { return s != nil }) && slices.Max(t.params[params:]) == 0
}

func (t *tensor) holds(kind llama.GGMLType, bytes int) bool {
	return t.kind == kind && t.stride[0] == bytes && t.size[3] == 1
}
