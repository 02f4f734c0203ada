// Package reference gives the tests of both engines a tiny random model of each family, and the logits that Hugging
// Face transformers computes with it. Start at [Models].
package reference

import (
	_ "embed"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// testdata/logits.py makes this. Run it again after any change to the plain weights that a Generator draws.
//
//go:embed testdata/reference.json
var recorded []byte

// testdata/mtp.py makes this.
//
//go:embed testdata/mtp.json
var recordedMTP []byte

// Model is a model, and what Hugging Face transformers computes with it in float32.
type Model struct {
	Name string
	// Config is a tiny model's config.json, and nil for the real model.
	Config json.RawMessage
	// Write returns the model's folder. For the real model it skips the test, unless TACHO_TEST_MODEL is set.
	Write  func(t testing.TB) (dir string) `json:"-"`
	Tokens []int32
	Logits []Logits
}

// Logits is a sample of the logits that follow Tokens[:Position+1]: the eight best in order, and then some others.
type Logits struct {
	Position int
	// Depth is set for an MTP head's logits, which follow that many more tokens than the model has computed.
	Depth  int
	IDs    []int32
	Values []float32
}

// Models returns a tiny random model of each family and variant, and last the real test model.
func Models(t testing.TB) []Model { return parse(t, recorded) }

// WithMTP returns tiny models that have an MTP head, with the head's logits.
func WithMTP(t testing.TB) []Model { return parse(t, recordedMTP) }

func parse(t testing.TB, recorded []byte) []Model {
	t.Helper()
	var file struct {
		Models []struct {
			Model
			DType string
		}
	}
	require.NoError(t, json.Unmarshal(recorded, &file))
	var all []Model
	for _, m := range file.Models {
		m.Write = realModel
		if m.Config != nil {
			m.Write = func(t testing.TB) string { return Temp(t, m.Config, m.DType) }
		}
		all = append(all, m.Model)
	}
	return all
}

// Tiny is [Models] without the real one.
func Tiny(t testing.TB) []Model {
	return slices.DeleteFunc(Models(t), func(m Model) bool { return m.Config == nil })
}

// Named returns one of [Models].
func Named(t testing.TB, name string) Model {
	t.Helper()
	all := Models(t)
	i := slices.IndexFunc(all, func(m Model) bool { return m.Name == name })
	require.NotEqual(t, -1, i, "no reference model is named %s", name)
	return all[i]
}

// Temp writes a model without a tokenizer, to a folder that lasts as long as the test. It takes a type of floats, or "MXFP4".
func Temp(t testing.TB, config []byte, dtype string) string {
	t.Helper()
	dir := t.TempDir()
	g := Generator{Out: &hf.Writer{Dir: dir}, DType: dtype}
	if dtype == model.MXFP4 {
		g.DType, g.MXFP4 = "BF16", true
		config = append([]byte(`{"quantization_config": {"quant_method": "mxfp4"}, `), config[1:]...)
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, hf.ConfigFile), config, 0o644))
	f, err := hf.Open(dir)
	require.NoError(t, err)
	m, err := model.Describe(f)
	require.NoError(t, err)
	if g.Body(m); !m.Tied {
		g.Plain(m.Head, g.DType, ChoiceGain)
	}
	require.NoError(t, g.Out.Close())
	return dir
}

func realModel(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("TACHO_TEST_MODEL")
	if dir == "" {
		t.Skip("set TACHO_TEST_MODEL to the folder of SmolLM2-135M-Instruct")
	}
	return dir
}
