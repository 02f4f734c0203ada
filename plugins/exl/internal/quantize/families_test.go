package quantize

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// families has a reference model for each family and form of one, with the type of its source.
var families = map[string]string{
	"llama-biases": "F32", "mistral": "BF16", "qwen2": "F16", "qwen3": "BF16", "qwen3-moe": "F32", "gemma3": "BF16",
	"qwen35": "F16", "qwen35-moe": "BF16", "gemma4": "BF16", "gemma4-moe": "F32", "gemma4-per-layer": "BF16",
	"gpt-oss": "BF16", "gpt-oss-mxfp4": "MXFP4", "glm4-moe": "F32", "ministral3": "BF16", "phi3-longrope": "BF16", "smollm3": "BF16",
	"granite-moe": "BF16", "granite4": "BF16",
}

// typicalError is the median of the tokens' relative errors, as a near tie in a router can change one token's logits wholly.
func typicalError(t *testing.T, a, b string) float64 {
	var (
		tokens []int32
		errs   []float64
	)
	for i := range int32(64) {
		tokens = append(tokens, 7*i)
	}
	want, got := logits(t, a, tokens), logits(t, b, tokens)
	for first := 0; first < len(want); first += vocabSize {
		errs = append(errs, relativeError(want[first:][:vocabSize], got[first:]))
	}
	slices.Sort(errs)
	return errs[len(errs)/2]
}

func TestEveryFamilyKeepsItsLogits(t *testing.T) {
	for name, dtype := range families {
		t.Run(name, func(t *testing.T) {
			o := options(t, plainModel(t, name, dtype, nil), 6)
			require.NoError(t, Run(t.Context(), o))
			e := typicalError(t, o.Source, o.Out)
			t.Logf("relative error %.3f", e)
			require.Less(t, e, 0.15)

			stored := openShard(t, o.Out).Tensors
			for name := range stored {
				require.NotRegexp(t, `_proj(\.weight|_blocks|_scales|_bias)?$|_linear\.weight$`, name)
			}
			original := gjson.Get(read(t, o.Out, hf.ConfigFile), "quantization_config.original_quantization_config.quant_method")
			require.Equal(t, dtype == "MXFP4", original.Str == "mxfp4")
		})
	}
}

func TestSmallTensorsHaveTheTypesThatExllamav3Takes(t *testing.T) {
	const recurrent, layer = "model.language_model.layers.0.linear_attn.", "model.layers.0."
	for _, c := range []struct {
		name, dtype string
		want        map[string]string
	}{
		{"qwen35", "F16", map[string]string{
			recurrent + "A_log": "F32", recurrent + "norm.weight": "F32", recurrent + "dt_bias": "BF16", recurrent + "conv1d.weight": "BF16",
			recurrent + "in_proj_a.weight": "F16", recurrent + "in_proj_z.trellis": "I16",
		}},
		{"glm4-moe", "F32", map[string]string{
			layer + "mlp.gate.e_score_correction_bias": "F32", layer + "mlp.gate.weight": "F16", "model.embed_tokens.weight": "F16",
		}},
		{"gemma4-moe", "F16", map[string]string{layer + "router.per_expert_scale": "BF16"}},
	} {
		changes := object{"num_hidden_layers": 1, "first_k_dense_replace": 0, "layer_types": nil, "per_layer_config": nil, "global_head_dim": 32}
		o := options(t, plainModel(t, c.name, c.dtype, changes), 6)
		require.NoError(t, Run(t.Context(), o))
		stored := openShard(t, o.Out).Tensors
		for name, want := range c.want {
			require.Equal(t, want, stored[name].DType, name)
		}
	}
}

// A vision tower's limits on its activations may be infinite.
func TestWhatIsNotTextIsCopiedAsItIs(t *testing.T) {
	others := map[string][]float32{"mtp.fc.weight": {1.0001, 2}, "model.visual.blocks.0.input_max": {float32(math.Inf(1))}}
	o := options(t, plainModel(t, "qwen35-multimodal", "BF16", object{"num_hidden_layers": 1, "layer_types": nil}), 6)
	addTensors(t, o.Source, others)
	require.NoError(t, Run(t.Context(), o))
	stored := openShard(t, o.Out).Tensors
	for name := range others {
		data := make([]byte, stored[name].Data.Size())
		_, err := stored[name].Data.ReadAt(data, 0)
		require.NoError(t, err)
		require.Equal(t, hf.EncodeFloats("F32", others[name]), data)
	}
}
