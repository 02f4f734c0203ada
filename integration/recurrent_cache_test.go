package integration

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestWindowsAndRecurrentStatesAreReused requires each reply to be bit-identical to one that is computed afresh.
func TestWindowsAndRecurrentStatesAreReused(t *testing.T) {
	t.Parallel()
	small := object{"num_hidden_layers": 2, "hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64}
	for name, keys := range map[string]object{
		"hybrid": {
			"architectures": []string{"Qwen3_5ForCausalLM"}, "model_type": "qwen3_5_text", "full_attention_interval": 2,
			"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 32, "linear_value_head_dim": 32,
		},
		"window": {"architectures": []string{"MistralForCausalLM"}, "model_type": "mistral", "sliding_window": 8},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			home, folder := newCacheHome(t, onEXL3), filepath.Join(t.TempDir(), "model")
			randomModel(t, folder, small.with(keys))
			serve := func(settings ...string) *server {
				cmd := tacho(t, onEXL3.args(folder, append(settings, "context=2048", "parallel=2", "cache.disk=1GB")...)...)
				cmd.Env = append(cmd.Env, "TACHO_DATA_DIR="+home.dir)
				return spawn(t, cmd).stopWithTest(t).listening(t).healthy(t)
			}
			s := serve()
			// A random model repeats itself, and sometimes fails to, if it has two tokens to choose from.
			bias := object{}
			for _, word := range []string{" jam", " tea"} {
				bias[s.ok(t, "/tokenize", object{"content": word}).last("tokens.0").Raw] = 50
			}
			chat := func(texts ...string) object {
				messages := []object{{"role": "system", "content": filler(70)}}
				for i, text := range texts {
					messages = append(messages, object{"role": []string{"user", "assistant"}[i%2], "content": text})
				}
				return object{"messages": messages, "max_tokens": 30, "temperature": 0, "logit_bias": bias, "logprobs": true, "explain": true}
			}
			ask := func(request object, mostComputed int) apiReply {
				t.Helper()
				got := s.ok(t, chatRoute, request)
				computed := got.count(t, "usage.prompt_tokens") - got.count(t, "usage.prompt_tokens_details.cached_tokens")
				require.LessOrEqual(t, computed, mostComputed)
				onEXL3.requireIdentical(t, s.ok(t, chatRoute, request.with(object{"cache_prompt": false, "cache_salt": "afresh", "max_draft": 0})), got)
				return got
			}

			turns := []string{"What is there?"}
			first := ask(chat(turns...), 2048)
			require.Greater(t, first.count(t, "usage.prompt_tokens"), 600, "it is longer than all the windows together")
			require.Positive(t, first.count(t, "timings.draft_n_accepted"))
			turns = append(turns, first.content(0), "And now?")
			ask(chat(turns...), 20)
			ask(chat(turns...), 16)
			ask(chat(slices.Concat(turns[:2], []string{"No, what was there before?"})...), 20)
			ask(chat("Another user asks."), 20)
			choices := s.ok(t, chatRoute, chat("What is there?").with(object{"n": 2}))
			require.Equal(t, []string{first.content(0), first.content(0)}, []string{choices.content(0), choices.content(1)})

			s.stop()
			s = serve("draft.ngram=false", "draft.source="+folder)
			restored := ask(chat("What is there?"), 20)
			require.Equal(t, "disk", restored.last("explain.tier").Str)
			onEXL3.requireIdentical(t, first, restored)
			require.Positive(t, restored.count(t, "timings.draft_n"))
			require.Equal(t, restored.count(t, "timings.draft_n"), restored.count(t, "timings.draft_n_accepted"), "the model agrees with itself")
		})
	}
}
