package engine

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
	"github.com/tacho/tacho/plugins/ggml/internal/hardware"
	"github.com/tacho/tacho/plugins/ggml/internal/libs"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/sdk"
)

// started records what startLibrary found, to explain later why no GPU is in use.
var started struct {
	done    bool
	gpu     libs.GPU
	runtime libs.Runtime
	// backendErrors is what the backends logged while they looked for devices.
	backendErrors string
}

// startLibrary installs libllama if need be, and loads it into this process.
func startLibrary(ctx context.Context, r sdk.OpenRequest, o options) error {
	if started.done {
		return nil
	}
	// By default, OpenMP's threads spin for milliseconds at each barrier, which is very slow when another program has
	// taken one of their cores. OpenMP reads this variable when it loads, which libs.Find may already cause.
	if os.Getenv("GOMP_SPINCOUNT")+os.Getenv("OMP_WAIT_POLICY") == "" {
		_ = os.Setenv("GOMP_SPINCOUNT", "30000")
	}
	gpu := wantedGPU(r.Model, o)
	runtime, err := libs.Find(ctx, r.Dir, o.Runtime, gpu, r.Progress)
	if problem, ok := errors.AsType[*hardware.Problem](err); ok && gpu.Required {
		return unusable(r.Model, problem.Error())
	} else if err != nil {
		return err
	}
	if runtime.Fallback != "" {
		hclog.Default().Warn("the best llama.cpp for this machine's GPU is not in use", "reason", runtime.Fallback)
	}
	if env := runtime.Relaunch(); env != nil {
		return &sdk.Relaunch{Env: env}
	}
	return loadLibrary(runtime, gpu)
}

// wantedGPU describes the GPUs that a model may use. For a model that stays on the CPU, it starts no driver.
func wantedGPU(spec sdk.ModelSpec, o options) libs.GPU {
	if o.needsCPU(spec) {
		return libs.GPU{}
	}
	gpu := libs.GPU{Machine: hardware.This(), Devices: spec.Devices, Required: o.needsGPU(spec)}
	if len(spec.Devices) > 0 {
		gpu.Named = libs.BackendOf(spec.Devices[0])
	}
	return gpu
}

func loadLibrary(runtime libs.Runtime, gpu libs.GPU) error {
	if err := runtime.Load(); err != nil {
		return err
	}
	llama.LogSet(logCallback())
	if err := cmp.Or(catchAborts(), abi.Init()); err != nil {
		return runtime.Unusable(err)
	}
	started.done, started.gpu, started.runtime, started.backendErrors = true, gpu, runtime, libraryLog.take()
	hclog.Default().Info("loaded llama.cpp", "version", llama.Version(), "runtime", runtime.Origin, "system", llama.PrintSystemInfo())
	if wastesAVX2() {
		hclog.Default().Warn("this CPU has AVX2 and the runtime does not use it: expect a fraction of the speed")
	}
	return nil
}

func wastesAVX2() bool {
	kernels := cpuKernels(llama.PrintSystemInfo())
	return isa.AVX2.Runs() && kernels != "AVX2" && kernels != "AVX-512"
}
