package integration

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func peerTool(t *testing.T, name string, args ...string) *exec.Cmd {
	path := inRepository(".cache", "peer", "bin", name)
	if _, err := os.Stat(path); err != nil {
		t.Skip("this needs llama.cpp's tools, which `make peer` installs on Debian")
	}
	return exec.Command(path, args...)
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func serveLlama(t *testing.T, file string, flags ...string) *server {
	port := freePort(t)
	peer := spawn(t, peerTool(t, "llama-server", append([]string{"-m", file, "--port", port, "-t", "1", "-np", "1"}, flags...)...)).stopWithTest(t)
	peer.url = "http://127.0.0.1:" + port
	return peer.healthy(t)
}

func TestAgreesWithLlamaServer(t *testing.T) { onEachExactly(t, testAgreesWithLlamaServer) }

func testAgreesWithLlamaServer(t *testing.T, on *setup) {
	peer, ours := serveLlama(t, loadedGGUF(t, onF16.shared(t)), "-c", "1024"), on.shared(t)
	both := func(route string, body object) (apiReply, apiReply) {
		return peer.ok(t, route, body), ours.ok(t, route, body)
	}
	same := func(route string, body object, paths ...string) {
		want, got := both(route, body)
		for _, path := range paths {
			require.True(t, want.last(path).Exists(), "%s in %s", path, want.text)
			require.Equal(t, want.last(path).Value(), got.last(path).Value(), "%s %s", route, path)
		}
	}

	agreed := 0
	for _, text := range []string{"Why is the sky blue?", "Write a Python function that adds two numbers.", "Übersetze  «鬱蒼» 🦩\n\t12345"} {
		body := object{"messages": user(text), "max_tokens": 20, "temperature": 0, "ignore_eos": true, "logprobs": true, "top_logprobs": 5}
		want, got := both(chatRoute, body)
		require.Equal(t, want.count(t, promptTokens), got.count(t, promptTokens))
		// llama-server leaves tokens that hold half a character out of its logprobs,
		// and random weights say something else.
		if !strings.Contains(text, "🦩") && !on.random {
			agreed += requireSameGreedy(t, want, got)
		}
		same("/apply-template", body, "prompt")
		for _, options := range []object{{}, {"with_pieces": true}, {"parse_special": false}, {"add_special": true}} {
			same("/tokenize", options.with(object{"content": text + "<|im_end|>"}), "tokens")
		}
	}
	require.True(t, on.random || agreed > 20, "%d tokens agree", agreed)
	same("/detokenize", object{"tokens": []int{1, 500, 2000, 2}}, "content")

	counting := object{"prompt": []any{"1, 2, 3, 4,", 216, "5,"}, "n_predict": 9, "temperature": 0, "return_tokens": true, "cache_prompt": false}
	stop := "7"
	if on.random {
		// Random weights cannot count, so both servers are made to say the same.
		counting, stop = counting.with(repetitive(t, ours)), "m jam ja"
	}
	fields := []string{"content", "tokens", "stop", "stop_type", "stopping_word", "tokens_predicted", "tokens_evaluated",
		"tokens_cached", "truncated", "has_new_line", "timings.prompt_n", "timings.cache_n", "timings.predicted_n"}
	same("/completion", counting, fields...)
	same("/completion", counting.with(object{"stream": true}), fields...)
	same("/completion", counting.with(object{"stop": []string{stop}}), "content", "stop_type", "stopping_word", "tokens_predicted")
	same("/completion", counting.with(object{"prompt": []string{"1, 2, 3,", "5, 6, 7,"}}), "#.index", "#.tokens_evaluated")
	for _, path := range []string{"default_generation_settings.n_ctx", "bos_token", "eos_token", "chat_template"} {
		require.Equal(t, peer.get(t, "/props").last(path).Value(), ours.get(t, "/props").last(path).Value())
	}
}

func TestSplitGGUF(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	succeed(t, peerTool(t, "llama-gguf-split", "--split-max-tensors", "100", ggufFile(t), filepath.Join(folder, "part")))
	s := spawn(t, tacho(t, "serve", folder, "--set", "options.threads=1", "--set", "context=512")).stopWithTest(t).listening(t)
	body := object{"prompt": "1, 2, 3, 4,", "max_tokens": 6, "temperature": 0}
	require.Equal(t, onGGML.shared(t).ok(t, completionsRoute, body).content(0), s.ok(t, completionsRoute, body.with(object{"model": "any name"})).content(0))
	s.await(t, `curl http://127.0.0.1:\d+/v1/chat/completions`)
}
