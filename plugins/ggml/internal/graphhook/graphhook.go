// Package graphhook makes libllama's CPU graphs use Tacho's attention in place of ggml's flash attention,
// which walks the cache one key at a time and is most of a step's cost once a context has some length.
//
// libllama shows each node of a graph to a callback before computing it. This one turns each attention node
// that it can handle into a custom operation, which ggml then calls on its own threads.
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

// The numbers of two of ggml's operations, and the C functions that stand for claim and compute.
var (
	opAttention, opCustom int32
	claimC, computeC      uintptr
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
	claimC, computeC = purego.NewCallback(claim), purego.NewCallback(compute)
	return true
})

func findOps() bool {
	library, err := purego.Dlopen(loader.GetLibraryFilename(llama.LibPath(), "ggml-base"), purego.RTLD_NOW)
	if err != nil {
		return false
	}
	var name func(op int32) string
	purego.RegisterLibFunc(&name, library, "ggml_op_name")
	// The pinned version lists attention before CUSTOM, so this stays inside ggml's table.
	for ; name(opCustom) != "CUSTOM"; opCustom++ {
		if name(opCustom) == "FLASH_ATTN_EXT" {
			opAttention = opCustom
		}
	}
	return opAttention != 0
}

// claim rewrites an attention node, unless it needs a bias, a cap, sinks or a quantized cache.
// It returns false, which tells libllama not to stop at the node.
func claim(node *tensor) uintptr {
	q, k, v, mask, sinks := node.sources[0], node.sources[1], node.sources[2], node.sources[3], node.sources[4]
	scale, bias, softCap := node.params[0], node.params[1], node.params[2]
	if bias != 0 || softCap != 0 || sinks != nil || mask == nil ||
		!q.holds(llama.GGMLTypeF32, 4) || !k.holds(llama.GGMLTypeF16, 2) || !v.holds(llama.GGMLTypeF16, 2) ||
		!mask.holds(llama.GGMLTypeF16, 2) || mask.size[0] != k.size[1] || mask.size[2] != 1 ||
		k.size[2] != v.size[2] || !attention.Supports(k.size[0], v.size[0]) {
		return 0
	}
	// A custom operation's parameters are its function, its number of threads (−1 is all) and one word of its own.
	node.op, node.params = opCustom, [16]uint32{uint32(computeC), uint32(uint64(computeC) >> 32), math.MaxUint32, 0, scale}
	return 0
}

func (t *tensor) holds(kind llama.GGMLType, bytes int) bool {
	return t.kind == kind && t.stride[0] == bytes && t.size[3] == 1
}

func compute(node *tensor, thread, threads int32, scale uintptr) uintptr {
	q, k, v, mask := node.sources[0], node.sources[1], node.sources[2], node.sources[3]
	p := attention.Problem{
		Rows: q.size[1], Cells: k.size[1], Scale: math.Float32frombits(uint32(scale)),
		Q: view[float32](q, 1, 2), Out: view[float32](node, 2, 1), K: view[uint16](k, 1, 2), V: view[uint16](v, 1, 2),
		Mask: view[uint16](mask, 1, 2).Data,
	}
	p.Solve(int(thread), int(threads))
	return 0
}

// view describes a tensor whose rows and heads are those of its dimensions.
func view[T float32 | uint16](t *tensor, rows, heads int) attention.Tensor[T] {
	rowStride, headStride := t.stride[rows]/t.stride[0], t.stride[heads]/t.stride[0]
	return attention.Tensor[T]{
		Data:  unsafe.Slice((*T)(t.data), (t.size[rows]-1)*rowStride+(t.size[heads]-1)*headStride+t.size[0]),
		Heads: t.size[heads], Width: t.size[0], RowStride: rowStride, HeadStride: headStride,
	}
}
