// Package matmul multiplies activations by ggml's Q4_0 and Q8_0 weights, on AVX2 and AVX-512.
//
// As in ggml, activations are rounded to 8 bits in blocks of 32. Unlike there, a block of 8 or 16 output
// columns is unpacked into registers once for many rows, with a column in each lane, so that a row costs
// little more than its multiplications.
package matmul

import (
	"slices"
	"sync"
)

// Format is how weights lie in memory.
type Format int

// The formats.
const (
	// Q4x8 is Q4_0 as ggml repacks it for AVX2: the blocks of eight columns interleaved, eight bytes at a time.
	Q4x8 Format = iota
	// Q8 is Q8_0 as it is in a file: column after column.
	Q8
)

const (
	blockSize = 32
	// tileRows keeps a tile's activations in the L2 cache.
	tileRows = 16
)

// blockBytes is the size of one column's block: a half-precision scale, and the weights.
func (f Format) blockBytes() int { return [...]int{Q4x8: 18, Q8: 34}[f] }

// Problem is Out = In × Weightsᵀ, with In of Rows × Depth and Out of Rows × Columns, both dense.
type Problem struct {
	Rows, Columns, Depth int
	In, Out              []float32
	Weights              []byte
	Format               Format
}

// kernel adds to sums, row after row, the products of a tile's rows with a group of columns.
type kernel func(sums *float32, weights *byte, tile *activations, blocks, rows int)

// kernels has one for each format, which takes that many columns at once.
type kernels struct {
	columns  int
	multiply [2]kernel
}

// sets are those that this processor can run, the widest first.
var sets = available()

// widest returns the place in sets of the best for that many columns, or −1.
func widest(outputs int) int {
	return slices.IndexFunc(sets, func(k kernels) bool { return outputs%k.columns == 0 })
}

// Supports reports whether [Problem.Solve] can run here, on weights of that shape.
func Supports(outputs, depth int) bool {
	return widest(outputs) >= 0 && depth%blockSize == 0
}

// activations is a block of one row. The kernels know its layout.
//
//nolint:unused // Only the assembly touches the fields.
type activations struct {
	values [blockSize]int8
	scale  float32
	// offset is −8 times the sum of the values, which undoes the bias of 4-bit weights.
	offset int32
}

type scratch struct {
	// tile is ordered by block, then by row.
	tile []activations
	// sums has an allocation of its own, whose size aligns it to cache lines.
	sums *[tileRows * 16]float32
}

var scratches = sync.Pool{New: func() any { return &scratch{sums: new([tileRows * 16]float32)} }}

// Solve computes one of several shares of Out's columns. The shares may run at once: each rounds the
// activations for itself, which costs less than waiting for another.
func (p *Problem) Solve(share, shares int) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	set := sets[widest(p.Columns)]
	columns, multiply := set.columns, set.multiply[p.Format]
	blocks, groups := p.Depth/blockSize, p.Columns/columns
	if len(s.tile) < blocks*tileRows {
		s.tile = make([]activations, blocks*tileRows)
	}
	groupBytes := columns * blocks * p.Format.blockBytes()
	for first := 0; first < p.Rows; first += tileRows {
		rows := min(tileRows, p.Rows-first)
		for r := range rows {
			quantize(&s.tile[r], &p.In[(first+r)*p.Depth:][:p.Depth][0], blocks, rows)
		}
		for group := share * groups / shares; group < (share+1)*groups/shares; group++ {
			clear(s.sums[:rows*columns])
			multiply(&s.sums[0], &p.Weights[group*groupBytes:][:groupBytes][0], &s.tile[0], blocks, rows)
			for r := range rows {
				copy(p.Out[(first+r)*p.Columns+group*columns:], s.sums[r*columns:][:columns])
			}
		}
	}
}
