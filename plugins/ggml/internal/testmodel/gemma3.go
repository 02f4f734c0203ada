package testmodel

import (
	"fmt"
	"testing"
)

// Window is the sliding window of [Gemma3], in tokens.
const Window = 16

// Gemma3 writes a tiny random Gemma 3 whose four layers alternate between window and global attention.
func Gemma3(t testing.TB) string {
	t.Helper()
	const layers, heads, headDim, feedForward = 4, 2, 32, 128
	b := newBuilder("gemma3", layers)
	b.set(map[string]int{
		"feed_forward_length":              feedForward,
		"attention.head_count":             heads,
		"attention.head_count_kv":          1,
		"attention.key_length":             headDim,
		"attention.value_length":           headDim,
		"attention.sliding_window":         Window,
		"attention.sliding_window_pattern": 2,
	})
	for i := range layers {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s.weight", i, part) }
		for _, norm := range []string{"attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"} {
			b.fill(name(norm), 1, width)
		}
		b.fill(name("attn_q_norm"), 1, headDim)
		b.fill(name("attn_k_norm"), 1, headDim)
		b.matrix(name("attn_q"), heads*headDim, width)
		b.matrix(name("attn_k"), headDim, width)
		b.matrix(name("attn_v"), headDim, width)
		b.matrix(name("attn_output"), width, heads*headDim)
		b.matrix(name("ffn_gate"), feedForward, width)
		b.matrix(name("ffn_up"), feedForward, width)
		b.matrix(name("ffn_down"), width, feedForward)
	}
	return b.write(t)
}
