package quantize

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/exl/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/sdk"
)

type object = map[string]any

const vocabSize = 460

// plainModel writes one of the tiny reference models, with a tokenizer and those changes to its config.
func plainModel(t *testing.T, name, dtype string, changes object) string {
	references := testmodel.References(t)
	var config object
	require.NoError(t, json.Unmarshal(references[slices.IndexFunc(references, func(r testmodel.Reference) bool { return r.Name == name })].Config, &config))
	config["vocab_size"], config["max_position_embeddings"] = vocabSize, 300
	maps.Copy(config, changes)
	text, err := json.Marshal(config)
	require.NoError(t, err)
	dir := testmodel.Temp(t, text, testmodel.Options{DType: dtype})
	write(t, filepath.Join(dir, hf.TokenizerFile), read(t, "../tokenizer/testdata/digits.json"))
	return dir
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
