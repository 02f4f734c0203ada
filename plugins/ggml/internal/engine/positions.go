package engine

import (
	"slices"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/sched"
)

// positions maps each sequence's cells to libllama's positions. The two differ with M-RoPE, as in Qwen2-VL, where an
// image takes only as many positions as its longer side has cells.
type positions map[sched.Seq][]anchor

// anchor records the position of the first cell after an image tile.
type anchor struct {
	cell     int
	position llama.Pos
}

func (p positions) of(s sched.Seq, cell int) llama.Pos {
	for _, a := range slices.Backward(p[s]) {
		if a.cell <= cell {
			return a.position + llama.Pos(cell-a.cell)
		}
	}
	return llama.Pos(cell)
}

// keep gives dst the positions of the first n cells of src, which may be itself.
func (p positions) keep(dst, src sched.Seq, n int) {
	p[dst] = slices.DeleteFunc(slices.Clone(p[src]), func(a anchor) bool { return a.cell > n })
}
