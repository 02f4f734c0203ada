package testmodel

import (
	"fmt"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
)

// Qwen3Embedding writes a tiny random decoder that pools as it is told, and ends each text with EOS.
func Qwen3Embedding(t testing.TB, pooling llama.PoolingType) string {
	t.Helper()
	const layers, heads, headDim, feedForward = 2, 2, 32, 128
	b := newBuilder("qwen3", layers)
	b.meta["tokenizer.ggml.add_bos_token"], b.meta["tokenizer.ggml.add_eos_token"] = false, true
	b.set(map[string]int{
		"pooling_type": int(pooling), "feed_forward_length": feedForward, "attention.head_count": heads, "attention.head_count_kv": 1,
	})
	for i := range layers {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s.weight", i, part) }
		b.fill(name("attn_norm"), 1, width)
		b.fill(name("ffn_norm"), 1, width)
		b.normedBlock(name, heads, headDim, feedForward)
	}
	return b.write(t)
}

// normedBlock adds the matrices of a layer with one KV head, and the norms of its queries and keys.
func (b *builder) normedBlock(name func(part string) string, heads, headDim, feedForward int) {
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
