package hardware

import (
	"cmp"
	"fmt"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/utils"
)

// CUDA is what NVIDIA's driver reports. The zero value is a machine without that driver.
type CUDA struct {
	// Version is the latest CUDA version that the driver supports.
	Version Version
	Cards   []CUDACard
	// Failure is set if it is installed and does not start, as where it sees no GPU.
	Failure string
}

// CUDACard is a GPU that the driver lists. Capability is its compute capability, as 10 × major + minor.
type CUDACard struct {
	Name       string
	Capability int32
}

// Installed reports that the machine has the driver, working or not.
func (c CUDA) Installed() bool { return c.Version > 0 || c.Failure != "" }

// Problem explains why there are no cards.
func (c CUDA) Problem() *Problem {
	if !c.Installed() {
		return &Problem{"there is no NVIDIA driver", "Install it, or give the container the GPU, as with --gpus all."}
	}
	return &Problem{cmp.Or(c.Failure, "the NVIDIA driver sees no GPU"), "Check the driver with nvidia-smi."}
}

// startCUDA queries libcuda directly, since the runtime uses that, and a container may have it without nvidia-smi.
func startCUDA() (c CUDA) {
	library, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW)
	if err != nil {
		return c
	}
	var (
		start     func(flags uint32) int32
		version   func(*Version) int32
		describe  func(status int32, text **byte) int32
		count     func(*int32) int32
		get       func(device *int32, index int32) int32
		name      func(text *byte, size, device int32) int32
		attribute func(value *int32, attribute, device int32) int32
	)
	for symbol, function := range map[string]any{
		"cuInit": &start, "cuDriverGetVersion": &version, "cuGetErrorString": &describe,
		"cuDeviceGetCount": &count, "cuDeviceGet": &get, "cuDeviceGetName": &name, "cuDeviceGetAttribute": &attribute,
	} {
		purego.RegisterLibFunc(function, library, symbol)
	}
	var cards int32
	status := cmp.Or(start(0), version(&c.Version), count(&cards))
	for i := int32(0); i < cards && status == 0; i++ {
		const capabilityMajor, capabilityMinor = 75, 76
		var (
			device, major, minor int32
			text                 [256]byte
		)
		status = get(&device, i)
		status = cmp.Or(status, name(&text[0], int32(len(text)-1), device),
			attribute(&major, capabilityMajor, device), attribute(&minor, capabilityMinor, device))
		c.Cards = append(c.Cards, CUDACard{utils.BytePtrToString(&text[0]), 10*major + minor})
	}
	if status != 0 {
		var text *byte
		describe(status, &text)
		return CUDA{Failure: fmt.Sprintf("the NVIDIA driver does not start: %s (error %d)", utils.BytePtrToString(text), status)}
	}
	return c
}
