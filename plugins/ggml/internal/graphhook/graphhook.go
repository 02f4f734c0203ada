// Package graphhook puts Tacho's kernels for attention and for quantized products into libllama's CPU graphs.
//
// libllama shows each node of a graph to a callback before computing it. This one turns each node that it
// can handle into a custom operation, which ggml then calls on its own threads.
package graphhook

import (
	"math"
	"runtime"
	"structs"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/loader"

	"github.com/tacho/tacho/plugins/internal/attention"
)

// tensor is the start of ggml_tensor in the pinned version.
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
	bufferName                 func(buffer uintptr) string
)

// Callback returns the CbEval of a CPU context with up to that many threads, or 0 if this machine cannot
// use it. The library must be loaded.
func Callback(threads int) uintptr {
	if !ready() {
		return 0
	}
	// Each of ggml's threads takes a P. With none to spare, Go's monitor takes them back after every call
	// and wakes threads to look for work, which cost 5 ms a step on two cores.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), threads+2))
	return filterC
}

var ready = sync.OnceValue(func() bool {
	if !attention.Supports(64, 64) || !findOps() {
		return false
	}
	claimC, attendC, multiplyC = purego.NewCallback(claim), purego.NewCallback(attend), purego.NewCallback(multiply)
	return true
})

func findOps() bool {
	library, err := purego.Dlopen(loader.GetLibraryFilename(llama.LibPath(), "ggml-base"), purego.RTLD_NOW)
	if err != nil {
		return false
	}
	var name func(op int32) string
	purego.RegisterLibFunc(&name, library, "ggml_op_name")
	purego.RegisterLibFunc(&bufferName, library, "ggml_backend_buffer_name")
	// The pinned version lists the others before CUSTOM, so this stays inside ggml's table.
	for ; name(opCustom) != "CUSTOM"; opCustom++ {
		switch name(opCustom) {
		case "FLASH_ATTN_EXT":
			opAttention = opCustom
		case "MUL_MAT":
			opProduct = opCustom
		}
	}
	return opAttention != 0 && opProduct != 0
}

// claim returns false, which tells libllama not to stop at the node.
func claim(node *tensor, _ bool, claims *Claims) uintptr {
	if node.op == opAttention {
		claimAttention(node)
		claims.note(node.op == opCustom)
	} else {
		claimProduct(node)
	}
	return 0
}

// become makes the node a custom operation, whose parameters are its function, its number of threads
// (−1 is all) and a word for the function.
func (t *tensor) become(function uintptr, word uint32) {
	t.op, t.params = opCustom, [16]uint32{uint32(function), uint32(uint64(function) >> 32), math.MaxUint32, 0, word}
}

func (t *tensor) holds(kind llama.GGMLType, bytes int) bool {
	return t.kind == kind && t.stride[0] == bytes && t.size[3] == 1
}
