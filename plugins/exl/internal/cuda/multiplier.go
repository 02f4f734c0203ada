package cuda

import (
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
)

// maxFusedTokens is the largest step that uses the fused product, which decodes the weights anew for every eight rows.
const maxFusedTokens = 64

// multiplier has the buffers for up to four products at a time.
type multiplier struct {
	device     *driver.Device
	processors int
	slots      [4]struct{ x, scales, sums driver.Pointer }
	// expanded holds one matrix in fp16.
	expanded driver.Pointer
}

// need requests the buffers that bind will use for these arguments, or for fewer tokens.
func (m *multiplier) need(b *buffers, tokens, active int, matrices ...product) {
	for _, n := range []int{maxFusedTokens, tokens} {
		for i, p := range m.bind(n, active, matrices...).each {
			inputs := int(p.rows) * int(p.inputs)
			b.need(&m.slots[i].x, 2*inputs)
			b.need(&m.slots[i].scales, 4*inputs/blockSize)
			b.need(&m.slots[i].sums, 4*int(p.splits)*int(p.rows)*int(p.outputs))
			if n > maxFusedTokens && p.rate != plainRate {
				b.need(&m.expanded, 2*int(p.inputs)*int(p.outputs))
			}
		}
	}
}

// groupRows returns how many rows one thread block multiplies by a matrix.
func groupRows(tokens int) int {
	if tokens <= maxFusedTokens {
		return fusedRows
	}
	return gemmRows
}

// bind assigns buffers to matrices that take the same rows, with active rows for each token. It skips empty matrices.
func (m *multiplier) bind(tokens, active int, matrices ...product) (p products) {
	for i, matrix := range matrices {
		if matrix.outputs == 0 {
			continue
		}
		matrix.x, matrix.scales, matrix.sums = m.slots[i].x, m.slots[i].scales, m.slots[i].sums
		if matrix.rows, matrix.splits = int32(tokens*active), 1; tokens <= maxFusedTokens {
			// The splits ignore the number of tokens, so that a row's result does not depend on its neighbours.
			filling := m.processors * fusedBlocksPerProcessor / (active * outputs(matrices) / stripOutputs)
			matrix.splits = int32(max(1, min(filling, int(matrix.inputs)/unitInputs/fusedWarps)))
		}
		p.each[i] = matrix
	}
	p.groupCount = int32(parts(tokens, groupRows(tokens)))
	return p
}

func outputs(matrices []product) (n int) {
	for _, matrix := range matrices {
		n += int(matrix.outputs)
	}
	return n
}

// multiply queues the products, which read x and write sums.
func (m *multiplier) multiply(tokens int, all products) {
	gemm := func(kernel string, p products) {
		driver.Launch(m.device, kernel, driver.Grid{X: int(p.groupCount) * outputs(p.each[:]) / blockSize, Y: 1, Threads: 128}, p)
	}
	each := slices.DeleteFunc(slices.Clone(all.each[:]), func(p product) bool { return p.rows == 0 })
	switch {
	case len(each) == 0:
	case tokens <= maxFusedTokens:
		grid := driver.Grid{X: int(all.groupCount) * outputs(each) / stripOutputs, Y: int(each[0].splits), Threads: 32 * fusedWarps}
		driver.Launch(m.device, "multiplyFused", grid, all)
	case all.groups != 0:
		gemm("multiplyExperts", all)
	default:
		for _, p := range each {
			if p.rate != plainRate {
				// Padding makes the units a multiple of eight, so no warp is left over.
				driver.Launch(m.device, "expand", tasks(int(p.inputs/unitInputs*(p.outputs/stripOutputs)), 1), expansion{p, m.expanded})
				p.weights, p.rate = m.expanded, plainRate
			}
			gemm("multiplyPlain", products{each: [4]product{p}, groupCount: all.groupCount})
		}
	}
}

// finish queues the final transform, which leaves each product's outputs at the start of its sums. The first product
// must not be empty.
func (m *multiplier) finish(f finishing) {
	driver.Launch(m.device, "finish", tasks(outputs(f.products.each[:])/blockSize, int(f.products.each[0].rows)), f)
}

// apply multiplies rows on the host by a matrix, and returns the padded results. It serves the checks.
func (m *multiplier) apply(matrix product, rows [][]float32) ([][]float32, error) {
	var x []float32
	for _, row := range rows {
		x = append(x, padded(row)...)
	}
	y := make([]float32, len(rows)*int(matrix.outputs))
	err := m.device.Do(func() {
		inputs, p := driver.Upload(m.device, x), m.bind(len(rows), 1, matrix)
		defer m.device.Free(inputs)
		driver.Launch(m.device, "residual", byRow(len(rows), matrix.inputs), residual{next: p, hidden: inputs, size: matrix.inputs, width: matrix.inputs})
		m.multiply(len(rows), p)
		m.finish(finishing{products: p, scale: 1})
		driver.Download(m.device, y, p.each[0].sums)
	})
	return slices.Collect(slices.Chunk(y, int(matrix.outputs))), err
}

// tasks returns a grid with one warp for each of n tasks in each row.
func tasks(n, rows int) driver.Grid {
	return driver.Grid{X: parts(n, taskWarps), Y: rows, Threads: 32 * taskWarps}
}

// byRow returns a grid with one thread block for each row of the given padded width.
func byRow(rows int, width int32) driver.Grid {
	return driver.Grid{X: rows, Y: 1, Threads: 32 * min(int(width)/blockSize, 32)}
}

// parts returns n / size, rounded up.
func parts(n, size int) int { return (n + size - 1) / size }
