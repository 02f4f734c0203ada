package graphhook

import (
	"math"

	"github.com/hybridgroup/yzma/pkg/llama"
)

func (w *workspace) compareAttention() error {
	const width, heads, kvHeads, rows, cells, listed = 32, 4, 2, 3, 32, 16
	single := noise()
	// As in libllama, a row's heads lie together.
	byHead := func(t *tensor) *tensor { return ggml.permute(w.context, t, 0, 2, 1, 3) }
	q := func(slices int) *tensor {
		return byHead(input(w, llama.GGMLTypeF32, [4]int{width, heads, rows, slices}, single))
	}
	cache := func() *tensor {
		return byHead(input(w, llama.GGMLTypeF16, [4]int{width, kvHeads, cells, 1}, func(i int) uint16 { return half(single(i)) }))
	}
	mask := func(entries, slices int) *tensor {
		return input(w, llama.GGMLTypeF16, [4]int{entries, rows, 1, slices}, func(i int) uint16 {
			return half([]float32{0, 0, 0, float32(math.Inf(-1)), 0}[i%5])
		})
	}
	err := w.compare("attention", w.hook.claimAttention, ggml.attention(w.context, q(1), cache(), cache(), mask(cells, 1), 0.5, 0, 0))
	if err != nil || !knowsLists {
		return err
	}
	lists := input(w, llama.GGMLTypeI32, [4]int{listed, 2, 1, 1}, func(i int) int32 { return int32(i * 7 % cells) })
	return w.compare("attention over lists of cells", w.hook.claimAttention,
		ggml.listedAttention(w.context, q(2), cache(), cache(), mask(listed, 2), lists, 0.5, 0, 0))
}
