package graphhook

import (
	"math"

	"github.com/hybridgroup/yzma/pkg/llama"
)

func (w *workspace) compareProducts() error {
	const depth, rows = 64, 5
	single := noise()
	for _, weights := range []struct {
		kind       llama.GGMLType
		bufferType uintptr
		blockWords int
	}{{llama.GGMLTypeQ8_0, ggml.bufferType(w.device), 17}, {llama.GGMLTypeQ4_0, w.repacking(), 9}} {
		// How weights are repacked may depend on what divides their number.
		for _, columns := range []int{8, 64} {
			if weights.bufferType == 0 {
				continue
			}
			matrix := ggml.newTensor(w.context, weights.kind, depth, columns, 1, 1)
			w.allocate(matrix, weights.bufferType)
			node := ggml.product(w.context, matrix, input(w, llama.GGMLTypeF32, [4]int{depth, rows, 1, 1}, single))
			if !ggml.supports(w.device, node) { // Nor will libllama put such weights there.
				continue
			}
			fill(matrix, func(i int) uint16 {
				if i%weights.blockWords == 0 { // A block begins with its scale.
					return half(single(i))
				}
				return uint16(math.Float32bits(single(i))>>4) | 0x0101 // No byte is −128, which Q8_0 never holds.
			})
			if err := w.compare("a product in "+llama.GGMLTypeName(weights.kind), w.hook.claimProduct, node); err != nil {
				return err
			}
		}
	}
	return nil
}
