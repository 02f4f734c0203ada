package checkpoint_test

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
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
	fuzztest.JSON(f, []string{
		`{"model_type": "llama", ` + sizes + `, "rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}}`,
		`{"model_type": "mistral", ` + sizes + `, "layer_types": ["sliding_attention", "full_attention"], "rope_scaling": {"type": "linear", "factor": 2}}`,
		`{"model_type": "qwen3_moe", ` + sizes + `, "num_experts": 4, "num_experts_per_tok": 2, "decoder_sparse_step": 1, "mlp_only_layers": [0],
			"rope_scaling": {"type": "yarn", "factor": 4, "attention_factor": 1, "beta_fast": 32, "original_max_position_embeddings": 16}}`,
		`{"model_type": "gemma3", "text_config": {` + sizes + `, "query_pre_attn_scalar": 12, "sliding_window_pattern": 2, "rope_local_base_freq": 10}}`,
	}, func(t *testing.T, _ int, config string) {
		fuzztest.Put(t, dir, hf.ConfigFile, config)
		c, err := checkpoint.Open(dir)
		if fuzztest.Refused(t, err, filepath.Join(dir, hf.ConfigFile)) {
			return
		}
		m := c.Model
		require.Positive(t, m.TrainedContext)
		for _, l := range append(m.Linears(), m.Head) {
			require.True(t, l.In > 0 && l.Out > 0, l.Name)
		}
		for _, l := range m.Layers {
			require.True(t, l.MoE == nil || l.MoE.Active <= len(l.MoE.Experts))
			a := l.Attention
			if a == nil {
				continue
			}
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
