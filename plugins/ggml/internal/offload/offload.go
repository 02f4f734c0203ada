// Package offload decides what of a model goes on which GPU. It only does sums. It is not public API.
package offload

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/tacho/tacho/sdk"
)

// Request is a model to place, and what the operator has fixed.
type Request struct {
	Model Model
	// Draft has no layers if there is none. It goes whole on one device, with AddOns bytes more.
	Draft  Model
	AddOns int64
	// Head says that a head guesses for the model, and NGram that the drafts which need no model are on.
	Head, NGram bool
	Buffers     HeadBuffers
	// KVTokens is the cache that is wanted, and LeastKVTokens what it may shrink to.
	KVTokens, LeastKVTokens int
	Context

	// Layers counts as libllama does: the output is the first to go on a GPU, then the blocks from the last.
	Layers sdk.Opt[int]
	// Split, if set, has each device's share of those layers.
	Split []float64
	// CPUExperts is the number of blocks, from the first, whose experts stay in RAM.
	CPUExperts sdk.Opt[int]
	// Overridden has the bytes of the tensors that the operator put on each device, which Model leaves out.
	Overridden      []int64
	OverriddenInRAM int64
	// ExpertCache is the bytes on the GPUs for copies of the experts that are in RAM.
	ExpertCache int64
}

// Plan is where everything goes.
type Plan struct {
	KVTokens int
	Rollback Rollback
	// Layers has a count for each device, and they take their layers in order.
	Layers     []int
	CPUExperts int
	// Side is the device of the draft model and the add-ons.
	Side int
	// VRAM is expected of each device, with its [Margin].
	VRAM []int64
	RAM  int64

	shape, draft Shape
	// offloading is the sum that Layers is to have.
	offloading int
}

// Offloaded is the number of layers on all the devices.
func (p Plan) Offloaded() int { return sum(p.Layers) }

// TotalVRAM is what is expected of all the devices.
func (p Plan) TotalVRAM() int64 { return sum(p.VRAM) }

// ErrNoRoom is a model of which not one block fits.
var ErrNoRoom = errors.New("not one layer fits in the GPU's free memory")

// OnCPU is the plan without a GPU.
func (r Request) OnCPU() Plan { return r.reckon(r.sized(r.KVTokens, 0)) }

// fit gives up first the cache beyond the least,
// then experts, of which a token reads only a few, and then whole layers. A number of layers that the operator
// fixed is planned even if it seems not to fit, since the sums err on the safe side.
func (r Request) fit(free []int64) (Plan, error) {
	blocks := len(r.Model.Layers)
	most := min(r.Layers.Or(blocks+1), blocks+1)
	fewestExperts, mostExperts := min(r.CPUExperts.Or(0), blocks), min(r.CPUExperts.Or(r.Model.expertBlocks()), blocks)

	if _, fits := r.place(free, r.LeastKVTokens, most, fewestExperts); fits && most > blocks {
		room := sort.Search(2*r.KVTokens, func(tokens int) bool {
			_, fits := r.place(free, tokens+1, most, fewestExperts)
			return !fits
		})
		// As in RAM, a cache whose size was left open takes at most half of what it could.
		p, _ := r.place(free, max(room/2, r.LeastKVTokens), most, fewestExperts)
		return p, nil
	}
	for experts := fewestExperts; experts <= mostExperts; experts++ {
		if p, fits := r.place(free, r.LeastKVTokens, most, experts); fits {
			return p, nil
		}
	}
	if r.Layers.IsSet() {
		if r.Split == nil {
			for _, bytes := range free {
				r.Split = append(r.Split, float64(bytes+1))
			}
		}
		p, _ := r.place(free, r.LeastKVTokens, most, mostExperts)
		return p, nil
	}
	const outputAndOneBlock = 2
	for layers := most - 1; layers >= outputAndOneBlock; layers-- {
		if p, fits := r.place(free, r.LeastKVTokens, layers, mostExperts); fits {
			return p, nil
		}
	}
	least := r.sized(r.LeastKVTokens, outputAndOneBlock)
	least.Layers, least.CPUExperts = []int{outputAndOneBlock}, mostExperts
	least = r.reckon(least)
	return Plan{}, fmt.Errorf("%w: the first needs %d MB with its buffers, and %d MB are free", ErrNoRoom, least.VRAM[0]>>20, slices.Max(free)>>20)
}

// place shares out that many layers. With no split it fills one device before the next, since a token
// passes through them in turn, and more devices make it no quicker.
func (r Request) place(free []int64, kvTokens, layers, cpuExperts int) (_ Plan, fits bool) {
	p := r.sized(kvTokens, layers)
	p.Layers, p.CPUExperts, p.Side = make([]int, len(free)), cpuExperts, slices.Index(free, slices.Max(free))
	first := len(r.Model.Layers) + 1 - layers
	for device := range free {
		done := sum(p.Layers)
		if r.Split != nil {
			p.Layers[device] = int(sum(r.Split[:device+1])/sum(r.Split)*float64(layers)+0.5) - done
			continue
		}
		p.Layers[device] = sort.Search(layers-done, func(n int) bool { return r.onDevice(p, device, first+done, n+1) > free[device] })
	}
	p, fits = r.reckon(p), sum(p.Layers) == layers
	for device, bytes := range p.VRAM {
		fits = fits && bytes <= free[device]
	}
	return p, fits
}

func sum[T int | int64 | float64](values []T) (total T) {
	for _, v := range values {
		total += v
	}
	return total
}
