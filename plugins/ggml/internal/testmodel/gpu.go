package testmodel

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"
)

// GPU inspects the two fake devices of testdata/gpu.c.
type GPU struct {
	Used func(device int32) int64
	// Graphs counts the graphs that a device has computed, and Pending those that nobody has waited for.
	Graphs  func(device int32) int32
	Pending func() int32
}

var (
	gpu     GPU
	loadGPU sync.Once
)

// GPUs adds the devices cuda:0 and cuda:1 to the process, and gives them that many bytes until the test ends.
func GPUs(t *testing.T, first, second int64) GPU {
	if _, err := exec.LookPath("cc"); err != nil || runtime.GOOS != "linux" {
		t.Skip("the test devices need Linux and a C compiler")
	}
	t.Setenv("TEST_GPU_MB", fmt.Sprintf("%f,%f", float64(first)/(1<<20), float64(second)/(1<<20)))
	loadGPU.Do(func() {
		dir := t.TempDir()
		output, err := exec.CommandContext(t.Context(), script("build-gpu.sh"), llama.LibPath(), dir, "-Wl,-rpath,"+dir).CombinedOutput()
		require.NoError(t, err, "%s", output)
		library, err := purego.Dlopen(filepath.Join(dir, "libggml-cuda.so"), purego.RTLD_NOW)
		require.NoError(t, err)
		require.NoError(t, llama.GGMLBackendLoadAllFromPath(dir))
		purego.RegisterLibFunc(&gpu.Used, library, "test_gpu_used")
		purego.RegisterLibFunc(&gpu.Graphs, library, "test_gpu_graphs")
		purego.RegisterLibFunc(&gpu.Pending, library, "test_gpu_pending")
	})
	require.NotNil(t, gpu.Pending, "the test devices failed to load")
	return gpu
}

func script(name string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "testdata", name)
}
