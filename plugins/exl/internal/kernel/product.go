package kernel

import (
	"unsafe"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

// Product multiplies rows by a matrix: Reset, then Load for each row, then Strip for each strip. The rows,
// and then the strips, may be done at once on several threads. It keeps its memory for the next use.
type Product struct {
	*Matrix
	rows int
	// x and scales go by chunk, and then by row.
	x, scales []float32
	// totals has the sum of each row's transformed inputs.
	totals []float32
}

// Scratch is one thread's working memory.
type Scratch struct {
	chunk    [2 * chunkSteps]float32
	expanded []byte
	sums     []float32
}

// NewScratch returns memory for products of up to that many rows.
func NewScratch(rows int) *Scratch {
	return &Scratch{expanded: aligned[byte](4 * chunkSteps * widestPanel), sums: aligned[float32](rows * stripOutputs)}
}

// aligned returns elements that begin at a cache line.
func aligned[T any](n int) []T {
	size := n * int(unsafe.Sizeof(*new(T)))
	memory := make([]byte, size+64)
	return view[T](memory[-uintptr(unsafe.Pointer(&memory[0]))&63:][:size])
}

// Reset begins a product.
func (p *Product) Reset(m *Matrix, rows int) {
	chunks := (m.inputs + m.chunkInputs() - 1) / m.chunkInputs()
	p.Matrix, p.rows = m, rows
	p.x, p.scales = resize(p.x, chunks*rows*chunkSteps), resize(p.scales, chunks*rows*chunkBlocks)
	p.totals = resize(p.totals, rows)
}

// Load takes a row of inputs.
func (p *Product) Load(row int, x []float32, scratch *Scratch) {
	var total float32
	for start, at := 0, row; start < p.inputs; start, at = start+p.chunkInputs(), at+p.rows {
		steps := p.x[at*chunkSteps:][:chunkSteps]
		chunk, given := steps, x[start:min(start+p.chunkInputs(), p.In)]
		if p.stepInputs == 2 {
			chunk = scratch.chunk[:]
		}
		chunk = chunk[:min(p.chunkInputs(), p.inputs-start)]
		clear(chunk[len(given):])
		if p.u == nil {
			copy(chunk, given)
			continue
		}
		p.set.multiply(chunk[:len(given)], given, p.u[start:], p.set.hadamardFactor())
		p.set.hadamard(chunk)
		for block := 0; p.stepInputs == 2 && block*exl3.Block < len(chunk); block++ {
			scale, sum := p.set.vectors.quantize(&steps[block*exl3.Block/2], &chunk[block*exl3.Block], p.form.limit)
			p.scales[at*chunkBlocks+block], total = scale, total+scale*sum
		}
	}
	p.totals[row] = total
}

// Strip computes its share of y, which has Out values for each row.
func (p *Product) Strip(strip int, y []float32, scratch *Scratch) {
	first, sums := strip*stripOutputs, scratch.sums[:p.rows*stripOutputs]
	clear(sums)
	p.accumulate(first, sums, scratch.expanded)
	for row := range p.rows {
		out, sum := y[row*p.Out:][first:min(first+stripOutputs, p.Out)], sums[row*stripOutputs:][:stripOutputs]
		if p.v == nil {
			copy(out, sum)
		} else {
			p.set.hadamard(sum)
			// The weights' offset adds the same to every sum, which the transform gathers in the first.
			sum[0] += stripOutputs * p.totals[row] * p.form.offset / p.form.slope
			p.set.multiply(out, sum, p.v[first:], p.form.slope*p.set.hadamardFactor())
		}
		if p.bias != nil {
			p.set.Add(out, p.bias[first:], 1)
		}
	}
}

func (p *Product) accumulate(first int, sums []float32, expanded []byte) {
	panels, weights := min(stripOutputs, p.outputs-first)/p.set.panel, p.data[p.offset(0, first):]
	for start, at := 0, 0; start < p.inputs; start, at = start+p.chunkInputs(), at+p.rows {
		depth := min(p.chunkInputs(), p.inputs-start)
		steps, size := depth/p.stepInputs, p.bytes(depth*p.set.panel)
		x, scales := &p.x[at*chunkSteps], &p.scales[at*chunkBlocks]
		if p.rows <= len(p.fused) {
			p.fused[p.rows-1](&sums[0], &weights[0], x, scales, steps, panels)
		} else {
			for panel := range panels {
				p.expand(&expanded[0], &weights[panel*size], steps)
				p.multiply(&sums[panel*p.set.panel], &expanded[0], x, scales, steps, p.rows)
			}
		}
		weights = weights[panels*size:]
	}
}
