package quantize

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/exl/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/reference"
	"github.com/tacho/tacho/sdk"
)

type object = map[string]any

const vocabSize = 460

// plainModel writes one of the tiny reference models, with a tokenizer and those changes to its language model's config.
func plainModel(t *testing.T, name, dtype string, changes object) string {
	var config object
	require.NoError(t, json.Unmarshal(reference.Named(t, name).Config, &config))
	language, nested := config["text_config"].(object)
	if !nested {
		language = config
	}
	language["vocab_size"], language["max_position_embeddings"] = vocabSize, 300
	if language["vocab_size_per_layer_input"] != nil {
		language["vocab_size_per_layer_input"] = vocabSize
	}
	maps.Copy(language, changes)
	text, err := json.Marshal(config)
	require.NoError(t, err)
	dir := testmodel.Temp(t, text, testmodel.Plain(dtype))
	write(t, filepath.Join(dir, hf.TokenizerFile), read(t, "../tokenizer/testdata/digits.json"))
	return dir
}

// addTensors rewrites a model's weights with more tensors of F32, or with others in place of its own.
func addTensors(t *testing.T, dir string, added map[string][]float32) {
	stored, out := openShard(t, dir), &hf.Writer{Dir: t.TempDir()}
	for name, tensor := range stored.Tensors {
		if added[name] == nil {
			require.NoError(t, out.Add(name, tensor.DType, tensor.Shape, tensor.Data))
		}
	}
	for name, values := range added {
		require.NoError(t, out.AddFloats(name, "F32", []int{len(values)}, values))
	}
	require.NoError(t, out.Close())
	require.NoError(t, os.Rename(filepath.Join(out.Dir, hf.WeightsFile), filepath.Join(dir, hf.WeightsFile)))
}

func openShard(t *testing.T, dir string) *hf.Weights {
	stored, err := hf.OpenShard(filepath.Join(dir, hf.WeightsFile))
	require.NoError(t, err)
	t.Cleanup(func() { stored.Close() })
	return stored
}

func tokenize(t *testing.T, dir, text string) []int32 {
	folder, err := hf.Open(dir)
	require.NoError(t, err)
	vocab, _, err := tokenizer.Load(folder, vocabSize)
	require.NoError(t, err)
	tokens, err := vocab.Tokenize(t.Context(), sdk.Prompt{{Text: text}})
	require.NoError(t, err)
	return tokens
}

func read(t *testing.T, path ...string) string {
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

func write(t *testing.T, path, content string) string {
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// shortText is little more than the least that calibration takes.
func shortText(t *testing.T) string {
	return string(bytes.ToValidUTF8([]byte(read(t, "calibration/prose.txt")[:5000]), nil))
}

func options(t *testing.T, source string, bits float64) Options {
	return Options{
		Source: source, Out: filepath.Join(t.TempDir(), "out"), Bits: bits, HeadBits: 6, Log: hclog.NewNullLogger(),
		Calibration: write(t, filepath.Join(t.TempDir(), "text.txt"), shortText(t)),
	}
}

func names(t *testing.T, dir string) (list []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, e := range entries {
		list = append(list, e.Name())
	}
	return list
}
