package testmodel

import (
	"fmt"
	"slices"
)

// gemma4 has every feature of the family's sizes at once. Its window and full layers differ in the size and the number
// of their KV heads, the full ones take their keys for values, and the last two layers read the caches of the two before.
func gemma4(experts int) *builder {
	const heads, windowHead, fullHead, feedForward, perLayer, shared = 4, 64, 128, 128, 16, 2
	windowed := []bool{true, false, true, false, true, false}
	kvHeads := []int32{2, 1, 2, 1, 2, 1}
	layers := len(windowed)

	b := newBuilder("gemma4", layers)
	b.set(map[string]int{
		"context_length":                   ArchitectureContext,
		"feed_forward_length":              feedForward,
		"embedding_length_per_layer_input": perLayer,
		"attention.head_count":             heads,
		"attention.key_length":             fullHead,
		"attention.value_length":           fullHead,
		"attention.key_length_swa":         windowHead,
		"attention.value_length_swa":       windowHead,
		"attention.sliding_window":         ArchitectureWindow,
		"attention.shared_kv_layers":       shared,
		"rope.dimension_count":             fullHead,
		"rope.dimension_count_swa":         windowHead,
	})
	b.meta["gemma4.attention.head_count_kv"] = kvHeads
	b.meta["gemma4.attention.sliding_window_pattern"] = windowed
	b.meta["gemma4.rope.freq_base"], b.meta["gemma4.rope.freq_base_swa"] = float32(1e6), float32(1e4)
	b.meta["gemma4.final_logit_softcapping"] = float32(5)

	b.matrix("per_layer_token_embd.weight", VocabSize, layers*perLayer)
	b.matrix("per_layer_model_proj.weight", layers*perLayer, width)
	b.fill("per_layer_proj_norm.weight", 1, perLayer)
	// Full layers rotate only a quarter of each head.
	b.fill("rope_freqs.weight", 1e30, fullHead/2)
	copy(b.values["rope_freqs.weight"], slices.Repeat([]float32{1}, fullHead/8))

	for i := range layers {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s.weight", i, part) }
		head := fullHead
		if windowed[i] {
			head = windowHead
		}
		for _, norm := range []string{"attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm", "post_norm"} {
			b.fill(name(norm), 1, width)
		}
		b.fill(name("attn_q_norm"), 0.125, head) // Gemma 4 does not scale its scores
		b.matrix(name("attn_q"), heads*head, width)
		b.matrix(name("attn_output"), width, heads*head)
		if i < layers-shared {
			b.fill(name("attn_k_norm"), 1, head)
			b.matrix(name("attn_k"), int(kvHeads[i])*head, width)
			if windowed[i] {
				b.matrix(name("attn_v"), int(kvHeads[i])*head, width)
			}
		}
		b.matrix(name("ffn_gate"), feedForward, width)
		b.matrix(name("ffn_up"), feedForward, width)
		b.matrix(name("ffn_down"), width, feedForward)
		b.matrix(name("inp_gate"), perLayer, width)
		b.matrix(name("proj"), width, perLayer)
		b.fill(name("layer_output_scale"), 0.9, 1)
		if experts > 0 {
			b.gemma4Experts(i, experts)
		}
	}
	return b
}

// gemma4Experts adds experts beside a layer's dense block. A token goes to all, so that no rounding changes its route.
func (b *builder) gemma4Experts(layer, experts int) {
	const feedForward = 32
	name := func(part string) string { return fmt.Sprintf("blk.%d.%s", layer, part) }
	b.set(map[string]int{"expert_count": experts, "expert_used_count": experts, "expert_feed_forward_length": feedForward})
	for _, ones := range []string{"ffn_gate_inp.scale", "pre_ffw_norm_2.weight", "post_ffw_norm_1.weight", "post_ffw_norm_2.weight"} {
		b.fill(name(ones), 1, width)
	}
	weight := func() float64 { return b.rng.NormFloat64() / 8 }
	b.matrix(name("ffn_gate_inp.weight"), experts, width)
	b.add(name("ffn_gate_up_exps.weight"), weight, experts, 2*feedForward, width)
	b.add(name("ffn_down_exps.weight"), weight, experts, width, feedForward)
	b.fill(name("ffn_down_exps.scale"), 1, experts)
}
