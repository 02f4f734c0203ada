package engine

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/cuda"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/internal/bandwidth"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

// chooseGPUs parses the model's devices into CUDA ordinals. It returns none for the CPU.
func chooseGPUs(devices []string) (gpus []int, err error) {
	for _, name := range devices {
		number, isCUDA := strings.CutPrefix(name, "cuda:")
		switch ordinal, err := strconv.ParseUint(number, 10, 16); {
		case name == "cpu":
		case !isCUDA || err != nil:
			return nil, sdk.Errorf(sdk.Invalid, "there is no device %q; exl runs on the cpu, or on GPUs named as cuda:0", name)
		case slices.Contains(gpus, int(ordinal)):
			return nil, sdk.Errorf(sdk.Invalid, "devices names %s twice", name)
		default:
			gpus = append(gpus, int(ordinal))
		}
	}
	if len(gpus) > 0 && len(gpus) < len(devices) {
		return nil, sdk.Errorf(sdk.Invalid, "devices names %s, and the cpu goes alone", strings.Join(devices, " and "))
	}
	return gpus, nil
}

// checkGPUs verifies that each GPU exists and is supported, without allocating memory on it.
func checkGPUs(gpus []int) error {
	for _, ordinal := range gpus {
		if _, err := driver.Describe(ordinal); err != nil {
			return err
		}
	}
	return nil
}

// estimateOnGPUs predicts the RAM and VRAM that a load would take if the GPUs were empty. If they are unknown or too
// small, it returns what the wanted sizes need.
func estimateOnGPUs(gpus []int, spec sdk.ModelSpec, target source, kvBits int, wanted native.Sizes) (ram, vram sdk.Opt[int64]) {
	a, err := newArrangement([]source{target}, kvBits)
	if err != nil {
		return ram, vram
	}
	for _, ordinal := range gpus {
		card, _ := driver.Describe(ordinal)
		a.addCard(ordinal, card, card.Bytes)
	}
	if a.arrange(spec) == nil && len(a.placements[0].OnCPU) > 0 {
		wanted = a.sizes
	} else {
		for i := range a.budgets {
			a.budgets[i].Free = 1 << 42
		}
		a.place(wanted)
		a.sizes = wanted
	}
	var total int64
	for _, bytes := range a.bytes(wanted) {
		total += bytes
	}
	return sdk.Some(a.ram()), sdk.Some(total)
}

// loadOnGPUs loads the models onto the GPUs. The CPU config serves to check the GPUs' results, and to run any experts
// that do not fit on them.
func loadOnGPUs(ctx context.Context, gpus []int, r sdk.OpenRequest, sources []source, config cpu.Config) (l loaded, err error) {
	a, err := newArrangement(sources, config.KVBits)
	if err != nil {
		return l, err
	}
	var names []string
	memories := map[int]bandwidth.Device{}
	for _, ordinal := range gpus {
		// Free memory is measured after the CUDA context and the kernels have taken theirs.
		device, err := cuda.Open(ordinal)
		if err != nil {
			return l, err
		}
		defer device.Close()
		free, _, err := device.Memory()
		if err != nil {
			return l, err
		}
		a.addCard(ordinal, device.Card, free)
		names, memories[ordinal] = append(names, device.Name), cuda.Memory(device)
	}
	if err := a.arrange(r.Model); err != nil {
		return l, fmt.Errorf("%s: %w", strings.Join(names, ", "), err)
	}
	if ram, free := a.ram(), native.FreeRAM(); ram > free {
		return l, sdk.Errorf(sdk.Invalid, "%s: the embedding, and any experts that stay on the CPU, need %d MB of memory, and %d MB are free", sources[0].Dir, ram>>20, free>>20)
	}
	var cpuSpeed int64
	if len(a.placements[0].OnCPU) > 0 {
		cpuSpeed = bandwidth.CPU().Speed(r.Dir, a.ram())
	}
	speeds := map[int]int64{}
	for ordinal, budget := range a.bytes(a.sizes) {
		speeds[ordinal] = memories[ordinal].Speed(r.Dir, budget)
	}

	var models []*cuda.Model
	l.free = func() {
		for _, m := range models {
			m.Close()
		}
	}
	defer func() {
		if debug.FreeOSMemory(); err != nil {
			l.free()
		}
	}()
	var vram int64
	for i, plan := range a.plans(a.sizes) {
		m, err := cuda.Load(ctx, a.inventories[i], a.placements[i], config)
		if err != nil {
			return l, err
		}
		models, l.models = append(models, m), append(l.models, m)
		if err := m.Reserve(plan.Size); err != nil {
			return l, err
		}
		vram += m.Allocated()
		hclog.Default().Info("loaded", "file", sources[i].Dir, "kv_tokens", m.Limits().Capacity, "sequences", plan.Sequences)
	}
	l.bandwidth = models[0].Meter(a.inventories[0], a.placements[0], speeds, cpuSpeed)
	l.sizes, l.device, l.ram, l.vram = a.sizes, nameDevices(a.placements[0], gpus, names), sdk.Some(a.ram()), sdk.Some(vram)
	return l, nil
}

// nameDevices describes the devices that run a model, and how its layers are split over them.
func nameDevices(p cuda.Placement, gpus []int, names []string) string {
	var parts []string
	for _, stage := range p.Stages {
		name := names[slices.Index(gpus, stage.Ordinal)]
		if len(p.Stages) > 1 {
			name += fmt.Sprintf(" for layers %d to %d", stage.First, stage.End-1)
		}
		parts = append(parts, name)
	}
	if len(p.OnCPU) > 0 {
		parts = append(parts, fmt.Sprintf("CPU for the experts of %d of %d layers", len(p.OnCPU), p.Stages[len(p.Stages)-1].End))
	}
	return strings.Join(parts, ", ")
}
