package integration

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// ownRuntime is a user's copy of Debian's runtime, made of links.
type ownRuntime struct{ root, libraries string }

func copyRuntime(t *testing.T) ownRuntime {
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("other versions are made with a C compiler")
	}
	ggufFile(t) // This installs the runtime.
	installed, _ := filepath.Glob(inRepository(".cache", "data", "plugins", "ggml", "llama.cpp*-debian"))
	if len(installed) == 0 {
		t.Skip("this test copies Debian's runtime")
	}
	root := filepath.Join(t.TempDir(), "runtime")
	succeed(t, exec.Command("cp", "--recursive", "--symbolic-link", installed[0], root))
	libraries, _ := filepath.Glob(filepath.Join(root, "usr", "lib", "*-linux-gnu"))
	return ownRuntime{root, libraries[0]}
}

// remove takes a library away, and returns its path.
func (r ownRuntime) remove(t *testing.T, library string) string {
	path := filepath.Join(r.libraries, library)
	require.NoError(t, os.Remove(path))
	return path
}

// override replaces some of a library's functions with others, given in C.
func (r ownRuntime) override(t *testing.T, library, source string) ownRuntime {
	versions, _ := filepath.Glob(filepath.Join(r.libraries, library+".*"))
	cc := exec.Command("cc", "-shared", "-fPIC", "-o", r.remove(t, library), "-x", "c", "-", "-x", "none", "-Wl,--no-as-needed", versions[0])
	cc.Stdin = strings.NewReader(source)
	succeed(t, cc)
	return r
}

func tinyLlama(t *testing.T) string {
	return writeFile(t, filepath.Join(t.TempDir(), "tiny.gguf"), runRandomModel(t, "llama-dense"))
}

func modelOnRuntime(name, source, runtime string, options ...string) string {
	return fmt.Sprintf("model %q {\nsource = %q\ncontext = 512\noptions {\nthreads = 1\nruntime = %q\n%s\n}\n}\n",
		name, source, runtime, strings.Join(options, "\n"))
}

func TestARuntimeThatCannotWorkHarmsNoOtherModel(t *testing.T) {
	t.Parallel()
	damaged, noBackend, file := copyRuntime(t), copyRuntime(t), tinyLlama(t)
	whole := readFile(t, filepath.Join(damaged.libraries, "libllama.so"))
	writeFile(t, damaged.remove(t, "libllama.so"), whole[:len(whole)/2])
	backends, _ := filepath.Glob(filepath.Join(noBackend.libraries, "libggml-cpu*"))
	for _, backend := range backends {
		require.NoError(t, os.Remove(backend))
	}
	longer := copyRuntime(t).override(t, "libllama.so", `
		typedef struct { long words[30]; } params;
		params llama_context_default_params(void) { return (params){{0}}; }`)
	broken := []struct{ runtime, says string }{
		{damaged.root, `libllama.so is cut short\. Have runtime name a whole build`},
		{noBackend.root, `it has no CPU backend .*\. Have runtime name a whole build`},
		{longer.root, `does not fit this Tacho.* its llama_context_params has 240 bytes .*\. Have runtime name`},
	}
	hcl := "max_loaded = 1\n" + cpuModelBlock("healthy", file, "context = 128")
	for i, b := range broken {
		hcl += modelOnRuntime(fmt.Sprint(i), file, b.runtime)
	}
	s := serveConfig(t, hcl)
	ask := func(model string) apiReply {
		return s.post(t, "/completion", object{"model": model, "prompt": []int{3, 4}, "n_predict": 1})
	}
	require.Equal(t, http.StatusOK, ask("healthy").status)
	for i, b := range broken {
		a := ask(fmt.Sprint(i))
		require.Equal(t, http.StatusServiceUnavailable, a.status)
		require.Contains(t, a.last("error.message").Str, b.runtime)
		require.Regexp(t, b.says, a.last("error.message").Str)
		require.Equal(t, "healthy", s.loadedModels(t))
	}
	require.Equal(t, http.StatusOK, ask("healthy").status)
}

