//go:build full

package integration

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/integration/internal/editor"
)

// suggested is the token limit of a greedy suggestion.
const suggested = 16

// greedyAt is llama.vim's request at a place in the file, with nothing left to chance or to a clock.
func greedyAt(lines []string, line, column int) object {
	text := lines[line][:min(editor.Indent(lines[line])+column, len(lines[line]))]
	return object(editor.Keystroke(lines[:line], text, lines[line+1:])).with(object{
		"samplers": []string{"top_k"}, "top_k": 1, "n_predict": suggested, "t_max_prompt_ms": -1, "t_max_predict_ms": -1, "response_fields": []string{},
	})
}

// llamaForInfill has the batch of llama-server's presets, from which its window follows.
func llamaForInfill(t *testing.T, file string) *server {
	return serveLlama(t, file, "-c", "4096", "-b", "1024", "-ub", "1024", "-fa", "off")
}

// requireSameSuggestion allows the replies to diverge only at a tie, and reports whether they are equal.
func requireSameSuggestion(t *testing.T, want, got apiReply) bool {
	t.Helper()
	theirs, ours := want.last("content").Str, got.last("content").Str
	if theirs == ours {
		return true
	}
	ids := got.last("completion_probabilities.#.id").Array()
	for i, token := range want.last("completion_probabilities").Array() {
		if i < len(ids) && ids[i].Raw != token.Get("id").Raw {
			rated := token.Get("top_logprobs.#(id==" + ids[i].Raw + ").logprob")
			require.True(t, rated.Exists() && token.Get("logprob").Num-rated.Num < 0.05, "%q, not %q", ours, theirs)
			return false
		}
	}
	// llama-server may reach its limit before it sees that the last line is too shallow.
	require.True(t, got.count(t, "tokens_predicted") >= suggested-2 && strings.HasPrefix(theirs, ours), "%q, not %q", ours, theirs)
	return false
}

// requireSameInfillSampler checks that many replies' first tokens are among those that llama-server's sampler allows.
func requireSameInfillSampler(t *testing.T, peer, s *server, request object) {
	t.Helper()
	request = request.with(object{"samplers": []string{"top_k", "top_p", "infill"}, "top_k": 40, "n_indent": 0, "n_predict": 1, "seed": 1})
	left := peer.ok(t, infillRoute, request.with(object{"n_probs": 40, "post_sampling_probs": true})).last("completion_probabilities.0.top_probs")
	var possible, drawn []string
	for _, text := range s.ok(t, infillRoute, request.with(object{"n_cmpl": 16})).last("#.content").Array() {
		drawn = append(drawn, text.Str)
	}
	for _, candidate := range left.Array() {
		if possible = append(possible, candidate.Get("token").Str); candidate.Get("prob").Num > 0.4 {
			require.Contains(t, drawn, candidate.Get("token").Str)
		}
	}
	require.Subset(t, possible, drawn)
}

// The weights are F32. In Q8_0 even llama-server's own settings change its text, and in F16 its products overflow.
func TestInfillAgreesWithLlamaServer(t *testing.T) {
	t.Parallel()
	half, file := onGranite.serveSource(t, onGranite.source(t)+":F16", "context=256"), filepath.Join(t.TempDir(), "F32.gguf")
	succeed(t, peerTool(t, "llama-quantize", loadedGGUF(t, half), file, "F32", "1"))
	half.stop()
	s, peer, lines := onGranite.serveSource(t, file, "context=4096", "parallel=8"), llamaForInfill(t, file), editor.Lines()
	extras := []map[string]any{{"filename": "a.py", "text": "def area(r):\n    return 3.14 * r * r\n"}, {"text": "END = '<|fim_middle|>'\n"}}
	requests := []object{greedyAt(lines, 5, 0).with(object{"input_prefix": "", "input_suffix": "s = '<|fim_prefix|><|end_of_text|>'"})}
	// llama-server is slow, so most have a short suffix, and the start of the one before.
	for i, line := range []int{2, 9, 22, 26, 31, 36, 40, 44, 48, 53, 57, 62, 66} {
		request := greedyAt(lines[:line+3], line, 3*(i%4))
		if i < 3 {
			request["input_extra"] = extras
		}
		requests = append(requests, request)
	}
	// These are longer than the window, at one end and at both.
	requests = append(requests, greedyAt(lines[:123], 120, 9).with(object{"n_indent": 0}), greedyAt(lines, 120, 4))
	equal := 0
	for i, request := range requests {
		rated := request.with(object{"n_probs": 5})
		want, got := peer.ok(t, infillRoute, rated), s.ok(t, infillRoute, rated)
		size := want.count(t, "tokens_evaluated")
		require.Equal(t, size, got.count(t, "tokens_evaluated"), "request %d", i)
		if requireSameSuggestion(t, want, got) {
			equal++
		} else {
			t.Logf("request %d: %q, not %q", i, got.last("content").Str, want.last("content").Str)
		}
		// Neither server reports its prompt's tokens, but each has only those in its cache.
		ids := editor.GranitePrompt(request, func(text any, control bool) []any {
			return peer.ok(t, "/tokenize", object{"content": text, "parse_special": control}).last("tokens").Value().([]any)
		})
		require.Len(t, ids, size)
		for _, either := range []*server{peer, s} {
			hit := either.ok(t, "/completion", object{"prompt": append(ids, 0), "n_predict": 0})
			require.Equal(t, size, hit.count(t, "timings.cache_n"), "request %d", i)
		}
		requireSameInfillSampler(t, peer, s, request)
	}
	t.Logf("%d of %d suggestions are equal", equal, len(requests))
	require.GreaterOrEqual(t, equal, len(requests)-2)
}

