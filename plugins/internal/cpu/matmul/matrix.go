package matmul

import (
	"unsafe"

	"github.com/tacho/tacho/plugins/internal/cpu/isa"
)

// Type is a way to store weights.
type Type struct {
	// Name is GGUF's.
	Name string
	// A block holds Weights in Bytes.
	Weights, Bytes int
	// A quantized type has decode, and a type of floats has widen.
	decode func(stored []byte, b *block)
	widen  func(stored []byte) float32
}

// Types are all that have kernels.
var Types = []*Type{Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, IQ4NL, MXFP4, Q4K, Q5K, Q6K, IQ4XS, F16, BF16, F32}

// Kernels multiply by one type of weights, with one instruction set.
type Kernels struct {
	*Type
	routines
}

// routines are generated. Without them, plain Go does the work.
type routines struct {
	// lanes is the number of columns in a panel, and inputBytes the size of a row's activations for a block.
	lanes, inputBytes int
	// load writes a row among that many of a tile.
	load func(input *byte, x *float32, blocks, rows, row int)
	// multiply computes a panel, whose columns are stride bytes apart, into each row's Out from column on.
	multiply func(rows *Row, count, column int, weights *byte, stride, blocks int, input, scratch *byte)
}

// On returns the type's kernels for a set that this processor runs.
func (t *Type) On(set isa.Set) *Kernels { return &Kernels{t, generated[set][t.Name]} }

// Matrix is Columns runs of Depth weights, one after another. Depth is a whole number of blocks.
type Matrix struct {
	*Kernels
	Columns, Depth int
	Data           []byte
}

func (m *Matrix) blocks() int { return m.Depth / m.Weights }

// Shape implements [Weights].
func (m *Matrix) Shape() Shape {
	// A tile should take half of a small L2 cache. With fewer rows, unpacking the weights would cost more than the misses.
	const tileBytes, leastRows, mostRows = 256 << 10, 32, 64
	return Shape{m.Columns, m.Depth, max(m.lanes, 1), min(max(tileBytes/m.InputBytes(1), leastRows), mostRows)}
}

// InputBytes implements [Weights].
func (m *Matrix) InputBytes(rows int) int {
	if m.multiply == nil {
		return rows * m.plainInputBytes()
	}
	return rows * m.blocks() * m.inputBytes
}

// Load implements [Weights].
func (m *Matrix) Load(input []byte, rows []Row, row int, _ *Scratch) {
	x := rows[row].In[:m.Depth]
	if m.multiply == nil {
		m.loadPlainly(input[row*m.plainInputBytes():], x)
		return
	}
	_ = rows[row].Out[:m.Columns] // The kernels check no bounds.
	m.load(&input[0], &x[0], m.blocks(), len(rows), row)
}

// stashedVectors is the room that a kernel has for a block's unpacked parts. Each row's two vectors of sums follow.
const stashedVectors = 32

// Multiply implements [Weights].
func (m *Matrix) Multiply(input []byte, rows []Row, from, to int, s *Scratch) {
	if m.multiply == nil {
		m.multiplyPlainly(input, rows, from, to)
		return
	}
	blocks, vector := m.blocks(), 4*m.lanes
	stride, scratch := blocks*m.Bytes, s.Bytes((stashedVectors+2*len(rows)+1)*vector)
	data := m.Data[:m.Columns*stride]
	if m.Columns < m.lanes {
		// Every lane takes the same column, and a kernel with no rows to write to leaves its sums in the scratch.
		for column := from; column < to; column++ {
			m.multiply(nil, len(rows), 0, &data[column*stride], 0, blocks, &input[0], &scratch[0])
			for i, row := range rows {
				row.Out[column] = *(*float32)(unsafe.Pointer(&scratch[(stashedVectors+2*i)*vector]))
			}
		}
		return
	}
	for column := from; column < to; column += m.lanes {
		// A last panel that is not whole begins early, and computes some columns again.
		first := min(column, to-m.lanes)
		m.multiply(&rows[0], len(rows), first, &data[first*stride], stride, blocks, &input[0], &scratch[0])
	}
}
