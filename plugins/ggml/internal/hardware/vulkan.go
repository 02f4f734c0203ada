package hardware

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/utils"
)

// Vulkan is what the Vulkan loader reports.
type Vulkan struct {
	NoLoader bool
	Devices  []VulkanDevice
}

// VulkanDevice is a device that Vulkan lists. Vendor and ID are its PCI ids.
type VulkanDevice struct {
	Name                 string
	Vendor               Vendor
	ID                   uint32
	Integrated, Software bool
	// Old says that it lacks what ggml needs: Vulkan 1.2 with 16-bit storage.
	Old bool
}

const visibleVar = "GGML_VK_VISIBLE_DEVICES"

// parseVisible parses GGML_VK_VISIBLE_DEVICES as ggml does, stopping at the first entry that is not a number.
func parseVisible(text string) []int {
	visible, rest := []int{}, strings.NewReader(strings.ReplaceAll(text, ",", " "))
	for {
		var n int
		if _, err := fmt.Fscanf(rest, "%d", &n); err != nil {
			return visible
		}
		visible = append(visible, n)
	}
}

// gpus names the devices as ggml numbers them: in the order of GGML_VK_VISIBLE_DEVICES if that is set, and otherwise
// every usable one.
func (v Vulkan) gpus(visible []int) (gpus []GPU) {
	usable := 0
	for i, d := range v.Devices {
		g := GPU{Name: d.Name, Vendor: d.Vendor, id: d.ID, Integrated: d.Integrated}
		fix := fmt.Sprintf("Its number there is %d. Set that, or unset the variable.", i)
		switch {
		case d.Software && visible == nil:
			continue
		case d.Old:
			g.NoVulkan = &Problem{"its driver lacks Vulkan 1.2 with 16-bit storage", "Update the driver, if there is a newer one for so old a GPU."}
		case visible == nil:
			g.Devices = []string{fmt.Sprint("vulkan:", usable)}
			usable++
		case len(visible) == 0:
			g.NoVulkan = &Problem{visibleVar + " holds no number, which leaves it idle", fix}
		case slices.Min(visible) < 0, slices.Max(visible) >= len(v.Devices):
			g.NoVulkan = &Problem{visibleVar + " names a device that Vulkan does not have, which leaves all idle", fix}
		case slices.Contains(visible, i):
			g.Devices = []string{fmt.Sprint("vulkan:", slices.Index(visible, i))}
		default:
			g.NoVulkan, g.Hidden = &Problem{visibleVar + " leaves it out", fix}, true
		}
		gpus = append(gpus, g)
	}
	return gpus
}

// lacks explains why Vulkan does not list a GPU of this vendor.
func (v Vulkan) lacks(vendor Vendor) *Problem {
	driver := "mesa-vulkan-drivers"
	if vendor == NVIDIA {
		driver = "the Vulkan part of NVIDIA's driver, which a container gets with NVIDIA_DRIVER_CAPABILITIES=all"
	}
	if v.NoLoader {
		return &Problem{"Vulkan's loader, libvulkan.so.1, is missing", "Install libvulkan1 and " + driver + "."}
	}
	return &Problem{"no Vulkan driver offers it", "Install or update " + driver + "."}
}

// The structs of vulkan_core.h, as far as they are used.
type (
	applicationInfo struct {
		_          int32 // sType, which is 0 for this struct.
		_          [4]uintptr
		_          uint32
		apiVersion uint32
	}
	instanceInfo struct {
		kind        int32
		_           [2]uintptr
		application *applicationInfo
		_           [4]uintptr
	}
	deviceProperties struct {
		apiVersion, _ uint32
		vendor        Vendor
		id, kind      uint32
		name          [256]byte
		_             [128]uint64
	}
	features struct {
		kind  int32
		next  *features
		flags [64]uint32
	}
)

const (
	vulkan12 = 1<<22 | 2<<12

	instanceKind, featuresKind, storageFeaturesKind = 1, 1000059000, 1000083000
	integratedGPU, softwareDevice                   = 1, 4
)

func startVulkan() (v Vulkan) {
	library, err := purego.Dlopen("libvulkan.so.1", purego.RTLD_NOW)
	if err == nil {
		_, err = purego.Dlsym(library, "vkGetPhysicalDeviceFeatures2")
	}
	if err != nil {
		return Vulkan{NoLoader: true}
	}
	var (
		create        func(_ *instanceInfo, allocator unsafe.Pointer, instance *uintptr) int32
		destroy       func(instance uintptr, allocator unsafe.Pointer)
		enumerate     func(instance uintptr, count *uint32, devices *uintptr) int32
		getProperties func(uintptr, *deviceProperties)
		getFeatures   func(uintptr, *features)
	)
	for symbol, function := range map[string]any{
		"vkCreateInstance": &create, "vkDestroyInstance": &destroy, "vkEnumeratePhysicalDevices": &enumerate,
		"vkGetPhysicalDeviceProperties": &getProperties, "vkGetPhysicalDeviceFeatures2": &getFeatures,
	} {
		purego.RegisterLibFunc(function, library, symbol)
	}
	var (
		pinner   runtime.Pinner
		instance uintptr
		devices  [64]uintptr
	)
	defer pinner.Unpin()
	application, count := &applicationInfo{apiVersion: vulkan12}, uint32(len(devices))
	pinner.Pin(application)
	if create(&instanceInfo{kind: instanceKind, application: application}, nil, &instance) != 0 {
		return v // There is no driver.
	}
	defer destroy(instance, nil)
	if enumerate(instance, &count, &devices[0]) < 0 {
		return v
	}
	for _, device := range devices[:count] {
		p, storage := &deviceProperties{}, &features{kind: storageFeaturesKind}
		pinner.Pin(storage)
		if getProperties(device, p); p.apiVersion >= vulkan12 {
			getFeatures(device, &features{kind: featuresKind, next: storage})
		}
		v.Devices = append(v.Devices, VulkanDevice{
			Name: utils.BytePtrToString(&p.name[0]), Vendor: p.vendor, ID: p.id,
			Integrated: p.kind == integratedGPU, Software: p.kind == softwareDevice, Old: storage.flags[0] == 0,
		})
	}
	return v
}
