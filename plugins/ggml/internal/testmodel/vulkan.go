package testmodel

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/loader"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/hardware"
	"github.com/tacho/tacho/plugins/ggml/internal/libs"
	"github.com/tacho/tacho/plugins/ggml/internal/libs/libstest"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
)

// Vulkan adds the device vulkan:0 to the process: ggml's Vulkan backend on lavapipe, Mesa's software device.
//
// Each shader takes seconds to compile until Mesa has it in its cache, and each type and size of batch has its own.
// So keep to [Llama] and [Experts] with 16 experts, and to batches of 1 or of 9 to 64 tokens.
func Vulkan(t testing.TB) {
	t.Helper()
	if libstest.Runtime().Origin != libs.Debian {
		t.Skip("Mesa's software device is tested with Debian's runtime")
	}
	require.NoError(t, loadVulkan())
	require.NotZero(t, llama.GGMLBackendDeviceByName("Vulkan0"))
}

// WriteLlama writes [Llama], so that a server's test needs no shaders but those of the unit tests.
func WriteLlama(w io.Writer) error {
	b := transformer("llama")
	return gguf.Write(w, b.meta, b.tensors)
}

// buildDriver returns the folder of the driver in testdata/lavapipe.c.
func buildDriver() (string, error) {
	cache, err := libstest.CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "lavapipe")
	if output, err := exec.CommandContext(context.Background(), script("build-lavapipe.sh"), dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("install gcc and mesa-vulkan-drivers, as .ci/run does: %w: %s", err, output)
	}
	return dir, nil
}

var loadVulkan = sync.OnceValue(func() error {
	driver, err := buildDriver()
	if err != nil {
		return err
	}
	for name, value := range map[string]string{
		"VK_DRIVER_FILES":         driver,
		"GGML_VK_VISIBLE_DEVICES": "0", // ggml takes a software device only by its number.
		"GGML_VK_DISABLE_FUSION":  "1", // The fused shaders are the slowest to compile.
	} {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	dir, err := libstest.EngineDir()
	if err != nil {
		return err
	}
	machine := hardware.This()
	machine.VulkanVisible = []int{0}
	runtime, err := libs.Find(context.Background(), dir, libs.Debian, libs.GPU{Machine: machine, Named: libs.Vulkan, Required: true}, func(string) {})
	if err != nil {
		return err
	}
	ggml, err := purego.Dlopen(loader.GetLibraryFilename(llama.LibPath(), "ggml"), purego.RTLD_NOW)
	if err != nil {
		return err
	}
	var load func(path string) uintptr
	purego.RegisterLibFunc(&load, ggml, "ggml_backend_load")
	load(filepath.Join(runtime.Dir, "libggml-vulkan.so"))
	return nil
})
