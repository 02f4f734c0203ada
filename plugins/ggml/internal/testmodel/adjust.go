package testmodel

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

// adjust fits a model of test-llama-archs to tests of the cache.
func (b *builder) adjust() {
	b.lengthen()
	b.narrow()
	b.rescale()
	if b.arch == "deepseek4" {
		b.sparseLayerFirst()
	}
}

// lengthen gives room for prompts of several batches, and makes sparse attention leave keys out.
// As they are written, the models have a context of 256, and pick more keys than that.
func (b *builder) lengthen() {
	b.set(map[string]int{"context_length": ArchitectureContext})
	b.resize(`^position_embd`, 2, ArchitectureContext)
	if b.size("attention.indexer.top_k") > 0 {
		b.set(map[string]int{"attention.indexer.top_k": architectureTopK})
	}
	// This bounds how fast Kimi's linear attention forgets.
	if key := b.arch + ".kda.gate_lower_bound"; b.meta[key] == float32(-5) {
		b.meta[key] = float32(-0.01)
	}
}

// narrow cuts the parts that take most of the time, and that leave nothing in the cache.
func (b *builder) narrow() {
	const indexerHeads, feedForward = 16, 128
	if b.size("attention.indexer.head_count") > indexerHeads {
		b.set(map[string]int{"attention.indexer.head_count": indexerHeads})
		b.resize(`indexer\.proj`, 2, indexerHeads)
		b.resize(`indexer\.(attn_q_b|q_proj)`, 2, indexerHeads*b.size("attention.indexer.key_length"))
	}
	if b.arch == "deepseek4" {
		b.set(map[string]int{"expert_feed_forward_length": feedForward})
		b.resize(`ffn_(gate|up)_(exps|shexp)\.weight`, 2, feedForward)
		b.resize(`ffn_down_(exps|shexp)\.weight`, 1, feedForward)
	}
}

// sparseLayerFirst moves DeepSeek V4's sparse layer first, so that rounding cannot change its choice of keys. ggml sums
// attention in 16 bits in small batches, and no attention comes before the first layer.
func (b *builder) sparseLayerFirst() {
	const sparseRatio = 4
	ratios := b.meta["deepseek4.attention.compress_ratios"].([]uint32)
	at := slices.Index(ratios, sparseRatio)
	ratios[0], ratios[at] = ratios[at], ratios[0]
	sparse := fmt.Sprintf("blk.%d.", at)
	swap := strings.NewReplacer("blk.0.", sparse, sparse, "blk.0.")
	for i, t := range b.tensors {
		b.tensors[i].Name = swap.Replace(t.Name)
	}
}

func (b *builder) size(key string) int {
	n, _ := b.meta[b.arch+"."+key].(uint32)
	return int(n)
}

// resize draws the tensors that match anew, with another size along an axis that is counted from the end.
func (b *builder) resize(pattern string, axis, n int) {
	names := regexp.MustCompile(pattern)
	for _, t := range slices.Clone(b.tensors) {
		if names.MatchString(t.Name) {
			t.Shape[len(t.Shape)-axis] = n
			b.without(t.Name).add(t.Name, func() float64 { return b.rng.NormFloat64() * generatedDeviation }, t.Shape...)
		}
	}
}

// generatedDeviation is that of every tensor of test-llama-archs.
const generatedDeviation = 0.1

var multiplier = regexp.MustCompile(`norm|scales?(\.weight)?$|^rope_`)

// rescale gives each tensor the size that it has in a trained model. With norms and scales near zero,
// the logits would follow from the last token alone, whatever the cache held.
func (b *builder) rescale() {
	for _, t := range b.tensors {
		var scale, offset float64
		switch {
		case strings.HasSuffix(t.Name, ".bias"):
			scale = 0.1
		case strings.HasSuffix(t.Name, ".ssm_a"):
			scale, offset = 0.002, -0.002 // the rate of forgetting
		case multiplier.MatchString(t.Name):
			scale, offset = 1, 1
		case len(t.Shape) > 1:
			scale = 1 / (generatedDeviation * math.Sqrt(float64(t.Shape[len(t.Shape)-1])))
		default:
			continue
		}
		for i, v := range b.values[t.Name] {
			b.values[t.Name][i] = float32(float64(v)*scale + offset)
		}
	}
}
