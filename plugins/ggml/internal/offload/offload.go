// Package offload sizes libllama's caches and buffers, and decides which layers go on which GPU. Start at
// [Request.Fit]. Package checkpoint derives the inputs from a GGUF header.
//
// It is pure arithmetic, since Inspect must estimate memory before the library is loaded. The engine's tests compare it
// with libllama's real allocations on every architecture.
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
	// Draft has no layers if there is no draft model. It goes whole on one device, together with the AddOns bytes.
	Draft  Model
	AddOns int64
	// Head says that the model has a draft head, and NGram that n-gram drafts are on.
	Head, NGram bool
	Buffers     HeadBuffers
	// KVTokens is the cache that is wanted, and MinKVTokens what it may shrink to.
	KVTokens, MinKVTokens int
	Context

	// Layers is the number of layers to offload, counted as in libllama: the output goes first, and then the blocks
	// from the last backwards.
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
	// AuxDevice is the index of the device with the draft model and the add-ons.
	AuxDevice int
	// VRAM is the expected use of each device, including its [Margin].
	VRAM []int64
	RAM  int64

	shape, draft Shape
	// offloading is the total that Layers must reach.
	offloading int
}

// Offloaded is the number of layers on all the devices.
func (p Plan) Offloaded() int { return sum(p.Layers) }

// TotalVRAM is what is expected of all the devices.
func (p Plan) TotalVRAM() int64 { return sum(p.VRAM) }

// ErrNoRoom means that not even one block fits on a GPU.
var ErrNoRoom = errors.New("not one layer fits in the GPU's free memory")

// OnCPU is the plan without a GPU.
func (r Request) OnCPU() Plan { return r.estimate(r.sized(r.KVTokens, 0)) }

// fit finds the best plan for the free memory. It first shrinks the KV cache to its minimum, then moves experts to the
// CPU, since a token reads only a few, and last moves whole layers. A layer count from the config is used even if it
// seems not to fit, since the estimates are conservative.
func (r Request) fit(free []int64) (Plan, error) {
	blocks := len(r.Model.Layers)
	most := min(r.Layers.Or(blocks+1), blocks+1)
	fewestExperts, mostExperts := min(r.CPUExperts.Or(0), blocks), min(r.CPUExperts.Or(r.Model.expertBlocks()), blocks)

	if _, fits := r.place(free, r.MinKVTokens, most, fewestExperts); fits && most > blocks {
		room := sort.Search(2*r.KVTokens, func(tokens int) bool {
			_, fits := r.place(free, tokens+1, most, fewestExperts)
			return !fits
		})
		// As in RAM, a cache of default size gets at most half of the tokens that would fit.
		p, _ := r.place(free, max(room/2, r.MinKVTokens), most, fewestExperts)
		return p, nil
	}
	for experts := fewestExperts; experts <= mostExperts; experts++ {
		if p, fits := r.place(free, r.MinKVTokens, most, experts); fits {
			return p, nil
		}
	}
	if r.Layers.IsSet() {
		if r.Split == nil {
			for _, bytes := range free {
				r.Split = append(r.Split, float64(bytes+1))
			}
		}
		p, _ := r.place(free, r.MinKVTokens, most, mostExperts)
		return p, nil
	}
	const outputAndOneBlock = 2
	for layers := most - 1; layers >= outputAndOneBlock; layers-- {
		if p, fits := r.place(free, r.MinKVTokens, layers, mostExperts); fits {
			return p, nil
		}
	}
	least := r.sized(r.MinKVTokens, outputAndOneBlock)
	least.Layers, least.CPUExperts = []int{outputAndOneBlock}, mostExperts
	least = r.estimate(least)
	return Plan{}, fmt.Errorf("%w: the first needs %d MB with its buffers, and %d MB are free", ErrNoRoom, least.VRAM[0]>>20, slices.Max(free)>>20)
}

// place distributes the given number of layers. Without a split it fills one device before the next, since a token
// passes through the devices one after another, so more devices are no faster.
func (r Request) place(free []int64, kvTokens, layers, cpuExperts int) (_ Plan, fits bool) {
	p := r.sized(kvTokens, layers)
	p.Layers, p.CPUExperts, p.AuxDevice = make([]int, len(free)), cpuExperts, slices.Index(free, slices.Max(free))
	first := len(r.Model.Layers) + 1 - layers
	for device := range free {
		done := sum(p.Layers)
		if r.Split != nil {
			p.Layers[device] = int(sum(r.Split[:device+1])/sum(r.Split)*float64(layers)+0.5) - done
			continue
		}
		p.Layers[device] = sort.Search(layers-done, func(n int) bool { return r.onDevice(p, device, first+done, n+1) > free[device] })
	}
	p, fits = r.estimate(p), sum(p.Layers) == layers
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
