package cuda

import (
	"slices"
	"sort"

	"github.com/tacho/tacho/plugins/internal/model"
)

// Demand is the memory that a model takes on cards.
type Demand struct {
	Layers []LayerDemand
	// Workspace is needed on each card that has a layer.
	Workspace int64
}

// LayerDemand is a layer's, with its cache. The first and the last include what comes before and after the layers.
type LayerDemand struct {
	// Experts are not counted in Bytes, and can stay on the CPU.
	Bytes, Experts int64
	// Joined keeps the layer on the card of the one before it, since a cache is shared across the two.
	Joined bool
}

// Room is a card's free memory.
type Room struct {
	Ordinal int
	Free    int64
}

// Placement says where a model's layers are.
type Placement struct {
	// Shares are in the order of the layers. A card that gets none has no share.
	Shares []Share
	// OnCPU lists the layers whose routed experts stay on the CPU, in order.
	OnCPU []int
}

// Share is a card's layers, from First up to End.
type Share struct{ Ordinal, First, End int }

func (s Share) has(layer int) bool { return layer >= s.First && layer < s.End }

// endWithMTP is End, but that the last share also has the layer of an MTP head.
func (s Share) endWithMTP(m *model.Model) int {
	if s.End == len(m.Layers) {
		return m.LayersWithMTP()
	}
	return s.End
}

// Place leaves as few layers' experts on the CPU as it can, and then fills the cards in order, each to about the same
// fraction of its room. If the model does not fit, the placement has no shares, and every expert is on the CPU.
func (d Demand) Place(rooms []Room) (p Placement, fits bool) {
	const steps = 1 << 16
	for next := 0; d.fill(rooms, p.OnCPU, 1) == nil; next++ {
		if next == len(d.Layers) {
			return p, false
		}
		if d.Layers[next].Experts > 0 {
			p.OnCPU = append(p.OnCPU, next)
		}
	}
	least := sort.Search(steps, func(i int) bool { return d.fill(rooms, p.OnCPU, float64(i)/steps) != nil })
	p.Shares = d.fill(rooms, p.OnCPU, float64(least)/steps)
	return p, true
}

// fill gives each card all that fits in that fraction of its room. It returns nil if layers are left over.
func (d Demand) fill(rooms []Room, onCPU []int, fraction float64) (shares []Share) {
	first := 0
	for _, room := range rooms {
		share, left := Share{room.Ordinal, first, first}, int64(fraction*float64(room.Free))-d.Workspace
		for i := first; i < len(d.Layers); i++ {
			if left -= d.layerBytes(i, onCPU); left < 0 {
				break
			}
			if i+1 == len(d.Layers) || !d.Layers[i+1].Joined {
				share.End = i + 1
			}
		}
		if share.End > first {
			shares, first = append(shares, share), share.End
		}
	}
	if first < len(d.Layers) {
		return nil
	}
	return shares
}

func (d Demand) layerBytes(i int, onCPU []int) int64 {
	if _, found := slices.BinarySearch(onCPU, i); found {
		return d.Layers[i].Bytes
	}
	return d.Layers[i].Bytes + d.Layers[i].Experts
}

// Bytes is what a share takes on its card.
func (d Demand) Bytes(share Share, onCPU []int) int64 {
	bytes := d.Workspace
	for i := share.First; i < share.End; i++ {
		bytes += d.layerBytes(i, onCPU)
	}
	return bytes
}
