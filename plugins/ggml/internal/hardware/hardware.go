// Package hardware finds a machine's GPUs and their drivers, without llama.cpp. Start at [This] and [Machine.GPUs].
package hardware

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/ebitengine/purego"
)

// Version is a version of CUDA or of glibc, as 1000 × major + 10 × minor.
type Version int32

func (v Version) String() string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) }

// Vendor is a PCI vendor id.
type Vendor uint32

// The makers of the GPUs that are looked for.
const (
	AMD    Vendor = 0x1002
	Intel  Vendor = 0x8086
	NVIDIA Vendor = 0x10de
)

var vendorNames = map[Vendor]string{AMD: "AMD", Intel: "Intel", NVIDIA: "NVIDIA"}

// Problem is why a GPU cannot be used, and the next step.
type Problem struct{ Cause, Fix string }

func (p *Problem) Error() string { return p.Cause + ". " + p.Fix }

// Machine holds everything that decides which build of llama.cpp can drive the GPUs. The zero value has no GPU.
type Machine struct {
	Glibc Version
	Cards []Card
	// NoDeviceFile says that no GPU has a device file, so that it is not worth asking Vulkan for one.
	NoDeviceFile bool
	CUDA         CUDA
	// Vulkan queries the Vulkan loader. That starts every installed driver, so it is not called where CUDA will do.
	Vulkan func() Vulkan
	// CUDAVisibleSet says that CUDA_VISIBLE_DEVICES is set.
	CUDAVisibleSet bool
	// VulkanVisible are the numbers in GGML_VK_VISIBLE_DEVICES. It is nil only if that is unset.
	VulkanVisible []int
}

// This describes the machine that the process runs on. It probes only once, and takes no memory on any GPU.
var This = sync.OnceValue(func() Machine {
	if runtime.GOOS != "linux" {
		return Machine{}
	}
	m := Machine{Glibc: glibc(), Cards: cards("/"), NoDeviceFile: !hasDeviceFile("/"), CUDA: startCUDA(), Vulkan: sync.OnceValue(startVulkan)}
	_, m.CUDAVisibleSet = os.LookupEnv("CUDA_VISIBLE_DEVICES")
	if text, set := os.LookupEnv(visibleVar); set {
		m.VulkanVisible = parseVisible(text)
	}
	return m
})

// hasDeviceFile looks for Linux's own, WSL2's, and those of Mali, Adreno and Jetson boards.
func hasDeviceFile(root string) bool {
	return slices.ContainsFunc([]string{"dri/renderD*", "dxg", "mali*", "kgsl*", "nvgpu"}, func(pattern string) bool {
		found, _ := fs.Glob(os.DirFS(root), "dev/"+pattern)
		return len(found) > 0
	})
}

func glibc() Version {
	symbol, err := purego.Dlsym(purego.RTLD_DEFAULT, "gnu_get_libc_version")
	if err != nil {
		return 0
	}
	var (
		text         func() string
		major, minor Version
	)
	purego.RegisterFunc(&text, symbol)
	_, _ = fmt.Sscanf(text(), "%d.%d", &major, &minor)
	return 1000*major + 10*minor
}

// HasGPU reports whether the machine has a GPU, usable or not, or GGML_VK_VISIBLE_DEVICES is set.
func (m Machine) HasGPU() bool {
	// Only Vulkan sees a GPU under WSL2, in a container without the bus, or on most arm64 boards.
	return len(m.Cards) > 0 || m.CUDA.Installed() || m.VulkanVisible != nil || !m.NoDeviceFile && len(m.GPUs()) > 0
}

// HasNVIDIA reports whether the machine has an NVIDIA card or driver.
func (m Machine) HasNVIDIA() bool {
	return m.CUDA.Installed() || slices.ContainsFunc(m.Cards, func(c Card) bool { return c.Vendor == NVIDIA })
}

// GPU is one device, as the bus and the drivers see it.
type GPU struct {
	Name   string
	Vendor Vendor
	id     uint32
	// Integrated is known only of a GPU that Vulkan sees.
	Integrated bool
	// CUDA says that NVIDIA's driver lists it.
	CUDA bool
	// NoVulkan is nil if ggml's Vulkan backend can use it.
	NoVulkan *Problem
	// Hidden says that this is because GGML_VK_VISIBLE_DEVICES picks others.
	Hidden bool
	// Devices are its names under CUDA and Vulkan, such as "vulkan:0".
	Devices []string
}

// GPUs lists each GPU once. It includes software devices only while GGML_VK_VISIBLE_DEVICES is set.
func (m Machine) GPUs() (gpus []GPU) {
	var vulkan Vulkan
	if m.Vulkan != nil {
		vulkan = m.Vulkan()
	}
	rest := vulkan.gpus(m.VulkanVisible)
	take := func(match func(GPU) bool, otherwise GPU) {
		if i := slices.IndexFunc(rest, match); i >= 0 {
			otherwise, rest = rest[i], slices.Concat(rest[:i], rest[i+1:])
		}
		gpus = append(gpus, otherwise)
	}
	for i, c := range m.CUDA.Cards {
		// The two drivers may differ on a card's name.
		named := slices.ContainsFunc(rest, func(d GPU) bool { return d.Name == c.Name })
		take(func(d GPU) bool { return d.Vendor == NVIDIA && (d.Name == c.Name || !named) },
			GPU{Name: c.Name, Vendor: NVIDIA, NoVulkan: vulkan.lacks(NVIDIA)})
		gpus[i].CUDA, gpus[i].Devices = true, append(gpus[i].Devices, fmt.Sprint("cuda:", i))
	}
	for _, c := range m.Cards {
		if c.Vendor == NVIDIA && len(m.CUDA.Cards) > 0 {
			continue
		}
		unseen := GPU{Name: c.String(), Vendor: c.Vendor, NoVulkan: c.Closed}
		if c.Closed == nil {
			unseen.NoVulkan = vulkan.lacks(c.Vendor)
		}
		take(func(d GPU) bool { return d.Vendor == c.Vendor && d.id == c.ID }, unseen)
	}
	return append(gpus, rest...)
}
