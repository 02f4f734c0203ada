// Package exl3 defines the EXL3 format in plain Go: codebooks, tiles, and the Hadamard transforms around them. The fast
// kernels and the quantizer are tested against it. Start at [Layer].
package exl3

import "math"

// Block is the size of a Hadamard block, and so what both sides of a layer are padded to.
const Block = 128

// Pad rounds a size up to whole blocks.
func Pad(n int) int { return (n + Block - 1) / Block * Block }

// Layer describes a quantized matrix W = diag(U)·H·Q·H·diag(V), for y = xW. Q is stored apart, as the
// trellis: its tiles, row by row.
type Layer struct {
	Rate     Rate
	Codebook Codebook
	// U has a scale for each input and V for each output, padding included.
	U, V []float32
}

// TrellisBytes is the size of the trellis.
func (l Layer) TrellisBytes() int { return len(l.U) / Side * (len(l.V) / Side) * l.Rate.TileBytes() }

// Inner decodes a trellis into Q, row by row.
func (l Layer) Inner(trellis []byte) []float32 {
	n, size := len(l.V), l.Rate.TileBytes()
	q := make([]float32, len(l.U)*n)
	var tile [TileSize]float32
	for i := range len(q) / TileSize {
		l.DecodeTile(&tile, trellis[i*size:])
		top, left := i/(n/Side)*Side, i%(n/Side)*Side
		for row := range Side {
			copy(q[(top+row)*n+left:], tile[row*Side:][:Side])
		}
	}
	return q
}

// DecodeTile writes a tile's values, row by row.
func (l Layer) DecodeTile(dst *[TileSize]float32, tile []byte) {
	var states [TileSize]uint16
	l.Rate.States(&states, tile)
	values := l.Codebook.Values()
	for t, state := range states {
		row, column := Place(t)
		dst[row*Side+column] = values[state]
	}
}

// Weights decodes a trellis into W, with a row for each padded input.
func (l Layer) Weights(trellis []byte) []float32 {
	w, n := l.Inner(trellis), len(l.V)
	Hadamard(w)
	column := make([]float32, len(l.U))
	for j, v := range l.V {
		for i := range column {
			column[i] = w[i*n+j]
		}
		Hadamard(column)
		for i, u := range l.U {
			w[i*n+j] = u * column[i] * v
		}
	}
	return w
}

// Hadamard multiplies whole blocks of x by H, which is its own inverse.
func Hadamard(x []float32) {
	for stride := 1; stride < Block; stride *= 2 {
		for start := 0; start < len(x); start += 2 * stride {
			for i := start; i < start+stride; i++ {
				x[i], x[i+stride] = x[i]+x[i+stride], x[i]-x[i+stride]
			}
		}
	}
	for i := range x {
		x[i] *= math.Sqrt2 / 16
	}
}
