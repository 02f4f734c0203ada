package graphhook

import (
	"math"
	"slices"
	"structs"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"
)

// tensor mirrors the start of ggml_tensor. [probe] checks the layout against the library.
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
	viewOf   *tensor
	viewFrom uintptr
	data     unsafe.Pointer
}

// opNone is the operation of a constant tensor.
const opNone = 0

// custom is the parameters of a custom operation. ggml reads the first three.
type custom struct {
	function uintptr
	threads  uint32
	hook     uintptr
	original operation
}

// operation is what a node was before it was claimed.
type operation struct {
	op     int32
	params [5]uint32
}

func (t *tensor) custom() *custom { return (*custom)(unsafe.Pointer(&t.params)) }

func (t *tensor) original() operation { return t.custom().original }

// makeCustom makes the node a custom operation, which the hook computes on all threads.
func (t *tensor) makeCustom(h *Hook) {
	c := custom{computeC, math.MaxUint32, uintptr(unsafe.Pointer(h)), operation{t.op, [5]uint32(t.params[:])}}
	t.op, t.params = opCustom, [16]uint32{}
	*t.custom() = c
}

// usesOnly reports whether the node has at most the given numbers of sources and parameters. A later ggml may give
// further ones a meaning.
func (t *tensor) usesOnly(sources, params int) bool {
	return !slices.ContainsFunc(t.sources[sources:], func(s *tensor) bool { return s != nil }) && slices.Max(t.params[params:]) == 0
}

// inHostMemory is false for what a GPU computes or keeps.
func (t *tensor) inHostMemory() bool { return t.buffer != 0 && ggml.isHost(t.buffer) }

// holds reports whether t is a single slice of the given type, with contiguous elements of the given size in each row.
func (t *tensor) holds(kind llama.GGMLType, bytes int) bool {
	return t.kind == kind && t.stride[0] == bytes && t.size[3] == 1
}
