package gguf_test

import (
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"testing"

	ollama "github.com/ollama/ollama/fs/gguf"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
)

func TestAnotherReaderGetsEverythingBack(t *testing.T) {
	meta := gguf.Metadata{
		"a": uint16(1), "b": uint32(2), "c": int32(-3), "d": float32(0.5), "e": true, "f": "é",
		"g": []int32{1, -2}, "h": []float32{1.5}, "i": []string{"x", ""},
	}
	values := []float32{1, 2, 3, 4, 5, 6}
	path := filepath.Join(t.TempDir(), "m.gguf")
	out, err := os.Create(path)
	require.NoError(t, err)
	require.NoError(t, gguf.Write(out, meta, []gguf.Tensor{
		gguf.Floats("odd", []float32{9}, 1), gguf.Floats("matrix", values, 2, 3),
	}))
	require.NoError(t, out.Close())

	header, err := ollama.ReadFileMetadata(path, -1)
	require.NoError(t, err)
	require.EqualValues(t, meta, header.Values())

	f, err := gguf.Open(path)
	require.NoError(t, err)
	defer f.Close()
	info, data, err := f.TensorReader("matrix")
	require.NoError(t, err)
	require.Equal(t, gguf.TensorInfo{Name: "matrix", Offset: 32, Shape: []uint64{3, 2}}, info)
	got := make([]float32, 6)
	require.NoError(t, binary.Read(data, binary.LittleEndian, got))
	require.Equal(t, values, got)
}

func TestMistakesAreErrors(t *testing.T) {
	require.ErrorContains(t, gguf.Write(io.Discard, gguf.Metadata{"n": 1}, nil), "key n")
	short := gguf.Floats("short", []float32{1}, 2)
	require.ErrorContains(t, gguf.Write(io.Discard, nil, []gguf.Tensor{short}), "tensor short")
}

func TestFailedWriteIsReported(t *testing.T) {
	r, w := io.Pipe()
	require.NoError(t, r.Close())
	require.ErrorIs(t, gguf.Write(w, nil, nil), io.ErrClosedPipe)
}
