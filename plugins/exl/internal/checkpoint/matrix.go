package checkpoint

import (
	"io"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
)

// Matrix is a linear module in its stored form. Its weights are still on disk.
type Matrix struct {
	// In and Out are the true sizes, without padding.
	In, Out int
	// Bias is nil, or has Out elements.
	Bias []float32
	// Quantized is nil if the matrix is plain. Legacy signs are scales of ±1.
	Quantized *exl3.Layer
	// DType is "BF16", "F16" or "F32", and StoredIn the elements in a stored row. Only a plain matrix has them.
	DType    string
	StoredIn int
	// Data is the trellis, or at least Out plain rows. Each Matrix has its own reader, positioned at the start.
	Data *io.SectionReader
	// MXFP4 is set if the weights are stored in that format. Data then presents them as BF16.
	MXFP4 *hf.MXFP4
	// Path is the shard that holds Data.
	Path string
}

// ReadMatrix is [Weights.Matrix] for tensors that are not a whole model.
func ReadMatrix(shards *hf.Weights, l model.Linear) (Matrix, error) {
	return readMatrix(shards, l, true)
}

func readMatrix(shards *hf.Weights, l model.Linear, mayPad bool) (Matrix, error) {
	f := finder{Weights: shards}
	s := f.matrix(l, mayPad)
	if f.err != nil {
		return Matrix{}, f.err
	}
	m := Matrix{In: l.In, Out: l.Out, Data: io.NewSectionReader(s.data.Data.Outer()), Path: s.data.Path}
	if s.bias.Data != nil {
		bias, err := readFloats(s.bias)
		if err != nil {
			return Matrix{}, err
		}
		m.Bias = bias[:l.Out]
	}
	if s.rate == 0 {
		m.DType, m.StoredIn, m.MXFP4 = s.data.DType, s.data.Shape[1], s.data.MXFP4
		return m, nil
	}
	u, err := readScales(s.u)
	if err != nil {
		return Matrix{}, err
	}
	v, err := readScales(s.v)
	if err != nil {
		return Matrix{}, err
	}
	m.Quantized = &exl3.Layer{Rate: s.rate, Codebook: s.codebook, U: u, V: v}
	return m, nil
}

// Floats reads the whole matrix as Out rows of In weights, as transformers has it. It is exact, and slow.
func (m Matrix) Floats() ([]float32, error) {
	rows := make([]float32, m.Out*m.In)
	if m.Quantized == nil {
		for i := range m.Out {
			row, err := m.Row(i)
			if err != nil {
				return nil, err
			}
			copy(rows[i*m.In:], row)
		}
		return rows, nil
	}
	trellis, err := read(hf.Tensor{Path: m.Path, Data: m.Data})
	if err != nil {
		return nil, err
	}
	w := m.Quantized.Weights(trellis)
	for i := range rows {
		rows[i] = w[i%m.In*len(m.Quantized.V)+i/m.In]
	}
	return rows, nil
}

// Row reads the weights of one output of a plain matrix.
func (m Matrix) Row(output int) ([]float32, error) {
	size := int64(hf.ElementBytes[m.DType])
	row := io.NewSectionReader(m.Data, int64(output)*int64(m.StoredIn)*size, int64(m.In)*size)
	return readFloats(hf.Tensor{Path: m.Path, DType: m.DType, Data: row})
}

func readScales(t hf.Tensor) ([]float32, error) {
	if t.DType != "I16" {
		return readFloats(t)
	}
	bits, err := read(t)
	signs := make([]float32, 8*len(bits))
	for i := range signs {
		signs[i] = 1 - 2*float32(bits[i/8]>>(i%8)&1)
	}
	return signs, err
}

func readFloats(t hf.Tensor) ([]float32, error) {
	data, err := read(t)
	return DecodeFloats(t.DType, data), err
}

// read reads a whole tensor. Its shape must have been checked, since that bounds the allocation.
func read(t hf.Tensor) ([]byte, error) {
	data := make([]byte, t.Data.Size())
	if _, err := t.Data.ReadAt(data, 0); err != nil {
		return nil, hf.Invalid(t.Path, "cannot be read, or was cut short while open: %v", err)
	}
	return data, nil
}
