package model_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/sdk"
)

func folder(t *testing.T, family, keys string) *hf.Folder {
	dir := t.TempDir()
	config := fmt.Sprintf(`{%s "model_type": %q}`, strings.TrimPrefix(keys+",", ","), family)
	require.NoError(t, os.WriteFile(filepath.Join(dir, hf.ConfigFile), []byte(config), 0o644))
	f, err := hf.Open(dir)
	require.NoError(t, err)
	return f
}

func describe(t *testing.T, family, keys string) *model.Model {
	m, err := model.Describe(folder(t, family, keys))
	require.NoError(t, err)
	return m
}

// The sizes are the vocabulary, the width, the first MLP's or expert's, the layers, the first attention's heads,
// KV heads, head size and window, the context, and the experts of the last layer.
func TestDefaultsAreThoseOfTransformers(t *testing.T) {
	for family, want := range map[string][]int{
		"llama":          {32000, 4096, 11008, 32, 32, 32, 128, 0, 2048, 0},
		"mistral":        {32000, 4096, 14336, 32, 32, 8, 128, 4096, 131072, 0},
		"ministral3":     {131072, 4096, 14336, 34, 32, 8, 128, 0, 262144, 0},
		"qwen2":          {151936, 4096, 22016, 32, 32, 32, 128, 0, 32768, 0},
		"qwen3":          {151936, 4096, 22016, 32, 32, 32, 128, 0, 32768, 0},
		"qwen3_moe":      {151936, 2048, 768, 24, 32, 4, 64, 0, 32768, 128},
		"qwen3_5":        {248320, 4096, 12288, 32, 16, 4, 256, 0, 32768, 0},
		"qwen3_5_moe":    {248320, 2048, 512, 40, 16, 2, 256, 0, 32768, 256},
		"gemma3_text":    {262208, 2304, 9216, 26, 8, 4, 256, 4096, 131072, 0},
		"gemma3":         {262208, 2304, 9216, 26, 8, 4, 256, 4096, 131072, 0},
		"gemma4":         {262144, 2304, 9216, 30, 8, 4, 256, 512, 131072, 0},
		"gemma4_unified": {262144, 2304, 9216, 30, 8, 4, 256, 1024, 262144, 0},
		"gpt_oss":        {201088, 2880, 2880, 36, 64, 8, 64, 128, 131072, 128},
		"glm4_moe":       {151552, 4096, 10944, 46, 96, 8, 42, 0, 131072, 128},
		"phi3":           {32064, 3072, 8192, 32, 32, 32, 96, 0, 4096, 0},
		"smollm3":        {128256, 2048, 11008, 36, 16, 4, 128, 0, 32768, 0},
		"granite":        {32000, 4096, 11008, 32, 32, 32, 128, 0, 2048, 0},
		"granitemoe":     {32000, 4096, 11008, 32, 32, 32, 128, 0, 2048, 8},
	} {
		// GLM's default head rotates an odd number of elements, which RoPE cannot do.
		m := describe(t, family, map[string]string{"glm4_moe": `"partial_rotary_factor": 1`}[family])
		a := m.Layers[slices.IndexFunc(m.Layers, func(l model.Layer) bool { return l.Attention != nil })].Attention
		mlp, experts := m.Layers[0].MLP, 0
		if moe := m.Layers[len(m.Layers)-1].MoE; moe != nil {
			mlp, experts = cmp.Or(mlp, &moe.Experts[0]), len(moe.Experts)
		}
		require.Equal(t, want, []int{
			m.Vocab, m.Hidden, mlp.Up.Out, len(m.Layers), a.Heads, a.KVHeads, a.HeadSize, a.Window, m.TrainedContext, experts,
		}, family)
		require.Equal(t, strings.HasPrefix(family, "gemma") || family == "smollm3", m.Tied, family)
	}
}

func TestALongropeFollowsTheContext(t *testing.T) {
	m := describe(t, "phi3", `"head_dim": 4, "max_position_embeddings": 64, "original_max_position_embeddings": 16,
		"rope_scaling": {"type": "su", "short_factor": [1, 2], "long_factor": [4, 10]}`)
	require.InEpsilonSlice(t, []float64{0.25, 0.001}, m.Ropes[0].Frequencies, 1e-9)
	m.SetContext(16)
	require.InEpsilonSlice(t, []float64{1, 0.005}, m.Ropes[0].Frequencies, 1e-9)
	m.SetContext(17)
	require.InEpsilonSlice(t, []float64{0.25, 0.001}, m.Ropes[0].Frequencies, 1e-9)
}

