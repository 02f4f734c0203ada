package testmodel

import (
	"fmt"
	"testing"
)

// RWKV writes a tiny random RWKV-7, of which test-llama-archs writes none.
func RWKV(t testing.TB) string {
	t.Helper()
	const layers, rank, feedForward = 2, 32, 2 * width
	b := newBuilder("rwkv7", layers)
	b.meta["rwkv7.attention.layer_norm_epsilon"] = float32(1e-5)
	b.set(map[string]int{
		"feed_forward_length": feedForward, "attention.head_count": 0, "wkv.head_size": width, "attention.decay_lora_rank": rank,
		"attention.iclr_lora_rank": rank, "attention.value_residual_mix_lora_rank": rank, "attention.gate_lora_rank": rank,
	})
	norm := func(name string) {
		b.fill(name+".weight", 1, width)
		b.fill(name+".bias", 0, width)
	}
	norm("token_embd_norm")
	b.fill("output_norm.bias", 0, width)
	for i := range layers {
		block := fmt.Sprintf("blk.%d.", i)
		mix := func(part string) string { return block + "time_mix_" + part + ".weight" }
		for _, name := range []string{"attn_norm", "attn_norm_2", "time_mix_ln"} {
			norm(block + name)
		}
		for _, part := range []string{"w", "a", "v", "g"} {
			b.matrix(mix(part+"1"), rank, width)
			b.matrix(mix(part+"2"), width, rank)
		}
		b.fill(mix("w0"), -4, width) // It forgets slowly.
		for _, part := range []string{"a0", "v0", "k_k", "k_a", "r_k"} {
			b.fill(mix(part), 0.5, width)
		}
		for _, part := range []string{"key", "value", "receptance", "output"} {
			b.matrix(mix(part), width, width)
		}
		b.fill(mix("lerp_fused"), 0.5, 6, 1, 1, width)
		b.fill(block+"channel_mix_lerp_k.weight", 0.5, width)
		b.matrix(block+"channel_mix_key.weight", feedForward, width)
		b.matrix(block+"channel_mix_value.weight", width, feedForward)
	}
	return b.write(t)
}
