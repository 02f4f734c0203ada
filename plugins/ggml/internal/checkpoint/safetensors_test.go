package checkpoint_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/offload"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/sdk"
)

func TestHeaderSurvivesConversion(t *testing.T) {
	dir := newTiny(t).write(t)
	put(t, dir, "generation_config.json", `{"temperature": 0.6, "top_k": 20, "top_p": 0.9, "min_p": 0.05, "repetition_penalty": 1.1}`)
	before, after := inspect(t, sdk.Source{Path: dir, Type: "F16"}), inspect(t, sdk.Source{Path: toF16(t, dir)})
	require.Equal(t, before, inspect(t, sdk.Source{Path: filepath.Join(dir, shard2), Type: "F16"}))

	require.ElementsMatch(t, []string{
		"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
		"model.safetensors.index.json", shard1, shard2,
	}, before.Files)
	require.Equal(t, int64(2*64*4), bytesPerToken(before))
	before.Files, after.Tokenizer = nil, nil
	require.Equal(t, before, after)
	require.Equal(t, sdk.Weights{Format: "gguf", Architecture: "llama", Type: "F16", Parameters: 168272, Bytes: 337216, Hidden: 64}, after.Weights())
	after.Sizes, after.Tensors, after.WeightBytes, after.Type, after.Parameters = offload.Model{}, nil, 0, "", 0
	require.Equal(t, 2, after.Layers())
	require.EqualExportedValues(t, checkpoint.Header{Arch: "llama", TrainedContext: 256, VocabSize: 640, ChatTemplate: "{{ messages }}"}, after)
	require.Equal(t, sdk.Sampling{
		Temperature: sdk.Some(0.6), TopK: sdk.Some(20), TopP: sdk.Some(0.9), MinP: sdk.Some(0.05), RepeatPenalty: sdk.Some(1.1),
	}, after.Sampling)
}

func TestRealModelSizeIsEstimated(t *testing.T) {
	actual := inspect(t, sdk.Source{Path: testmodel.Real(t, "Q8_0")})
	require.InEpsilon(t, actual.WeightBytes, inspect(t, sdk.Source{Path: testmodel.Folder(t)}).WeightBytes, 0.01)
}

func TestSlidingWindowLimitsMistralsContext(t *testing.T) {
	m := newTiny(t)
	m.config["architectures"], m.config["sliding_window"] = []string{"MistralForCausalLM"}, 128
	require.Equal(t, 128, inspect(t, sdk.Source{Path: m.write(t)}).TrainedContext)
}

func TestFolderInMidDownload(t *testing.T) {
	src := sdk.Source{Path: newTiny(t).write(t), Revision: "abc"}
	whole := inspect(t, src)
	for _, name := range []string{shard2, shard1, "tokenizer.json"} {
		require.NoError(t, os.Remove(filepath.Join(src.Path, name)))
		require.Equal(t, whole, inspect(t, src))
		requireRefused(t, sdk.Source{Path: src.Path}, sdk.Invalid, name+": missing")
	}
	require.NoError(t, os.Remove(filepath.Join(src.Path, "model.safetensors.index.json")))
	require.Contains(t, inspect(t, src).Files, "model.safetensors")
}

