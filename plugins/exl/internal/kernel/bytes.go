package kernel

import (
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// byteProducts multiply by the low rates in 8-bit integers, whose rounding is small beside those rates' own.
type byteProducts struct {
	trellis map[coding]routines
	// load transforms and rounds a row among that many of a tile, and returns the sum of the result.
	load func(dst, scales, x, u *float32, blocks, rows int) (total float32)
	// finish adds to each of a strip's sums, transforms them, and multiplies them by v and the factor.
	finish func(dst, sums, v *float32, addend, factor float32)
}

const byteInputs = 4

// byteForms maps bytes to weights. Each offset cancels the bias of the averaging instructions, which round upwards.
var byteForms = map[exl3.Codebook]integerForm{
	exl3.Mul1:      {slope: 4 * exl3.Mul1Slope, offset: exl3.Mul1Offset - 2*exl3.Mul1Slope},
	exl3.MCG:       {slope: 1.0 / 32, offset: -128.25 / 32},
	exl3.ThreeInst: {slope: 1.0 / 32, offset: -128.25 / 32},
}

func (m *Matrix) loadBytes(in input, rows, row int, x []float32, scratch *team.Scratch) {
	if x = x[:m.In]; m.In < m.inputs {
		padded := team.Take[float32](scratch, m.inputs)
		clear(padded[copy(padded, x):])
		x = padded
	}
	in.totals[row] = m.set.bytes.load(&in.x[row*m.chunkSteps()], &in.scales[row*chunkBlocks], &x[0], &m.u[0], m.inputs/exl3.Block, rows)
}

func (m *Matrix) finishBytes(out, sums []float32, first int, total float32) {
	whole := out
	if len(out) < stripOutputs {
		whole = sums
	}
	// Both transforms left out H's factor.
	m.set.bytes.finish(&whole[0], &sums[0], &m.v[first], total*m.form.offset/m.form.slope, m.form.slope/exl3.Block)
	if len(out) < stripOutputs {
		copy(out, sums)
	}
}
