package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/graphhook"
	"github.com/tacho/tacho/plugins/ggml/internal/hardware"
	"github.com/tacho/tacho/plugins/ggml/internal/libs"
	"github.com/tacho/tacho/plugins/internal/bandwidth"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/sdk"
)

const fixGPU = `Check the GPU's driver and leave runtime unset, or set devices = ["cpu"].`

// Diagnose reports, for tacho doctor, which runtime and devices a model with these settings would use. It loads an
// installed runtime, but never installs one.
func Diagnose(r sdk.OpenRequest) []native.Finding {
	fatal := func(err error, fix string) []native.Finding {
		return []native.Finding{{Text: err.Error(), Fix: fix, Fatal: true}}
	}
	o, err := readOptions(r.Model)
	if err != nil {
		return fatal(err, "Change the model's options or devices.")
	}
	gpu := wantedGPU(r.Model, o)
	runtime, err := libs.Installed(context.Background(), r.Dir, o.Runtime, gpu)
	if problem, ok := errors.AsType[*hardware.Problem](err); ok && gpu.Required {
		return fatal(unusable(r.Model, problem.Cause), problem.Fix)
	}
	switch {
	case errors.Is(err, libs.ErrNotInstalled):
		build := cmp.Or(runtime.Backend, "the CPU")
		absent := native.Finding{Text: fmt.Sprintf("llama.cpp for %s is not installed yet: the first load downloads it into %s", build, r.Dir)}
		return append([]native.Finding{absent}, examineGPUs(gpu, o, runtime)...)
	case err == nil:
		err = enter(runtime)
	}
	if err == nil {
		err = loadLibrary(runtime, gpu)
	}
	if problem, ok := errors.AsType[*hardware.Problem](err); ok {
		return fatal(errors.New(problem.Cause), problem.Fix)
	} else if err != nil {
		return fatal(err, fmt.Sprintf("Have runtime or TACHO_GGML_RUNTIME name a folder with llama.cpp %s, or leave both unset.", abi.Tested))
	}
	loaded := native.Finding{Text: fmt.Sprintf("llama.cpp %s (%s) loads from %s", llama.Version(), runtime.Origin, runtime.Dir)}
	return slices.Concat([]native.Finding{loaded}, examineGPUs(gpu, o, runtime), examineDevices(r, o))
}

// enter re-executes this program if the runtime needs its own dynamic loader. In that case it does not return.
func enter(runtime libs.Runtime) error {
	for name, value := range runtime.Relaunch() {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return libs.EnterLoader()
}

// examineGPUs reports each GPU and the backend that drives it. The runtime need not be installed.
func examineGPUs(gpu libs.GPU, o options, runtime libs.Runtime) (found []native.Finding) {
	for _, v := range gpu.Explain(o.Runtime, runtime) {
		found = append(found, native.Finding{Text: v.Text, Fix: v.Fix})
	}
	return found
}

func examineDevices(r sdk.OpenRequest, o options) []native.Finding {
	devices, err := chooseGPUs(r.Model, o)
	if err != nil {
		return []native.Finding{{Text: err.Error(), Fix: fixGPU, Fatal: true}}
	}
	runs := native.Finding{Text: "runs on " + devices.String()}
	if len(devices) > 0 {
		free, total := devices.VRAM()
		runs.Text += fmt.Sprintf(", with %d of %d MB free", free>>20, total>>20)
		found := []native.Finding{runs}
		for _, device := range devices {
			found = append(found, gpuMemory(device).Diagnose(r.Dir))
		}
		return found
	}
	if o.ownKernels() {
		runs.Text += ", with Tacho's kernels"
	} else if !o.StockKernels && graphhook.Incompatibility() != nil {
		runs.Fix = fmt.Sprintf("Tacho's kernels do not fit this runtime: %v. Use llama.cpp %s, or upgrade Tacho.", graphhook.Incompatibility(), abi.Tested)
	}
	if wastesAVX2() {
		runs.Fix = "This CPU has AVX2, and the runtime does not use it. Build llama.cpp with GGML_AVX2=ON, or leave runtime unset."
	}
	found := []native.Finding{runs, bandwidth.CPU().Diagnose(r.Dir)}
	if !started.gpu.Machine.HasGPU() || len(unusableGPUs(o)) > 0 {
		return found
	}
	return append(found, native.Finding{Text: "uses no GPU: " + whyNoGPU(o), Fix: fixGPU})
}