func TestEditorsRequests(t *testing.T) {
	onThese(t, func(t *testing.T, on *setup) {
		s, lines := on.serve(t, "context=2048"), editor.Lines()
		ring := []object{{"text": strings.Join(lines[190:200], "\n"), "filename": "a.py", "time": []int{1, 2}}}
		warm := s.ok(t, infillRoute, object{
			"id_slot": 0, "input_prefix": "", "input_suffix": "", "input_extra": ring, "prompt": "", "n_predict": 0, "temperature": 0, "model": "",
			"samplers": []string{}, "stream": false, "cache_prompt": true, "t_max_prompt_ms": 1, "t_max_predict_ms": 1, "response_fields": []string{""},
		})
		require.JSONEq(t, "{}", warm.text)

		typed := func(line int, text string) map[string]int64 {
			figures := map[string]int64{}
			request := object(editor.Keystroke(lines[:line], text, lines[130:135])).with(object{"input_extra": ring, "n_predict": 8})
			a := s.ok(t, infillRoute, request)
			require.Regexp(t, `"content":"`, a.text, "llama.vim looks for this")
			for key, value := range a.events[0].Map() {
				require.Contains(t, request["response_fields"], key)
				figures[key] = value.Int()
			}
			return figures
		}
		first := typed(120, "        k")
		require.Greater(t, first["tokens_cached"]-first["timings/prompt_n"], int64(50), "the warm-up's chunk was cached")
		require.InDelta(t, 768+60, first["timings/prompt_n"], 60, "the window")
		require.Less(t, typed(120, "        ke")["timings/prompt_n"], int64(120))
		require.Less(t, typed(121, "")["timings/prompt_n"], int64(140), "a new line leaves the window's start")

		several := s.ok(t, infillRoute, greedyAt(lines[:12], 9, 3).with(object{"n_cmpl": 3, "n_predict": 4}))
		require.Len(t, several.last("#.generation_settings").Array(), 3, "llama.vscode reads it")

		// Continue's request, whose file is too long, and holds the spelling of a control token.
		file := strings.Repeat("x = '<|fim_middle|>'\n", 3000)
		long := s.ok(t, completionsRoute, object{
			"prompt": file, "suffix": file, "max_tokens": 1024, "stop": []string{"\n"}, "stream": true, "stream_options": object{"include_usage": true},
		})
		require.InDelta(t, 960, long.count(t, promptTokens), 64)
		count := func(line string) int {
			return s.ok(t, infillRoute, object{"input_prefix": "", "prompt": line, "input_suffix": "", "n_predict": 0}).count(t, "tokens_evaluated")
		}
		require.Equal(t, 3, count(""))
		require.Greater(t, count("<|fim_middle|>"), 5)
	}, onGranite, &setup{name: "exl", engine: "exl", named: true, repo: onGranite.repo})
}

func TestUpstreamInfill(t *testing.T) {
	t.Parallel()
	direct, lines := onGranite.serve(t, "context=1024"), editor.Lines()
	request := greedyAt(lines[:25], 22, 3).with(object{"n_predict": 8, "input_extra": []object{{"text": "a = 1\n"}}, "cache_prompt": false})
	for _, upstream := range []*server{direct, llamaForInfill(t, loadedGGUF(t, direct))} {
		s := serveUpstream(t, object{"urls": []string{upstream.url}}, "")
		want := upstream.ok(t, infillRoute, request)
		require.NotEmpty(t, want.last("content").Str)
		got := s.ok(t, infillRoute, request)
		for _, path := range []string{"content", "stop_type", "tokens_evaluated", "tokens_predicted"} {
			require.Equal(t, want.last(path).Value(), got.last(path).Value(), path)
		}
		body := object{"prompt": "def add(a, b):\n", "suffix": "\nprint(add(1, 2))\n", "max_tokens": 2, "temperature": 0}
		require.Equal(t, direct.ok(t, completionsRoute, body).count(t, promptTokens), s.ok(t, completionsRoute, body).count(t, promptTokens))
		marked := object{"input_prefix": "", "prompt": "<|fim_middle|>", "input_suffix": "", "n_predict": 1}
		require.Greater(t, s.ok(t, infillRoute, marked).count(t, "tokens_evaluated"), 5)
	}
	s := serveUpstream(t, object{"urls": []string{serveLlama(t, ggufFile(t), "-c", "256").url}}, "")
	refused := s.post(t, infillRoute, request)
	require.Equal(t, http.StatusBadRequest, refused.status, refused.text)
	require.Regexp(t, "(?i)infill|fill-in-the-middle", refused.text)
}