// firstRow is the log probabilities after a prompt.
func firstRow(t *testing.T, s *server, model string, prompt []int) logprobRow {
	a := s.ok(t, "/completion", object{"model": model, "prompt": prompt, "n_predict": 1, "n_probs": 20, "logit_bias": [][]int{{100, 100}}})
	row := rowOf(a.last("completion_probabilities.0"))
	require.Len(t, row, 20, a.text)
	return row
}

func TestAnotherGGMLCostsOnlyTheKernels(t *testing.T) {
	t.Parallel()
	if !strings.Contains(readFile(t, "/proc/cpuinfo"), " avx2") {
		t.Skip("the kernels need AVX2")
	}
	other := copyRuntime(t).override(t, "libggml-base.so", `
		void *ggml_new_tensor_1d(void *context, int type, long size);
		void *ggml_custom_4d(void *context) { return ggml_new_tensor_1d(context, 0, 1); }`)
	file, same := tinyLlama(t), copyRuntime(t).root
	s := serveConfig(t, modelOnRuntime("ours", file, same)+modelOnRuntime("stock", file, same, "stock_kernels = true")+
		modelOnRuntime("other", file, other.root))
	const warning = "Tacho's CPU kernels do not fit"
	prompt := ordinaryTokens(1, 20)
	stock := firstRow(t, s, "stock", prompt)
	require.NotEqual(t, stock, firstRow(t, s, "ours", prompt))
	require.NotContains(t, s.log(), warning)
	require.Equal(t, stock, firstRow(t, s, "other", prompt))
	s.await(t, `\[WARN\].*`+warning+`.*a custom operation is laid out differently`)

	doctor := tacho(t, "doctor")
	doctor.Env = append(doctor.Env, "TACHO_GGML_RUNTIME="+other.root)
	require.Contains(t, succeed(t, doctor), "kernels do not fit this runtime: a custom operation")
}

func TestAnotherBuildOfOneVersionBelievesNoCacheFile(t *testing.T) {
	t.Parallel()
	runtime, home, tiny := copyRuntime(t), newCacheHome(t, nil), &comparison{file: tinyLlama(t)}
	reused := func() int {
		tiny.serve(t, home, "context=512", "cache.disk=1GB", "options.runtime="+runtime.root)
		defer tiny.ours.stop()
		return tiny.ours.ok(t, "/completion", object{"prompt": ordinaryTokens(1, 300), "n_predict": 1}).count(t, "timings.cache_n")
	}
	require.Zero(t, reused())
	require.Positive(t, reused())
	runtime.override(t, "libllama.so", "int patched;")
	require.Zero(t, reused())
}

func TestAModelNewerThanTheRuntimeGetsTheWayToUpgrade(t *testing.T) {
	t.Parallel()
	whole := readFile(t, loadedGGUF(t, onGGML.serveSource(t, tinyFolder(t, "ggml"), "context=256")))
	newer := map[string]string{
		"unknown model architecture: 'later'":  strings.ReplaceAll(whole, "llama", "later"),
		"unknown pre-tokenizer type: 'smollx'": strings.Replace(whole, "\x00smollm", "\x00smollx", 1),
	}
	var hcl string
	for cause, content := range newer {
		hcl += cpuModelBlock(cause[8:11], writeFile(t, filepath.Join(t.TempDir(), "newer.gguf"), content), "context = 256")
	}
	s := serveConfig(t, hcl)
	for cause := range newer {
		message := s.post(t, chatRoute, say("Hi").with(object{"model": cause[8:11]})).last("error.message").Str
		require.Contains(t, message, cause)
		require.Regexp(t, `newer than llama.cpp \d.*cmake --build build --target mtmd.*set the option runtime.*docs/reference/runtime.md`, message)
	}
}
