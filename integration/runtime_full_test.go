//go:build full

package integration

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestANewerLlamaCppServesAsTheUsersOwnRuntime has what needs two versions in one server.
// make test-runtime runs the other tests of images, adapters, encoders and caches on the newer one.
func TestANewerLlamaCppServesAsTheUsersOwnRuntime(t *testing.T) {
	t.Parallel()
	built := inRepository(".cache", "own-runtime")
	succeed(t, exec.Command(inRepository("integration", "build-runtime.sh"), built))
	own, debian := filepath.Join(built, "lib"), copyRuntime(t)
	newer := writeFile(t, filepath.Join(t.TempDir(), "newer.gguf"), runRandomModel(t, "domynedge-dense"))

	// This one has the newer libllama and libggml, and names Debian's libggml-base as its own.
	mixed := copyRuntime(t)
	succeed(t, exec.Command("cp", "--archive", "--remove-destination", own+"/.", mixed.libraries))
	require.NoError(t, os.Symlink(filepath.Join(debian.libraries, "libggml-base.so"), mixed.remove(t, "libggml-base.so")))

	// With a data folder of its own, the newer library converts the model too.
	s := serveIn(t, t.TempDir(), modelOnRuntime("own", modelFolder(t), own)+modelOnRuntime("debian", ggufFile(t), debian.root)+
		modelOnRuntime("newer", newer, own)+modelOnRuntime("newer-stock", newer, own, "stock_kernels = true")+
		modelOnRuntime("newer-on-debian", newer, debian.root)+modelOnRuntime("mixed", newer, mixed.root))
	ask := func(model string) apiReply {
		return s.post(t, chatRoute, say("What is the capital of France?").with(object{
			"model": model, "max_tokens": 1, "temperature": 0, "logprobs": true, "top_logprobs": 1,
		}))
	}
	const token = "choices.0.logprobs.content.0."
	got := ask("own")
	require.Equal(t, http.StatusOK, got.status, got.text)
	s.await(t, `loaded llama.cpp.* version=1\.0\.0`)
	want := ask("debian")
	require.Equal(t, want.last(token+"token").Str, got.last(token+"token").Str)
	require.InDelta(t, want.last(token+"logprob").Num, got.last(token+"logprob").Num, 0.1)

	// The later prompts share cells with the first, or lie behind another's.
	first := ordinaryTokens(1, 300)
	for _, prompt := range [][]int{first, ordinaryTokens(2, 40), slices.Concat(first, ordinaryTokens(3, 9))} {
		ours, stock := firstRow(t, s, "newer", prompt), firstRow(t, s, "newer-stock", prompt)
		for id := range ours {
			if logprob, both := stock[id]; both {
				require.InDelta(t, logprob, ours[id], 0.02)
			} else {
				delete(ours, id)
			}
		}
		require.Greater(t, len(ours), 15)
	}
	require.NotContains(t, s.log(), "kernels do not fit")

	if !strings.Contains(s.log(), "version=0.7.0") {
		t.Log("Debian has moved on from 0.7.0, so it may know the architecture, and mix with this build")
		return
	}
	require.Regexp(t, `newer than llama.cpp 0.7.0 .*'domynedge'.*set the option runtime`, ask("newer-on-debian").last("error.message").Str)
	require.Contains(t, ask("mixed").last("error.message").Str, "libggml.so does not use the libggml-base.so beside it")
}
