package engine

import (
	"fmt"
	"math"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/sdk"
)

// placement is where a model's layers go. The zero value is the CPU.
type placement struct {
	// gpus are the devices that have layers, and layers has their counts.
	gpus   gpus
	layers []int
	// vram is what the plan gives each of them for its buffers.
	vram       []int64
	cpuExperts int
	overrides  []override
	// expertCache is the bytes of VRAM for copies of the experts that are in RAM.
	expertCache int64
	loading
	rollback offload.Rollback
	// auxDevice holds the projector, and the draft model or head.
	auxDevice llama.GGMLBackendDevice
	// partial describes what is left to the CPU, if anything is.
	partial string
}

// loading holds the settings for reading a model's weights.
type loading struct {
	mlock bool
	// repack lets ggml copy the weights into the layout of its own kernels. Tacho's kernels read the mapped file as it is.
	repack bool
	// mtp loads the file's MTP blocks too.
	mtp bool
}

func (p placement) onGPU() bool { return len(p.gpus) > 0 }

func (p placement) onCPU() bool { return !p.onGPU() || p.partial != "" }

func (p placement) offloaded() (layers int) {
	for _, n := range p.layers {
		layers += n
	}
	return layers
}

// forDraft places a whole draft model on the auxiliary device.
func (p placement) forDraft(m offload.Model) placement {
	if !p.onGPU() {
		return placement{loading: p.loading}
	}
	return placement{gpus: gpus{p.auxDevice}, layers: []int{len(m.Layers) + 1}, loading: p.loading, rollback: p.rollback.ForDraft(m)}
}

func (p placement) String() string { return p.gpus.String() + p.partial }

// free has the bytes that each device has left.
func (g gpus) free() (each []int64) {
	for _, device := range g {
		bytes, _ := gpus{device}.VRAM()
		each = append(each, bytes)
	}
	return each
}

// place plans a model for the memory that is free now.
func place(spec sdk.ModelSpec, o options, devices gpus, r offload.Request) (placement, offload.Plan, error) {
	p := placement{loading: loading{mlock: o.Mlock, repack: !o.ownKernels()}}
	if len(devices) == 0 {
		return p, r.OnCPU(), nil
	}
	plan, err := r.Fit(devices.free())
	if err != nil && o.needsGPU(spec) {
		return placement{}, plan, sdk.Errorf(sdk.Unavailable, "out of memory on %v: %v", devices, err)
	} else if err != nil {
		warnOfCPU(err.Error())
		return p, r.OnCPU(), nil
	}
	p.cpuExperts, p.overrides, p.expertCache, p.auxDevice = plan.CPUExperts, o.overrides, r.ExpertCache, devices[plan.AuxDevice]
	p.rollback = plan.Rollback
	for i, n := range plan.Layers {
		if n > 0 || r.Overridden[i] > 0 {
			p.gpus, p.layers = append(p.gpus, devices[i]), append(p.layers, n)
			p.vram = append(p.vram, plan.VRAM[i]-offload.Margin)
		}
	}
	if all := len(r.Model.Layers) + 1; plan.Offloaded() < all {
		p.partial = fmt.Sprintf(", with %d of %d layers on the CPU", all-plan.Offloaded(), all)
	}
	if plan.CPUExperts > 0 {
		p.partial += fmt.Sprintf(", with the experts of %d layers on the CPU", plan.CPUExperts)
	}
	if r.OverriddenInRAM > 0 {
		p.partial += fmt.Sprintf(", with %d MB of tensors overridden to the CPU", (r.OverriddenInRAM+1<<20-1)>>20)
	}
	hclog.Default().Info("offloading", "layers", fmt.Sprint(plan.Layers), "cpu_experts", plan.CPUExperts, "planned_mb", plan.TotalVRAM()>>20)
	return p, plan, nil
}

// estimateMemory fills in the RAM and VRAM that a model would take. If it may get a GPU, that is assumed to be large enough.
func estimateMemory(info *sdk.Info, spec sdk.ModelSpec, o options, wanted func(onGPU bool) offload.Request) {
	r := wanted(false)
	plan := r.With(r.RollbackOnCPU(math.MaxInt64)).OnCPU()
	if o.needsGPU(spec) || wantedGPU(spec, o).MayServe(o.Runtime) {
		r = wanted(true)
		r.Split, r.NGram = nil, !spec.Draft.NoNGram
		plan, _ = r.Fit([]int64{math.MaxInt64 - 1})
	}
	info.RAM, info.VRAM = sdk.Some(plan.RAM), sdk.Some(plan.TotalVRAM())
}
