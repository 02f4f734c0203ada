package graphhook

import (
	"math"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/attention"
)

// claimAttention takes a node unless it needs a bias, a cap, sinks or a quantized cache.
func claimAttention(node *tensor) {
	q, k, v, mask, sinks := node.sources[0], node.sources[1], node.sources[2], node.sources[3], node.sources[4]
	scale, bias, softCap := node.params[0], node.params[1], node.params[2]
	if bias == 0 && softCap == 0 && sinks == nil && mask != nil &&
		q.holds(llama.GGMLTypeF32, 4) && k.holds(llama.GGMLTypeF16, 2) && v.holds(llama.GGMLTypeF16, 2) &&
		mask.holds(llama.GGMLTypeF16, 2) && mask.size[0] == k.size[1] && mask.size[2] == 1 &&
		k.size[2] == v.size[2] && attention.Supports(k.size[0], v.size[0]) {
		node.become(attendC, scale)
	}
}

func attend(node *tensor, thread, threads int32, scale uintptr) uintptr {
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
