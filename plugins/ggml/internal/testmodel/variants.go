package testmodel

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
)

// LlamaWith writes [Llama] with those keys changed, and without those tensors.
func LlamaWith(t testing.TB, keys gguf.Metadata, without ...string) string {
	t.Helper()
	b := transformer("llama")
	for key, value := range keys {
		b.meta[key] = value
	}
	return b.without(without...).write(t)
}

// ProjectorWithout writes a projector for [Gemma3] that lacks a tensor.
func ProjectorWithout(t testing.TB, tensor string) string {
	t.Helper()
	return gemma3Projector(4, width).without(tensor).write(t)
}

func (b *builder) without(names ...string) *builder {
	b.tensors = slices.DeleteFunc(b.tensors, func(t gguf.Tensor) bool { return slices.Contains(names, t.Name) })
	return b
}

// HunyuanProjector writes a projector for [Qwen2VL] that numbers its images. It can lay them out, but not compute them.
func HunyuanProjector(t testing.TB) string {
	t.Helper()
	b := encoder("hunyuanvl", 4)
	b.matrix("v.position_embd.weight", 16, visionWidth)
	for _, name := range []string{"mm.0", "mm.2", "mm.model.fc"} {
		b.linear(name, width, width)
	}
	for _, name := range []string{"mm.pre_norm.weight", "mm.post_norm.weight", "mm.image_begin", "mm.image_end", "v.image_newline", "v.view_seperator"} { //nolint:misspell // libmtmd's name.
		b.fill(name, 1, width)
	}
	return b.write(t)
}

// AdapterWithNorm writes an [Adapter] that also replaces a norm's weights.
func AdapterWithNorm(t testing.TB) string {
	t.Helper()
	b := adapter(0)
	b.fill("blk.0.attn_norm.weight", 2, width)
	return b.write(t)
}

// SplitLlama writes [Llama] in two parts.
func SplitLlama(t testing.TB) (parts []string) {
	t.Helper()
	whole, dir := transformer("llama"), t.TempDir()
	half := len(whole.tensors) / 2
	for i, tensors := range [][]gguf.Tensor{whole.tensors[:half], whole.tensors[half:]} {
		part := *whole
		part.tensors = tensors
		part.meta["split.no"], part.meta["split.count"], part.meta["split.tensors.count"] = uint16(i), uint16(2), int32(len(whole.tensors))
		parts = append(parts, filepath.Join(dir, fmt.Sprintf("llama-%05d-of-00002.gguf", i+1)))
		require.NoError(t, os.Rename(part.write(t), parts[i]))
	}
	return parts
}
