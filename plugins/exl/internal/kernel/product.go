package kernel

import (
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/cpu/matmul"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// tileRows is enough rows that decoding the weights is a small part of a product.
const tileRows = 256

// narrowTileRows is for a matrix such as a router, which has too few strips to share among threads.
const narrowTileRows = 32

var _ matmul.Weights = (*Matrix)(nil)

// Shape implements [matmul.Weights]. A task is whole strips, since the transform mixes all the outputs of one.
func (m *Matrix) Shape() matmul.Shape {
	shape := matmul.Shape{Columns: roundUp(m.outputs, stripOutputs), Depth: m.inputs, Panel: stripOutputs, TileRows: tileRows}
	if m.v == nil && m.outputs <= 2*stripOutputs {
		shape.TileRows = narrowTileRows
	}
	return shape
}

// input is a tile of rows as the kernels read it.
type input struct {
	// x and scales are ordered by chunk, and then by row.
	x, scales []float32
	// totals has the sum of each row's transformed inputs.
	totals []float32
}

func (m *Matrix) chunks() int { return (m.inputs + m.chunkInputs() - 1) / m.chunkInputs() }

// InputBytes implements [matmul.Weights].
func (m *Matrix) InputBytes(rows int) int {
	return 4 * rows * (m.chunks()*(m.chunkSteps()+chunkBlocks) + 1)
}

func (m *Matrix) input(memory []byte, rows int) input {
	floats, chunks := team.View[float32](memory), m.chunks()*rows
	scales := floats[chunks*m.chunkSteps():]
	return input{floats, scales, scales[chunks*chunkBlocks:]}
}

// Load implements [matmul.Weights].
func (m *Matrix) Load(memory []byte, rows []matmul.Row, row int, scratch *team.Scratch) {
	in, x := m.input(memory, len(rows)), rows[row].In
	if m.stepInputs == byteInputs {
		m.loadBytes(in, len(rows), row, x, scratch)
		return
	}
	var total float32
	for start, at := 0, row; start < m.inputs; start, at = start+m.chunkInputs(), at+len(rows) {
		steps := in.x[at*chunkSteps:][:chunkSteps]
		chunk, given := steps, x[start:min(start+m.chunkInputs(), m.In)]
		if m.stepInputs == 2 {
			chunk = team.Take[float32](scratch, m.chunkInputs())
		}
		chunk = chunk[:min(m.chunkInputs(), m.inputs-start)]
		clear(chunk[len(given):])
		if m.u == nil {
			copy(chunk, given)
			continue
		}
		m.set.multiply(chunk[:len(given)], given, m.u[start:], m.set.hadamardFactor())
		m.set.hadamard(chunk)
		for block := 0; m.stepInputs == 2 && block*exl3.Block < len(chunk); block++ {
			scale, sum := m.set.vectors.quantize(&steps[block*exl3.Block/2], &chunk[block*exl3.Block], m.form.limit)
			in.scales[at*chunkBlocks+block], total = scale, total+scale*sum
		}
	}
	in.totals[row] = total
}

// expandedBytes is the size of a buffer for one expanded chunk of a panel.
const expandedBytes = 4 * chunkSteps * widestPanel

// rowsAhead is the prefetch distance for outputs, in rows. Rows lie too far apart for the hardware prefetcher.
const rowsAhead = 8

// Multiply implements [matmul.Weights].
func (m *Matrix) Multiply(memory []byte, rows []matmul.Row, from, to int, scratch *team.Scratch) {
	in, work := m.input(memory, len(rows)), team.Take[byte](scratch, expandedBytes+4*len(rows)*stripOutputs)
	sums := team.View[float32](work[expandedBytes:])
	for first := from; first < to; first += stripOutputs {
		last := min(first+stripOutputs, m.Out)
		if m.v != nil {
			m.set.prefetch(m.v[first:last])
		}
		for _, row := range rows[:min(rowsAhead, len(rows))] {
			m.set.prefetch(row.Out[first:last])
		}
		clear(sums)
		m.accumulate(in, len(rows), first, sums, work)
		for i, row := range rows {
			if i+rowsAhead < len(rows) {
				m.set.prefetch(rows[i+rowsAhead].Out[first:last])
			}
			m.finish(row.Out[first:last], sums[i*stripOutputs:][:stripOutputs], first, in.totals[i])
		}
	}
}

func (m *Matrix) accumulate(in input, rows, first int, sums []float32, expanded []byte) {
	panels, weights := min(stripOutputs, m.outputs-first)/m.set.panel, m.data[m.offset(0, first):]
	for start, at := 0, 0; start < m.inputs; start, at = start+m.chunkInputs(), at+rows {
		depth := min(m.chunkInputs(), m.inputs-start)
		steps, size := depth/m.stepInputs, m.bytes(depth*m.set.panel)
		x, scales := &in.x[at*m.chunkSteps()], &in.scales[at*chunkBlocks]
		if rows <= len(m.fused) {
			m.fused[rows-1](&sums[0], &weights[0], x, scales, steps, panels)
		} else {
			for panel := range panels {
				m.expand(&expanded[0], &weights[panel*size], steps)
				m.multiply(&sums[panel*m.set.panel], &expanded[0], x, scales, steps, rows)
			}
		}
		weights = weights[panels*size:]
	}
}

// finish turns a row's sums into its outputs, in the strip that begins at first.
func (m *Matrix) finish(out, sums []float32, first int, total float32) {
	switch {
	case m.v == nil:
		copy(out, sums)
	case m.stepInputs == byteInputs:
		m.finishBytes(out, sums, first, total)
	default:
		m.set.hadamard(sums)
		// The weights' offset adds the same to every sum, which the transform gathers in the first.
		sums[0] += stripOutputs * total * m.form.offset / m.form.slope
		m.set.multiply(out, sums, m.v[first:], m.form.slope*m.set.hadamardFactor())
	}
	if m.bias != nil {
		m.set.Add(out, m.bias[first:], 1)
	}
}
