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
)

// tinyModel writes a model with a tokenizer. Those keys come last in its config.
func tinyModel(t *testing.T, family, keys string, o testmodel.Options) string {
	dir := testmodel.Temp(t, fmt.Appendf(nil, `{"architectures": ["%sForCausalLM"], "vocab_size": 460, "max_position_embeddings": %d,
		"hidden_size": 256, "intermediate_size": 384, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64, %s}`,
		family, exacttest.Context, keys), o)
	tokenizer, err := os.ReadFile("../tokenizer/testdata/digits.json")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, hf.TokenizerFile), tokenizer, 0o644))
	return dir
}

func TestRepliesAreExact(t *testing.T) {
	const experts = `"model_type": "qwen3_moe", "moe_intermediate_size": 128, "num_experts": 6, "num_experts_per_tok": 3, "norm_topk_prob": true`
	mixed := testmodel.Options{Rates: []exl3.Rate{exl3.Bits(2), exl3.Bits(4), exl3.Bits(5)}, Codebook: exl3.MCG, DType: "F32"}
	draft := tinyModel(t, "Llama", `"model_type": "llama", "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1`, testmodel.Options{})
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
	} {
		subjects = append(subjects, exacttest.Subject{Name: c.name, Plugin: Plugin(), Model: tinyModel(t, c.family, c.keys, c.options), Draft: draft})
	}
	exacttest.Prove(t, subjects...)
}
