package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPreparedConfigStartsWithoutTheHub(t *testing.T) {
	t.Parallel()
	files := map[string]string{}
	paths, _ := filepath.Glob(filepath.Join(tinyFolder(t, "ggml"), "*"))
	for _, path := range paths {
		files[filepath.Base(path)] = readFile(t, path)
	}
	h, data := newFakeHub(t, map[string]map[string]string{"main": files, "draft": files}), t.TempDir()
	ggufFile(t) // The runtime is installed by now.
	runtimes, _ := filepath.Glob(inRepository(".cache", "data", "plugins", "ggml", "llama.cpp-*"))
	require.NoError(t, os.MkdirAll(data+"/plugins/ggml", 0o700))
	for _, folder := range runtimes {
		require.NoError(t, os.Symlink(folder, filepath.Join(data, "plugins", "ggml", filepath.Base(folder))))
	}
	// The GPU and the memory budget are for the machine that will serve, so pulling ignores them.
	config := writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), `
		model "absent" { source = "org/repo@absent" }
		model "drafted" {
			source  = "org/repo"
			context = 256
			draft { source = "org/repo@draft:Q4_0" }
		}
		model "gpu" {
			source  = "org/repo:F16"
			devices = ["cuda:99"]
			options { gpu_layers = 2 }
		}`)
	pull := func(args ...string) outcome {
		return outcomeOf(t, h.tacho(t, append([]string{"pull"}, args...)...), "",
			"TACHO_DATA_DIR="+data, "TACHO_CONFIG="+config, "TACHO_LISTEN=0.0.0.0:8080", "TACHO_MEMORY__RAM=1MB")
	}
	conversions := func() []string {
		found, _ := filepath.Glob(data + "/plugins/ggml/models/*.gguf")
		return found
	}

	o := pull()
	require.Equal(t, 1, o.code)
	require.Regexp(t, `model "absent": .*404`, o.stderr)
	require.Regexp(t, "^drafted\t/.*\ngpu\t/.*\n$", o.stdout)
	weights, _ := filepath.Glob(h.home + "/hub/*/snapshots/*/*.safetensors")
	require.Len(t, weights, 2, "the model and its draft")
	require.Empty(t, conversions())

	o = pull("--prepare")
	require.Regexp(t, "^drafted\t/.*\ngpu\t/.*\n$", o.stdout, o.stderr)
	require.Regexp(t, `prepared on the CPU.* model=gpu .*cuda:99`, o.stderr)
	require.Len(t, conversions(), 3)
	o = pull("--prepare", "org/repo:Q5_0")
	require.Zero(t, o.code, o)
	require.DirExists(t, strings.TrimSpace(o.stdout))
	require.Len(t, conversions(), 4)

	// What is cached can be prepared with no network.
	o = outcomeOf(t, h.tacho(t, "pull", "--prepare", "org/repo:Q4_1"), "", "TACHO_DATA_DIR="+data, "HF_HUB_OFFLINE=1")
	require.Zero(t, o.code, o)
	require.Contains(t, o.stderr, "nothing is downloaded or updated")
	require.Len(t, conversions(), 5)
	o = outcomeOf(t, h.tacho(t, "pull", "--config", config), "", "TACHO_DATA_DIR="+data, "HF_HUB_OFFLINE=1")
	require.Regexp(t, "^drafted\t/.*\ngpu\t/.*\n$", o.stdout, o.stderr)
	require.Regexp(t, `model "absent": .*not in the cache`, o.stderr)

	gone := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Error("a request for", r.URL) }))
	defer gone.Close()
	cmd := h.tacho(t, "serve", "--config", config)
	cmd.Env = append(cmd.Env, "TACHO_DATA_DIR="+data, "HF_ENDPOINT="+gone.URL)
	s := spawn(t, cmd).stopWithTest(t).listening(t)
	s.ok(t, completionsRoute, object{"model": "drafted", "prompt": "a", "max_tokens": 2})
	s.await(t, "ready: ")
	require.NotRegexp(t, "converting|installing|downloading", s.log())
}

func TestPullingARuntime(t *testing.T) {
	t.Parallel()
	ggufFile(t) // The runtime is installed by now.
	t.Run("debian", func(t *testing.T) {
		if os.Getenv("TACHO_GGML_RUNTIME") != "debian" {
			t.Skip("this test needs Debian's runtime")
		}
		require.Regexp(t, fmt.Sprintf(`^%s/llama.cpp-.*debian\n$`, inRepository(".cache", "data", "plugins", "ggml")), succeed(t, tacho(t, "pull", "--runtime", "cpu")))
		require.Regexp(t, `^the debian runtime has no build "cuda" .*vulkan, cpu\n$`, failure(t, "pull", "--runtime", "cuda"))
	})
	config := writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), "model_defaults {\noptions { runtime = \"debian\" }\n}")
	o := outcomeOf(t, tacho(t, "pull", "--runtime", "none", "--config", config), "", "TACHO_GGML_RUNTIME=prebuilt")
	require.Contains(t, o.stderr, "the debian runtime has no build", "it is the one that the config's models will look for")
	require.Contains(t, failure(t, "pull", "--runtime", "cpu", "org/repo"), "a command of its own")
	require.Contains(t, failure(t, "pull"), "name a SOURCE")
}
