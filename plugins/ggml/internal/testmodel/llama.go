package testmodel

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
)

// transformer is the plain kind, with one head that is wide enough for Tacho's attention kernel.
func transformer(arch string) *builder {
	const layers, feedForward = 2, 128
	b := newBuilder(arch, layers)
	b.set(map[string]int{"feed_forward_length": feedForward, "attention.head_count": 1, "attention.head_count_kv": 1})
	for i := range layers {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s.weight", i, part) }
		b.fill(name("attn_norm"), 1, width)
		b.fill(name("ffn_norm"), 1, width)
		for _, part := range []string{"attn_q", "attn_k", "attn_v", "attn_output"} {
			b.matrix(name(part), width, width)
		}
		b.matrix(name("ffn_gate"), feedForward, width)
		b.matrix(name("ffn_up"), feedForward, width)
		b.matrix(name("ffn_down"), width, feedForward)
	}
	return b
}

// Llama writes a tiny random Llama, with adapters merged into it: that of seed i at scales[i].
func Llama(t testing.TB, scales ...float32) string {
	t.Helper()
	b := transformer("llama")
	for seed, scale := range scales {
		factors := adapter(seed).values
		for name, weights := range b.values {
			down, up := factors[name+".lora_a"], factors[name+".lora_b"]
			for r, columns := 0, len(down)/rank; r < rank && down != nil; r++ {
				for i := range weights {
					weights[i] += scale * alpha / rank * up[i/columns*rank+r] * down[r*columns+i%columns]
				}
			}
		}
	}
	return b.write(t)
}

// Experts writes a tiny random Llama in which each token goes to some of the experts.
func Experts(t testing.TB, used, experts int) string {
	t.Helper()
	const feedForward = 128
	b := transformer("llama")
	b.set(map[string]int{"expert_count": experts, "expert_used_count": used})
	b.tensors = slices.DeleteFunc(b.tensors, func(tensor gguf.Tensor) bool {
		return strings.Contains(tensor.Name, ".ffn_") && len(tensor.Shape) == 2
	})
	weight := func() float64 { return b.rng.NormFloat64() / 16 }
	for i := range 2 {
		name := func(part string) string { return fmt.Sprintf("blk.%d.ffn_%s.weight", i, part) }
		b.matrix(name("gate_inp"), experts, width)
		b.add(name("gate_exps"), weight, experts, feedForward, width)
		b.add(name("up_exps"), weight, experts, feedForward, width)
		b.add(name("down_exps"), weight, experts, width, feedForward)
	}
	return b.write(t)
}

const rank, alpha = 4, 1

// Adapter writes a random LoRA adapter for every matrix in the layers of [Llama].
func Adapter(t testing.TB, seed int) string {
	t.Helper()
	return adapter(seed).write(t)
}

func adapter(seed int) *builder { return adapterFor(transformer("llama"), seed) }

func adapterFor(model *builder, seed int) *builder {
	b := emptyBuilder("adapter", gguf.Metadata{
		"general.type": "adapter", "general.architecture": model.arch, "adapter.type": "lora", "adapter.lora.alpha": float32(alpha),
	}, uint64(100+seed))
	for _, tensor := range model.tensors {
		if strings.HasPrefix(tensor.Name, "blk.") && len(tensor.Shape) == 2 {
			b.matrix(tensor.Name+".lora_a", rank, tensor.Shape[1])
			b.matrix(tensor.Name+".lora_b", tensor.Shape[0], rank)
		}
	}
	return b
}
