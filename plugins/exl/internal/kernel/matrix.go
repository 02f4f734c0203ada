package kernel

import (
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

// A matrix is stored in the order in which it is read: by strips of outputs, then by chunks of inputs, then by panels
// of two vectors of outputs, then by steps. A step is 32 bits of input: one float, or two or four integers.
const (
	stripOutputs = exl3.Block
	// chunkSteps is the largest number of steps in a chunk.
	chunkSteps  = 256
	chunkBlocks = 2 * chunkSteps / exl3.Block
	widestPanel = 32
)

// multiplier adds products to rows of stripOutputs sums. Each row of x has room for a chunk, and integers
// have a scale for each block. A fused one has a fixed number of rows, and takes count panels as they are
// stored. The other takes one expanded panel, and count rows.
type multiplier func(sums *float32, weights *byte, x, scales *float32, steps, count int)

// expander decodes a panel's weights into the floats or integers that a multiplier reads.
type expander func(dst, weights *byte, steps int)

// routines multiply by one type of weights.
type routines struct {
	// fused[n-1] multiplies n rows without expanding the weights first.
	fused    []multiplier
	expand   expander
	multiply multiplier
}

type coding struct {
	codebook exl3.Codebook
	rate     exl3.Rate
}

type products struct {
	panel   int
	trellis map[coding]routines
	plain   map[string]routines
}

// integerForm says how the trellis kernels' integers stand for weights.
type integerForm struct {
	slope, offset float32
	// limit is the greatest input with which a block's sum fits in 32 bits.
	limit float32
}

var integerForms = map[exl3.Codebook]integerForm{
	exl3.Mul1: {exl3.Mul1Slope, exl3.Mul1Offset, 16383},
	// The offset cancels the mean error from rounding each half upwards.
	exl3.MCG:       {1.0 / 512, -15.0 / 64 / 512, 8191},
	exl3.ThreeInst: {1.0 / 512, -15.0 / 64 / 512, 8191},
}

// Matrix is a linear layer, laid out for a Set.
type Matrix struct {
	In, Out int

	set *Set
	routines
	data []byte
	// inputs and outputs include the padding.
	inputs, outputs int
	// bytesOf32 is the size of 32 weights, and stepInputs is the number of inputs in a step.
	bytesOf32, stepInputs int
	bias                  []float32

	// u and v are EXL3's scales, and are nil in a plain matrix. widen decodes one plain weight, and is nil for EXL3 and MXFP4.
	u, v  []float32
	form  integerForm
	widen func([]byte) float32
}

// Bytes is the memory that a product reads.
func (m *Matrix) Bytes() int64 { return int64(len(m.data) + 4*(len(m.u)+len(m.v)+len(m.bias))) }

func (m *Matrix) bytes(weights int) int { return weights * m.bytesOf32 / 32 }

func (m *Matrix) chunkInputs() int { return chunkSteps * min(m.stepInputs, 2) }

func (m *Matrix) chunkSteps() int { return m.chunkInputs() / m.stepInputs }

// offset is where a panel's weights begin for an input.
func (m *Matrix) offset(input, panelStart int) int {
	stripStart, chunkStart := panelStart&^(stripOutputs-1), input&^(m.chunkInputs()-1)
	width, depth := min(stripOutputs, m.outputs-stripStart), min(m.chunkInputs(), m.inputs-chunkStart)
	return m.bytes(stripStart*m.inputs + chunkStart*width + (panelStart-stripStart)*depth + (input-chunkStart)*m.set.panel)
}

// Row reads the weights of one output of a plain matrix, times a factor: a token's embedding.
func (m *Matrix) Row(dst []float32, output int, factor float32) {
	size, lane := m.bytes(1), output%m.set.panel
	for start := 0; start < m.In; start += chunkSteps {
		panel := m.data[m.offset(start, output-lane)+lane*size:]
		for i := range min(chunkSteps, m.In-start) {
			dst[start+i] = m.widen(panel[i*m.set.panel*size:]) * factor
		}
	}
}
