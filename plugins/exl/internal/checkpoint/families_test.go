package checkpoint_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/reference"
)

func TestQuantizedTensorsThatAreNotTextPlayNoPart(t *testing.T) {
	for name, modules := range map[string][]string{
		"qwen35-moe": {"mtp.fc", "mtp.layers.0.mlp.experts.0.up_proj", "model.visual.blocks.0.mlp.linear_fc1.slice.0"},
		"glm4-moe":   {"model.layers.3.eh_proj", "model.layers.3.embed_tokens"},
		"gemma4":     {"model.vision_tower.encoder.layers.0.self_attn.q_proj.linear"},
	} {
		dir := testmodel.Temp(t, reference.Named(t, name).Config, testmodel.FourBits())
		_, bare := open(t, dir)
		for _, module := range modules {
			edit(t, dir, tensors{module + ".trellis": {dtype: "I16", shape: []int{8, 8, 64}}, module + ".suh": {dtype: "F16", shape: []int{128}}})
		}
		_, whole := open(t, dir)
		require.Equal(t, bare.Bytes(), whole.Bytes(), name)
	}
}

func TestAQuantizedPerLayerEmbeddingIsRefused(t *testing.T) {
	dir := testmodel.Temp(t, reference.Named(t, "gemma4-per-layer").Config, testmodel.FourBits())
	edit(t, dir, tensors{"model.language_model.embed_tokens_per_layer.trellis": {dtype: "I16", shape: []int{1}}})
	_, _, err := load(dir)
	require.ErrorContains(t, err, "embed_tokens_per_layer.trellis is part of a quantized embedding")
}

func TestMXFP4CountsAtItsStoredSize(t *testing.T) {
	config := reference.Named(t, "gpt-oss-mxfp4").Config
	c, packed := open(t, testmodel.Temp(t, config, testmodel.Plain("MXFP4")))
	_, wide := open(t, testmodel.Temp(t, config, testmodel.Plain("BF16")))
	var saved int64
	for _, layer := range c.Model.Layers {
		for _, expert := range layer.MoE.Experts {
			m, err := packed.Matrix(expert.Down)
			require.NoError(t, err)
			require.NotNil(t, m.MXFP4)
			saved += int64(3*m.In*m.Out) / 32 * (64 - 17)
		}
	}
	require.Equal(t, wide.Bytes()-saved, packed.Bytes())
}
