package checkpoint_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

const config = `{"model_type": "qwen2", "vocab_size": 50, "hidden_size": 24, "intermediate_size": 130,
	"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "tie_word_embeddings": true}`

func load(path string) (*checkpoint.Checkpoint, *checkpoint.Weights, error) {
	c, err := checkpoint.Open(path)
	if err != nil {
		return nil, nil, err
	}
	w, err := c.Weights()
	return c, w, err
}

func open(t *testing.T, dir string) (*checkpoint.Checkpoint, *checkpoint.Weights) {
	t.Helper()
	c, w, err := load(dir)
	require.NoError(t, err)
	t.Cleanup(func() { w.Close() })
	return c, w
}

func write(t testing.TB, o testmodel.Options) string { return testmodel.Temp(t, []byte(config), o) }

func TestOpenNeedsNoWeights(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, hf.ConfigFile, config)
	c, err := checkpoint.Open(dir)
	require.NoError(t, err)
	require.Equal(t, 24, c.Model.Hidden)
	require.False(t, c.HasWeights())
}

func TestPlain(t *testing.T) {
	for dtype, size := range map[string]int64{"BF16": 2, "F16": 2, "F32": 4} {
		c, w := open(t, write(t, testmodel.Options{DType: dtype}))
		require.False(t, w.HasHead())
		const embedding, attention, biases, mlp, norms = 50 * 24, 72 * 24, 48, 3 * 130 * 24, 3 * 24
		require.Equal(t, size*(embedding+attention+biases+mlp+norms), w.Bytes())

		m, err := w.Matrix(c.Model.Layers[0].Attention.Key)
		require.NoError(t, err)
		require.Equal(t, checkpoint.Matrix{
			In: 24, Out: 12, DType: dtype, StoredIn: 24, Path: c.Path(hf.WeightsFile), Bias: m.Bias, Data: m.Data,
		}, m)
		require.Len(t, m.Bias, 12)
		require.Equal(t, size*24*12, m.Data.Size())
	}
}

func TestQuantized(t *testing.T) {
	for _, codebook := range exl3.Codebooks {
		rates := codebook.Rates()
		c, w := open(t, write(t, testmodel.Options{Rates: rates, Codebook: codebook, LegacySigns: true, ShardBytes: 9000, Unaligned: true}))
		require.True(t, c.Has(hf.IndexFile))
		for i, l := range c.Model.Linears() {
			m, err := w.Matrix(l)
			require.NoError(t, err)
			q := m.Quantized
			require.Equal(t, []any{rates[i], codebook, exl3.Pad(l.In), exl3.Pad(l.Out)}, []any{q.Rate, q.Codebook, len(q.U), len(q.V)})
			require.EqualValues(t, q.TrellisBytes(), m.Data.Size())
			require.Equal(t, l.Bias, len(m.Bias) == l.Out)
			_, offset, _ := m.Data.Outer()
			require.EqualValues(t, 1, offset%2)
		}

		require.True(t, w.HasHead(), "a stored head wins over tie_word_embeddings")
		head, err := w.Matrix(c.Model.Head)
		require.NoError(t, err)
		require.Equal(t, []any{"F16", 24, 50, 128}, []any{head.DType, head.In, head.Out, head.StoredIn})
	}
}

func TestAcceptedVariants(t *testing.T) {
	dir := write(t, testmodel.FourBits())
	edit(t, dir, tensors{
		up + ".mul1":                {"I32", []int{1}, "\x2d\xd1\xdc\x83"},
		up + ".bias":                {dtype: "F32", shape: []int{256}},
		"vision_tower.patch.weight": {dtype: "F16", shape: []int{3}},
	})
	c, w := open(t, dir)
	m, err := w.Matrix(c.Model.Layers[0].MLP.Up)
	require.NoError(t, err)
	require.Equal(t, exl3.Mul1, m.Quantized.Codebook)
	require.Equal(t, make([]float32, 130), m.Bias)
}

func TestEachCallerHasItsOwnData(t *testing.T) {
	c, w := open(t, write(t, testmodel.FourBits()))
	var got [4][]byte
	var group sync.WaitGroup
	for i := range got {
		group.Go(func() {
			if m, err := w.Matrix(c.Model.Head); assert.NoError(t, err) {
				got[i], _ = io.ReadAll(m.Data)
			}
		})
	}
	group.Wait()
	for _, data := range got {
		require.Len(t, data, 128*128*6/8)
		require.Equal(t, got[0], data)
	}
}

func TestFloatsRoundToNearestEven(t *testing.T) {
	for dtype, step := range map[string]float32{"BF16": 0x1p-7, "F16": 0x1p-10, "F32": 0x1p-23} {
		values := []float32{1 + step/2, 1 + step*3/2, -1 - step*3/4}
		require.Equal(t, []float32{1, 1 + 2*step, -1 - step}, checkpoint.DecodeFloats(dtype, hf.EncodeFloats(dtype, values)))
	}
}

func TestWriterShards(t *testing.T) {
	dir := t.TempDir()
	w := checkpoint.Writer{Dir: dir, ShardBytes: 8}
	for name, size := range []int{1, 1, 5, 1} {
		require.NoError(t, w.AddFloats(string(rune('a'+name)), "F32", []int{size}, make([]float32, size)))
	}
	require.NoError(t, w.Close())
	index, err := os.ReadFile(filepath.Join(dir, hf.IndexFile))
	require.NoError(t, err)
	require.JSONEq(t, `{"metadata": {"total_size": 32}, "weight_map": {
		"a": "model-00001-of-00003.safetensors", "b": "model-00001-of-00003.safetensors",
		"c": "model-00002-of-00003.safetensors", "d": "model-00003-of-00003.safetensors"}}`, string(index))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 4)
}

func TestWriterLeavesNothingAfterAFault(t *testing.T) {
	for want, name := range map[string]string{"writing tensor b: EOF": "b", "writing tensor a: it is already written": "a"} {
		dir := t.TempDir()
		w := checkpoint.Writer{Dir: dir, ShardBytes: 1}
		require.NoError(t, w.Add("a", "I16", nil, bytes.NewReader([]byte{1, 2})))
		require.ErrorContains(t, w.Add(name, "I32", nil, strings.NewReader("12")), want)
		require.ErrorContains(t, w.Close(), want)
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Empty(t, entries)
	}
}
