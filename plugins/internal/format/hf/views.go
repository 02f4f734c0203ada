package hf

import (
	"encoding/binary"
	"io"
	"math"
	"sync"
)

// EveryNth returns a view of count rows of data, starting at row first and taking every step-th row.
func EveryNth(data *io.SectionReader, rowBytes, first, step, count int) *io.SectionReader {
	size := int64(rowBytes)
	if step == 1 {
		return io.NewSectionReader(data, int64(first)*size, int64(count)*size)
	}
	return io.NewSectionReader(strided{data, size, int64(first), int64(step)}, 0, int64(count)*size)
}

type strided struct {
	data                  io.ReaderAt
	rowBytes, first, step int64
}

func (s strided) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) && err == nil {
		row, within := (offset+int64(n))/s.rowBytes, (offset+int64(n))%s.rowBytes
		var read int
		read, err = s.data.ReadAt(p[n:min(int64(len(p)), int64(n)+s.rowBytes-within)], (s.first+row*s.step)*s.rowBytes+within)
		n += read
	}
	return n, err
}

// computed is data that can only be computed all at once. It is kept from the first read until a read reaches its end.
type computed struct {
	compute func() ([]byte, error)
	mu      sync.Mutex
	data    []byte
}

func (c *computed) ReadAt(p []byte, offset int64) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.data == nil {
		if c.data, err = c.compute(); err != nil {
			return 0, err
		}
	}
	if n = copy(p, c.data[offset:]); offset+int64(n) == int64(len(c.data)) {
		c.data = nil
	}
	return n, nil
}

func readAll(data *io.SectionReader) ([]byte, error) {
	all := make([]byte, data.Size())
	_, err := data.ReadAt(all, 0)
	return all, err
}

// Columns is like [EveryNth], but selects columns of a matrix with the given number of rows, and returns them transposed.
func Columns(data *io.SectionReader, elementBytes, rows, first, step, count int) *io.SectionReader {
	size := count * rows * elementBytes
	return io.NewSectionReader(&computed{compute: func() ([]byte, error) {
		stored, err := readAll(data)
		if err != nil {
			return nil, err
		}
		transposed := make([]byte, size)
		for row := range rows {
			from := stored[row*(len(stored)/rows):]
			for i := range count {
				copy(transposed[(i*rows+row)*elementBytes:][:elementBytes], from[(first+i*step)*elementBytes:])
			}
		}
		return transposed, nil
	}}, 0, int64(size))
}

// MXFP4 is a matrix in blocks of 32 weights. A block has 16 bytes of codes, the earlier weight in a byte's low half,
// and a scale of one byte: a power of two, plus 127.
type MXFP4 struct{ Codes, Scales *io.SectionReader }

// MXFP4Block is the number of weights in a block.
const MXFP4Block = 32

// BF16 returns the weights.
func (m *MXFP4) BF16() *io.SectionReader {
	levels := [16]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}
	return io.NewSectionReader(&computed{compute: func() ([]byte, error) {
		codes, err := readAll(m.Codes)
		if err != nil {
			return nil, err
		}
		scales, err := readAll(m.Scales)
		if err != nil {
			return nil, err
		}
		weights := make([]byte, 0, 4*len(codes))
		for block, exponent := range scales {
			scale := float32(math.Ldexp(1, int(exponent)-127))
			for _, pair := range codes[block*MXFP4Block/2:][:MXFP4Block/2] {
				low, high := math.Float32bits(levels[pair&15]*scale), math.Float32bits(levels[pair>>4]*scale)
				weights = binary.LittleEndian.AppendUint32(weights, low>>16|high&^0xFFFF)
			}
		}
		return weights, nil
	}}, 0, 4*m.Codes.Size())
}
