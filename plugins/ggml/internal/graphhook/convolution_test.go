package graphhook

import (
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/stretchr/testify/require"
)

func TestOnlyAnEarlierStateFromBeforeTheStepIsNotCopied(t *testing.T) {
	requireHook(t)
	const channels, sequences = 7, 2
	w := newWorkspace()
	defer w.free()
	w.hook.sequences = sequences
	for _, c := range []struct {
		column, row int
		want        int32
	}{{1, 0, opCustom}, {0, sequences - 1, opCustom}, {1, sequences, opCustom}, {0, sequences, opNone}} {
		from := input(w, llama.GGMLTypeF32, [4]int{5, channels, 1, 1}, noise())
		from.size[0] = 3
		node := ggml.copy(w.context, from, input(w, llama.GGMLTypeF32, [4]int{3 * channels, 1, 1, 1}, noise()))
		from.viewOf, from.viewFrom = from, uintptr(4*c.column)
		node.viewFrom = uintptr(c.row * node.stride[1])
		require.True(t, w.hook.claimConvState(node))
		require.Equal(t, c.want, node.op, "%+v", c)
	}
}
