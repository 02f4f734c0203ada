package testmodel

import (
	"io"
	"math"

	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
)

const (
	// parrotDistance must match the constant in integration/parrot_test.go.
	parrotDistance = 2048
	// The tokens are the 256 bytes, the one merge that libllama insists on, and the end.
	parrotMerge, parrotEnd, parrotVocab = 256, 257, 258
	parrotEndByte                       = 4

	// A token's embedding is the bits of its id as ±1, and then a constant 1. Attention writes its copy further on.
	parrotBits, parrotCopy = 9, 16
	parrotRopeBase         = 10000
)

// WriteParrot writes a Llama of one layer that copies its prompt, so that a test can choose a real engine's reply.
// Each token is a byte, and the likeliest is the one 2,048 positions back. Byte 4 comes out as the end token.
func WriteParrot(w io.Writer) error {
	const feedForward = 32
	b := emptyBuilder("llama", parrotVocabulary(), 0)
	b.meta["general.architecture"] = b.arch
	b.meta["llama.attention.layer_norm_rms_epsilon"] = float32(1e-6)
	b.meta["llama.rope.freq_base"] = float32(parrotRopeBase)
	b.set(map[string]int{
		"context_length": 16384, "embedding_length": width, "block_count": 1, "feed_forward_length": feedForward,
		"attention.head_count": 1, "attention.head_count_kv": 1, "rope.dimension_count": width,
	})
	zeros := func(name string, rows, columns int) (set func(row, column int, value float64)) {
		name += ".weight"
		b.fill(name, 0, rows, columns)
		return func(row, column int, value float64) { b.values[name][row*columns+column] = float32(value) }
	}
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		b.fill(name+".weight", 1, width)
	}
	zeros("blk.0.ffn_gate", feedForward, width)
	zeros("blk.0.ffn_up", feedForward, width)
	zeros("blk.0.ffn_down", width, feedForward)

	embedding, head := zeros("token_embd", parrotVocab, width), zeros("output", parrotVocab, width)
	for token := range parrotVocab {
		embedding(token, parrotBits, 1)
		for i := range parrotBits {
			bit := float64(token>>i&1*2 - 1)
			embedding(token, i, bit)
			if token == parrotEndByte {
				head(parrotEnd, parrotCopy+i, 6*bit)
			} else if token < parrotMerge {
				head(token, parrotCopy+i, 6*bit)
			}
		}
	}

	// Queries and keys are constant, and rotated so that RoPE aligns them at only one distance.
	query, key := zeros("blk.0.attn_q", width, width), zeros("blk.0.attn_k", width, width)
	undoNorm := math.Sqrt((parrotBits + 1.0) / width)
	for i := 0; i < width; i += 2 {
		sin, cos := math.Sincos(math.Pow(parrotRopeBase, -float64(i)/width) * (parrotDistance - 1))
		query(i, parrotBits, 12*undoNorm)
		key(i, parrotBits, 12*undoNorm*cos)
		key(i+1, parrotBits, 12*undoNorm*sin)
	}
	value, output := zeros("blk.0.attn_v", width, width), zeros("blk.0.attn_output", width, width)
	for i := range parrotBits {
		value(i, i, undoNorm)
		output(parrotCopy+i, i, 1)
	}
	return gguf.Write(w, b.meta, b.tensors)
}

func parrotVocabulary() gguf.Metadata {
	tokens, types := make([]string, parrotVocab), make([]int32, parrotVocab)
	// Byte-level BPE spells the bytes that do not print as the characters from 256 on.
	spare := rune(256)
	for b := range rune(256) {
		tokens[b], types[b] = string(b), tokenizer.Normal
		if b <= ' ' || b >= 127 && b <= 160 || b == 173 {
			tokens[b] = string(spare)
			spare++
		}
	}
	tokens[parrotMerge], types[parrotMerge] = tokens[1]+tokens[2], tokenizer.Normal
	// No template spells this, so all their marks are bytes.
	tokens[parrotEnd], types[parrotEnd] = "<|parrot_end|>", tokenizer.Control
	return gguf.Metadata{
		"tokenizer.ggml.model":         "gpt2",
		"tokenizer.ggml.pre":           "gpt-2",
		"tokenizer.ggml.tokens":        tokens,
		"tokenizer.ggml.token_type":    types,
		"tokenizer.ggml.merges":        []string{tokens[1] + " " + tokens[2]},
		"tokenizer.ggml.bos_token_id":  uint32(parrotEnd),
		"tokenizer.ggml.eos_token_id":  uint32(parrotEnd),
		"tokenizer.ggml.add_bos_token": false,
		"tokenizer.chat_template":      "{% for m in messages %}{{ m.content }}{% endfor %}",
	}
}
