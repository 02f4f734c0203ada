package checkpoint_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/reference"
	"github.com/tacho/tacho/sdk"
)

// refusals has the reference models that libllama would compute differently, and why.
var refusals = map[string]string{
	"qwen2":                 "sliding_window",
	"qwen3-moe":             "mlp_only_layers",
	"qwen3-moe-sparse-step": "decoder_sparse_step",
	"qwen35":                "linear_value_head_dim",
	"gpt-oss":               "swiglu_limit",
	"ministral3-text":       "sliding_window",
	"phi3":                  "sliding_window",
	"smollm3-window":        "no_rope_layers",
}

func TestFamiliesMatchTransformers(t *testing.T) {
	for _, r := range reference.Tiny(t) {
		t.Run(r.Name, func(t *testing.T) {
			dir := testmodel.WithTokenizer(t, r.Write(t))
			if cause, ok := refusals[r.Name]; ok {
				requireRefused(t, sdk.Source{Path: dir}, sdk.Unsupported, "config.json", cause)
				_, err := checkpoint.Inspect(sdk.Source{Path: dir})
				require.Equal(t, "engine", sdk.AsError(err).Param)
				return
			}
			path := toF16(t, dir)
			header, model := inspect(t, sdk.Source{Path: path}), testmodel.Load(t, path)
			if r.Name != "mistral" { // whose context is its window
				require.Greater(t, header.TrainedContext, len(r.Tokens))
			}
			var worst float64
			for _, want := range r.Logits {
				if !slices.Contains([]int{0, 19, 20, 47, 79}, want.Position) || want.Position >= header.TrainedContext {
					continue
				}
				got := testmodel.Logits(t, model, tokensOf(r)[:want.Position+1])
				for i, id := range want.IDs {
					worst = max(worst, math.Abs(float64(got[id]-want.Values[i])))
				}
			}
			t.Logf("logits differ by at most %.4f", worst)
			bound := 0.03
			if r.Name == "gpt-oss-mxfp4" { // ggml rounds the experts' inputs to 8 bits.
				bound = 0.3
			}
			require.Positive(t, worst)
			require.Less(t, worst, bound)

			// Before the download, there is only config.json.
			require.NoError(t, os.Remove(filepath.Join(dir, hf.WeightsFile)))
			requireSameMemory(t, header, inspect(t, sdk.Source{Path: dir, Type: "F16", Revision: "abc"}), 0.002)
		})
	}
}

func tokensOf(r reference.Model) (tokens []llama.Token) {
	for _, id := range r.Tokens {
		tokens = append(tokens, llama.Token(id))
	}
	return tokens
}

// requireSameMemory allows for the padding of a file's tensors, and for a quantized one's mix of types.
func requireSameMemory(t *testing.T, file, folder checkpoint.Header, tolerance float64) {
	t.Helper()
	require.ElementsMatch(t, slices.Collect(maps.Keys(file.Tensors)), slices.Collect(maps.Keys(folder.Tensors)))
	require.InEpsilon(t, file.WeightBytes, folder.WeightBytes, tolerance)
	var experts [2]float64
	for i, h := range []*checkpoint.Header{&file, &folder} {
		h.Sizes.Layers = slices.Clone(h.Sizes.Layers)
		h.Sizes.Input, h.Sizes.Output, h.Sizes.LargestTensor = 0, 0, 0
		for j := range h.Sizes.Layers {
			l := &h.Sizes.Layers[j]
			experts[i] += float64(l.Experts)
			l.Weights, l.Experts = 0, 0
		}
	}
	require.InDelta(t, experts[0], experts[1], tolerance*experts[0])
	require.Equal(t, file.Sizes, folder.Sizes)
}

// variant writes a reference model with other keys for its language model.
func variant(t *testing.T, name, dtype string, keys object) string {
	var config object
	decoder := json.NewDecoder(bytes.NewReader(reference.Named(t, name).Config))
	decoder.UseNumber() // transformers tells 1.0 from 1.
	require.NoError(t, decoder.Decode(&config))
	text, nested := config["text_config"].(object)
	if !nested {
		text = config
	}
	maps.Copy(text, keys)
	data, err := json.Marshal(config)
	require.NoError(t, err)
	return testmodel.WithTokenizer(t, reference.Temp(t, data, dtype))
}

