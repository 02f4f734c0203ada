package graphhook

import (
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"
)

// The second matrix of an adapter is as deep as its rank, which may be any number.
func TestFloatsOfAnyDepthAreMultipliedAsTheyAreAlone(t *testing.T) {
	requireHook(t)
	const columns, rows = 40, 9
	w := newWorkspace()
	defer w.free()
	for _, depth := range []int{1, 4, 12, 100} {
		single, size := noise(), [4]int{depth, columns, 1, 1}
		for _, weights := range []*tensor{
			input(w, llama.GGMLTypeF32, size, single),
			input(w, llama.GGMLTypeF16, size, func(i int) uint16 { return half(single(i)) }),
		} {
			product := func(rows int) []float32 {
				node := ggml.product(w.context, weights, input(w, llama.GGMLTypeF32, [4]int{depth, rows, 1, 1}, noise()))
				require.NoError(t, w.compare("the product", w.hook.claimProduct, node), "depth %d", depth)
				return node.row(0, 0)
			}
			require.Equal(t, product(1), product(rows), "depth %d", depth)
		}
	}
}
