package testmodel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
)

// What the random models share. Their weights are F32 and the same in every run.
const (
	// VocabSize covers <unk>, BOS, EOS, the 256 bytes and some letters, so any text can be tokenized.
	VocabSize = 300
	// BOS is spelled <s>.
	BOS = 1
	// EOS is spelled </s>.
	EOS = 2
	// Context is the trained context.
	Context = 1024

	width = 64
)

// builder collects a random model.
type builder struct {
	arch    string
	meta    gguf.Metadata
	tensors []gguf.Tensor
	// values holds each tensor's, which may still be changed.
	values map[string][]float32
	rng    *rand.Rand
}

func emptyBuilder(arch string, meta gguf.Metadata, seed uint64) *builder {
	return &builder{arch: arch, meta: meta, values: map[string][]float32{}, rng: rand.New(rand.NewPCG(seed, 2))}
}

func newBuilder(arch string, layers int) *builder { return newBuilderOfWidth(arch, layers, width) }

func newBuilderOfWidth(arch string, layers, width int) *builder {
	b := emptyBuilder(arch, vocabulary(), 1)
	b.meta["general.architecture"] = arch
	b.meta[arch+".attention.layer_norm_rms_epsilon"] = float32(1e-6)
	b.set(map[string]int{"context_length": Context, "embedding_length": width, "block_count": layers})
	b.matrix("token_embd.weight", VocabSize, width)
	b.fill("output_norm.weight", 1, width)
	// With tied embeddings, a random model only repeats its last token.
	b.matrix("output.weight", VocabSize, width)
	return b
}

func vocabulary() gguf.Metadata {
	const normal, unknown, control, byteToken = 1, 2, 3, 6 // GGUF's token types
	tokens, types := []string{"<unk>", "<s>", "</s>"}, []int32{unknown, control, control}
	for i := range 256 {
		tokens, types = append(tokens, fmt.Sprintf("<0x%02X>", i)), append(types, byteToken)
	}
	for _, r := range "▁abcdefghijklmnopqrstuvwxyz0123456789.,!?" {
		tokens, types = append(tokens, string(r)), append(types, normal)
	}
	return gguf.Metadata{
		"tokenizer.ggml.model":            "llama",
		"tokenizer.ggml.tokens":           tokens,
		"tokenizer.ggml.token_type":       types,
		"tokenizer.ggml.scores":           make([]float32, len(tokens)),
		"tokenizer.ggml.bos_token_id":     uint32(BOS),
		"tokenizer.ggml.eos_token_id":     uint32(EOS),
		"tokenizer.ggml.add_bos_token":    true,
		"tokenizer.ggml.add_space_prefix": false,
	}
}

// set adds the architecture's sizes.
func (b *builder) set(sizes map[string]int) {
	for key, n := range sizes {
		b.meta[b.arch+"."+key] = uint32(n)
	}
}

// matrix adds random weights that keep a vector's scale.
func (b *builder) matrix(name string, rows, cols int) {
	b.add(name, func() float64 { return b.rng.NormFloat64() / math.Sqrt(float64(cols)) }, rows, cols)
}

func (b *builder) fill(name string, value float64, shape ...int) {
	b.add(name, func() float64 { return value }, shape...)
}

func (b *builder) add(name string, next func() float64, shape ...int) {
	n := 1
	for _, dim := range shape {
		n *= dim
	}
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(next())
	}
	b.tensors, b.values[name] = append(b.tensors, gguf.Floats(name, values, shape...)), values
}

func (b *builder) write(t testing.TB) string {
	path := filepath.Join(t.TempDir(), b.arch+".gguf")
	f, err := os.Create(path)
	require.NoError(t, err)
	require.NoError(t, gguf.Write(f, b.meta, b.tensors))
	require.NoError(t, f.Close())
	return path
}