func TestBadConfigIsRefused(t *testing.T) {
	const (
		granite4 = `{"architectures": ["GraniteMoeHybridForCausalLM"], `
		smolLM3  = `{"architectures": ["SmolLM3ForCausalLM"], `
		qwen35   = `{"architectures": ["Qwen3_5ForCausalLM"], "full_attention_interval": 2, "rms_norm_eps": 1e-6, `
		gemma3   = `{"architectures": ["Gemma3ForCausalLM"], `
		gemma4   = `{"architectures": ["Gemma4ForCausalLM"], "vocab_size_per_layer_input": 640, `
		gptOSS   = `{"architectures": ["GptOssForCausalLM"], "attention_bias": true, `
		window   = `"use_sliding_window": true, "sliding_window": 16, `
	)
	for _, c := range []struct {
		change string
		kind   sdk.ErrorKind
		cause  string
	}{
		{`{"architectures": ["MixtralForCausalLM"]}`, sdk.Unsupported, "family MixtralForCausalLM"},
		{`{"architectures": null, "model_type": null}`, sdk.Invalid, "names no architecture"},
		{`{"quantization_config": {"quant_method": "exl3"}}`, sdk.Unsupported, "EXL3 weights"},
		{`{"quantization_config": {"quant_method": "gptq"}}`, sdk.Unsupported, "quantized with GPTQ"},
		{`{"quantization_config": {"quant_method": "awq"}}`, sdk.Unsupported, "quantized with AWQ"},
		{`{"num_hidden_layers": 2000000000}`, sdk.Invalid, "num_hidden_layers is"},
		{`{"vocab_size": -1}`, sdk.Invalid, "vocab_size is"},
		{`{"num_attention_heads": 0}`, sdk.Invalid, "num_attention_heads is"},
		{`{"num_key_value_heads": 3}`, sdk.Invalid, "a multiple of"},
		{`{"head_dim": 31}`, sdk.Invalid, "head_dim is 31"},
		{`{"hidden_size": "64"}`, sdk.Invalid, "hidden_size has the wrong type"},
		{`{"hidden_act": "gelu"}`, sdk.Unsupported, "gelu"},
		{`{"partial_rotary_factor": 0.5}`, sdk.Unsupported, "partial_rotary_factor"},
		{`{"rope_scaling": {"type": "longrope"}}`, sdk.Invalid, "longrope"},
		{`{"rope_scaling": {"type": "linear"}}`, sdk.Invalid, "needs a positive factor"},
		{`{"rope_scaling": {"type": "llama3", "factor": 8}}`, sdk.Invalid, "low_freq_factor"},
		{`{"architectures": ["Qwen3ForCausalLM"], "rope_scaling": {"type": "yarn", "factor": 4, "beta_fast": 8}}`, sdk.Unsupported, "beta_fast"},
		{`{"rope_scaling": {"type": "linear", "factor": 1e39}}`, sdk.Invalid, "out of range"},
		{`{"rope_scaling": {"type": "linear", "factor": 2, "rope_theta": 1e-60}}`, sdk.Invalid, "rope_theta"},
		{`{"rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 4294967296}}`, sdk.Invalid, "original_max_position_embeddings"},
		{`{"intermediate_size": 128}`, sdk.Invalid, "gate_proj.weight has shape [96 64]"},
		{`{"num_hidden_layers": 1}`, sdk.Unsupported, "model.layers.1.input_layernorm.weight has no place"},
		{`{"architectures": ["GraniteForCausalLM"], "logits_scaling": 0}`, sdk.Invalid, "logits_scaling is 0"},
		{granite4 + `"hidden_size": "64"}`, sdk.Invalid, ": hidden_size has the wrong type"},
		{granite4 + `"layer_types": ["mamba", "attention"]}`, sdk.Unsupported, "Mamba layers"},
		{smolLM3 + `"no_rope_layers": [1, 0]}`, sdk.Unsupported, "no_rope_layers"},
		{smolLM3 + `"no_rope_layer_interval": 2}`, sdk.Unsupported, "no_rope_layers"},
		{smolLM3 + window + `"layer_types": ["sliding_attention", "full_attention"]}`, sdk.Unsupported, "sliding_window (16)"},
		{smolLM3 + `"mlp_bias": true}`, sdk.Unsupported, "mlp_bias"},
		{smolLM3 + `"attention_bias": true}`, sdk.Unsupported, "attention_bias"},
		{smolLM3 + `"rope_scaling": {"type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}}`, sdk.Unsupported, "a llama3 rope"},
		{`{"hidden_act": "gelu_new"}`, sdk.Unsupported, "hidden_act"},
		{`{"num_hidden_layers": 513}`, sdk.Unsupported, "more than 512 layers"},
		{`{"architectures": ["GraniteMoeForCausalLM"], "num_local_experts": 1025}`, sdk.Unsupported, "more than 1024 experts"},
		{`{"architectures": ["Qwen2ForCausalLM"], "head_dim": 8}`, sdk.Unsupported, "head_dim"},
		{`{"architectures": ["Qwen3MoeForCausalLM"]}`, sdk.Unsupported, "norm_topk_prob"},
		{`{"architectures": ["Glm4MoeForCausalLM"], "first_k_dense_replace": 2}`, sdk.Unsupported, "first_k_dense_replace"},
		{qwen35 + `"full_attention_interval": 1}`, sdk.Unsupported, "without linear_attention"},
		{qwen35 + `"full_attention_interval": 3}`, sdk.Unsupported, "without attention"},
		{qwen35 + `"rms_norm_eps": 0.01}`, sdk.Unsupported, "rms_norm_eps"},
		{qwen35 + `"linear_conv_kernel_dim": 1}`, sdk.Unsupported, "linear_conv_kernel_dim"},
		{qwen35 + `"rope_parameters": {"partial_rotary_factor": 0.5, "mrope_section": [6, 1, 1]}}`, sdk.Unsupported, "mrope_section"},
		{gemma3 + `"rope_scaling": {"type": "yarn", "factor": 4}}`, sdk.Unsupported, "a yarn rope"},
		{gemma3 + `"rope_parameters": {"sliding_attention": {"rope_type": "linear", "factor": 4}}}`, sdk.Unsupported, "in its sliding layers"},
		{gemma4 + `"layer_types": ["full_attention", "full_attention"]}`, sdk.Unsupported, "without sliding_attention"},
		{gemma4 + `"vocab_size_per_layer_input": 700}`, sdk.Unsupported, "vocab_size_per_layer_input"},
		{gemma4 + `"num_hidden_layers": 9, "num_kv_shared_layers": 2}`, sdk.Unsupported, "num_kv_shared_layers"},
		{gptOSS + `"attention_bias": false}`, sdk.Unsupported, "attention_bias"},
		{gptOSS + `"tie_word_embeddings": true}`, sdk.Unsupported, "tie_word_embeddings"},
		{gptOSS + `"layer_types": ["full_attention", "full_attention"]}`, sdk.Unsupported, "without sliding_attention"},
	} {
		m := newTiny(t)
		require.NoError(t, json.Unmarshal([]byte(c.change), &m.config))
		t.Run(c.cause, func(t *testing.T) { requireRefused(t, sdk.Source{Path: m.write(t)}, c.kind, "config.json", c.cause) })
	}
}

