package testmodel

import (
	_ "embed"
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// testdata/logits.py makes this. Run it again after any change to the plain weights that Write draws.
//
//go:embed testdata/reference.json
var recorded []byte

// Reference is a model, and what Hugging Face transformers computes with it in float32.
type Reference struct {
	Name string
	// Config is a tiny model's config.json, and nil for the real model.
	Config json.RawMessage
	// Write returns the model's folder. For the real model it skips the test, unless TACHO_TEST_MODEL is set.
	Write  func(t testing.TB) (dir string) `json:"-"`
	Tokens []int32
	Logits []Logits
}

// Logits is a sample of those that follow Tokens[:Position+1]: the eight best in order, then others.
type Logits struct {
	Position int
	IDs      []int32
	Values   []float32
}

// References returns a tiny random model of each family and variant, and last the real test model.
func References(t testing.TB) []Reference {
	t.Helper()
	var file struct {
		Models []struct {
			Reference
			DType string
		}
	}
	require.NoError(t, json.Unmarshal(recorded, &file))
	var all []Reference
	for _, m := range file.Models {
		m.Write = realModel
		if m.Config != nil {
			m.Write = func(t testing.TB) string { return Temp(t, m.Config, Plain(m.DType)) }
		}
		all = append(all, m.Reference)
	}
	return all
}

// Temp is [Write] to a folder that lasts as long as the test.
func Temp(t testing.TB, config []byte, o Options) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, Write(dir, config, o))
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
