package engine

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/libs"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/sdk"
)

// placement is where a model's layers go. The zero value is the CPU.
type placement struct {
	// gpus are the devices that have layers, and layers has their counts.
	gpus       gpus
	layers     []int
	cpuExperts int
	// side takes the projector and the draft model.
	side llama.GGMLBackendDevice
	// partial describes what is left to the CPU, if anything is.
	partial string
}

func (p placement) onGPU() bool { return len(p.gpus) > 0 }

// forDraft puts all of a model on the side device.
func (p placement) forDraft(m offload.Model) placement {
	if !p.onGPU() {
		return p
	}
	return placement{gpus: gpus{p.side}, layers: []int{len(m.Layers) + 1}}
}

func (p placement) String() string { return p.gpus.String() + p.partial }

// place plans a model for the memory that is free now.
func place(spec sdk.ModelSpec, o options, devices gpus, r offload.Request) (placement, offload.Plan, error) {
	if len(devices) == 0 {
		return placement{}, r.OnCPU(), nil
	}
	if r.Split != nil && len(r.Split) != len(devices) {
		return placement{}, offload.Plan{}, invalidOption("tensor_split", "has %d shares for the %d devices %v", len(r.Split), len(devices), devices)
	}
	var free []int64
	for _, device := range devices {
		bytes, _ := gpus{device}.VRAM()
		free = append(free, bytes)
	}
	plan, err := r.Fit(free)
	if err != nil && o.needsGPU(spec) {
		return placement{}, plan, sdk.Errorf(sdk.Unavailable, "out of memory on %v: %v", devices, err)
	} else if err != nil {
		warnOfCPU(err.Error())
		return placement{}, r.OnCPU(), nil
	}
	p := placement{cpuExperts: plan.CPUExperts, side: devices[plan.Side]}
	for i, n := range plan.Layers {
		if n > 0 {
			p.gpus, p.layers = append(p.gpus, devices[i]), append(p.layers, n)
		}
	}
	if all := len(r.Model.Layers) + 1; plan.Offloaded() < all {
		p.partial = fmt.Sprintf(", with %d of %d layers on the CPU", all-plan.Offloaded(), all)
	}
	if plan.CPUExperts > 0 {
		p.partial += fmt.Sprintf(", with the experts of %d layers on the CPU", plan.CPUExperts)
	}
	hclog.Default().Info("offloading", "layers", fmt.Sprint(plan.Layers), "cpu_experts", plan.CPUExperts, "planned_mb", plan.TotalVRAM()>>20)
	return p, plan, nil
}

// expect fills in the memory that a model would take of a GPU with room for it, if it may get one.
func expect(info *sdk.Info, spec sdk.ModelSpec, o options, r offload.Request) {
	plan := r.OnCPU()
	if o.needsGPU(spec) || !o.needsCPU(spec) && libs.HasDriver() {
		r.Split, r.LeastKVTokens = nil, r.KVTokens
		plan, _ = r.Fit([]int64{math.MaxInt64 - 1})
	}
	info.RAM, info.VRAM = sdk.Some(plan.RAM), sdk.Some(plan.TotalVRAM())
}

// loadWeights has libllama carry the placement out.
func (p placement) loadWeights(path string) (llama.Model, error) {
	params, devices := llama.ModelDefaultParams(), slices.Concat(p.gpus, gpus{0})
	// Shares that are counts give each device exactly that many layers.
	shares := make([]float32, max(int(llama.MaxDevices()), len(p.layers)))
	params.NGpuLayers, params.TensorSplit = 0, &shares[0]
	for i, n := range p.layers {
		params.NGpuLayers, shares[i] = params.NGpuLayers+int32(n), float32(n)
	}
	var overrides []llama.TensorBuftOverride
	for block := range p.cpuExperts {
		overrides = append(overrides, llama.NewTensorBuftOverride(fmt.Sprintf(`^blk\.%d%s`, block, checkpoint.Experts)))
	}
	overrides = append(overrides, llama.TensorBuftOverride{})
	var pinner runtime.Pinner // The parameters hold these as plain numbers.
	defer pinner.Unpin()
	pinner.Pin(&devices[0])
	pinner.Pin(&overrides[0])
	if err := cmp.Or(params.SetDevices(devices), params.SetTensorBufOverrides(overrides)); err != nil {
		return 0, err
	}
	weights, err := llama.ModelLoadFromFile(path, params)
	if err != nil {
		return 0, loadFailure("%s: llama.cpp cannot load it", path)
	}
	return weights, nil
}