func TestOtherTokenizersAreRefused(t *testing.T) {
	for change, cause := range map[string]string{
		`{"pre_tokenizer": {"type": "Whitespace"}}`:                          "pre-tokenizer Whitespace",
		`{"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true}}`: "prefix space",
		`{"normalizer": {"type": "Lowercase"}}`:                              "Lowercase",
		`{"pre_tokenizer": {"type": "Metaspace", "replacement": "▁"}}`:       "byte_fallback",
		`{"model": {"type": "Unigram"}}`:                                     "Unigram",
	} {
		m := newTiny(t)
		require.NoError(t, json.Unmarshal([]byte(change), &m.tokenizer))
		requireRefused(t, sdk.Source{Path: m.write(t)}, sdk.Unsupported, "tokenizer.json", cause)
	}
}

func TestDamagedFileIsRefused(t *testing.T) {
	shard := read(t, filepath.Join(newTiny(t).write(t), shard2))
	for _, c := range []struct{ file, content, cause string }{
		{shard2, "", "empty"},
		{shard2, shard[:20], "truncated"},
		{shard2, shard[:len(shard)-1], "truncated"},
		{shard2, "\xff\xff\xff\xff\xff\xff\xff\x7f{}", "corrupt"},
		{shard2, "version https://git-lfs.github.com/spec/v1\n", "git-lfs pointer"},
		{shard2, "PK\x03\x04 a zip archive", "not a safetensors file"},
		{"config.json", `{"architectures": [`, "truncated or malformed JSON"},
		{"tokenizer.json", "", "empty"},
		{"generation_config.json", `{"temperature": "hot"}`, "temperature has the wrong type"},
		{"model.safetensors.index.json", `{"weight_map": {"a": "../x.safetensors"}}`, "outside the folder"},
	} {
		dir := newTiny(t).write(t)
		requireRefused(t, sdk.Source{Path: dir}, sdk.Invalid, put(t, dir, c.file, c.content), c.cause)
	}
}

func TestWrongWeightsAreRefused(t *testing.T) {
	m := newTiny(t)
	requireRefused(t, sdk.Source{Path: m.write(t), Type: "Q9"}, sdk.Invalid, "unknown type Q9", "F16, Q8_0")
	delete(m.shapes, "lm_head.weight")
	requireRefused(t, sdk.Source{Path: m.write(t)}, sdk.Invalid, "lm_head.weight is missing")
	m.dtype, m.shapes["lm_head.qweight"] = "F8_E4M3", []int32{1}
	delete(m.shapes, "model.embed_tokens.weight")
	dir := m.write(t)
	requireRefused(t, sdk.Source{Path: dir}, sdk.Unsupported, ".safetensors", "F8_E4M3", "already quantized")

	require.NoError(t, os.Rename(filepath.Join(dir, shard1), filepath.Join(dir, "pytorch_model.bin")))
	requireRefused(t, sdk.Source{Path: dir}, sdk.Invalid, dir, "PyTorch")
}

func TestBERTWithNoNormalizerIsRefused(t *testing.T) {
	dir := tinyBERT(t, `"normalizer"`, `"other"`, "BertPreTokenizer", "BertNormalizer, BertPreTokenizer")
	requireRefused(t, sdk.Source{Path: dir}, sdk.Unsupported, "differs from BERT's")
}
