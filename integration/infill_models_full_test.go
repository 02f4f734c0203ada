//go:build full

package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/integration/internal/editor"
)

// tinyCoder is a random model with fill-in-the-middle tokens, whose tokenizer puts a space before each text.
func tinyCoder(t *testing.T, keys object) string {
	folder := filepath.Join(t.TempDir(), "model")
	randomModel(t, folder, keys.with(object{
		"vocab_size": 600, "num_hidden_layers": 2, "hidden_size": 128, "intermediate_size": 128,
		"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64,
	}), "-plain", "F16")
	tokenizer := tinyTokenizer(t, "llama2")
	added := tokenizer["added_tokens"].([]any)
	for i, spelling := range []string{"<fim_prefix>", "<fim_suffix>", "<fim_middle>"} {
		added[3+i].(map[string]any)["content"] = spelling
	}
	return withTokenizer(t, folder, map[string]any{"tokenizer.json": tokenizer})
}

func TestTypingOnWindowsAndRecurrentStates(t *testing.T) {
	t.Parallel()
	file := strings.Join(editor.Lines(), "\n")
	for name, keys := range map[string]object{
		"hybrid": {
			"architectures": []string{"Qwen3_5ForCausalLM"}, "model_type": "qwen3_5_text", "full_attention_interval": 2,
			"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 32, "linear_value_head_dim": 32,
		},
		"window": {
			"architectures": []string{"Gemma3ForCausalLM"}, "model_type": "gemma3_text", "hidden_act": nil,
			"sliding_window": 32, "sliding_window_pattern": 2, "query_pre_attn_scalar": 64,
		},
	} {
		folder := tinyCoder(t, keys)
		for _, engine := range []string{"ggml", "exl"} {
			t.Run(name+" on "+engine, func(t *testing.T) {
				s := (&setup{engine: engine, named: engine == "exl"}).serveSource(t, folder, "context=2048")
				at := func(from int, line string) object {
					return object{
						"input_extra": []object{{"text": file[:300]}}, "input_prefix": file[from : from+300], "prompt": line, "input_suffix": "\nx = 1\n",
						"n_predict": 4, "temperature": 0, "ignore_eos": true, "n_probs": 1,
					}
				}
				requests := []object{at(400, ""), at(400, "  r"), at(400, "  return"), at(400, " "), at(1000, ""), at(2000, "")}
				var replies []apiReply
				for _, request := range requests {
					replies = append(replies, s.ok(t, infillRoute, request))
				}
				for i, request := range requests {
					const rated = "completion_probabilities"
					require.Equal(t, s.ok(t, infillRoute, request.with(object{"cache_prompt": false})).last(rated).Raw, replies[i].last(rated).Raw, i)
				}
				for _, typed := range replies[1:4] {
					require.Less(t, typed.count(t, "timings.prompt_n"), 64)
				}
				require.Greater(t, replies[5].count(t, "timings.cache_n"), 150, "a moved cursor leaves the other files cached")
				require.True(t, s.get(t, "/v1/models").last("data.0.abilities.infill").Bool())

				bare := s.ok(t, infillRoute, object{"input_prefix": "", "prompt": "\n", "input_suffix": "\n", "n_predict": 0})
				require.Equal(t, 6, bare.count(t, "tokens_evaluated"), "BOS, three marks and two line breaks, with no space before either")
			})
		}
	}
}
