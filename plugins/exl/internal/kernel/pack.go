package kernel

import (
	"io"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// Pack reads a matrix into zeroed memory from allocate, in the kernels' layout. Apart from padding, it takes as many
// bytes as in the file.
func (s *Set) Pack(stored checkpoint.Matrix, allocate func(bytes int) ([]byte, error)) (*Matrix, error) {
	m := &Matrix{In: stored.In, Out: stored.Out, set: s, bias: stored.Bias, stepInputs: 1}
	pack := m.packRows
	switch q := stored.Quantized; {
	case q != nil:
		m.inputs, m.outputs, m.bytesOf32, m.u, m.v = len(q.U), len(q.V), 2*int(q.Rate), q.U, q.V
		m.routines, m.form, pack = s.trellis[coding{q.Codebook, q.Rate}], integerForm{slope: 1}, m.packTrellis
		if bytes, ok := s.bytes.trellis[coding{q.Codebook, q.Rate}]; ok {
			m.routines, m.stepInputs, m.form = bytes, byteInputs, byteForms[q.Codebook]
		} else if s.vectors != nil {
			m.stepInputs, m.form = 2, integerForms[q.Codebook]
		}
	case stored.MXFP4 != nil:
		m.inputs, m.outputs, m.bytesOf32 = m.In, roundUp(m.Out, s.panel), mxfp4Bytes
		m.routines, pack = s.plain[model.MXFP4], m.packMXFP4
	default:
		plain := hf.Floats[stored.DType]
		m.inputs, m.outputs, m.bytesOf32 = roundUp(m.In, 4), roundUp(m.Out, s.panel), 32*plain.Bytes
		m.routines, m.widen = s.plain[stored.DType], plain.Decode
	}
	// The scales lie next to the weights, which saves each product the misses on two more pages.
	memory, err := allocate(4*(len(m.u)+len(m.v)) + m.bytes(m.inputs*m.outputs))
	if err != nil {
		return nil, err
	}
	for _, scales := range []*[]float32{&m.u, &m.v} {
		if n := copy(team.View[float32](memory), *scales); n > 0 {
			*scales, memory = team.View[float32](memory)[:n], memory[4*n:]
		}
	}
	m.data = memory
	return m, pack(stored)
}

func (m *Matrix) packRows(stored checkpoint.Matrix) error {
	rowBytes, panel := m.bytes(stored.StoredIn), m.set.panel
	rows := make([]byte, panel*rowBytes)
	for first := 0; first < m.Out; first += panel {
		count := min(panel, m.Out-first)
		if err := readAt(stored.Data, rows[:count*rowBytes], first*rowBytes); err != nil {
			return err
		}
		for start := 0; start < m.In; start += chunkSteps {
			dst, depth := m.data[m.offset(start, first):], min(chunkSteps, m.In-start)
			for lane := range count {
				if src := rows[lane*rowBytes+m.bytes(start):][:m.bytes(depth)]; m.bytes(1) == 2 {
					scatter(team.View[uint16](dst)[lane:], team.View[uint16](src), panel)
				} else {
					scatter(team.View[uint32](dst)[lane:], team.View[uint32](src), panel)
				}
			}
		}
	}
	return nil
}

func scatter[T any](dst, src []T, stride int) {
	for i, value := range src {
		dst[i*stride] = value
	}
}

func (m *Matrix) packTrellis(stored checkpoint.Matrix) error {
	rate, panel := stored.Quantized.Rate, m.set.panel
	rowBytes := m.outputs / exl3.Side * rate.TileBytes()
	rows := make([]byte, 2*rowBytes)
	for input := 0; input < m.inputs; input += 2 * exl3.Side {
		if err := readAt(stored.Data, rows, input/exl3.Side*rowBytes); err != nil {
			return err
		}
		for output := 0; output < m.outputs; output += exl3.Side {
			within, upper := output%panel, output/exl3.Side*rate.TileBytes()
			dst := team.View[uint32](m.data[m.offset(input, output-within):])[within/2:]
			packTiles(dst, panel/2, rows[upper:], rows[rowBytes+upper:], rate)
		}
	}
	return nil
}

// packTiles interleaves a tile and the one below it, as eight lanes of each of rate vectors. An eighth of a
// ring holds two whole columns, so lane j gets the j-th eighth of both rings, a word of each in each vector.
// Every lane then finds its states at the same shifts, and its sums are those of columns j and j + 8.
func packTiles(dst []uint32, lanes int, upper, lower []byte, rate exl3.Rate) {
	for lane := range 8 {
		for vector := range int(rate) {
			word := lane*int(rate) + vector
			dst[vector*lanes+lane] = uint32(exl3.Word(upper, word)) | uint32(exl3.Word(lower, word))<<16
		}
	}
}

func readAt(src io.ReaderAt, dst []byte, offset int) error {
	if n, err := src.ReadAt(dst, int64(offset)); n < len(dst) {
		return err
	}
	return nil
}
