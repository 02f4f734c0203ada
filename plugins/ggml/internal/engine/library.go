package engine

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/ebitengine/purego"
	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/utils"
	"golang.org/x/sys/cpu"

	"github.com/tacho/tacho/plugins/ggml/internal/libs"
	"github.com/tacho/tacho/sdk"
)

// startLibrary installs libllama if need be, and loads it into this process.
func startLibrary(ctx context.Context, r sdk.OpenRequest, setting string) error {
	runtime, err := libs.Find(ctx, r.Dir, setting, r.Progress)
	if err != nil {
		return err
	}
	if env := runtime.Relaunch(); env != nil {
		return &sdk.Relaunch{Env: env}
	}
	// OpenMP's threads spin for milliseconds at each barrier by default, which is ruinous when one of
	// them has lost its core to another program.
	if os.Getenv("GOMP_SPINCOUNT")+os.Getenv("OMP_WAIT_POLICY") == "" {
		_ = os.Setenv("GOMP_SPINCOUNT", "30000")
	}
	if err := runtime.Load(); err != nil {
		return err
	}
	llama.LogSet(logCallback())
	if err := llama.Init(); err != nil {
		return err
	}
	system := llama.PrintSystemInfo()
	hclog.Default().Info("loaded llama.cpp", "version", llama.Version(), "runtime", runtime.Origin, "system", system)
	if kernels := cpuKernels(system); cpu.X86.HasAVX2 && kernels != "AVX2" && kernels != "AVX-512" {
		hclog.Default().Warn("this CPU has AVX2 and the runtime does not use it: expect a fraction of the speed")
	}
	return nil
}

// libraryLog keeps libllama's last errors, which are all that a failed call tells. Its other output is
// thousands of lines for each load, and is dropped.
var libraryLog recentErrors

var logCallback = sync.OnceValue(func() uintptr { return purego.NewCallback(libraryLog.write) })

type recentErrors struct {
	mu    sync.Mutex
	lines []string
}

func (r *recentErrors) write(level llama.LogLevel, text *byte, _ uintptr) uintptr {
	if level != llama.LogLevelWarn && level != llama.LogLevelError {
		return 0
	}
	line := strings.TrimSpace(utils.BytePtrToString(text))
	hclog.Default().Debug(line)
	r.mu.Lock()
	defer r.mu.Unlock()
	if level == llama.LogLevelError {
		r.lines = append(r.lines[max(len(r.lines)-2, 0):], line)
	}
	return 0
}

// take returns the errors since the last call.
func (r *recentErrors) take() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	lines := slices.Compact(r.lines)
	r.lines = nil
	return strings.Join(lines, "; ")
}