func TestFamiliesAreQuantized(t *testing.T) {
	wide := object{
		"hidden_size": 256, "num_attention_heads": 8, "num_key_value_heads": 4, "intermediate_size": 256, "moe_intermediate_size": 256,
		"shared_expert_intermediate_size": 256, "hidden_size_per_layer_input": 32, "vocab_size_per_layer_input": 203,
		"per_layer_config": nil, "global_head_dim": 64, "partial_rotary_factor": nil, "rope_scaling": object{"rope_type": "default"},
		// With every expert in use, rounding cannot change the choice.
		"num_experts": 2, "num_local_experts": 2, "n_routed_experts": 2,
	}
	for _, name := range []string{"qwen35-moe", "gemma4-moe", "glm4-moe", "granite4-moe", "phi3-longrope", "gpt-oss-mxfp4"} {
		t.Run(name, func(t *testing.T) {
			dtype := "BF16"
			if name == "gpt-oss-mxfp4" {
				dtype = "MXFP4"
			}
			dir, tokens := variant(t, name, dtype, wide), []llama.Token{5}
			f16 := toF16(t, dir)
			want := testmodel.Logits(t, testmodel.Load(t, f16), tokens)
			for typ, bound := range map[string]float64{"Q8_0": 0.1, "Q4_K_M": 0.4} {
				src := sdk.Source{Path: dir, Type: typ}
				path, _ := prepare(t, src, t.TempDir())
				requireSameMemory(t, inspect(t, sdk.Source{Path: path}), inspect(t, src), 0.1)
				var signal, noise float64
				for i, got := range testmodel.Logits(t, testmodel.Load(t, path), tokens) {
					signal, noise = signal+math.Pow(float64(want[i]), 2), noise+math.Pow(float64(got-want[i]), 2)
				}
				t.Logf("%s: the logits' relative error is %.3f", typ, math.Sqrt(noise/signal))
				require.Less(t, math.Sqrt(noise/signal), bound)
				if dtype == "MXFP4" {
					const experts = "blk.1.ffn_up_exps.weight"
					typ, data := readTensor(t, path, experts)
					_, original := readTensor(t, f16, experts)
					require.Equal(t, gguf.TensorTypeMXFP4, typ)
					require.True(t, bytes.Equal(original, data))
				}
			}
		})
	}
}

func readTensor(t *testing.T, path, name string) (gguf.TensorType, []byte) {
	f, err := gguf.Open(path)
	require.NoError(t, err)
	defer f.Close()
	info, r, err := f.TensorReader(name)
	require.NoError(t, err)
	var data bytes.Buffer
	_, err = data.ReadFrom(r)
	require.NoError(t, err)
	return info.Type, data.Bytes()
}

func TestRoundedYaRNIsLoggedAtEveryLoad(t *testing.T) {
	var log strings.Builder
	defer hclog.SetDefault(hclog.SetDefault(hclog.New(&hclog.LoggerOptions{Output: &log})))
	for _, truncate := range []bool{true, false} {
		yarn := object{"rope_type": "yarn", "factor": 4, "truncate": truncate}
		src, cache := sdk.Source{Path: variant(t, "gpt-oss-mxfp4", "MXFP4", object{"rope_scaling": yarn}), Type: "F16"}, t.TempDir()
		for range 2 {
			log.Reset()
			prepare(t, src, cache)
			require.Equal(t, !truncate, strings.Contains(log.String(), "YaRN"))
		}
	}
}

// TestStoredNamesAndExtras has what real checkpoints do and the reference ones do not.
func TestStoredNamesAndExtras(t *testing.T) {
	dir := testmodel.WithTokenizer(t, reference.Named(t, "qwen35-multimodal").Write(t))
	want, shard := read(t, toF16(t, dir)), filepath.Join(dir, hf.WeightsFile)
	weights, err := hf.OpenShard(shard)
	require.NoError(t, err)
	defer weights.Close()
	require.NoError(t, os.Remove(shard))
	out := hf.Writer{Dir: dir, ShardBytes: 100_000}
	for name, tensor := range weights.Tensors {
		require.NoError(t, out.Add(strings.Replace(name, "model.language_model.", "model.", 1), tensor.DType, tensor.Shape, tensor.Data))
	}
	for _, name := range []string{"mtp.fc.weight", "model.visual.merger.weight"} {
		require.NoError(t, out.AddFloats(name, "BF16", []int{1}, []float32{1}))
	}
	require.NoError(t, out.Close())
	require.True(t, want == read(t, toF16(t, dir)))
}
