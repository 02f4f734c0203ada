package testmodel_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

const config = `{"model_type": "llama", "vocab_size": 50, "hidden_size": 72, "intermediate_size": 130,
	"num_hidden_layers": 1, "num_attention_heads": 2, "attention_bias": true, "tie_word_embeddings": true}`

func open(t *testing.T, dir string) (*checkpoint.Checkpoint, *checkpoint.Weights) {
	c, err := checkpoint.Open(dir)
	require.NoError(t, err)
	w, err := c.Weights()
	require.NoError(t, err)
	t.Cleanup(func() { w.Close() })
	return c, w
}

func floats(t *testing.T, w *checkpoint.Weights, l model.Linear) (weights, bias []float32) {
	m, err := w.Matrix(l)
	require.NoError(t, err)
	weights, err = m.Floats()
	require.NoError(t, err)
	return weights, m.Bias
}

func TestReferencesLoad(t *testing.T) {
	for _, r := range testmodel.References(t) {
		t.Run(r.Name, func(t *testing.T) {
			c, _ := open(t, r.Write(t))
			require.NotEmpty(t, r.Logits)
			for _, l := range r.Logits {
				require.Less(t, l.Position, len(r.Tokens))
				require.Len(t, l.Values, len(l.IDs))
				require.Contains(t, l.IDs, int32(c.Model.Vocab-1))
			}
		})
	}
}

func TestMatricesKeepTheSizeOfActivations(t *testing.T) {
	for _, o := range []testmodel.Options{{}, {DType: "F32"}, testmodel.FourBits()} {
		c, w := open(t, testmodel.Temp(t, []byte(config), o))
		for _, l := range c.Model.Linears() {
			weights, _ := floats(t, w, l)
			var squares float64
			for _, x := range weights {
				squares += float64(x * x)
			}
			require.InDelta(t, 1, math.Sqrt(squares/float64(l.Out)), 0.2, l.Name)
		}
	}
}

func TestDequantized(t *testing.T) {
	source, dir := testmodel.Temp(t, []byte(config), testmodel.FourBits()), t.TempDir()
	require.NoError(t, testmodel.WriteDequantized(dir, source))
	c, quantized := open(t, source)
	dequantized, plain := open(t, dir)
	require.Equal(t, []string{"EXL3", ""}, []string{c.Quantization, dequantized.Quantization})
	for _, l := range append(c.Model.Linears(), c.Model.Embedding, c.Model.Head) {
		want, wantBias := floats(t, quantized, l)
		got, gotBias := floats(t, plain, l)
		require.Equal(t, want, got)
		require.Equal(t, wantBias, gotBias)
	}
}

func TestWriteLike(t *testing.T) {
	source, dir := testmodel.Temp(t, []byte(config), testmodel.FourBits()), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(source, hf.TokenizerFile), []byte("{}"), 0o644))
	require.NoError(t, testmodel.WriteLike(dir, source, testmodel.FourBits()))
	for _, name := range []string{hf.ConfigFile, hf.TokenizerFile, hf.WeightsFile} {
		want, err := os.ReadFile(filepath.Join(source, name))
		require.NoError(t, err)
		got, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		require.Equal(t, want, got, name)
	}
	require.ErrorContains(t, testmodel.WriteLike(source, dir, testmodel.Options{}), "the folder is not empty")
}
