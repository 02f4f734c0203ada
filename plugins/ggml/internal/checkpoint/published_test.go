package checkpoint_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/sdk"
)

// These configs have the sizes of published models. Like the published files, they omit some keys or set them to null.
func TestModelsOfRealSizesArePlanned(t *testing.T) {
	list := func(times int, items ...string) string {
		return "[" + strings.Join(slices.Repeat(items, times), ", ") + "]"
	}
	windows := func(times, sliding int) string {
		return list(times, append(slices.Repeat([]string{`"sliding_attention"`}, sliding), `"full_attention"`)...)
	}
	gemma4 := func(keys string) string {
		return `"model_type": "gemma4", "text_config": {"head_dim": 256, "global_head_dim": 512, "final_logit_softcapping": 30.0,
			"rope_parameters": {"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
			"sliding_attention": {"rope_type": "default", "rope_theta": 1e4}}, ` + keys + `}`
	}
	const largeGemma4 = `"max_position_embeddings": 262144, "hidden_size_per_layer_input": 0, "attention_k_eq_v": true,
		"use_bidirectional_attention": "vision", "sliding_window": 1024, `
	const qwenRope = `"max_position_embeddings": 262144, "mlp_only_layers": [], "rope_parameters": {"rope_type": "default",
		"rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_interleaved": true, "mrope_section": [11, 11, 10]}`
	longRope := fmt.Sprintf(`"model_type": "phi3", "max_position_embeddings": 131072, "original_max_position_embeddings": 4096,
		"sliding_window": 262144, "rope_scaling": {"type": "longrope", "short_factor": %s, "long_factor": %s}`, list(48, "1"), list(48, "9.5"))

	for name, c := range map[string]struct {
		arch    string
		context int
		// billions counts the parameters of the language model, and of an MTP head that config.json names.
		billions float64
		config   string
	}{
		"Qwen3.5-27B": {"qwen35", 262144, 26.9, `"model_type": "qwen3_5", "text_config": {"hidden_size": 5120, "intermediate_size": 17408,
			"num_hidden_layers": 64, "num_attention_heads": 24, "linear_num_value_heads": 48, ` + qwenRope + `}`},
		"Qwen3.5-35B-A3B": {"qwen35moe", 262144, 34.7, `"model_type": "qwen3_5_moe", "text_config": {` + qwenRope + `}`},
		"Gemma 3 4B": {"gemma3", 131072, 3.88, `"model_type": "gemma3", "text_config": {"hidden_size": 2560, "intermediate_size": 10240,
			"num_hidden_layers": 34, "sliding_window": 1024, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}`},
		"Gemma 4 31B": {"gemma4", 262144, 30.7, gemma4(largeGemma4 + `"hidden_size": 5376, "intermediate_size": 21504, "num_hidden_layers": 60,
			"num_attention_heads": 32, "num_key_value_heads": 16, "num_global_key_value_heads": 4, "num_experts": null, "layer_types": ` + windows(10, 5))},
		"Gemma 4 26B-A4B": {"gemma4", 262144, 25.2, gemma4(largeGemma4 + `"hidden_size": 2816, "intermediate_size": 2112, "num_attention_heads": 16,
			"num_key_value_heads": 8, "num_global_key_value_heads": 2, "enable_moe_block": true, "num_experts": 128, "top_k_experts": 8,
			"moe_intermediate_size": 704, "layer_types": ` + windows(5, 5))},
		"Gemma 4 E2B": {"gemma4", 131072, 4.63, gemma4(`"hidden_size": 1536, "intermediate_size": 6144, "num_hidden_layers": 35,
			"num_key_value_heads": 1, "num_global_key_value_heads": null, "num_kv_shared_layers": 20, "use_double_wide_mlp": true,
			"use_bidirectional_attention": null, "layer_types": ` + windows(7, 4))},
		"gpt-oss-20b": {"gpt-oss", 131072, 20.9, `"model_type": "gpt_oss", "num_hidden_layers": 24, "num_local_experts": 32, "swiglu_limit": 7.0,
			"rope_scaling": {"rope_type": "yarn", "factor": 32.0, "beta_fast": 32.0, "beta_slow": 1.0, "truncate": false,
			"original_max_position_embeddings": 4096}, "layer_types": ` + windows(12, 1)},
		"GLM-4.5-Air": {"glm4moe", 131072, 109.2, `"model_type": "glm4_moe", "head_dim": 128, "attention_bias": true, "partial_rotary_factor": 0.5,
			"rope_scaling": null, "num_nextn_predict_layers": 1`},
		"Mistral Small 3.1": {"mistral3", 131072, 23.6, `"model_type": "mistral3", "tie_word_embeddings": false, "text_config": {"model_type": "mistral",
			"vocab_size": 131072, "hidden_size": 5120, "intermediate_size": 32768, "num_hidden_layers": 40, "head_dim": 128, "sliding_window": null}`},
		"Ministral 3 3B": {"mistral3", 262144, 3.43, `"model_type": "mistral3", "text_config": {"model_type": "ministral3", "hidden_size": 3072,
			"intermediate_size": 9216, "num_hidden_layers": 26, "tie_word_embeddings": true, "rope_parameters": {"type": "yarn", "rope_type": "yarn",
			"factor": 16.0, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.1, "original_max_position_embeddings": 16384}}`},
		"Phi-3.5-mini": {"phi3", 131072, 3.82, longRope},
		"Phi-4-mini": {"phi3", 131072, 3.84, longRope + `, "vocab_size": 200064, "num_attention_heads": 24, "num_key_value_heads": 8,
			"partial_rotary_factor": 0.75, "tie_word_embeddings": true`},
		"Phi-4": {"phi3", 16384, 14.7, `"model_type": "phi3", "vocab_size": 100352, "hidden_size": 5120, "intermediate_size": 17920,
			"num_hidden_layers": 40, "num_attention_heads": 40, "num_key_value_heads": 10, "max_position_embeddings": 16384, "sliding_window": null`},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			put(t, dir, hf.ConfigFile, "{"+c.config+"}")
			header := inspect(t, sdk.Source{Path: dir, Type: "F16", Revision: "not downloaded"})
			require.Equal(t, []any{c.arch, c.context}, []any{header.Arch, header.TrainedContext})
			require.InEpsilon(t, 2e9*c.billions, header.WeightBytes, 0.01)
		})
	}
}
