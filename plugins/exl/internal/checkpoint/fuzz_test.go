package checkpoint_test

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/fuzztest"
	"github.com/tacho/tacho/plugins/internal/model"
)

// FuzzHeader changes the header of a valid checkpoint. Either it is refused properly, or all can be read.
func FuzzHeader(f *testing.F) {
	o := testmodel.FourBits()
	o.LegacySigns = true
	dir := write(f, o)
	path := filepath.Join(dir, hf.WeightsFile)
	valid, err := os.ReadFile(path)
	require.NoError(f, err)
	end := 8 + binary.LittleEndian.Uint64(valid)
	fuzztest.JSON(f, []string{string(valid[8:end])}, func(t *testing.T, _ int, header string) {
		fuzztest.Put(t, dir, hf.WeightsFile, shard(header, 0)+string(valid[end:]))
		c, w, err := load(dir)
		if fuzztest.Refused(t, err, path+": ") {
			return
		}
		defer w.Close()
		for _, l := range append(c.Model.Linears(), c.Model.Embedding) {
			m, err := w.Matrix(l)
			require.NoError(t, err)
			_, err = m.Floats()
			require.NoError(t, err)
		}
		for _, v := range c.Model.Vectors() {
			_, err := w.Vector(v)
			require.NoError(t, err)
		}
	})
}

// FuzzConfig checks that a description has only what a forward pass can compute with.
func FuzzConfig(f *testing.F) {
	const sizes = `"vocab_size": 50, "hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2,
		"num_key_value_heads": 1, "head_dim": 12, "max_position_embeddings": 64, "rms_norm_eps": 1e-5, "rope_theta": 100, "sliding_window": 8`
	dir := f.TempDir()
	configs := []string{
		`{"model_type": "llama", ` + sizes + `, "rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}}`,
		`{"model_type": "mistral", ` + sizes + `, "layer_types": ["sliding_attention", "full_attention"], "rope_scaling": {"type": "linear", "factor": 2}}`,
		`{"model_type": "qwen3_moe", ` + sizes + `, "num_experts": 4, "num_experts_per_tok": 2, "decoder_sparse_step": 1, "mlp_only_layers": [0],
			"rope_scaling": {"type": "yarn", "factor": 4, "attention_factor": 1, "beta_fast": 32, "original_max_position_embeddings": 16}}`,
		`{"model_type": "gemma3", "text_config": {` + sizes + `, "query_pre_attn_scalar": 12, "sliding_window_pattern": 2, "rope_local_base_freq": 10}}`,
		`{"model_type": "qwen3_5_moe", "text_config": {` + sizes + `, "full_attention_interval": 2, "linear_conv_kernel_dim": 4, "linear_num_key_heads": 2,
			"linear_num_value_heads": 4, "linear_key_head_dim": 8, "linear_value_head_dim": 8, "num_experts": 4, "num_experts_per_tok": 2,
			"moe_intermediate_size": 8, "shared_expert_intermediate_size": 8, "rope_parameters": {"partial_rotary_factor": 0.5, "mrope_section": [1, 1, 1]}}}`,
		`{"model_type": "gemma4", "text_config": {` + sizes + `, "layer_types": ["full_attention", "full_attention"], "num_kv_shared_layers": 1,
			"use_double_wide_mlp": true, "hidden_size_per_layer_input": 4, "vocab_size_per_layer_input": 50, "global_head_dim": 16, "final_logit_softcapping": 30}}`,
		`{"model_type": "gemma4_text", ` + sizes + `, "attention_k_eq_v": true, "per_layer_config": {"1": {"head_dim": 16, "num_key_value_heads": 2}},
			"enable_moe_block": true, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 8,
			"rope_parameters": {"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25}, "sliding_attention": {"rope_theta": 10}}}`,
		`{"model_type": "gpt_oss", ` + sizes + `, "num_local_experts": 4, "num_experts_per_tok": 2, "swiglu_limit": 7}`,
		`{"model_type": "glm4_moe", ` + sizes + `, "n_routed_experts": 4, "num_experts_per_tok": 2, "n_shared_experts": 1, "moe_intermediate_size": 8,
			"first_k_dense_replace": 1, "routed_scaling_factor": 2.5, "n_group": 1, "topk_group": 1, "use_qk_norm": true}`,
		`{"model_type": "mistral3", "text_config": {"model_type": "ministral3", ` + sizes + `, "rope_parameters": {"rope_type": "yarn", "factor": 4,
			"original_max_position_embeddings": 16, "mscale": 1, "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1}}}`,
		`{"model_type": "phi3", ` + sizes + `, "original_max_position_embeddings": 16, "partial_rotary_factor": 0.5,
			"rope_scaling": {"type": "longrope", "short_factor": [1, 2, 3], "long_factor": [4, 5, 6]}}`,
		`{"model_type": "smollm3", ` + sizes + `, "no_rope_layers": [1, 0], "no_rope_layer_interval": 2, "use_sliding_window": true}`,
		`{"model_type": "granitemoehybrid", ` + sizes + `, "layer_types": ["attention", "attention"], "num_local_experts": 4, "num_experts_per_tok": 2,
			"shared_intermediate_size": 8, "attention_multiplier": 0.1, "logits_scaling": 4, "position_embedding_type": "rope"}`,
	}
	fuzztest.JSON(f, configs, func(t *testing.T, which int, config string) {
		fuzztest.Put(t, dir, hf.ConfigFile, config)
		c, err := checkpoint.Open(dir)
		if config != configs[which] && fuzztest.Refused(t, err, filepath.Join(dir, hf.ConfigFile)) {
			return
		}
		require.NoError(t, err)
		m := c.Model
		require.Positive(t, m.TrainedContext)
		for _, l := range slices.Concat(m.Linears(), m.Embeddings()) {
			require.True(t, l.In > 0 && l.Out > 0, l.Name)
		}
		for i, l := range m.Layers {
			require.True(t, l.MoE == nil || l.MoE.Active <= len(l.MoE.Experts))
			a := l.Attention
			if a == nil {
				require.Zero(t, l.DeltaNet.ValueHeads%l.DeltaNet.KeyHeads)
				continue
			}
			cache := m.Layers[a.CacheLayer].Attention
			require.True(t, a.CacheLayer <= i && cache.HasOwnKV())
			require.Equal(t, []int{a.KVHeads, a.HeadSize, a.Window}, []int{cache.KVHeads, cache.HeadSize, cache.Window})
			require.True(t, a.Heads%a.KVHeads == 0 && a.Scale > 0 && a.Window >= 0)
			if a.Rope != model.NoRope {
				rope := m.Ropes[a.Rope]
				require.LessOrEqual(t, len(rope.Frequencies), a.HeadSize/2)
				for _, x := range append(rope.Frequencies, rope.Scale) {
					require.Less(t, math.Abs(x), math.MaxFloat32)
				}
			}
		}
	})
}
