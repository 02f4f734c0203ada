package libs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/hardware"
)

// Verdict says which backend drives one GPU. Fix is set if none can.
type Verdict struct{ Text, Fix string }

var backendVendors = map[Backend]hardware.Vendor{CUDA: hardware.NVIDIA, ROCm: hardware.AMD, SYCL: hardware.Intel}

// Explain returns a verdict for each of the machine's GPUs, given the runtime option and the runtime that it led to.
func (g GPU) Explain(setting string, r Runtime) (verdicts []Verdict) {
	gpus, driver := g.Machine.GPUs(), g.Machine.CUDA
	discrete := slices.ContainsFunc(gpus, func(gpu hardware.GPU) bool { return !gpu.Integrated && gpu.NoVulkan == nil })
	for i, gpu := range gpus {
		var noCUDA *hardware.Problem
		if gpu.Vendor == hardware.NVIDIA && g.Named == Base && !isFolder(setting) {
			_, noCUDA = g.choose(thisPlatform, setting, CUDA)
		}
		v, vulkan := Verdict{}, r.Backend == Vulkan && gpu.NoVulkan == nil
		native := r.Backend != Base && r.Backend != Vulkan && backendVendors[r.Backend] == gpu.Vendor
		named := slices.IndexFunc(g.Devices, func(name string) bool {
			return slices.Contains(gpu.Devices, name) && (BackendOf(name) == r.Backend || r.Has(BackendOf(name)))
		})
		switch {
		case named >= 0:
			v.Text = "is driven by " + string(BackendOf(g.Devices[named]))
		case len(g.Devices) > 0 && (vulkan || r.Backend == CUDA && gpu.CUDA):
			v.Text = "is left idle, as devices does not name it: it is " + strings.Join(gpu.Devices, " or ")
		case gpu.Hidden && r.Backend != Base && !native:
			v.Text = "is left idle, as " + gpu.NoVulkan.Cause
		case vulkan && gpu.Integrated && discrete && g.Named == Base:
			v.Text = "is integrated, and left idle for the discrete GPU"
		case vulkan && noCUDA != nil:
			v.Text = "is driven by Vulkan, as " + noCUDA.Cause
		case r.Backend == CUDA && gpu.Vendor == hardware.NVIDIA && len(driver.Cards) == 0:
			v = Verdict{"cannot be used: " + driver.Problem().Cause, driver.Problem().Fix}
		case r.Backend == CUDA && gpu.Vendor == hardware.NVIDIA && !gpu.CUDA:
			v.Text = "is left idle, as CUDA does not list it"
		case native && len(g.Devices) > 0 && len(g.Devices) < countOf(gpus, gpu.Vendor): // Only ROCm and SYCL know their numbers.
			v.Text = fmt.Sprintf("is driven by %s if it is %s, and otherwise left idle", r.Backend, strings.Join(g.Devices, " or "))
		case vulkan, native:
			v.Text = "is driven by " + string(r.Backend)
		case r.Backend != Base && r.Backend != Vulkan:
			v.Text = fmt.Sprintf("is left idle, as %s does not drive it: a model's devices can name it for Vulkan", r.Backend)
		default:
			problem := g.whyUnused(setting, r, gpu)
			if v = (Verdict{"cannot be used: " + problem.Cause, problem.Fix}); noCUDA != nil {
				v = Verdict{fmt.Sprintf("cannot be used: %s, and %s", noCUDA.Cause, problem.Cause), "For CUDA: " + noCUDA.Fix + " For Vulkan: " + problem.Fix}
			}
		}
		if len(gpus) > 1 { // Cards may have the same name.
			gpu.Name += fmt.Sprintf(" (%d of %d)", i+1, len(gpus))
		}
		verdicts = append(verdicts, Verdict{gpu.Name + " " + v.Text, v.Fix})
	}
	if driver.Installed() && countOf(gpus, hardware.NVIDIA) == 0 {
		verdicts = append(verdicts, Verdict{driver.Problem().Cause, driver.Problem().Fix})
	}
	return verdicts
}

func countOf(gpus []hardware.GPU, vendor hardware.Vendor) (n int) {
	for _, gpu := range gpus {
		if gpu.Vendor == vendor {
			n++
		}
	}
	return n
}

// whyUnused explains why a GPU is not used by a runtime that has Vulkan or no GPU backend.
func (g GPU) whyUnused(setting string, r Runtime, gpu hardware.GPU) *hardware.Problem {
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
