package testmodel

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/abi"
)

// Quantized describes a random model whose rows are whole blocks of every type. It has two layers, four heads and
// two KV heads, and the vocabulary of [Llama].
type Quantized struct {
	// Types are the matrices' types, which they cycle through. A router stays in F32, as it does in real files.
	Types []llama.GGMLType
	// With Experts, each token goes to three of that many.
	Experts int
	// A Window makes it a Gemma 3, whose first layer sees that many tokens. Otherwise it is a Llama.
	Window int
}

// Write needs libllama to be loaded.
func (q Quantized) Write(t testing.TB) string {
	t.Helper()
	b, count := q.build(), 0
	var quantize func(kind llama.GGMLType, from *float32, to *byte, start, rows, columns int, importance uintptr) int
	require.NoError(t, abi.BindGGML(map[string]any{"ggml_quantize_chunk": &quantize}))
	for i, tensor := range b.tensors {
		if len(tensor.Shape) < 2 || strings.Contains(tensor.Name, "gate_inp") {
			continue
		}
		kind, values, columns := q.Types[count%len(q.Types)], b.values[tensor.Name], tensor.Shape[len(tensor.Shape)-1]
		data := make([]byte, 4*len(values))
		data, count = data[:quantize(kind, &values[0], &data[0], 0, len(values)/columns, columns, 0)], count+1
		b.tensors[i].Type, b.tensors[i].Data = gguf.TensorType(kind), func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		}
	}
	return b.write(t)
}

// Adapter writes a random LoRA adapter for the matrices in the layers of a dense model.
func (q Quantized) Adapter(t testing.TB) string {
	t.Helper()
	return adapterFor(q.build(), 0).write(t)
}

func (q Quantized) build() *builder {
	const layers, width, feedForward, heads, kvHeads, head = 2, 256, 512, 4, 2, 64
	arch, norms := "llama", map[string]int{"attn_norm": width, "ffn_norm": width}
	if q.Window > 0 {
		arch = "gemma3"
		norms["post_attention_norm"], norms["post_ffw_norm"], norms["attn_q_norm"], norms["attn_k_norm"] = width, width, head, head
	}
	b := newBuilderOfWidth(arch, layers, width)
	b.set(map[string]int{
		"context_length": ArchitectureContext, "feed_forward_length": feedForward, "attention.head_count": heads,
		"attention.head_count_kv": kvHeads, "attention.key_length": head, "attention.value_length": head,
	})
	if q.Window > 0 {
		b.set(map[string]int{"attention.sliding_window": q.Window, "attention.sliding_window_pattern": 2})
	}
	for i := range layers {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s.weight", i, part) }
		for _, norm := range slices.Sorted(maps.Keys(norms)) {
			b.fill(name(norm), 1, norms[norm])
		}
		b.matrix(name("attn_q"), heads*head, width)
		b.matrix(name("attn_k"), kvHeads*head, width)
		b.matrix(name("attn_v"), kvHeads*head, width)
		b.matrix(name("attn_output"), width, heads*head)
		if q.Experts == 0 {
			b.matrix(name("ffn_gate"), feedForward, width)
			b.matrix(name("ffn_up"), feedForward, width)
			b.matrix(name("ffn_down"), width, feedForward)
			continue
		}
		b.set(map[string]int{"expert_count": q.Experts, "expert_used_count": 3, "feed_forward_length": width})
		b.matrix(name("ffn_gate_inp"), q.Experts, width)
		for _, part := range []string{"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"} {
			b.add(name(part), func() float64 { return b.rng.NormFloat64() / math.Sqrt(width) }, q.Experts, width, width)
		}
	}
	return b
}
