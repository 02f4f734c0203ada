package integration

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// runtimeWithTestGPU copies Debian's runtime, and adds a stand-in for the CUDA backend where the real one would go.
// The driver that it links to is in a folder apart, as in a container.
func runtimeWithTestGPU(t *testing.T) (runtime, driver string) {
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("the test devices need a C compiler")
	}
	serveConfig(t, cpuModelBlock("m", modelFolder(t), "context = 256")).ok(t, chatRoute, say("Hi").with(object{"max_tokens": 1}))
	installed, _ := filepath.Glob(inRepository(".cache", "data", "plugins", "ggml", "llama.cpp*-debian"))
	if len(installed) != 1 {
		t.Skip("this test copies Debian's runtime")
	}
	runtime, driver = filepath.Join(t.TempDir(), "runtime"), t.TempDir()
	require.NoError(t, exec.Command("cp", "-a", installed[0], runtime).Run())
	libraries, _ := filepath.Glob(filepath.Join(runtime, "usr", "lib", "*-linux-gnu"))
	succeed(t, exec.Command(inRepository("plugins", "ggml", "internal", "testmodel", "testdata", "build-gpu.sh"), libraries[0], driver))
	require.NoError(t, os.Rename(filepath.Join(driver, "libggml-cuda.so"), filepath.Join(libraries[0], "libggml-cuda.so")))
	return runtime, driver
}

func TestGGMLOnATestGPU(t *testing.T) {
	t.Parallel()
	runtime, driver := runtimeWithTestGPU(t)
	// serve has the model "gpu", which names a device, and "any", which does not.
	serve := func(t *testing.T, env string) *server {
		hcl := fmt.Sprintf("engine \"ggml\" {\n command = [%q]\n env = { LD_LIBRARY_PATH = %q, %s }\n}\n",
			inRepository("bin", "tacho-engine-ggml"), driver, env)
		for name, devices := range map[string]string{"gpu": `devices = ["cuda:0"]`, "any": ""} {
			hcl += fmt.Sprintf("model %q {\n source = %q\n context = 256\n %s\n options {\n threads = 1\n runtime = %q\n}\n}\n",
				name, modelFolder(t), devices, runtime)
		}
		return serveConfig(t, hcl)
	}
	ask := func(model string) object { return say("Hi").with(object{"model": model, "max_tokens": 2}) }
	refused := func(t *testing.T, s *server, cause string) {
		a := s.post(t, chatRoute, ask("gpu"))
		require.Equal(t, http.StatusServiceUnavailable, a.status)
		require.Regexp(t, cause, a.last("error.message").Str)
	}

	t.Run("reports its memory, and outlives its device", func(t *testing.T) {
		fault := filepath.Join(t.TempDir(), "fault")
		s := serve(t, fmt.Sprintf(`TEST_GPU_MB = "2000,0", TEST_GPU_FAULT = %q`, fault))
		s.ok(t, chatRoute, ask("gpu"))
		vram := number(t, s.await(t, `ready: .*device="CUDA0 \(test device\)".* ram_mb=\d+ vram_mb=(\d+)`))
		megabytes := func(name string) float64 { return s.metric(t, name+`{model="gpu"}`) / (1 << 20) }
		require.Greater(t, vram, 130.0)
		require.InDelta(t, vram, megabytes("tacho_model_vram_bytes"), 1)
		require.InDelta(t, 2000-vram, megabytes("tacho_vram_free_bytes"), 2)
		require.EqualValues(t, 2000, megabytes("tacho_vram_total_bytes"))
		require.Positive(t, megabytes("tacho_model_ram_bytes"))

		stream := s.open(t, chatRoute, ask("gpu").with(object{"max_tokens": 200}).with(endlessReply))
		stream.skipTo(t, "content")
		writeFile(t, fault, "")
		const cause = "CUDA error: unspecified launch failure"
		require.Contains(t, stream.rest(t).last("error.message").Str, cause)
		s.await(t, `the engine cannot go on.*`+cause)
		s.await(t, `the model failed to load.*`+cause)
		refused(t, s, cause)
		require.NoError(t, os.Remove(fault))
		s.until(t, "it answers again", func() bool { return s.post(t, chatRoute, ask("gpu")).status == http.StatusOK })
	})
	for name, c := range map[string]struct{ env, cause string }{
		"a full device": {`TEST_GPU_MB = "100,0"`, `not one layer fits .* 100 MB are free`},
		"an old driver": {
			`TEST_DRIVER = "11040", TEST_GPU_BROKEN = "CUDA driver version is insufficient"`,
			`driver version is insufficient; the NVIDIA driver supports CUDA 11\.4`,
		},
		"no card": {`TEST_DRIVER = "-100", TEST_GPU_BROKEN = "no device"`, `does not start: no CUDA-capable device is detected`},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, c.env)
			refused(t, s, c.cause)
			s.ok(t, chatRoute, ask("any"))
			s.await(t, `\[WARN\].*runs on the CPU.*`+c.cause)
			s.await(t, `ready: .*device="CPU.* vram_mb=0`)
			require.NotContains(t, s.get(t, "/metrics").text, "tacho_vram_free_bytes")
		})
	}
	t.Run("a library that is missing", func(t *testing.T) {
		if exec.Command("sh", "-c", "/sbin/ldconfig -p | grep libcuda.so.1").Run() == nil {
			t.Skip("the machine's own driver would be found")
		}
		require.NoError(t, os.Remove(filepath.Join(driver, "libcuda.so.1")))
		refused(t, serve(t, ""), `cuda:0 was asked for and cannot be used: libggml-cuda.so: .*libcuda.so.1: cannot open`)
	})
}
