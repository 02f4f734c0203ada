package matmul

import (
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// Type is a way to store weights.
type Type struct {
	// Name is the type's name in GGUF.
	Name string
	// A block holds Weights in Bytes.
	Weights, Bytes int
	// A quantized type has decode, and a type of floats has widen.
	decode func(stored []byte, b *block)
	widen  func(stored []byte) float32
	// bounded says that activations are scaled by [bound] too.
	bounded bool
}

// Types lists every type that has kernels.
var Types = []*Type{Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, IQ4NL, MXFP4, Q2K, Q3K, Q4K, Q5K, Q6K, IQ4XS, F16, BF16, F32}

// Kernels multiply by one type of weights, with one instruction set.
type Kernels struct {
	*Type
	routines
}

// routines holds a type's generated kernels. If there are none, plain Go does the work.
type routines struct {
	// lanes is the number of columns in a panel, and inputBytes the size of a row's activations for a block.
	lanes, inputBytes int
	// load writes a row among that many of a tile.
	load func(input *byte, x *float32, blocks, rows, row int)
	// multiply computes a panel, whose columns are stride bytes apart, into each row's Out from column on.
	// pair, which only AVX-512's quantized types have, computes two.
	multiply, pair func(scratch *float32, weights *byte, stride, blocks int, input *byte, rows *Row, count, column int)

	// The rest are for one row. single is like multiply, but leaves the sums in the scratch. It is used where runs is
	// not.
	single func(scratch *float32, weights *byte, stride, blocks int, input *byte)
	// runs, which only AVX-512 has, reads a panel's weights in order. For superblocks, its activations come from loadDots.
	runs     func(out, scratch *float32, weights *byte, blocks int, input *byte, period int)
	loadDots func(input *byte, x *float32, blocks, rows, row int)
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
	rowBytes := m.InputBytes(leastRows) / leastRows
	shape := Shape{Columns: m.Columns, Depth: m.Depth, Panel: max(m.lanes, 1), TileRows: min(max(tileBytes/rowBytes, leastRows), mostRows)}
	if m.pair != nil {
		shape.PairedRows = pairedRows
	}
	if m.Columns < m.lanes {
		shape.TileRows = 1 // Only the one-row kernel takes fewer columns than lanes.
	}
	return shape
}

// InputBytes implements [Weights].
func (m *Matrix) InputBytes(rows int) int {
	if m.multiply == nil {
		return rows * m.plainInputBytes()
	}
	if rows == 1 {
		return m.oneRowBytes()
	}
	return rows * m.blocks() * m.inputBytes
}

// Load implements [Weights].
func (m *Matrix) Load(input []byte, rows []Row, row int, _ *team.Scratch) {
	x := rows[row].In[:m.Depth]
	if m.multiply == nil {
		m.loadPlainly(input[row*m.plainInputBytes():], x)
		return
	}
	_ = rows[row].Out[:m.Columns] // The kernels check no bounds.
	if len(rows) == 1 {
		m.loadOne(input, x)
		return
	}
	m.load(&input[0], &x[0], m.blocks(), len(rows), row)
}

// stashedVectors is the room that a kernel has for each panel's unpacked parts. The sums, or the terms, follow.
const stashedVectors = 32

// pairedRows is the fewest rows for which pair is faster. Fewer are bound by memory, which reads one panel faster than
// two.
const pairedRows = 4

// Multiply implements [Weights].
func (m *Matrix) Multiply(input []byte, rows []Row, from, to int, s *team.Scratch) {
	if m.multiply == nil {
		m.multiplyPlainly(input, rows, from, to)
		return
	}
	if len(rows) == 1 {
		m.multiplyOne(input, rows[0].Out, from, to, s)
		return
	}
	scratch := team.Take[float32](s, 2*m.lanes*(stashedVectors+2*len(rows)))
	blocks := m.blocks()
	stride := blocks * m.Bytes
	data := m.Data[:m.Columns*stride]
	for ; m.pair != nil && len(rows) >= pairedRows && from+2*m.lanes <= to; from += 2 * m.lanes {
		m.pair(&scratch[0], &data[from*stride], stride, blocks, &input[0], &rows[0], len(rows), from)
	}
	for ; from < to; from += m.lanes {
		// A last panel that is not whole begins early, and computes some columns again.
		first := min(from, to-m.lanes)
		m.multiply(&scratch[0], &data[first*stride], stride, blocks, &input[0], &rows[0], len(rows), first)
	}
}
