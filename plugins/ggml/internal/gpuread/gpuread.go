// Package gpuread measures the memory bandwidth of a ggml device. Its entry point is [Speed].
package gpuread

import (
	"errors"
	"sync"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/internal/bandwidth"
)

const (
	width = 4096
	// matrixBytes is the most that every Vulkan device can bind.
	matrixBytes = 128 << 20
)

var ggml struct {
	init        func(abi.InitParams) uintptr
	free        func(context uintptr)
	newMatrix   func(context uintptr, kind llama.GGMLType, width, rows int) uintptr
	product     func(context, weights, in uintptr) uintptr
	newGraph    func(context uintptr) uintptr
	expand      func(graph, node uintptr)
	supports    func(device llama.GGMLBackendDevice, node uintptr) bool
	newBackend  func(device llama.GGMLBackendDevice, params uintptr) uintptr
	freeBackend func(backend uintptr)
	allocate    func(context, backend uintptr) uintptr
	fill        func(buffer uintptr, value uint8)
	freeBuffer  func(buffer uintptr)
	compute     func(backend, graph uintptr) int32
}

var bind = sync.OnceValue(func() error {
	g := &ggml
	return abi.BindGGML(map[string]any{
		"ggml_init": &g.init, "ggml_free": &g.free, "ggml_new_tensor_2d": &g.newMatrix, "ggml_mul_mat": &g.product,
		"ggml_new_graph": &g.newGraph, "ggml_build_forward_expand": &g.expand, "ggml_backend_dev_supports_op": &g.supports,
		"ggml_backend_dev_init": &g.newBackend, "ggml_backend_free": &g.freeBackend, "ggml_backend_graph_compute": &g.compute,
		"ggml_backend_alloc_ctx_tensors": &g.allocate, "ggml_backend_buffer_clear": &g.fill, "ggml_backend_buffer_free": &g.freeBuffer,
	})
})

// Speed measures the bytes a second that the device reads, by multiplying about that many bytes of floats by one row.
// Timing a copy would not do, since Vulkan and Metal run copies on slower hardware than kernels.
func Speed(device llama.GGMLBackendDevice, bytes int64) (int64, error) {
	if err := bind(); err != nil {
		return 0, err
	}
	context := ggml.init(abi.InitParams{Bytes: 1 << 20, NoAlloc: true})
	defer ggml.free(context)
	row, graph, matrices := ggml.newMatrix(context, llama.GGMLTypeF32, width, 1), ggml.newGraph(context), max(bytes/matrixBytes, 1)
	for range matrices {
		node := ggml.product(context, ggml.newMatrix(context, llama.GGMLTypeF32, width, matrixBytes/4/width), row)
		if !ggml.supports(device, node) {
			return 0, errors.New("the device has no kernel for so large a product")
		}
		ggml.expand(graph, node)
	}
	backend := ggml.newBackend(device, 0)
	if backend == 0 {
		return 0, errors.New("the device does not start")
	}
	defer ggml.freeBackend(backend)
	buffer := ggml.allocate(context, backend)
	if buffer == 0 {
		return 0, errors.New("the device has no room for the buffer")
	}
	defer ggml.freeBuffer(buffer)
	ggml.fill(buffer, 0x3c) // These bytes make ordinary floats, and a device may compress zeros.
	return bandwidth.Fastest(matrices*matrixBytes, func() error {
		if ggml.compute(backend, graph) != 0 {
			return errors.New("the device failed to compute")
		}
		return nil
	})
}
