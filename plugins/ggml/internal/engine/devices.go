package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

// gpus are the devices that take a model's layers. With none, the CPU does.
type gpus []llama.GGMLBackendDevice

// chooseGPUs returns the named devices, or with no names every discrete GPU, or else the integrated ones.
func chooseGPUs(names []string) (gpus, error) {
	byType := map[llama.GGMLBackendDeviceType]gpus{}
	for i := range llama.GGMLBackendDeviceCount() {
		device := llama.GGMLBackendDeviceGet(i)
		byType[llama.GGMLBackendDevType(device)] = append(byType[llama.GGMLBackendDevType(device)], device)
	}
	discrete, integrated := byType[llama.GGMLBackendDeviceTypeGPU], byType[llama.GGMLBackendDeviceTypeIGPU]
	switch {
	case slices.Equal(names, []string{"cpu"}):
		return nil, nil
	case len(names) == 0 && len(discrete) > 0:
		return discrete, nil
	case len(names) == 0:
		return integrated, nil
	}
	all, known := slices.Concat(discrete, integrated), []string{}
	for _, device := range all {
		known = append(known, deviceName(llama.GGMLBackendDeviceName(device)))
	}
	var chosen gpus
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, sdk.Errorf(sdk.Invalid, "there is no device %q; this runtime has %s",
				name, strings.Join(append(known, "cpu"), ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// deviceName turns ggml's "CUDA0" into the configuration's "cuda:0".
func deviceName(ggmlName string) string {
	kind := strings.TrimRight(ggmlName, "0123456789")
	index := cmp.Or(ggmlName[len(kind):], "0")
	if kind == "MTL" {
		kind = "metal"
	}
	return strings.ToLower(kind) + ":" + index
}

// freeMemory is what the weights and the KV cache will come out of.
func (g gpus) freeMemory() (total int64) {
	if len(g) == 0 {
		return native.FreeRAM()
	}
	for _, device := range g {
		free, _ := llama.GGMLBackendDeviceMemory(device)
		total += int64(free)
	}
	return total
}

func (g gpus) String() string {
	if len(g) == 0 {
		return fmt.Sprintf("CPU (%s)", cpuKernels(llama.PrintSystemInfo()))
	}
	var names []string
	for _, device := range g {
		names = append(names, fmt.Sprintf("%s (%s)", llama.GGMLBackendDeviceName(device), llama.GGMLBackendDeviceDescription(device)))
	}
	return strings.Join(names, ", ")
}

const noSIMD = "no SIMD"

// cpuKernels names the widest instruction set in libllama's description of its CPU backend.
func cpuKernels(systemInfo string) string {
	for _, set := range []string{"AVX512", "AVX2", "AVX", "SSSE3", "SVE", "NEON"} {
		if strings.Contains(systemInfo, " "+set+" = 1") {
			return strings.Replace(set, "512", "-512", 1)
		}
	}
	return noSIMD
}
