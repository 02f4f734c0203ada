package libs

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/utils"
)

// CUDAVersion is the latest CUDA that a driver supports, as 1000 × major + 10 × minor.
type CUDAVersion int32

func (v CUDAVersion) String() string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) }

// ErrNoDriver is a machine without NVIDIA's driver.
var ErrNoDriver = errors.New("there is no NVIDIA driver")

func openDriver() (uintptr, error) {
	library, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW)
	if err != nil {
		return 0, fmt.Errorf("%w (%w)", ErrNoDriver, err)
	}
	return library, nil
}

// HasDriver reports whether NVIDIA's driver is installed. It touches no device.
func HasDriver() bool {
	_, err := openDriver()
	return err == nil
}

// StartDriver asks the library that the runtime itself will use, which a container may have without nvidia-smi.
// It fails where the driver sees no GPU.
func StartDriver() (version CUDAVersion, err error) {
	library, err := openDriver()
	if err != nil {
		return 0, err
	}
	var (
		start      func(flags uint32) int32
		getVersion func(*CUDAVersion) int32
		describe   func(status int32, text **byte) int32
	)
	purego.RegisterLibFunc(&start, library, "cuInit")
	purego.RegisterLibFunc(&getVersion, library, "cuDriverGetVersion")
	purego.RegisterLibFunc(&describe, library, "cuGetErrorString")
	if status := cmp.Or(start(0), getVersion(&version)); status != 0 {
		var text *byte
		describe(status, &text)
		return 0, fmt.Errorf("the NVIDIA driver does not start: %s (error %d)", utils.BytePtrToString(text), status)
	}
	return version, nil
}
