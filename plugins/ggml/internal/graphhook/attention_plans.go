package graphhook

import (
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/cpu/attention"
)

// mark is the place of a parameter that no operation here uses. It lasts as long as the tensor's graph.
const mark = 15

// The marks.
const (
	// first is on a mask and on the first attention node that has it.
	first = 1 + iota
	// seen is on a write that has been noted, and ignored on one that the filter need not pass on.
	seen
	ignored
)

// plans are those of the latest masks, the latest first. Most graphs have one, and another for sliding windows.
type plans [4]*maskPlan

type maskPlan struct {
	mask *tensor
	attention.Ordering
}

// plan reads a mask at its first node in each step. That layer's keys carry the positions of the cells.
func (a *attending) plan(node *tensor) *attention.Plan {
	q, k, mask := node.sources[queries], node.sources[keys], node.sources[visibility]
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

// take moves a mask's plan to the front, or else the oldest.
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

// writes has, by a layer's cache, the cells that this step's rows go to. They are copied before the graph
// is computed, as ggml may reuse their memory before attention comes.
type writes map[*tensor]*write

type write struct {
	cells   []int32
	watched bool
}

// noteWrite sees every write in a graph's first step, and later only those to the caches that are watched.
func (a *attending) noteWrite(node *tensor) {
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

// take returns the written cells as a view of the cache counts them, or nil.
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
