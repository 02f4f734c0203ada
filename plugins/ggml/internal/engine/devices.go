package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/libs"
	"github.com/tacho/tacho/sdk"
)

// gpus are the devices that take a model's layers. With none, the CPU does.
type gpus []llama.GGMLBackendDevice

func allGPUs() (discrete, integrated gpus) {
	byType := map[llama.GGMLBackendDeviceType]gpus{}
	for i := range llama.GGMLBackendDeviceCount() {
		device := llama.GGMLBackendDeviceGet(i)
		byType[llama.GGMLBackendDevType(device)] = append(byType[llama.GGMLBackendDevType(device)], device)
	}
	return byType[llama.GGMLBackendDeviceTypeGPU], byType[llama.GGMLBackendDeviceTypeIGPU]
}

// chooseGPUs returns the devices that the config names. If it names none, the choice is llama-server's: every discrete
// GPU, or else the integrated ones.
func chooseGPUs(spec sdk.ModelSpec, o options) (gpus, error) {
	discrete, integrated := allGPUs()
	switch none := len(discrete)+len(integrated) == 0; {
	case o.needsCPU(spec):
		return nil, nil
	case none && o.needsGPU(spec):
		return nil, unusable(spec, whyNoGPU(o))
	case none:
		if started.gpu.Machine.HasGPU() {
			warnOfCPU(whyNoGPU(o))
		}
		return nil, nil
	case len(spec.Devices) == 0:
		if started.runtime.Backend == libs.Vulkan {
			for _, problem := range unusableGPUs(o) {
				hclog.Default().Warn("a GPU is left idle", "reason", problem)
			}
		}
		if len(discrete) > 0 {
			return discrete.deduplicated(), nil
		}
		return integrated.deduplicated(), nil
	}
	all, known := slices.Concat(discrete, integrated), []string{}
	for _, device := range all {
		known = append(known, deviceName(llama.GGMLBackendDeviceName(device)))
	}
	var chosen gpus
	for _, name := range spec.Devices {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, sdk.Errorf(sdk.Invalid, "there is no device %q; this runtime has %s",
				name, strings.Join(append(known, "cpu"), ", "))
		} else if slices.Contains(chosen, all[i]) {
			return nil, sdk.Errorf(sdk.Invalid, "devices names %q twice", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// deduplicated drops Vulkan's devices if another backend has any, since a build with both backends lists each card twice.
func (g gpus) deduplicated() gpus {
	others := slices.DeleteFunc(slices.Clone(g), func(device llama.GGMLBackendDevice) bool {
		return libs.BackendOf(deviceName(llama.GGMLBackendDeviceName(device))) == libs.Vulkan
	})
	if len(others) > 0 {
		return others
	}
	return g
}

func unusable(spec sdk.ModelSpec, reason string) error {
	return sdk.Errorf(sdk.Unavailable, "%s was asked for and cannot be used: %s", cmp.Or(strings.Join(spec.Devices, ", "), "a GPU"), reason)
}

// unusableGPUs returns the cause and the fix for each GPU that cannot be used.
func unusableGPUs(o options) (problems []string) {
	for _, v := range started.gpu.Explain(o.Runtime, started.runtime) {
		if v.Fix != "" {
			problems = append(problems, v.Text+". "+v.Fix)
		}
	}
	return problems
}

// whyNoGPU collects the reasons why no GPU was found. ggml itself silently skips a backend that fails to load.
func whyNoGPU(o options) string {
	var reasons []string
	for _, err := range llama.GGMLBackendLoadErrors(llama.LibPath()) {
		reasons = append(reasons, err.Error())
	}
	if started.backendErrors != "" {
		reasons = append(reasons, started.backendErrors)
	}
	if named := started.gpu.Named; named != libs.Base && !started.runtime.Has(named) {
		reasons = append(reasons, fmt.Sprintf("the runtime in %s has no %s backend", llama.LibPath(), named))
	}
	if driver := started.gpu.Machine.CUDA; driver.Version > 0 && started.runtime.Backend == libs.CUDA {
		reasons = append(reasons, fmt.Sprintf("the NVIDIA driver supports CUDA %v", driver.Version))
	}
	return cmp.Or(strings.Join(append(reasons, unusableGPUs(o)...), "; "), "llama.cpp finds no GPU on this machine")
}

func warnOfCPU(reason string) {
	hclog.Default().Warn(`the model runs on the CPU, and not on a GPU; devices = ["cpu"] says that this is meant`, "reason", reason)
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

// VRAM implements native.VRAMReporter.
func (g gpus) VRAM() (free, total int64) {
	for _, device := range g {
		f, t := llama.GGMLBackendDeviceMemory(device)
		free, total = free+int64(f), total+int64(t)
	}
	return free, total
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
