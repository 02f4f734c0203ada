package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/exacttest"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/sdk"
)

// tinyModel writes a model with a tokenizer. The given keys are appended to its config.
func tinyModel(t *testing.T, family, keys string, o testmodel.Options) string {
	dir := testmodel.Temp(t, fmt.Appendf(nil, `{"architectures": ["%sForCausalLM"], "vocab_size": 460, "max_position_embeddings": %d,
		"hidden_size": 256, "intermediate_size": 384, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64, %s}`,
		family, exacttest.Context, keys), o)
	tokenizer, err := os.ReadFile("../tokenizer/testdata/digits.json")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, hf.TokenizerFile), tokenizer, 0o644))
	return dir
}

const (
	smallest = `"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1`
	deltaNet = `"full_attention_interval": 2, "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 32, "linear_value_head_dim": 32, `
)

func TestRepliesAreExact(t *testing.T) {
	const experts = `"model_type": "qwen3_moe", "moe_intermediate_size": 128, "num_experts": 6, "num_experts_per_tok": 3, "norm_topk_prob": true`
	mixed := testmodel.Options{Rates: []exl3.Rate{exl3.Bits(2), exl3.Bits(4), exl3.Bits(5)}, Codebook: exl3.MCG, DType: "F32"}
	draft := tinyModel(t, "Llama", `"model_type": "llama", `+smallest, testmodel.Options{})
	var subjects []exacttest.Subject
	for _, c := range []struct {
		name, family, keys string
		options            testmodel.Options
	}{
		{"dense-EXL3", "Llama", `"model_type": "llama"`, testmodel.FourBits()},
		{"dense-BF16", "Qwen2", `"model_type": "qwen2", "hidden_size": 300, "intermediate_size": 150, "head_dim": 24`, testmodel.Options{}},
		{"experts-EXL3", "Qwen3Moe", experts, mixed},
		{"experts-F16", "Qwen3Moe", experts, testmodel.Options{DType: "F16"}},
		{"window-EXL3", "Gemma3", `"model_type": "gemma3_text", "sliding_window": 40, "sliding_window_pattern": 2`, testmodel.FourBits()},
		{"shared-caches-EXL3", "Gemma4", `"model_type": "gemma4_text", "hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 4,
			"layer_types": ["sliding_attention", "full_attention", "sliding_attention", "full_attention"], "num_kv_shared_layers": 2,
			"sliding_window": 33, "head_dim": 32, "global_head_dim": 64, "hidden_size_per_layer_input": 16, "vocab_size_per_layer_input": 460`, testmodel.FourBits()},
		{"sinks-MXFP4", "GptOss", `"model_type": "gpt_oss", "hidden_size": 64, "intermediate_size": 64, "head_dim": 32,
			"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 20`, testmodel.Plain(model.MXFP4)},
	} {
		subjects = append(subjects, exacttest.Subject{Name: c.name, Plugin: Plugin(), Model: tinyModel(t, c.family, c.keys, c.options), Draft: draft})
	}
	exacttest.Check(t, subjects...)
}

// Hybrids have their own test, so that every kind of event must happen to a recurrent state.
func TestRepliesAreExactOnHybrids(t *testing.T) {
	const small = `"hidden_size": 128, "intermediate_size": 128, "head_dim": 32, `
	recurrent := tinyModel(t, "Qwen3_5", deltaNet+`"model_type": "qwen3_5_text", `+smallest, testmodel.Options{})
	windowed := tinyModel(t, "Mistral", `"model_type": "mistral", "sliding_window": 10, `+smallest, testmodel.Options{})
	experts := tinyModel(t, "Qwen3_5Moe", deltaNet+small+`"model_type": "qwen3_5_moe_text", "num_hidden_layers": 3,
		"moe_intermediate_size": 32, "shared_expert_intermediate_size": 32, "num_experts": 4, "num_experts_per_tok": 2`, testmodel.Options{})
	dense := tinyModel(t, "Qwen3_5", deltaNet+small+`"model_type": "qwen3_5_text"`, testmodel.FourBits())
	exacttest.Check(t,
		exacttest.Subject{Name: "experts-BF16", Plugin: Plugin(), Model: experts, Draft: windowed, Options: sdk.Values{"kv_type": "q4"}},
		exacttest.Subject{Name: "dense-EXL3", Plugin: Plugin(), Model: dense, Draft: recurrent})
}
