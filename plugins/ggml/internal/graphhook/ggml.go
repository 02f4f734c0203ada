package graphhook

import (
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
)

// ggml has the functions of libggml-base that yzma lacks.
var ggml struct {
	init           func(abi.InitParams) uintptr
	free           func(context uintptr)
	tensorOverhead func() uintptr
	newTensor      func(context uintptr, kind llama.GGMLType, size0, size1, size2, size3 int) *tensor
	view           func(context uintptr, of *tensor, size, offset int) *tensor
	permute        func(context uintptr, of *tensor, axis0, axis1, axis2, axis3 int32) *tensor
	product        func(context uintptr, weights, in *tensor) *tensor
	experts        func(context uintptr, weights, in, ids *tensor) *tensor
	attention      func(context uintptr, q, k, v, mask *tensor, scale, bias, softCap float32) *tensor
	delta          func(context uintptr, q, k, v, gates, strengths, state *tensor, kept int) *tensor
	copy           func(context uintptr, from, to *tensor) *tensor
	// listedAttention is nil before 1.0.0.
	listedAttention func(context uintptr, q, k, v, mask, lists *tensor, scale, bias, softCap float32) *tensor
	addSinks        func(node, sinks *tensor)
	write           func(context uintptr, cache, rows, cells *tensor) *tensor
	custom          func(context uintptr, kind llama.GGMLType, size0, size1, size2, size3 int, sources uintptr, count int32,
		function uintptr, threads int32, word uintptr) *tensor
	describe func(*tensor) string
	bytes    func(*tensor) int
	quantize func(kind llama.GGMLType, from *float32, to unsafe.Pointer, start, rows, depth int, importance *float32) uintptr

	newGraph func(context uintptr) uintptr
	expand   func(graph uintptr, node *tensor)
	compute  func(backend, graph uintptr) int32

	newBackend  func(device llama.GGMLBackendDevice, params uintptr) uintptr
	freeBackend func(backend uintptr)
	registry    func(llama.GGMLBackendDevice) uintptr
	function    func(registry uintptr, name string) uintptr
	bufferType  func(llama.GGMLBackendDevice) uintptr
	newBuffer   func(bufferType uintptr, bytes int) uintptr
	freeBuffer  func(buffer uintptr)
	isHost      func(buffer uintptr) bool
	bufferBase  func(buffer uintptr) unsafe.Pointer
	place       func(buffer uintptr, t *tensor, at unsafe.Pointer) int32
	set, get    func(t *tensor, data unsafe.Pointer, offset, bytes int)
}

func bindGGML() error {
	g := &ggml
	_ = abi.BindGGML(map[string]any{"ggml_flash_attn_ext_rows": &g.listedAttention})
	return abi.BindGGML(map[string]any{
		"ggml_init": &g.init, "ggml_free": &g.free, "ggml_tensor_overhead": &g.tensorOverhead,
		"ggml_new_tensor_4d": &g.newTensor, "ggml_view_1d": &g.view, "ggml_permute": &g.permute,
		"ggml_mul_mat": &g.product, "ggml_flash_attn_ext": &g.attention, "ggml_flash_attn_ext_add_sinks": &g.addSinks,
		"ggml_mul_mat_id": &g.experts, "ggml_quantize_chunk": &g.quantize, "ggml_gated_delta_net": &g.delta, "ggml_cpy": &g.copy,
		"ggml_set_rows": &g.write, "ggml_custom_4d": &g.custom, "ggml_op_desc": &g.describe, "ggml_nbytes": &g.bytes,
		"ggml_new_graph": &g.newGraph, "ggml_build_forward_expand": &g.expand, "ggml_backend_graph_compute": &g.compute,
		"ggml_backend_dev_init": &g.newBackend, "ggml_backend_free": &g.freeBackend,
		"ggml_backend_dev_backend_reg": &g.registry, "ggml_backend_reg_get_proc_address": &g.function,
		"ggml_backend_dev_buffer_type":   &g.bufferType,
		"ggml_backend_buft_alloc_buffer": &g.newBuffer,
		"ggml_backend_buffer_free":       &g.freeBuffer, "ggml_backend_buffer_is_host": &g.isHost,
		"ggml_backend_buffer_get_base": &g.bufferBase, "ggml_backend_tensor_alloc": &g.place,
		"ggml_backend_tensor_set": &g.set, "ggml_backend_tensor_get": &g.get,
	})
}

// workspace builds small graphs, and computes them on one thread of the CPU.
type workspace struct {
	device           llama.GGMLBackendDevice
	context, backend uintptr
	buffers          []uintptr
	hook             *Hook
}

func newWorkspace() *workspace {
	w := &workspace{hook: newHook(1), device: llama.GGMLBackendDeviceByType(llama.GGMLBackendDeviceTypeCPU)}
	w.context, w.backend = ggml.init(abi.InitParams{Bytes: 4 << 20, NoAlloc: true}), ggml.newBackend(w.device, 0)
	if setThreads := ggml.function(ggml.registry(w.device), "ggml_backend_set_n_threads"); setThreads != 0 {
		purego.SyscallN(setThreads, w.backend, 1)
	}
	return w
}

func (w *workspace) free() {
	for _, buffer := range w.buffers {
		ggml.freeBuffer(buffer)
	}
	ggml.freeBackend(w.backend)
	ggml.free(w.context)
	w.hook.Close()
}

// allocate gives a tensor a buffer of its own, and returns that.
func (w *workspace) allocate(t *tensor, bufferType uintptr) uintptr {
	buffer := ggml.newBuffer(bufferType, ggml.bytes(t))
	w.buffers = append(w.buffers, buffer)
	ggml.place(buffer, t, ggml.bufferBase(buffer))
	return buffer
}

// input makes a tensor in plain memory, whose elements come from their indices.
func input[T any](w *workspace, kind llama.GGMLType, size [4]int, element func(int) T) *tensor {
	t := ggml.newTensor(w.context, kind, size[0], size[1], size[2], size[3])
	w.allocate(t, ggml.bufferType(w.device))
	fill(t, element)
	return t
}

func fill[T any](t *tensor, element func(int) T) {
	data := make([]T, ggml.bytes(t)/int(unsafe.Sizeof(*new(T))))
	for i := range data {
		data[i] = element(i)
	}
	ggml.set(t, unsafe.Pointer(&data[0]), 0, ggml.bytes(t))
}

// run computes a node that has a buffer. It returns zeros if ggml cannot.
func (w *workspace) run(node *tensor) []float32 {
	fill(node, func(int) float32 { return 0 })
	graph, out := ggml.newGraph(w.context), make([]float32, ggml.bytes(node)/4)
	if ggml.expand(graph, node); ggml.compute(w.backend, graph) == 0 {
		ggml.get(node, unsafe.Pointer(&out[0]), 0, ggml.bytes(node))
	}
	return out
}
