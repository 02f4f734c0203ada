package ldlq

import (
	"bytes"
	"io"
	"unsafe"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
)

const (
	block = exl3.Block
	side  = exl3.Side
)

// kernels is the fastest set. Choose cannot fail for an empty name.
var kernels, _ = kernel.Choose("")

// matrix is a view of rows of floats.
type matrix struct {
	data                  []float32
	rows, columns, stride int
}

func newMatrix(rows, columns int) matrix {
	return matrix{make([]float32, rows*columns), rows, columns, columns}
}

func (m matrix) row(i int) []float32 { return m.data[i*m.stride:][:m.columns] }

func (m matrix) rowRange(from, to int) matrix {
	return matrix{m.data[from*m.stride:], to - from, m.columns, m.stride}
}

func (m matrix) columnRange(from, to int) matrix {
	return matrix{m.data[from:], m.rows, to - from, m.stride}
}

// rowBlock and columnBlock return the i-th 128 rows or columns.
func (m matrix) rowBlock(i int) matrix    { return m.rowRange(i*block, (i+1)*block) }
func (m matrix) columnBlock(i int) matrix { return m.columnRange(i*block, (i+1)*block) }

func (m matrix) clear() {
	for i := range m.rows {
		clear(m.row(i))
	}
}

// rotate multiplies whole blocks by H on both sides.
func (m matrix) rotate() {
	const factor = 0.08838834764831845 // 1/√128
	for i := range m.rows {
		exl3.Hadamard(m.row(i))
	}
	for stride := 1; stride < block; stride *= 2 {
		for i := range m.rows {
			if i&stride == 0 {
				a, b := m.row(i), m.row(i+stride)
				for j := range a {
					a[j], b[j] = a[j]+b[j], a[j]-b[j]
				}
			}
		}
	}
	for i := range m.rows {
		row := m.row(i)
		for j := range row {
			row[j] *= factor
		}
	}
}

// triangle is the blocks of a square matrix on and below its diagonal, 128 rows to an element.
type triangle []matrix

func newTriangle(size int) triangle {
	t := make(triangle, size/block)
	for p := range t {
		t[p] = newMatrix(block, (p+1)*block)
	}
	return t
}

// at reads a symmetric matrix.
func (t triangle) at(i, j int) float32 {
	i, j = max(i, j), min(i, j)
	return t[i/block].row(i % block)[j]
}

// pack copies 128 rows into the form that products take.
func pack(m matrix) *kernel.Matrix {
	dense := m.data[:m.rows*m.columns]
	if m.stride != m.columns {
		dense = make([]float32, len(dense))
		for i := range m.rows {
			copy(dense[i*m.columns:], m.row(i))
		}
	}
	data := unsafe.Slice((*byte)(unsafe.Pointer(&dense[0])), 4*len(dense))
	// Neither this reader nor this allocator can fail.
	packed, _ := kernels.Pack(checkpoint.Matrix{
		In: m.columns, Out: m.rows, DType: "F32", StoredIn: m.columns,
		Data: io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))),
	}, func(size int) ([]byte, error) { return make([]byte, size), nil })
	return packed
}
