package engine

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/graphhook"
	"github.com/tacho/tacho/plugins/ggml/internal/libs"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

const fixGPU = `Check the driver with nvidia-smi and leave runtime unset, or set devices = ["cpu"].`

// Examine says what would compute for a model with these settings. It loads a runtime that is there, and installs none.
func Examine(r sdk.OpenRequest) []native.Finding {
	fatal := func(err error, fix string) []native.Finding {
		return []native.Finding{{Text: err.Error(), Fix: fix, Fatal: true}}
	}
	o, err := readOptions(r.Model)
	if err != nil {
		return fatal(err, "Change the model's options or devices.")
	}
	gpu := startDriver(r.Model, o)
	runtime, err := libs.Installed(r.Dir, o.Runtime, gpu.Driver)
	switch {
	case errors.Is(err, libs.ErrNotInstalled):
		return examineDriver(r, o, gpu.Driver)
	case err == nil:
		err = enter(runtime)
	}
	if err == nil {
		err = loadLibrary(runtime, gpu.Driver)
	}
	if err != nil && (runtime.Origin == libs.Prebuilt || runtime.Origin == libs.Debian) {
		return fatal(err, fmt.Sprintf("Delete the llama.cpp-* folders in %s, and the next load installs it again.", r.Dir))
	} else if err != nil {
		return fatal(err, fmt.Sprintf("Have runtime or TACHO_GGML_RUNTIME name a folder with llama.cpp %s, or leave both unset.", abi.Tested))
	}
	loaded := native.Finding{Text: fmt.Sprintf("llama.cpp %s (%s) loads from %s", llama.Version(), runtime.Origin, runtime.Dir)}
	return append([]native.Finding{loaded}, examineDevices(r.Model, o)...)
}

// enter starts this program again if the runtime needs its own loader, and then does not return.
func enter(runtime libs.Runtime) error {
	for name, value := range runtime.Relaunch() {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return libs.EnterLoader()
}

// examineDriver says what can be known with no runtime.
func examineDriver(r sdk.OpenRequest, o options, driver libs.CUDAVersion) []native.Finding {
	found := []native.Finding{{Text: fmt.Sprintf("llama.cpp is not installed yet: the first load downloads it into %s", r.Dir)}}
	switch err := started.driverErr; {
	case driver > 0:
		return append(found, native.Finding{Text: fmt.Sprintf("the NVIDIA driver supports CUDA %v", driver)})
	case err == nil:
	case !errors.Is(err, libs.ErrNoDriver) || o.needsGPU(r.Model):
		// The runtime may yet find a GPU of another make, unless CUDA is named.
		return append(found, native.Finding{Text: err.Error(), Fix: fixGPU, Fatal: namesCUDA(r.Model.Devices)})
	}
	return found
}

func namesCUDA(devices []string) bool {
	return slices.ContainsFunc(devices, func(name string) bool { return strings.HasPrefix(name, "cuda:") })
}

func examineDevices(spec sdk.ModelSpec, o options) []native.Finding {
	devices, err := chooseGPUs(spec, o)
	if err != nil {
		return []native.Finding{{Text: err.Error(), Fix: fixGPU, Fatal: true}}
	}
	runs := native.Finding{Text: "runs on " + devices.String()}
	if len(devices) > 0 {
		free, total := devices.VRAM()
		runs.Text += fmt.Sprintf(", with %d of %d MB free", free>>20, total>>20)
		return []native.Finding{runs}
	}
	if !o.StockKernels && graphhook.Callback(1) != 0 {
		runs.Text += ", with Tacho's kernels"
	}
	if wastesAVX2() {
		runs.Fix = "This CPU has AVX2, and the runtime does not use it. Build llama.cpp with GGML_AVX2=ON, or leave runtime unset."
	}
	if o.needsCPU(spec) || errors.Is(started.driverErr, libs.ErrNoDriver) {
		return []native.Finding{runs}
	}
	return []native.Finding{runs, {Text: "uses no GPU: " + whyNoGPU(), Fix: fixGPU}}
}
