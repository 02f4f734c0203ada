package cuda

import (
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
)

// mostFused is the most rows for which weights are decoded within the product, again for every eight.
const mostFused = 64

// multiplier has the buffers for up to three products at a time.
type multiplier struct {
	device *driver.Device
	slots  [3]struct{ x, scales, sums driver.Pointer }
	// expanded holds one matrix in fp16.
	expanded driver.Pointer
}

// newMultiplier serves the matrices with up to a batch of rows, and the head with up to mostFused.
func newMultiplier(device *driver.Device, matrices []product, head product) *multiplier {
	m := &multiplier{device: device}
	inputs, sums, expanded := int(head.inputs), mostFused*m.fusedBlocks()*stripOutputs, 0
	for _, p := range matrices {
		inputs, sums = max(inputs, int(p.inputs)), max(sums, batch*int(p.outputs))
		if p.rate != plainRate {
			expanded = max(expanded, int(p.inputs)*int(p.outputs))
		}
	}
	for i := range m.slots {
		slot := &m.slots[i]
		slot.x, slot.scales = device.Allocate(2*batch*inputs), device.Allocate(4*batch*inputs/blockSize)
		if i == 0 {
			slot.sums = device.Allocate(4 * max(sums, mostFused*int(head.outputs)))
		} else {
			slot.sums = device.Allocate(4 * sums)
		}
	}
	if expanded > 0 {
		m.expanded = device.Allocate(2 * expanded)
	}
	return m
}

// fusedBlocks is how many blocks of the fused product the device runs at once.
func (m *multiplier) fusedBlocks() int { return m.device.Processors * fusedBlocksPerProcessor }

// bind gives the matrices buffers for the same rows.
func (m *multiplier) bind(rows int, matrices ...product) (p products) {
	splits := 1
	if rows <= mostFused {
		// The rows have no say, so that a row's result does not depend on its neighbours.
		splits = max(1, min(m.fusedBlocks()/strips(matrices), int(matrices[0].inputs)/unitInputs/fusedWarps))
	}
	for i, matrix := range matrices {
		matrix.x, matrix.scales, matrix.sums = m.slots[i].x, m.slots[i].scales, m.slots[i].sums
		matrix.rows, matrix.splits = int32(rows), int32(splits)
		p.each[i], p.count = matrix, p.count+1
	}
	return p
}

func strips(matrices []product) (n int) {
	for _, matrix := range matrices {
		n += int(matrix.outputs) / stripOutputs
	}
	return n
}

// multiply takes the products from their x to their sums.
func (m *multiplier) multiply(all products) {
	each, rows := all.each[:all.count], int(all.each[0].rows)
	if rows <= mostFused {
		driver.Launch(m.device, "multiplyFused", driver.Grid{X: parts(rows, fusedRows) * strips(each), Y: int(each[0].splits), Threads: 32 * fusedWarps}, all)
		return
	}
	for _, p := range each {
		if p.rate != plainRate {
			// Padding makes the units a multiple of eight, so no warp is left over.
			driver.Launch(m.device, "expand", tasks(int(p.inputs/unitInputs*(p.outputs/stripOutputs)), 1), expansion{p, m.expanded})
			p.weights, p.rate = m.expanded, plainRate
		}
		driver.Launch(m.device, "multiplyPlain", driver.Grid{X: parts(rows, gemmRows), Y: int(p.outputs) / blockSize, Threads: 128}, p)
	}
}

// residual launches that kernel on some rows.
func (m *multiplier) residual(rows int, r residual) {
	driver.Launch(m.device, "residual", driver.Grid{X: rows, Y: 1, Threads: 32 * min(int(r.width)/blockSize, 32)}, r)
}

// finish leaves a product's outputs at the start of its sums.
func (m *multiplier) finish(p product) {
	driver.Launch(m.device, "finish", tasks(int(p.outputs)/blockSize, int(p.rows)), p)
}

// apply takes rows from the host through a matrix and back. The results are padded.
func (m *multiplier) apply(matrix product, rows [][]float32) ([][]float32, error) {
	var x []float32
	for _, row := range rows {
		x = append(x, padded(row)...)
	}
	y := make([]float32, len(rows)*int(matrix.outputs))
	err := m.device.Do(func() {
		inputs, p := driver.Upload(m.device, x), m.bind(len(rows), matrix)
		defer m.device.Free(inputs)
		m.residual(len(rows), residual{next: p, hidden: inputs, size: matrix.inputs, width: matrix.inputs})
		m.multiply(p)
		m.finish(p.each[0])
		driver.Download(m.device, y, p.each[0].sums)
	})
	return slices.Collect(slices.Chunk(y, int(matrix.outputs))), err
}

// tasks is a grid with a warp for each of that many tasks in each row.
func tasks(n, rows int) driver.Grid {
	return driver.Grid{X: parts(n, taskWarps), Y: rows, Threads: 32 * taskWarps}
}

// parts is how many of that size hold n.
func parts(n, size int) int { return (n + size - 1) / size }