// transformers' LlamaRotaryEmbedding gives this scale.
func TestTheOriginalContextMayStandBesideTheRope(t *testing.T) {
	m := describe(t, "llama", `"head_dim": 4, "max_position_embeddings": 64, "original_max_position_embeddings": 16,
		"rope_scaling": {"type": "longrope", "short_factor": [1, 2], "long_factor": [4, 10]}`)
	require.InEpsilonSlice(t, []float64{0.25, 0.001}, m.Ropes[0].Frequencies, 1e-9)
	require.InEpsilon(t, 1.224745, m.Ropes[0].Scale, 1e-6)
}

func TestTheLanguageModelsKeysAreFound(t *testing.T) {
	const keys, others = `"num_hidden_layers": 5`, `"num_hidden_layers": 7`
	for _, name := range []string{"Qwen3_5", "Qwen3_5Moe", "Gemma3", "Gemma4", "Gemma4Unified"} {
		text, multimodal := `"architectures": ["`+name+`ForCausalLM"], `, `"architectures": ["`+name+`ForConditionalGeneration"], `
		for _, config := range []string{
			text + keys, text + `"text_config": {` + keys + `}`, text + keys + `, "text_config": {` + others + `}`,
			multimodal + keys, multimodal + keys + `, "text_config": null`, multimodal + others + `, "text_config": {` + keys + `}`,
		} {
			m := describe(t, "", config+`, "tie_word_embeddings": true`)
			require.Len(t, m.Layers, 5, config)
			require.True(t, m.Tied, config)
		}
	}
}

func TestNumbersAsPythonWritesThem(t *testing.T) {
	m := describe(t, "gemma4", `"limits": [-Infinity, Infinity], "note": "\"Infinity", "text_config": {"num_hidden_layers": 12.0,
		"sliding_window": 100.00, "rms_norm_eps": 1.05e-5, "final_logit_softcapping": 2.0e1,
		"per_layer_config": {"05": {"head_dim": 64.0}, "11": {"head_dim": 64}}}`)
	require.Equal(t, []int{12, 100, 64}, []int{len(m.Layers), m.Layers[0].Attention.Window, m.Layers[5].Attention.HeadSize})
	require.Equal(t, []float32{1.05e-5, 20}, []float32{m.NormEpsilon, m.LogitCap})
}

func TestNullSizesFollowFromOthers(t *testing.T) {
	m := describe(t, "mistral", `"num_attention_heads": 16, "num_key_value_heads": null, "head_dim": null`)
	require.Equal(t, []int{16, 256}, []int{m.Layers[0].Attention.KVHeads, m.Layers[0].Attention.HeadSize})
}

func TestWindows(t *testing.T) {
	const (
		on    = `"use_sliding_window": true, `
		types = `"layer_types": ["sliding_attention", "full_attention", "full_attention"]`
	)
	for _, c := range []struct {
		family, keys string
		want         []int
	}{
		{"llama", types, []int{0, 0, 0}},
		{"mistral", `"sliding_window": null`, []int{0, 0, 0}},
		{"mistral", types, []int{9, 0, 0}},
		{"qwen2", `"max_window_layers": 1`, []int{0, 0, 0}},
		{"qwen2", on + `"max_window_layers": 1`, []int{0, 9, 9}},
		{"qwen3", on + types, []int{9, 0, 0}},
		{"qwen3_moe", on + `"max_window_layers": 1`, []int{9, 9, 9}},
		{"gemma3_text", `"sliding_window_pattern": 2`, []int{9, 0, 9}},
		{"gemma3_text", types, []int{9, 0, 0}},
	} {
		var got []int
		for _, l := range describe(t, c.family, `"num_hidden_layers": 3, "sliding_window": 9, `+c.keys).Layers {
			got = append(got, l.Attention.Window)
		}
		require.Equal(t, c.want, got, "%s %s", c.family, c.keys)
	}
}

// The expected numbers are from transformers' LlamaRotaryEmbedding.
func TestRopes(t *testing.T) {
	for _, c := range []struct {
		scaling     string
		frequencies []float64
		scale       float64
		context     int
	}{
		{`null`, []float64{1, 0.3162278, 0.1, 0.03162278}, 1, 256},
		{`{"type": "linear", "factor": 2}`, []float64{0.5, 0.1581139, 0.05, 0.01581139}, 1, 256},
		{
			`{"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 128}`,
			[]float64{1, 0.3162278, 0.04275118, 0.003952847}, 1, 256,
		},
		{`{"type": "yarn", "factor": 4}`, []float64{1, 0.2569351, 0.0625, 0.01383497}, 1.138629, 1024},
		{
			`{"type": "yarn", "factor": null, "original_max_position_embeddings": 64, "beta_fast": 4, "beta_slow": 0.5,
			"truncate": false, "mscale": 2, "mscale_all_dim": 0.5}`,
			[]float64{1, 0.2915256, 0.0506644, 0.007905695}, 1.194465, 256,
		},
	} {
		m := describe(t, "llama", `"head_dim": 8, "rope_theta": 100, "max_position_embeddings": 256, "rope_scaling": `+c.scaling)
		require.InEpsilonSlice(t, c.frequencies, m.Ropes[0].Frequencies, 1e-6, c.scaling)
		require.InEpsilon(t, c.scale, m.Ropes[0].Scale, 1e-6, c.scaling)
		require.Equal(t, c.context, m.TrainedContext, c.scaling)
	}
}

