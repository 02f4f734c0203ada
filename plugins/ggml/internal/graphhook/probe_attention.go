package graphhook

import (
	"cmp"
	"errors"
	"math"

	"github.com/hybridgroup/yzma/pkg/llama"
)

// checkWrite checks the layout of a cache write, and records the operation's enum value.
func (w *workspace) checkWrite() error {
	cache, cells := ggml.newTensor(w.context, llama.GGMLTypeF16, 16, 4, 1, 1), ggml.newTensor(w.context, llama.GGMLTypeI64, 2, 1, 1, 1)
	node := ggml.write(w.context, cache, ggml.newTensor(w.context, llama.GGMLTypeF32, 16, 2, 1, 1), cells)
	if node.sources[1] != cells || node.viewOf != cache || !node.usesOnly(3, 0) || ggml.view(w.context, cache, 2, 4).viewFrom != 4 {
		return errors.New("a write to the cache is laid out differently")
	}
	opWrite = node.op
	return nil
}

func (w *workspace) compareAttention() error {
	const width, heads, kvHeads, rows, cells, listed = 32, 4, 2, 3, 32, 16
	single := noise()
	// As in libllama, a row's heads lie together.
	byHead := func(t *tensor) *tensor { return ggml.permute(w.context, t, 0, 2, 1, 3) }
	q := func(slices int) *tensor {
		return byHead(input(w, llama.GGMLTypeF32, [4]int{width, heads, rows, slices}, single))
	}
	halves := func(streams int) *tensor {
		return byHead(input(w, llama.GGMLTypeF16, [4]int{width, kvHeads, cells, streams}, func(i int) uint16 { return half(single(i)) }))
	}
	bytes := func() *tensor {
		type block struct {
			scale uint16
			codes [32]int8
		}
		return byHead(input(w, llama.GGMLTypeQ8_0, [4]int{width, kvHeads, cells, 1}, func(int) (b block) {
			for i := range b.codes {
				b.codes[i] = int8(127 * single(i))
			}
			b.scale = half(single(0) / 127)
			return b
		}))
	}
	mask := func(entries, slices int) *tensor {
		return input(w, llama.GGMLTypeF16, [4]int{entries, rows, 1, slices}, func(i int) uint16 {
			return half([]float32{0, 0, -1, float32(math.Inf(-1)), 0}[i%5])
		})
	}
	compare := func(name string, node *tensor) error { return w.compare(name, w.hook.claimAttention, node) }
	withSinks := ggml.attention(w.context, q(1), halves(1), halves(1), mask(cells, 1), 0.5, 0, 0.7)
	ggml.addSinks(withSinks, input(w, llama.GGMLTypeF32, [4]int{heads, 1, 1, 1}, func(head int) float32 { return float32(1 + head) }))
	err := cmp.Or(
		compare("attention", ggml.attention(w.context, q(2), halves(2), halves(2), mask(cells, 2), 0.5, 0, 0)),
		compare("attention with sinks and a cap", withSinks),
		compare("attention over 8 bits", ggml.attention(w.context, q(1), bytes(), bytes(), mask(cells, 1), 0.5, 0, 0)))
	if err != nil || !hasCellLists {
		return err
	}
	lists := input(w, llama.GGMLTypeI32, [4]int{listed, 2, 1, 1}, func(i int) int32 { return int32(i * 7 % cells) })
	return compare("attention over lists of cells", ggml.listedAttention(w.context, q(2), halves(1), halves(1), mask(listed, 2), lists, 0.5, 0, 0))
}
