// Package attention is masked softmax attention over a 16-bit KV cache, on AVX2.
//
// It reads only the cells that a row may see, so idle sequences in a shared cache cost next to nothing.
// Rows that see nearly the same cells, and the query heads of one KV head, share each load.
package attention

import (
	"math"
	"sync"
)

// Tensor holds a vector for each row and head. Strides count elements.
type Tensor[T float32 | uint16] struct {
	Data                  []T
	Heads, Width          int
	RowStride, HeadStride int
}

func (t Tensor[T]) vector(row, head int) []T {
	return t.Data[row*t.RowStride+head*t.HeadStride:][:t.Width]
}

// Problem is one layer's attention. The rows of K and V are the cache's cells, in half precision.
type Problem struct {
	Rows, Cells int
	Q, Out      Tensor[float32]
	K, V        Tensor[uint16]
	// Mask has a half-precision value for each row and cell: minus infinity hides the cell.
	Mask []uint16
	// Lists, if set, holds lists of Listed distinct cells, each for an equal run of the rows. A row of Mask then has a
	// value for each entry of its list. An entry that is hidden may hold anything.
	Lists  []int32
	Listed int
	Scale  float32
}

// Supports reports whether [Problem.Solve] can run here, on heads of those widths.
func Supports(keyWidth, valueWidth int) bool {
	return hasKernels && keyWidth%16 == 0 && valueWidth%16 == 0
}

const (
	// The kernels take block queries at a time, over chunk cells: 32 KB of keys and values at width 64.
	block = 4
	chunk = 64
)

// state is a block's running softmax, in base 2. The kernels know its layout.
type state struct{ max, sum, rescale [block]float32 }

type scratch struct {
	grouper
	queries, sums, keys, values []float32
	states                      []state
	weights                     [chunk * block]float32
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// Solve computes one of several shares of Out. The shares may run at once, and need nothing from each other.
func (p *Problem) Solve(share, shares int) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	s.keys, s.values = resize(s.keys, chunk*p.K.Width), resize(s.values, chunk*p.V.Width)
	turn := 0
	for first := 0; first < p.Rows; {
		g := s.next(p, first)
		// Neighbouring heads lie side by side in a cell, so a share takes a run of them.
		mine := (share + turn) % shares
		if from, to := mine*p.K.Heads/shares, (mine+1)*p.K.Heads/shares; from < to {
			s.attend(p, g, from, to)
		}
		first, turn = first+g.rows, turn+1
	}
}

// attend computes a group's rows for the query heads of some KV heads.
func (s *scratch) attend(p *Problem, g *group, fromHead, toHead int) {
	keyWidth, valueWidth, perHead := p.K.Width, p.V.Width, p.Q.Heads/p.K.Heads
	// Each KV head's queries are padded to whole blocks.
	queries := g.rows * perHead
	blocks := (queries + block - 1) / block
	eachQuery := func(visit func(lane, row, head int)) {
		for head := fromHead; head < toHead; head++ {
			for i := range queries {
				visit((head-fromHead)*blocks*block+i, g.first+i/perHead, head*perHead+i%perHead)
			}
		}
	}
	s.states = resize(s.states, (toHead-fromHead)*blocks)
	s.queries, s.sums = resize(s.queries, len(s.states)*block*keyWidth), resize(s.sums, len(s.states)*block*valueWidth)
	for b := range s.states {
		const least = -1e30 // Finite, so that a wholly hidden chunk gives no NaN.
		s.states[b].max = [block]float32{least, least, least, least}
	}
	eachQuery(func(lane, row, head int) {
		scaleInto(s.queries[lane*keyWidth:], p.Q.vector(row, head), p.Scale*math.Log2E)
	})
	// With chunks outermost, all heads are read from a cell while its page is still in the TLB.
	for c := range g.chunks {
		n, cells := min(chunk, g.size-c*chunk), &g.cells[c*chunk]
		pairs := (n + 1) / 2
		for head := fromHead; head < toHead; head++ {
			gather(&s.keys[0], &p.K.vector(0, head)[0], cells, 2*pairs, keyWidth, p.K.RowStride)
			gather(&s.values[0], &p.V.vector(0, head)[0], cells, n, valueWidth, p.V.RowStride)
			for i := range blocks {
				var hidden [block]uint64
				for lane := range hidden {
					hidden[lane] = g.hidden[min(i*block+lane, queries-1)/perHead*g.chunks+c]
				}
				if hidden[0]&hidden[1]&hidden[2]&hidden[3] == math.MaxUint64 {
					continue
				}
				b := (head-fromHead)*blocks + i
				score(&s.weights[0], &s.queries[b*block*keyWidth], &s.keys[0], pairs, keyWidth)
				s.hide(hidden, 2*pairs)
				weigh(&s.weights[0], pairs, &s.states[b])
				accumulate(&s.sums[b*block*valueWidth], &s.weights[0], &s.values[0], n, valueWidth, &s.states[b].rescale)
			}
		}
	}
	eachQuery(func(lane, row, head int) {
		// The likeliest cell weighs 1, so the sum is less only when a row sees no cell at all.
		total := max(s.states[lane/block].sum[lane%block], 1)
		scaleInto(p.Out.vector(row, head), s.sums[lane*valueWidth:][:valueWidth], 1/total)
	})
}

func (s *scratch) hide(hidden [block]uint64, n int) {
	for lane, cells := range hidden {
		for cell := range ones(cells & (1<<n - 1)) {
			s.weights[cell*block+lane] = float32(math.Inf(-1))
		}
	}
}

func scaleInto(dst, src []float32, factor float32) {
	dst = dst[:len(src)]
	for i, x := range src {
		dst[i] = x * factor
	}
}

// resize returns n zeros, in the same memory if they fit.
func resize[T any](buffer []T, n int) []T { return append(buffer[:0], make([]T, n)...) }
