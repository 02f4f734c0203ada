package matmul

// This file multiplies one row, which is bound by memory bandwidth. A Zen 5 core reads a quarter faster in one stream
// than in several, so AVX-512's kernels take the weights in order.

import (
	"math/bits"

	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// These must match ./generate: the size of a superblock's activations from loadDots, and the number of blocks in a run.
const superblockInputBytes, runBlocks = 320, 16

// inOrder reports whether the runs kernel applies. It does not for an odd depth whose activations would be repeated so
// often that they overflow the processor's cache.
func (m *Matrix) inOrder() bool {
	const mostRepeatedBytes = 32 << 10
	return m.runs != nil && m.Columns >= m.lanes && m.period()-m.blocks()*m.inputBytes <= mostRepeatedBytes
}

// period is the size of the activations that runs cycles through. Small blocks are repeated until they fill whole runs,
// which takes the least common multiple of the two counts.
func (m *Matrix) period() int {
	blocks := m.blocks()
	if m.loadDots != nil {
		return blocks * superblockInputBytes
	}
	return blocks / min(blocks&-blocks, runBlocks) * runBlocks * m.inputBytes
}

func (m *Matrix) oneRowBytes() int {
	records := m.blocks() * m.inputBytes
	switch {
	case !m.inOrder():
		return records
	case m.loadDots != nil:
		return m.period()
	}
	return m.period() + records
}

func (m *Matrix) loadOne(input []byte, x []float32) {
	switch {
	case !m.inOrder():
		m.load(&input[0], &x[0], m.blocks(), 1, 0)
	case m.loadDots != nil:
		m.loadDots(&input[0], &x[0], m.blocks(), 1, 0)
	default:
		runs, records := input[:m.period()], input[m.period():]
		m.load(&records[0], &x[0], m.blocks(), 1, 0)
		spread(team.View[uint32](runs), team.View[uint32](records), m.inputBytes/4)
	}
}

// spread gives each run a vector for each of a record's words, with a block in each lane.
func spread(runs, records []uint32, words int) {
	for rest := records; len(runs) > 0; runs = runs[runBlocks*words:] {
		for lane := range runBlocks {
			for i, word := range rest[:words] {
				runs[i*runBlocks+lane] = word
			}
			if rest = rest[words:]; len(rest) == 0 {
				rest = records
			}
		}
	}
}

func (m *Matrix) multiplyOne(input []byte, out []float32, from, to int, s *team.Scratch) {
	if !m.inOrder() {
		m.multiplyApart(input, out, from, to, s)
		return
	}
	blocks, period := m.blocks(), m.period()
	// Terms are read four at a time, so a spare vector follows the last column's.
	stride, scratch := blocks*m.Bytes, team.Take[float32](s, m.lanes*(stashedVectors+blocks+1))
	for data := m.Data[:m.Columns*stride]; from < to; from += m.lanes {
		first := min(from, to-m.lanes)
		m.runs(&out[first], &scratch[0], &data[first*stride], blocks, &input[0], period)
	}
}

// multiplyApart gives each lane its own region of the matrix, since a Zen 3 core reads 1.5 times as fast in several
// long streams as in one. So it computes as many columns as the range has, but different ones, which no other task
// takes.
func (m *Matrix) multiplyApart(input []byte, out []float32, from, to int, s *team.Scratch) {
	scratch := team.Take[float32](s, m.lanes*(stashedVectors+2))
	blocks, lanes := m.blocks(), m.lanes
	stride := blocks * m.Bytes
	data, sums := m.Data[:m.Columns*stride], scratch[stashedVectors*lanes:][:lanes]
	panel := func(first, apart int) { m.single(&scratch[0], &data[first*stride], apart*stride, blocks, &input[0]) }
	if m.Columns < lanes {
		for column := from; column < to; column++ {
			panel(column, 0)
			out[column] = sums[0]
		}
		return
	}
	// An odd length keeps the parts in different sets of the caches. The columns that are left over come in order.
	length := (m.Columns/lanes - 1) | 1
	for ; from < min(to, length*lanes); from += lanes {
		column := from >> bits.TrailingZeros(uint(lanes))
		panel(column, length)
		for lane, sum := range sums {
			out[column+lane*length] = sum
		}
	}
	for ; from < to; from += lanes {
		first := min(from, m.Columns-lanes)
		panel(first, 1)
		copy(out[from:to], sums[from-first:])
	}
}
