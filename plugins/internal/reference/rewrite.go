package reference

import (
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// Rewrite changes the tensors of a checkpoint that has one shard.
func Rewrite(t testing.TB, dir string, change func(map[string]hf.Tensor)) {
	t.Helper()
	shard := filepath.Join(dir, hf.WeightsFile)
	weights, err := hf.OpenShard(shard)
	require.NoError(t, err)
	defer weights.Close()
	require.NoError(t, os.Remove(shard))
	change(weights.Tensors)
	out := hf.Writer{Dir: dir}
	for name, tensor := range weights.Tensors {
		require.NoError(t, out.Add(name, tensor.DType, tensor.Shape, io.NewSectionReader(tensor.Data.Outer())))
	}
	require.NoError(t, out.Close())
}

// RemoveMTP is a change for [Rewrite]: what transformers does to a Qwen3.5 that it saves.
func RemoveMTP(tensors map[string]hf.Tensor) {
	maps.DeleteFunc(tensors, func(name string, _ hf.Tensor) bool { return strings.HasPrefix(name, "mtp.") })
}

// Tensor returns a tensor that holds a vector.
func Tensor(values []float32) hf.Tensor {
	data := hf.EncodeFloats("F32", values)
	return hf.Tensor{DType: "F32", Shape: []int{len(values)}, Data: io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))}
}