func TestGemmaRopeSpellings(t *testing.T) {
	for _, keys := range []string{
		`"rope_theta": 400, "rope_local_base_freq": 25, "rope_scaling": {"rope_type": "linear", "factor": 2}`,
		`"rope_parameters": {"full_attention": {"rope_type": "linear", "factor": 2, "rope_theta": 400}, "sliding_attention": {"rope_theta": 25}}`,
	} {
		m := describe(t, "gemma3", `"text_config": {"head_dim": 4, `+keys+`}`)
		require.InEpsilonSlice(t, []float64{1, 0.2}, m.Ropes[m.Layers[4].Attention.Rope].Frequencies, 1e-9)
		require.InEpsilonSlice(t, []float64{0.5, 0.025}, m.Ropes[m.Layers[5].Attention.Rope].Frequencies, 1e-9)
		require.Equal(t, "language_model.model.embed_tokens", m.Embedding.Name)
	}
}

func TestSparseLayers(t *testing.T) {
	m := describe(t, "qwen3_moe", `"num_hidden_layers": 6, "num_local_experts": 9, "decoder_sparse_step": 2, "mlp_only_layers": [3]`)
	for i, want := range []bool{false, true, false, false, false, true} {
		l := m.Layers[i]
		require.Equal(t, want, l.MoE != nil && len(l.MoE.Experts) == 9)
		require.Equal(t, want, l.MLP == nil)
	}
}

