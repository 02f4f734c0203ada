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
		b.normedBlock(name, heads, headDim, feedForward)
	}
	return b.write(t)
}
