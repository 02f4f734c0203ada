//go:build full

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

func TestUpstreamConformsInFrontOfTacho(t *testing.T) {
	requireUpstreamConforms(t, onGGML.serve(t, "context=256").url)
}

func ollamaProgram(t *testing.T) string {
	if path, err := exec.LookPath("ollama"); err == nil {
		return path
	}
	folder := inRepository(".cache", "tools", "ollama")
	path := filepath.Join(folder, "bin", "ollama")
	if _, err := os.Stat(path); err == nil {
		return path
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		t.Skip("this needs ollama on PATH, or micromamba to install it")
	}
	succeed(t, exec.Command("micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", "ollama=0.24.0=cpu*"))
	return path
}

func TestUpstreamOllama(t *testing.T) {
	program, home, host := ollamaProgram(t), t.TempDir(), "127.0.0.1:"+freePort(t)
	ollama := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Env = append(os.Environ(), "HOME="+home, "OLLAMA_MODELS="+filepath.Join(home, "models"), "OLLAMA_HOST="+host,
			"OLLAMA_NO_CLOUD=1", "OLLAMA_CONTEXT_LENGTH=256")
		return cmd
	}
	spawn(t, ollama("serve")).stopWithTest(t).await(t, "Listening on")
	modelfile := writeFile(t, filepath.Join(home, "Modelfile"), fmt.Sprintf("FROM %s\nPARAMETER num_thread 1\n", ggufFile(t)))
	succeed(t, ollama("create", "small", "-f", modelfile))

	tap := newUpstreamTap(t, "http://"+host)
	s := serveUpstream(t, object{"urls": []string{tap.url}}, "")
	throughEachAPI(t, s, func(ours apiReply, _ string) {
		theirs, timings := tap.take(), ours.last("timings")
		require.Equal(t, theirs.count(t, "prompt_eval_count"), ours.count(t, "timings.prompt_n")+int(timings.Get("cache_n").Int()))
		require.Equal(t, theirs.count(t, "eval_count"), ours.count(t, "timings.predicted_n"))
		require.InDelta(t, theirs.last("prompt_eval_duration").Num/1e6, timings.Get("prompt_ms").Num, 0.002)
		require.InDelta(t, theirs.last("eval_duration").Num/1e6, timings.Get("predicted_ms").Num, 0.002)
		require.GreaterOrEqual(t, timings.Get("queue_ms").Num, theirs.last("load_duration").Num/1e6)
		require.Equal(t, theirs.last("prompt_eval_cached_count").Exists(), timings.Get("prompt_per_second").Exists())
		require.False(t, timings.Get("source").Exists())
	})
	s.await(t, `device="ollama at`)

	// By default Ollama would drop the first message, and cut the prompt.
	history := append(user(filler(40)), object{"role": "assistant", "content": "Yes."}, user("Hi")[0])
	for route, body := range map[string]object{chatRoute: {"messages": history}, completionsRoute: {"prompt": filler(40)}} {
		refused := s.post(t, route, body.with(object{"stream": true, "max_tokens": 1}))
		require.Equal(t, http.StatusBadRequest, refused.status, refused.text)
		require.Equal(t, "context_length_exceeded", refused.last("error.code").Str)
	}
	// Agents ask for thinking, which this model cannot do.
	s.ok(t, messagesRoute, object{"messages": user("Hi"), "max_tokens": 1, "thinking": object{"type": "enabled", "budget_tokens": 1024}})
	shaped := s.ok(t, chatRoute, object{"messages": user("Hi"), "max_tokens": 9, "logprobs": true, "top_logprobs": 2,
		"response_format": object{"type": "json_schema", "json_schema": object{"name": "n", "schema": object{"enum": []string{"zx"}}}}})
	require.JSONEq(t, `"zx"`, shaped.content(0))
	require.Equal(t, 2, shaped.count(t, "choices.0.logprobs.content.0.top_logprobs.#"))
	require.Equal(t, "[576,576]", s.ok(t, "/v1/embeddings", object{"input": []string{"a", "b"}}).last("data.#.embedding.#").Raw)
}
