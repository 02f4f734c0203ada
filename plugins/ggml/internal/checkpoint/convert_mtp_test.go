package checkpoint_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/reference"
	"github.com/tacho/tacho/sdk"
)

// mtpKeys has the key that gives a reference model an MTP head.
var mtpKeys = map[string]string{
	"qwen35-multimodal": "mtp_num_hidden_layers", "qwen35-moe": "mtp_num_hidden_layers", "glm4-moe": "num_nextn_predict_layers",
}

func withMTP(t *testing.T, name string) string {
	dir := variant(t, name, "BF16", object{mtpKeys[name]: 1})
	if name == "glm4-moe" { // Its checkpoints repeat these.
		reference.Rewrite(t, dir, func(tensors map[string]hf.Tensor) {
			tensors["model.layers.3.embed_tokens.weight"] = tensors["model.embed_tokens.weight"]
			tensors["model.layers.3.shared_head.head.weight"] = tensors["lm_head.weight"]
		})
	}
	return dir
}

func TestAConversionCarriesTheMTPHead(t *testing.T) {
	for name := range mtpKeys {
		t.Run(name, func(t *testing.T) {
			dir, tokens := withMTP(t, name), []llama.Token{5, 9, 100}
			path := toF16(t, dir)
			requireSameMemory(t, inspect(t, sdk.Source{Path: path}), inspect(t, sdk.Source{Path: dir, Type: "F16"}), 0.002)
			without := testmodel.Load(t, toF16(t, variant(t, name, "BF16", nil)))
			require.Equal(t, testmodel.Logits(t, without, tokens), testmodel.Logits(t, testmodel.Load(t, path), tokens))

			// libllama checks the head's tensors only when it is asked for them.
			params := llama.ModelDefaultParams()
			params.LoadMTP = 1
			quantized, _ := prepare(t, sdk.Source{Path: dir, Type: "Q8_0"}, t.TempDir())
			model, err := llama.ModelLoadFromFile(quantized, params)
			require.NoError(t, err)
			defer func() { require.NoError(t, llama.ModelFree(model)) }()
			require.EqualValues(t, 1, llama.ModelNLayerNextN(model))
		})
	}
}

func TestAConversionLeavesOutAFaultyMTPHead(t *testing.T) {
	var log strings.Builder
	defer hclog.SetDefault(hclog.SetDefault(hclog.New(&hclog.LoggerOptions{Output: &log})))
	convert := func(dir string) string {
		named := filepath.Join(t.TempDir(), "model") // The folder's name goes into the file.
		require.NoError(t, os.Rename(dir, named))
		log.Reset()
		return read(t, toF16(t, named))
	}
	want := convert(variant(t, "qwen35-moe", "BF16", nil))
	require.NotContains(t, log.String(), "MTP")
	const norm, experts = "mtp.norm.weight", "mtp.layers.0.mlp.experts.down_proj"
	for cause, damage := range map[string]func(map[string]hf.Tensor){
		"the weights have no MTP head": reference.RemoveMTP,
		norm + " is missing":           func(all map[string]hf.Tensor) { delete(all, norm) },
		norm + " has shape":            func(all map[string]hf.Tensor) { all[norm] = all["mtp.fc.weight"] },
		experts + " has shape":         func(all map[string]hf.Tensor) { all[experts] = all[norm] },
		norm + " is I16": func(all map[string]hf.Tensor) {
			all[norm] = hf.Tensor{DType: "I16", Shape: all[norm].Shape, Data: all[norm].Data}
		},
		norm + " holds a value that is not a number": func(all map[string]hf.Tensor) {
			all[norm] = reference.Tensor(slices.Repeat([]float32{float32(math.NaN())}, 72))
		},
	} {
		dir := withMTP(t, "qwen35-moe")
		reference.Rewrite(t, dir, damage)
		if !strings.Contains(cause, "not a number") { // Only converting reads the values.
			require.ErrorContains(t, inspect(t, sdk.Source{Path: dir}).HeadLeftOut, cause)
		}
		require.True(t, want == convert(dir), cause)
		require.Contains(t, log.String(), cause)
	}
	require.True(t, want == convert(variant(t, "qwen35-moe", "BF16", object{"mtp_num_hidden_layers": 2})))
	require.Contains(t, log.String(), "only a head of one layer")
}
