package libs

import (
	"fmt"
	"slices"

	"github.com/tacho/tacho/plugins/ggml/internal/hardware"
)

// Verdict says what drives one GPU. It has a Fix if nothing can.
type Verdict struct{ Text, Fix string }

var backendVendors = map[Backend]hardware.Vendor{CUDA: hardware.NVIDIA, ROCm: hardware.AMD, SYCL: hardware.Intel}

// Explain gives each of the machine's GPUs a verdict, under the runtime that was found for the setting.
func (g GPU) Explain(setting string, r Runtime) (verdicts []Verdict) {
	gpus, driver := g.Machine.GPUs(), g.Machine.CUDA
	discrete := slices.ContainsFunc(gpus, func(gpu hardware.GPU) bool { return !gpu.Integrated && gpu.NoVulkan == nil })
	for i, gpu := range gpus {
		var noCUDA *hardware.Problem
		if gpu.Vendor == hardware.NVIDIA && g.Named == Base && !isFolder(setting) {
			_, noCUDA = g.choose(thisPlatform, setting, CUDA)
		}
		v, vulkan := Verdict{}, r.Backend == Vulkan && gpu.NoVulkan == nil
		switch {
		case vulkan && gpu.Integrated && discrete && g.Named == Base:
			v.Text = "is integrated, and left idle for the discrete GPU"
		case vulkan && noCUDA != nil:
			v.Text = "is driven by Vulkan, as " + noCUDA.Cause
		case r.Backend == CUDA && gpu.Vendor == hardware.NVIDIA && len(driver.Cards) == 0:
			v = Verdict{"cannot be used: " + driver.Problem().Cause, driver.Problem().Fix}
		case r.Backend == CUDA && gpu.Vendor == hardware.NVIDIA && !gpu.CUDA:
			v.Text = "is left idle, as CUDA does not list it"
		case vulkan, r.Backend != Base && backendVendors[r.Backend] == gpu.Vendor:
			v.Text = "is driven by " + string(r.Backend)
		case r.Backend != Base && r.Backend != Vulkan:
			v.Text = fmt.Sprintf("is left idle, as %s does not drive it: a model's devices can name it for Vulkan", r.Backend)
		default:
			problem := g.unused(setting, r, gpu)
			if v = (Verdict{"cannot be used: " + problem.Cause, problem.Fix}); noCUDA != nil {
				v = Verdict{fmt.Sprintf("cannot be used: %s, and %s", noCUDA.Cause, problem.Cause), "For CUDA: " + noCUDA.Fix + " For Vulkan: " + problem.Fix}
			}
		}
		if len(gpus) > 1 { // Cards may have the same name.
			gpu.Name += fmt.Sprintf(" (%d of %d)", i+1, len(gpus))
		}
		verdicts = append(verdicts, Verdict{gpu.Name + " " + v.Text, v.Fix})
	}
	if driver.Installed() && !slices.ContainsFunc(gpus, func(gpu hardware.GPU) bool { return gpu.Vendor == hardware.NVIDIA }) {
		verdicts = append(verdicts, Verdict{driver.Problem().Cause, driver.Problem().Fix})
	}
	return verdicts
}

// unused says what keeps a GPU from a runtime that has Vulkan, or no backend for GPUs.
func (g GPU) unused(setting string, r Runtime, gpu hardware.GPU) *hardware.Problem {
	switch {
	case isFolder(setting) && r.Backend == Base:
		return &hardware.Problem{Cause: fmt.Sprintf("the runtime in %s has no backend for GPUs", r.Dir), Fix: "Build it with one, or leave runtime unset."}
	case r.Fallback != "" && (gpu.NoVulkan == nil || gpu.Vendor == hardware.NVIDIA):
		return &hardware.Problem{Cause: r.Fallback, Fix: "Mend that, and name the GPU in devices to try again at once."}
	case gpu.NoVulkan != nil:
		return gpu.NoVulkan
	}
	if _, problem := g.choose(thisPlatform, setting, Vulkan); problem != nil {
		return problem
	}
	return &hardware.Problem{Cause: "the runtime has no Vulkan backend", Fix: "Restart the server."}
}
