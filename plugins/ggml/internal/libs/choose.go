package libs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/hardware"
)

// GPU describes the GPUs that a runtime must drive. The zero value asks for the CPU alone.
type GPU struct {
	Machine hardware.Machine
	// Named is the backend of the model's devices, if it names any.
	Named Backend
	// Devices are the devices that the model names.
	Devices []string
	// Required forbids falling back to a CPU build if the GPU's build is unavailable.
	Required bool

	// privateDir is the folder of installed builds, or "" if it is not known.
	privateDir string
}

// BackendOf returns the backend of a device name such as "vulkan:0".
func BackendOf(device string) Backend {
	for _, b := range gpuBackends {
		if strings.HasPrefix(device, strings.ToLower(string(b))+":") {
			return b
		}
	}
	return Base
}

// backends lists the backends to try, the best first.
func (g GPU) backends() []Backend {
	switch {
	case g.Named != Base:
		return []Backend{g.Named}
	case g.Machine.HasNVIDIA():
		return []Backend{CUDA, Vulkan, Base}
	case g.Machine.HasGPU():
		return []Backend{Vulkan, Base}
	}
	return []Backend{Base}
}

// choose returns a backend's builds that can run on the machine, the best first, or why there is none. origin is
// [Prebuilt], [Debian], or empty for both.
func (g GPU) choose(platform, origin string, backend Backend) (chosen []build, why *hardware.Problem) {
	why = &hardware.Problem{
		Cause: fmt.Sprintf("there is no %s build for %s", cmp.Or(backend, "CPU"), platform),
		Fix:   `Name your own with runtime = "/its/folder".`,
	}
	for _, b := range builds[platform] {
		switch {
		case b.backend != backend:
		case origin == Debian && b.origin() != Debian:
			why = &hardware.Problem{Cause: fmt.Sprintf("Debian's runtime has no %s backend", backend), Fix: "Leave runtime unset."}
		case origin == Prebuilt && b.origin() != Prebuilt:
		default:
			// The last build is the least demanding, so its problem is the one to mend.
			if problem := g.problemWith(b); problem == nil || g.problemWith(b.asInstalled(g.privateDir)) == nil {
				chosen = append(chosen, b)
			} else if b != jetson {
				why = problem
			}
		}
	}
	if len(chosen) > 0 {
		return chosen, nil
	}
	return nil, why
}

// MayServe reports whether a model would be put on a GPU, as far as that can be told with no runtime.
func (g GPU) MayServe(setting string) bool {
	return slices.ContainsFunc(g.backends(), func(b Backend) bool {
		if isFolder(setting) {
			own, _ := inFolder(setting)
			return b != Base && own.Backend != Base
		}
		_, problem := g.choose(thisPlatform, setting, b)
		return b != Base && problem == nil
	})
}

func (g GPU) problemWith(b build) *hardware.Problem {
	m := g.Machine
	switch {
	case b.backend == Vulkan:
		return g.vulkanProblem()
	case b.backend == CUDA && len(m.CUDA.Cards) == 0:
		return m.CUDA.Problem()
	case m.Glibc < b.glibc:
		return &hardware.Problem{
			Cause: fmt.Sprintf("the %s build needs glibc %v, and this system has %v", b.backend, b.glibc, m.Glibc),
			Fix:   `Use Vulkan, a newer system such as Ubuntu 24.04, or your own build with runtime = "/its/folder".`,
		}
	case b.backend == CUDA:
		return b.cuda.unmetBy(m.CUDA)
	}
	return nil
}

// unmetBy returns why the driver or a card cannot run the build, or nil. Every card must qualify, since ggml uses them all.
func (n cudaNeeds) unmetBy(driver hardware.CUDA) *hardware.Problem {
	for _, card := range driver.Cards {
		least := n.toolkit
		if n.hasMachineCode(card.Capability) {
			least = n.driver
		}
		if card.Capability < n.oldest || card.Capability > n.newest {
			return &hardware.Problem{Cause: "the CUDA build has no kernels for the " + card.Name, Fix: "Use Vulkan, or hide that card with CUDA_VISIBLE_DEVICES."}
		} else if driver.Version < least {
			return &hardware.Problem{
				Cause: fmt.Sprintf("the NVIDIA driver supports CUDA %v, and the CUDA build needs %v for the %s", driver.Version, least, card.Name),
				Fix:   "Update the driver.",
			}
		}
	}
	return nil
}

func (g GPU) vulkanProblem() *hardware.Problem {
	m, usable, nvidia := g.Machine, false, 0
	why := &hardware.Problem{Cause: "Vulkan finds no GPU", Fix: "Install libvulkan1 and the GPU's Vulkan driver, such as mesa-vulkan-drivers."}
	for _, gpu := range m.GPUs() {
		if gpu.NoVulkan != nil {
			why = &hardware.Problem{Cause: gpu.Name + ": " + gpu.NoVulkan.Cause, Fix: gpu.NoVulkan.Fix}
		} else if usable = true; gpu.Vendor == hardware.NVIDIA {
			nvidia++
		}
	}
	switch {
	case !usable:
		return why
	case m.CUDAVisibleSet && nvidia > len(m.CUDA.Cards) && g.Named == Base && m.VulkanVisible == nil:
		return &hardware.Problem{
			Cause: "Vulkan would also use the cards that CUDA_VISIBLE_DEVICES hides",
			Fix:   `Name the ones to use, as with devices = ["vulkan:0"].`,
		}
	}
	return nil
}
