package integration

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// vulkanEngine leaves Vulkan only lavapipe, Mesa's software device.
func vulkanEngine(t *testing.T, env string) string {
	if os.Getenv("TACHO_GGML_RUNTIME") != "debian" {
		t.Skip("Mesa's software device is tested with Debian's runtime")
	}
	driver := t.TempDir()
	succeed(t, exec.Command(inRepository("plugins", "ggml", "internal", "testmodel", "testdata", "build-lavapipe.sh"), driver))
	return fmt.Sprintf("engine \"ggml\" {\n command = [%q]\n env = { VK_DRIVER_FILES = %q, %s }\n}\n",
		inRepository("bin", "tacho-engine-ggml"), driver, env)
}

func vulkanModel(name, file, devices string) string {
	return fmt.Sprintf("model %q {\n source = %q\n context = 256\n %s\n options { threads = 1 }\n}\n", name, file, devices)
}

func TestServingOnVulkan(t *testing.T) {
	t.Parallel()
	// These settings are those of testmodel.Vulkan, so the shaders that it has compiled are found in Mesa's cache.
	engine := vulkanEngine(t, `GGML_VK_VISIBLE_DEVICES = "0", GGML_VK_DISABLE_FUSION = "1"`)
	file := writeFile(t, filepath.Join(t.TempDir(), "tiny.gguf"), runRandomModel(t, "plain"))
	hcl := engine + cpuModelBlock("cpu", file, "context = 256") + vulkanModel("named", file, `devices = ["vulkan:0"]`) + vulkanModel("any", file, "")
	s := serveConfig(t, hcl)
	row := func(model string) logprobRow {
		a := s.ok(t, "/completion", object{
			"model": model, "prompt": ordinaryTokens(1, 40), "n_predict": 1, "n_probs": 100,
			"logit_bias": [][]int{{100, 100}}, // A token that is half a character would get no probabilities.
		})
		return rowOf(a.last("completion_probabilities.0"))
	}
	// The CPU's runtime is installed first, and must not stand in for Vulkan's.
	want := row("cpu")
	weights, err := os.Stat(file)
	require.NoError(t, err)
	for _, model := range []string{"named", "any"} {
		got := row(model)
		// Near ties may swap places at the end of the two lists.
		maps.DeleteFunc(got, func(id int64, _ float64) bool { return want[id] == 0 })
		require.Greater(t, len(got), 95)
		require.Less(t, got.distanceTo(want), architectureTolerance)
		s.await(t, `ready: .*model=`+model+` .*device="Vulkan0 \(llvmpipe [^,]*, \d+ bits\)\)"`)
		metric := func(name string) float64 { return s.metric(t, name+`{model="`+model+`"}`) }
		require.Greater(t, metric("tacho_model_vram_bytes"), float64(weights.Size())/2)
		require.Positive(t, metric("tacho_vram_total_bytes"))
	}

	config := writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), hcl)
	o := outcomeOf(t, tacho(t, "doctor", "--config", config), "", "TACHO_DATA_DIR="+inRepository(".cache", "data"))
	require.Regexp(t, `ok +ggml +llvmpipe .* is driven by Vulkan\n(.*\n)*ok +ggml +runs on Vulkan0 \(llvmpipe`, o.stdout)
	o = outcomeOf(t, tacho(t, "doctor", "--config", config), "", "TACHO_DATA_DIR="+t.TempDir())
	require.Regexp(t, `llama.cpp for Vulkan is not installed yet.*\n(.*\n)*ok +ggml +llvmpipe .* is driven by Vulkan`, o.stdout)
}

func TestDoctorNamesWhatTheVariableLeavesIdle(t *testing.T) {
	t.Parallel()
	for _, picks := range []string{"5", ""} {
		hcl := vulkanEngine(t, fmt.Sprintf("GGML_VK_VISIBLE_DEVICES = %q", picks)) + vulkanModel("any", modelFolder(t), "")
		config := writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), hcl)
		o := outcomeOf(t, tacho(t, "doctor", "--config", config), "", "TACHO_DATA_DIR="+t.TempDir())
		require.Regexp(t, `warn +ggml +llvmpipe .*GGML_VK_VISIBLE_DEVICES .* idle\n +Fix: Its number there is 0`, o.stdout)
		require.NotContains(t, o.stdout, "driven by")
	}
}

func TestAGPUThatCannotWorkDownloadsNothing(t *testing.T) {
	t.Parallel()
	data, hcl := t.TempDir(), vulkanEngine(t, "")
	causes := map[string]string{
		"vulkan": `(Vulkan finds no GPU|no Vulkan driver offers it|/dev/dri).*\. \w`, // A software device is none.
		"rocm":   `Debian's runtime has no ROCm backend. Leave runtime unset`,
	}
	for kind := range causes {
		hcl += vulkanModel(kind, modelFolder(t), `devices = ["`+kind+`:0"]`)
	}
	s := serveIn(t, data, hcl)
	for kind, cause := range causes {
		a := s.post(t, chatRoute, say("Hi").with(object{"model": kind}))
		require.Equal(t, http.StatusServiceUnavailable, a.status)
		require.Regexp(t, kind+":0 was asked for and cannot be used: .*"+cause, a.last("error.message").Str)
	}
	installed, _ := filepath.Glob(filepath.Join(data, "plugins", "ggml", "llama.cpp*"))
	require.Empty(t, installed)
}
