package engine

import (
	"context"
	"fmt"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/cuda"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

// chooseGPU returns the number of the CUDA device that is named, if one is.
func chooseGPU(devices []string) (gpu sdk.Opt[int], err error) {
	for _, name := range devices {
		number, isCUDA := strings.CutPrefix(name, "cuda:")
		if ordinal, err := strconv.ParseUint(number, 10, 16); isCUDA && err == nil {
			gpu = sdk.Some(int(ordinal))
		} else if name != "cpu" {
			return gpu, sdk.Errorf(sdk.Invalid, "there is no device %q; exl runs on the cpu, or on a GPU named as cuda:0", name)
		}
	}
	if gpu.IsSet() && len(devices) > 1 {
		return gpu, sdk.Errorf(sdk.Unsupported, "exl runs a model on one device, and devices names %s", strings.Join(devices, " and "))
	}
	return gpu, nil
}

// checkGPU takes none of the device's memory.
func checkGPU(ordinal int, sources []source, config cpu.Config) error {
	if config.KVBits != 16 {
		return sdk.Errorf(sdk.Unsupported, "on a GPU, exl's kv_type can only be f16")
	}
	for _, s := range sources {
		if err := cuda.Supports(s.Model); err != nil {
			return fmt.Errorf("%s: %w", s.Dir, err)
		}
	}
	return driver.Check(ordinal)
}

// loadOnGPU uses the CPU only to check the GPU.
func loadOnGPU(ctx context.Context, ordinal int, spec sdk.ModelSpec, sources []source, oracle cpu.Config) (l loaded, err error) {
	device, err := cuda.Open(ordinal)
	if err != nil {
		return l, err
	}
	var models []*cuda.Model
	l.free = func() {
		for _, m := range models {
			m.Close()
		}
		device.Close()
	}
	defer func() {
		if debug.FreeOSMemory(); err != nil {
			l.free()
		}
	}()
	var perToken int64
	for _, s := range sources {
		m, err := cuda.Load(ctx, device, s.Model, s.weights, oracle)
		if err != nil {
			return l, err
		}
		models, perToken = append(models, m), perToken+cuda.KVBytesPerToken(s.Model)
	}
	free, _, err := device.Memory()
	if err != nil {
		return l, err
	}
	if l.sizes, err = fit(spec, sources[0], func(s native.Sizes) int64 { return perToken * int64(s.KVTokens) }, free-cuda.Spare); err != nil {
		return l, fmt.Errorf("%s: out of memory: %w", device.Name, err)
	}
	for i, m := range models {
		if err := m.Reserve(l.sizes.Sequences(), l.sizes.KVTokens); err != nil {
			return l, err
		}
		l.models = append(l.models, m)
		hclog.Default().Info("loaded", "file", sources[i].Dir, "kv_tokens", m.Limits().Capacity)
	}
	l.device, l.vram = device.Name, sdk.Some(device.Allocated())
	return l, nil
}