func TestRefusals(t *testing.T) {
	for kind, cases := range map[sdk.ErrorKind][][3]string{
		sdk.Unsupported: {
			{"mamba", ``, "the family mamba is not supported"},
			{"llama", `"architectures": ["LlamaForSequenceClassification"]`, "the family LlamaForSequenceClassification is not"},
			{"llama", `"hidden_act": "relu2"`, `the activation "relu2" is not supported`},
			{"llama", `"rope_scaling": {"type": "dynamic", "factor": 2}`, `the rope type "dynamic" is not supported`},
			{"llama", `"partial_rotary_factor": 0.5`, "partial_rotary_factor is 0.5"},
			{"qwen3", `"num_hidden_layers": 1, "layer_types": ["linear_attention"]`, `the layer type "linear_attention" is not`},
			{"gemma3_text", `"hidden_activation": "gelu"`, `the activation "gelu" is not supported`},
			{"gemma3_text", `"attn_logit_softcapping": 50`, "attn_logit_softcapping is not supported"},
			{"gemma4", `"text_config": {"use_bidirectional_attention": "all"}`, `use_bidirectional_attention "all" is not supported`},
			{"gemma4_text", `"per_layer_config": {"0": {"head_dim": 64}}`, "per_layer_config gives layer 0 other heads"},
			{"gemma4_text", `"per_layer_config": {"0": {"sliding_window": 64}}`, "per_layer_config gives layer 0 its own sliding_window"},
			{"llama", `"per_layer_config": {"3": {"head_dim": 64}}`, "per_layer_config gives layer 3 its own head_dim"},
			{"qwen3", `"is_causal": false`, "is_causal is false"},
			{"nemotron_h", `"time_step_limit": [0.0, Infinity]`, "the family nemotron_h is not supported"},
			{"qwen3_5_text", `"attn_output_gate": false`, "attn_output_gate is false"},
			{"qwen3_5_text", `"output_gate_type": "sigmoid"`, `the output_gate_type "sigmoid" is not supported`},
			{"qwen3_5_moe_text", `"norm_topk_prob": false`, "norm_topk_prob is false"},
			{"glm4_moe", `"head_dim": 128, "n_group": 8, "topk_group": 4`, "choosing experts by groups (n_group) is not supported"},
			{"granitemoehybrid", ``, "a Granite with Mamba layers (layer_types) is not supported"},
			{"granitemoehybrid", `"num_hidden_layers": 2, "layer_types": ["attention", "mamba"]`, "with Mamba layers"},
			{"mistral3", `"text_config": {"model_type": "mistral4"}`, "the family mistral4, within mistral3, is not supported"},
			{"qwen3_5_text", `"num_hidden_layers": 1, "layer_types": ["sliding_attention"]`, `the layer type "sliding_attention" is not`},
			{"llama", `"quantization_config": {"quant_method": "mxfp4"}`, "quantized with MXFP4"},
			{"gemma3_text", `"use_bidirectional_attention": true`, "use_bidirectional_attention is not supported"},
		},
		sdk.Invalid: {
			{"llama", `"hidden_size": "wide"`, "hidden_size has the wrong type"},
			{"llama", `"hidden_size": 64.05`, "hidden_size has the wrong type"},
			{"llama", `"rope_theta": Infinity`, "rope_theta has the wrong type"},
			{"llama", `"vocab_size": -1`, "vocab_size is -1, and must be from 1 to"},
			{"llama", `"num_hidden_layers": 1000000000000`, "num_hidden_layers is 1000000000000, and must"},
			{"llama", `"num_attention_heads": 0`, "num_attention_heads is 0, and must"},
			{"llama", `"num_key_value_heads": 0`, "num_key_value_heads is 0, and must"},
			{"llama", `"num_key_value_heads": 5`, "num_attention_heads (32) is not a multiple of num_key_value_heads (5)"},
			{"llama", `"head_dim": 7`, "head_dim is 7, and RoPE rotates pairs"},
			{"llama", `"rms_norm_eps": -1`, "rms_norm_eps is negative"},
			{"llama", `"rope_theta": -3`, "rope_theta is -3"},
			{"llama", `"rope_scaling": {"type": "linear"}`, "a linear rope needs a positive factor"},
			{"llama", `"rope_scaling": {"type": "llama3", "factor": 8}`, "a llama3 rope needs a positive low_freq_factor"},
			{"llama", `"rope_scaling": {"type": "yarn", "factor": 2, "beta_fast": -1}`, "the yarn rope's parameters are out of range"},
			{"mistral", `"sliding_window": 0`, "sliding_window is 0, and must"},
			{"qwen2", `"layer_types": ["full_attention"]`, "layer_types has 1 entries for 32 layers"},
			{"qwen2", `"num_hidden_layers": 1, "layer_types": ["sliding_attention"]`, "no sliding_window is in use"},
			{"qwen3_moe", `"num_experts": 1000000`, "num_experts is 1000000, and must"},
			{"qwen3_moe", `"num_experts": 4`, "num_experts_per_tok is 8, and must be from 1 to 4"},
			{"qwen3_moe", `"decoder_sparse_step": 0`, "decoder_sparse_step is 0, and must"},
			{"qwen3_5_text", `"linear_num_value_heads": 24`, "linear_num_value_heads (24) is not a multiple"},
			{"qwen3_5_text", `"linear_conv_kernel_dim": 0`, "linear_conv_kernel_dim is 0, and must"},
			{"qwen3_5_text", `"full_attention_interval": 0`, "full_attention_interval is 0, and must"},
			{"qwen3_5_text", `"partial_rotary_factor": 0.001`, "partial_rotary_factor is 0.001, which is not whole pairs"},
			{"gemma4_text", `"global_head_dim": 1024`, "head_dim is 1024, and must"},
			{"gemma4_text", `"num_kv_shared_layers": 29`, "leaves layer 5 no earlier layer of its type"},
			{"gemma4_text", `"enable_moe_block": true`, "num_experts is 0, and must"},
			{"gemma4_text", `"vocab_size_per_layer_input": 5`, "vocab_size_per_layer_input is 5, and must"},
			{"gpt_oss", `"swiglu_limit": 0`, "swiglu_limit is 0, and must be positive"},
			{"granite", `"logits_scaling": 0`, "logits_scaling is 0, and must be positive"},
			{"phi3", `"rope_scaling": {"type": "longrope", "short_factor": [1]}`, "a long_factor of 48 positive numbers"},
			{"smollm3", `"no_rope_layers": [1]`, "no_rope_layers has 1 entries for 36 layers"},
			{"gemma3_text", `"sliding_window_pattern": 0`, "sliding_window_pattern is 0, and must"},
			{"gemma3_text", `"sliding_window": null`, "sliding_window is null"},
			{"llama", `"rope_scaling": {"type": "yarn", "factor": 2, "attention_factor": -1e39}`, "the yarn rope's parameters are out of range"},
			{"llama", `"rope_scaling": {"type": "linear", "factor": 1e-60}`, "the linear rope's parameters are out of range"},
			{"gemma3_text", `"query_pre_attn_scalar": 1e100`, "query_pre_attn_scalar is 1e+100"},
			{"gemma3_text", `"query_pre_attn_scalar": 0`, "query_pre_attn_scalar is 0"},
		},
	} {
		for _, c := range cases {
			f := folder(t, c[0], c[1])
			_, err := model.Describe(f)
			require.ErrorContains(t, err, c[2])
			require.True(t, strings.HasPrefix(err.Error(), f.Path(hf.ConfigFile)+": "), err)
			require.Equal(t, kind, sdk.AsError(err).Kind, err)
		}
	}
}
