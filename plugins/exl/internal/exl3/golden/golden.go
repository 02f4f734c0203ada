// Package golden gives tests the vectors in its testdata, which exllamav3 computed.
package golden

import (
	"embed"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// A test binary may run on a machine that lacks the repository.
//
//go:embed testdata/*.safetensors
var files embed.FS

// Layer is a quantized matrix with its expected results.
type Layer struct {
	// Name is such as "mcg/k4" or "special/legacy".
	Name   string
	Matrix checkpoint.Matrix
	// Y has the outputs for the inputs X, with the bias and without padding.
	X, Y [][]float32
	// Inner is the decoded matrix Q, padded, with a row for each input.
	Inner []float32
}

// Layers returns every layer. Their Data can be read until the test ends.
func Layers(t testing.TB) []Layer {
	t.Helper()
	var layers []Layer
	for _, file := range []string{"layers-3inst", "layers-mcg", "layers-mul1", "layers-special", "quantized"} {
		w := Open(t, file)
		for _, name := range slices.Sorted(maps.Keys(w.Tensors)) {
			if module, ok := strings.CutSuffix(name, ".inner"); ok {
				layers = append(layers, layer(t, w, strings.TrimPrefix(file, "layers-"), module))
			}
		}
	}
	return layers
}

func layer(t testing.TB, w *hf.Weights, group, module string) Layer {
	x, y := w.Tensors[module+".x"], w.Tensors[module+".y"]
	linear := model.Linear{Name: module, In: x.Shape[1], Out: y.Shape[1]}
	if source, ok := w.Tensors[module+".source_weight"]; ok {
		linear.Out = source.Shape[0]
	}
	matrix, err := checkpoint.ReadMatrix(w, linear)
	require.NoError(t, err)
	l := Layer{
		Name: group + "/" + module, Matrix: matrix,
		X: slices.Collect(slices.Chunk(Floats(t, x), linear.In)), Inner: Floats(t, w.Tensors[module+".inner"]),
	}
	for row := range slices.Chunk(Floats(t, y), y.Shape[1]) {
		l.Y = append(l.Y, row[:linear.Out])
	}
	return l
}

// Open opens one of the files, named without its extension, until the test ends.
func Open(t testing.TB, file string) *hf.Weights {
	t.Helper()
	name := file + ".safetensors"
	content, err := files.ReadFile("testdata/" + name)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	w, err := hf.OpenShard(path)
	require.NoError(t, err)
	t.Cleanup(func() { w.Close() })
	return w
}

// Bytes reads all of a tensor's or a matrix's Data, whatever its current offset.
func Bytes(t testing.TB, data *io.SectionReader) []byte {
	t.Helper()
	all := make([]byte, data.Size())
	_, err := data.ReadAt(all, 0)
	require.NoError(t, err)
	return all
}

// Floats reads a tensor of floats.
func Floats(t testing.TB, tensor hf.Tensor) []float32 {
	t.Helper()
	return checkpoint.DecodeFloats(tensor.DType, Bytes(t, tensor.Data))
}
