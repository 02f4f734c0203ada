package cuda

import (
	"slices"
	"sort"

	"github.com/tacho/tacho/plugins/internal/model"
)

// Demand is the VRAM that a model needs.
type Demand struct {
	Layers []LayerDemand
	// Workspace is needed on each card that has a layer.
	Workspace int64
}

// LayerDemand is the VRAM that one layer needs, with its cache. The first and last layers also count what comes before
// and after them.
type LayerDemand struct {
	// Experts is the size of the routed experts, which can stay on the CPU. Bytes does not include it.
	Bytes, Experts int64
	// Joined keeps the layer on the same card as the previous one, since a shared KV cache spans the two.
	Joined bool
}

// Budget is the memory that a model may use on one card.
type Budget struct {
	Ordinal int
	Free    int64
}

// Placement says where a model's layers are.
type Placement struct {
	// Stages are in the order of the layers. A card without layers has no stage.
	Stages []Stage
	// OnCPU lists the layers whose routed experts stay on the CPU, in order.
	OnCPU []int
}

// Stage is the range of layers on one card, from First up to but not including End.
type Stage struct{ Ordinal, First, End int }

func (s Stage) has(layer int) bool { return layer >= s.First && layer < s.End }

// endWithMTP returns End, plus an MTP head's layer if this is the last stage.
func (s Stage) endWithMTP(m *model.Model) int {
	if s.End == len(m.Layers) {
		return m.LayersWithMTP()
	}
	return s.End
}

// Place moves the experts of as few layers as possible to the CPU. It then fills the cards in order, each to about the
// same fraction of its budget. If the model does not fit, the placement has no stages, and every expert is on the CPU.
func (d Demand) Place(budgets []Budget) (p Placement, fits bool) {
	const steps = 1 << 16
	for next := 0; d.fill(budgets, p.OnCPU, 1) == nil; next++ {
		if next == len(d.Layers) {
			return p, false
		}
		if d.Layers[next].Experts > 0 {
			p.OnCPU = append(p.OnCPU, next)
		}
	}
	least := sort.Search(steps, func(i int) bool { return d.fill(budgets, p.OnCPU, float64(i)/steps) != nil })
	p.Stages = d.fill(budgets, p.OnCPU, float64(least)/steps)
	return p, true
}

// fill gives each card as many layers as fit in the given fraction of its budget. It returns nil if layers are left over.
func (d Demand) fill(budgets []Budget, onCPU []int, fraction float64) (stages []Stage) {
	first := 0
	for _, budget := range budgets {
		stage, left := Stage{budget.Ordinal, first, first}, int64(fraction*float64(budget.Free))-d.Workspace
		for i := first; i < len(d.Layers); i++ {
			if left -= d.layerBytes(i, onCPU); left < 0 {
				break
			}
			if i+1 == len(d.Layers) || !d.Layers[i+1].Joined {
				stage.End = i + 1
			}
		}
		if stage.End > first {
			stages, first = append(stages, stage), stage.End
		}
	}
	if first < len(d.Layers) {
		return nil
	}
	return stages
}

func (d Demand) layerBytes(i int, onCPU []int) int64 {
	if _, found := slices.BinarySearch(onCPU, i); found {
		return d.Layers[i].Bytes
	}
	return d.Layers[i].Bytes + d.Layers[i].Experts
}

// Bytes returns the VRAM that a stage takes.
func (d Demand) Bytes(stage Stage, onCPU []int) int64 {
	bytes := d.Workspace
	for i := stage.First; i < stage.End; i++ {
		bytes += d.layerBytes(i, onCPU)
	}
	return bytes
}
