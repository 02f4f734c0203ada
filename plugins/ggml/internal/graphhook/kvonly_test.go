package graphhook

import (
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"
)

func TestKVOnlySkipsWhatFollowsAttention(t *testing.T) {
	requireHook(t)
	w := newWorkspace()
	defer w.free()
	square, single := [4]int{32, 32, 1, 1}, noise()
	for _, c := range []struct {
		source             int32
		storing, isSkipped bool
	}{{opAttention, true, true}, {opAttention, false, false}, {opProduct, true, false}} {
		in := input(w, llama.GGMLTypeF32, square, single)
		node := ggml.product(w.context, input(w, llama.GGMLTypeF32, square, single), in)
		w.allocate(node, ggml.bufferType(w.device))
		require.True(t, w.hook.claimProduct(node))
		// ggml would compute such a source, so the hook is called directly.
		in.sources[0] = ggml.newTensor(w.context, llama.GGMLTypeF32, 1, 1, 1, 1)
		in.sources[0].op = c.source
		fill(node, func(int) float32 { return 1 })
		w.hook.SetKVOnly(c.storing)
		compute(node, 0, 1, w.hook)
		require.NotEqual(t, float32(1), node.row(31, 0)[31])
		require.Equal(t, c.isSkipped, node.row(31, 0)[31] == 0, "%+v", c)
	}
}
