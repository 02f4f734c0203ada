package graphhook

import (
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/cpu/attention"
)

// mark is the index of a node parameter that no operation here uses, in which the hook keeps a mark for the life of the graph.
const mark = 15

// The marks.
const (
	// first marks a mask, and the first attention node that uses it.
	first = 1 + iota
	// seen marks a cache write that has been noted. ignored marks one that the filter need not pass to Go again.
	seen
	ignored
)

// plans caches the attention plans of the latest masks, most recent first. Most graphs have one mask, and another for
// sliding windows.
type plans [4]*maskPlan

type maskPlan struct {
	mask *tensor
	attention.Ordering
}

// plan returns the attention plan for a node. It reads each mask once a step, at the first node that uses it, since
// that layer's keys carry the cells' positions.
func (a *attentionState) plan(node *tensor) *attention.Plan {
	q, k, mask := node.sources[queries], node.sources[keys], node.sources[attentionMask]
	p, found := a.plans.take(mask)
	if found && node.params[mark] != first {
		return &p.Plan
	}
	rows := q.size[1] * q.size[3]
	m := attention.Mask{
		Values: unsafe.Slice((*uint16)(mask.data), rows*mask.size[0]), Rows: rows, Entries: mask.size[0],
		Cells: k.size[1], Streams: k.size[3], StreamStride: k.streamStride(), Keys: k.cache(), KVHeads: k.size[2],
	}
	if lists := node.sources[cellLists]; lists != nil {
		m.Lists = unsafe.Slice((*int32)(lists.data), lists.size[0]*lists.size[1])
	}
	if node.params[mark] == first {
		m.Written = a.writes.take(k)
	}
	p.Read(a.driver, &m)
	return &p.Plan
}

// take moves a mask's plan to the front and returns it. For a new mask it reuses the oldest plan.
func (all *plans) take(mask *tensor) (p *maskPlan, found bool) {
	i := 0
	for i < len(all)-1 && all[i] != nil && all[i].mask != mask {
		i++
	}
	if p = all[i]; p == nil {
		p = new(maskPlan)
	}
	copy(all[1:], all[:i])
	found, all[0], p.mask = p.mask == mask, p, mask
	return p, found
}

// writes records, for each layer's cache, the cells that this step writes. They are copied before the graph runs, since
// ggml may reuse their memory before it reaches attention.
type writes map[*tensor]*write

type write struct {
	cells   []int32
	watched bool
}

// noteWrite records the cells of a cache write. It sees every write in a graph's first step, and afterwards only those
// to watched caches.
func (a *attentionState) noteWrite(node *tensor) {
	cells, w := node.sources[1], a.writes[node.viewOf]
	_, cache := cacheFormats[node.kind]
	if !cache || !cells.holds(llama.GGMLTypeI64, 8) || node.params[mark] == seen && (w == nil || !w.watched) {
		node.params[mark] = ignored
		return
	}
	if node.params[mark] = seen; w == nil {
		w = new(write)
		a.writes[node.viewOf] = w
	}
	w.cells = w.cells[:0]
	for _, cell := range unsafe.Slice((*int64)(cells.data), cells.size[0]) {
		w.cells = append(w.cells, int32(cell))
	}
}

func (all writes) watch(keys *tensor) {
	if w := all[keys.viewOf]; w != nil {
		w.watched = true
	}
}

// take returns the cells written in this step, relative to the given view of the cache, or nil.
func (all writes) take(keys *tensor) []int32 {
	w := all[keys.viewOf]
	if w == nil {
		return nil
	}
	cells := w.cells
	for i := range cells {
		cells[i] -= int32(int(keys.viewFrom) / keys.stride[1])
	}
	w.cells = cells[:0]
	return cells
}
