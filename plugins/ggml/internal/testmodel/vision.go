package testmodel

import (
	"bytes"
	"image"
	"image/png"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
)

const (
	patch       = 4
	visionWidth = 32
)

// SmolVLM writes a tiny random model and a projector that cuts an image into up to five tiles of 4 cells.
func SmolVLM(t testing.TB) (model, projector string) {
	t.Helper()
	const side, merge = 4, 2
	text := transformer("llama")
	tokens, _ := text.meta["tokenizer.ggml.tokens"].([]string)
	copy(tokens[VocabSize-3:], []string{"\n\n", "<fake_token_around_image>", "<global-img>"})
	b := encoder("idefics3", side)
	b.set(map[string]int{"projector.scale_factor": merge, "preproc_image_size": 2 * side * patch})
	b.matrix("v.position_embd.weight", side*side, visionWidth)
	b.matrix("mm.model.fc.weight", width, visionWidth*merge*merge)
	return text.write(t), b.write(t)
}

// Gemma3Vision writes [Gemma3] and a projector whose 289 cells attend to each other: more than a usual batch.
func Gemma3Vision(t testing.TB) (model, projector string) {
	t.Helper()
	return Gemma3(t), gemma3Projector(17, width).write(t)
}

// WriteProjector writes a projector that gives any model of that width 16 cells for an image.
func WriteProjector(w io.Writer, modelWidth int) error {
	b := gemma3Projector(4, modelWidth)
	return gguf.Write(w, b.meta, b.tensors)
}

func gemma3Projector(side, modelWidth int) *builder {
	b := encoder("gemma3", side)
	b.set(map[string]int{"projector.scale_factor": 1})
	b.matrix("v.position_embd.weight", side*side, visionWidth)
	b.fill("mm.soft_emb_norm.weight", 1, visionWidth)
	b.matrix("mm.input_projection.weight", visionWidth, modelWidth)
	return b
}

// Qwen2VL writes a tiny random model with M-RoPE, and a projector that makes a cell of 8 × 8 pixels.
func Qwen2VL(t testing.TB) (model, projector string) {
	t.Helper()
	text := transformer("qwen2vl")
	text.meta["qwen2vl.rope.dimension_sections"] = []int32{8, 12, 12, 0}
	return text.write(t), QwenProjector(t, width)
}

// QwenProjector writes the projector of [Qwen2VL] for a model of any width.
func QwenProjector(t testing.TB, modelWidth int) string {
	t.Helper()
	b := encoder("qwen2vl_merger", 8)
	b.set(map[string]int{"projection_dim": modelWidth})
	b.add("v.patch_embd.weight.1", b.rng.NormFloat64, visionWidth, 3, patch, patch)
	b.linear("mm.0", width, 4*visionWidth)
	b.linear("mm.2", modelWidth, width)
	return b.write(t)
}

// encoder is a vision transformer of one layer, for images with that many patches to a side.
func encoder(kind string, side int) *builder {
	const feedForward = 64
	b := emptyBuilder("clip.vision", gguf.Metadata{
		"general.architecture": "clip", "clip.projector_type": kind, "clip.has_vision_encoder": true, "clip.use_gelu": true,
		"clip.vision.attention.layer_norm_epsilon": float32(1e-6),
		"clip.vision.image_mean":                   []float32{0.5, 0.5, 0.5},
		"clip.vision.image_std":                    []float32{0.5, 0.5, 0.5},
	}, 3)
	b.set(map[string]int{
		"embedding_length": visionWidth, "feed_forward_length": feedForward, "block_count": 1, "attention.head_count": 1,
		"projection_dim": width, "image_size": side * patch, "patch_size": patch,
	})
	b.add("v.patch_embd.weight", b.rng.NormFloat64, visionWidth, 3, patch, patch)
	for _, norm := range []string{"v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln"} {
		b.fill(norm+".weight", 1, visionWidth)
		b.fill(norm+".bias", 0, visionWidth)
	}
	for _, part := range []string{"attn_q", "attn_k", "attn_v", "attn_out"} {
		b.linear("v.blk.0."+part, visionWidth, visionWidth)
	}
	b.linear("v.blk.0.ffn_up", feedForward, visionWidth)
	b.linear("v.blk.0.ffn_down", visionWidth, feedForward)
	return b
}

func (b *builder) linear(name string, rows, cols int) {
	b.matrix(name+".weight", rows, cols)
	b.fill(name+".bias", 0, rows)
}

// Noise returns a PNG file of random colours.
func Noise(t testing.TB, seed uint64, width, height int) []byte {
	noise, random := image.NewNRGBA(image.Rect(0, 0, width, height)), rand.New(rand.NewPCG(seed, 0))
	for i := range noise.Pix {
		if noise.Pix[i] = 255; i%4 < 3 {
			noise.Pix[i] = byte(random.Uint32())
		}
	}
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, noise))
	return file.Bytes()
}
