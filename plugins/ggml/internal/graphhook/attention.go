package graphhook

import (
	"math"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/cpu/attention"
)

// The places of an attention node's sources. From 1.0.0 on, the last may list the cells for each slice of the queries.
const (
	queries = iota
	keys
	values
	visibility
	sinks
	cellLists
)

// knowsLists says that the library's cellLists have been tried.
var knowsLists bool

// claimAttention takes a node unless it needs a bias, a cap, sinks or a quantized cache.
func (h *Hook) claimAttention(node *tensor) bool {
	q, k, v, mask, lists := node.sources[queries], node.sources[keys], node.sources[values], node.sources[visibility], node.sources[cellLists]
	// The two parameters after these are hints, of precision and of sparseness.
	bias, softCap := node.params[1], node.params[2]
	if bias != 0 || softCap != 0 || node.sources[sinks] != nil || mask == nil || !node.usesOnly(cellLists+1, 5) ||
		!k.holds(llama.GGMLTypeF16, 2) || !v.holds(llama.GGMLTypeF16, 2) || k.size[2] != v.size[2] ||
		!attention.Supports(k.size[0], v.size[0]) {
		return false
	}
	entries, slices := k.size[1], 1
	if lists != nil {
		if !knowsLists || !lists.isMatrix(llama.GGMLTypeI32, 4, 1) {
			return false
		}
		entries, slices = lists.size[0], lists.size[1]
	}
	if q.holdsRows(llama.GGMLTypeF32, 4, slices) && mask.holdsRows(llama.GGMLTypeF16, 2, slices) &&
		mask.size[0] == entries && mask.stride[1] == 2*entries && mask.size[2] == 1 && (slices == 1 || mask.size[1] == q.size[1]) {
		node.become(h)
	}
	return node.op == opCustom
}

// holdsRows reports that many slices, whose rows follow each other as if they were one.
func (t *tensor) holdsRows(kind llama.GGMLType, bytes, slices int) bool {
	return t.kind == kind && t.stride[0] == bytes && t.size[3] == slices && (slices == 1 || t.stride[3] == t.size[1]*t.stride[1])
}

type attending struct {
	attention.Problem
	shares int
}

func (a *attending) Do(share, _ int) { a.Solve(share, a.shares) }

func (h *Hook) attend(node *tensor, params [5]uint32) {
	q, k, v, mask := node.sources[queries], node.sources[keys], node.sources[values], node.sources[visibility]
	p := attention.Problem{
		Rows: q.size[1] * q.size[3], Cells: k.size[1], Scale: math.Float32frombits(params[0]),
		Q: view[float32](q, 1, 2), Out: view[float32](node, 2, 1), K: view[uint16](k, 1, 2), V: view[uint16](v, 1, 2),
		Mask: view[uint16](mask, 1, 2).Data,
	}
	if lists := node.sources[cellLists]; lists != nil {
		p.Lists, p.Listed = unsafe.Slice((*int32)(lists.data), lists.size[0]*lists.size[1]), lists.size[0]
	}
	h.attention = attending{p, h.team.Active()}
	h.team.Run(h.attention.shares, &h.attention)
}

// view describes a tensor whose rows and heads are those of its dimensions. The rows run on through its slices.
func view[T float32 | uint16](t *tensor, rows, heads int) attention.Tensor[T] {
	rowStride, headStride := t.stride[rows]/t.stride[0], t.stride[heads]/t.stride[0]
	return attention.Tensor[T]{
		Data:  unsafe.Slice((*T)(t.data), (t.size[rows]*t.size[3]-1)*rowStride+(t.size[heads]-1)*headStride+t.size[0]),
		Heads: t.size[heads], Width: t.size[0], RowStride: rowStride, HeadStride: headStride,
	}
}
