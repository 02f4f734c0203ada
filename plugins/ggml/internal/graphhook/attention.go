package graphhook

import (
	"math"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/cpu/attention"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// These are the indices of an attention node's sources. From llama.cpp 1.0.0 on, the last may list the cells for each
// slice of the queries.
const (
	queries = iota
	keys
	values
	attentionMask
	sinks
	cellLists
)

// These are the indices of its parameters. The next two are hints, for precision and for sparsity.
const (
	scale = iota
	alibi
	softCap
)

// hasCellLists says that the library has the cellLists source, and that the probe covers it.
var hasCellLists bool

var cacheFormats = map[llama.GGMLType]attention.Format{llama.GGMLTypeF16: attention.F16, llama.GGMLTypeQ8_0: attention.Q8}

// attentionState is a Hook's state for attention nodes.
type attentionState struct {
	driver *attention.Driver
	plans  plans
	writes writes
}

func newAttentionState(threads *team.Team) attentionState {
	return attentionState{driver: attention.New(isa.Best(), threads), writes: writes{}}
}

// claimAttention takes a node unless it needs ALiBi or a cache of another type.
func (h *Hook) claimAttention(node *tensor) bool {
	q, k, v, mask, lists := node.sources[queries], node.sources[keys], node.sources[values], node.sources[attentionMask], node.sources[cellLists]
	if node.params[alibi] != 0 || mask == nil || !node.usesOnly(cellLists+1, 5) ||
		!k.isCache() || !v.isCache() || k.size[2] != v.size[2] || k.streamStride() != v.streamStride() {
		return false
	}
	if sink := node.sources[sinks]; sink != nil && !sink.holds(llama.GGMLTypeF32, 4) {
		return false
	}
	entries, slices := k.size[1], k.size[3]
	if lists != nil {
		if !hasCellLists || !lists.holds(llama.GGMLTypeI32, 4) || lists.size[2] != 1 || lists.stride[1] != 4*lists.size[0] || slices != 1 {
			return false
		}
		entries, slices = lists.size[0], lists.size[1]
	}
	if !q.holdsRows(llama.GGMLTypeF32, 4, slices) || !mask.holdsRows(llama.GGMLTypeF16, 2, slices) ||
		mask.size[0] != entries || mask.stride[1] != 2*entries || mask.size[2] != 1 || slices > 1 && mask.size[1] != q.size[1] {
		return false
	}
	node.makeCustom(h)
	// Tensors are created anew with each graph, so this is the first node to use an unmarked mask.
	if mask.params[mark] != first {
		mask.params[mark], node.params[mark] = first, first
		h.attention.writes.watch(k)
	}
	return true
}

// holdsRows reports whether t has the given type and number of slices, with rows evenly spaced across the slices.
func (t *tensor) holdsRows(kind llama.GGMLType, bytes, slices int) bool {
	return t.kind == kind && t.stride[0] == bytes && t.size[3] == slices && (slices == 1 || t.stride[3] == t.size[1]*t.stride[1])
}

// isCache reports whether t holds keys or values that the kernels can read, in streams that begin at whole cells.
func (t *tensor) isCache() bool {
	format, known := cacheFormats[t.kind]
	dense := t.kind != llama.GGMLTypeF16 || t.stride[0] == 2
	return known && dense && format.Pad(t.size[0]) == t.size[0] && (t.size[3] == 1 || t.stride[3]%t.stride[1] == 0 && t.streamStride() >= t.size[1])
}

// streamStride is the number of cells from one stream to the next, or 0 if there is only one.
func (t *tensor) streamStride() int {
	if t.size[3] == 1 {
		return 0
	}
	return t.stride[3] / t.stride[1]
}

func (h *Hook) attend(node *tensor, params [5]uint32) {
	q, k, v := node.sources[queries], node.sources[keys], node.sources[values]
	p := attention.Problem{
		Plan: h.attention.plan(node), Heads: q.size[2], KVHeads: k.size[2],
		Q: q.vectors(1, 2), Out: node.vectors(2, 1), K: k.cache(), V: v.cache(),
		Scale: math.Float32frombits(params[scale]), SoftCap: math.Float32frombits(params[softCap]),
	}
	if sink := node.sources[sinks]; sink != nil {
		p.Sinks = unsafe.Slice((*float32)(sink.data), sink.size[0])
	}
	// The plan above is needed even for a skipped node, since making it writes the positions into the new keys.
	if !h.skip(node) {
		h.attention.driver.Run(&p)
	}
}

// vectors views t as rows of heads, given the dimension that holds each. The rows continue across its slices.
func (t *tensor) vectors(rows, heads int) attention.Vectors {
	rowStride, headStride := t.stride[rows]/4, t.stride[heads]/4
	return attention.Vectors{
		Data:  unsafe.Slice((*float32)(t.data), (t.size[rows]*t.size[3]-1)*rowStride+(t.size[heads]-1)*headStride+t.size[0]),
		Width: t.size[0], RowStride: rowStride, HeadStride: headStride,
	}
}

func (t *tensor) cache() attention.Cache {
	format := cacheFormats[t.kind]
	bytes := format.Bytes(t.size[0])
	for dimension := 1; dimension < len(t.size); dimension++ {
		bytes += (t.size[dimension] - 1) * t.stride[dimension]
	}
	return attention.Cache{Data: unsafe.Slice((*byte)(t.data), bytes), Format: format, Width: t.size[0], CellStride: t.stride[1], HeadStride: t.stride[2]}
}
