package attention

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/x448/float16"
)

func tensor[T float32 | uint16](rows, heads, width int, element func() T) Tensor[T] {
	t := Tensor[T]{Data: make([]T, rows*heads*width), Heads: heads, Width: width, RowStride: heads * width, HeadStride: width}
	for i := range t.Data {
		t.Data[i] = element()
	}
	return t
}

func problem(rows, cells, heads, kvHeads, keyWidth, valueWidth int, sees func(row, cell int) bool) *Problem {
	random := rand.New(rand.NewPCG(uint64(rows), uint64(cells)))
	single := func() float32 { return float32(2 * random.NormFloat64()) }
	half := func() uint16 { return float16.Fromfloat32(single()).Bits() }
	p := &Problem{
		Rows: rows, Cells: cells, Scale: 0.2, Mask: make([]uint16, rows*cells),
		Q: tensor(rows, heads, keyWidth, single), Out: tensor(rows, heads, valueWidth, single),
		K: tensor(cells, kvHeads, keyWidth, half), V: tensor(cells, kvHeads, valueWidth, half),
	}
	for i := range p.Mask {
		if !sees(i/cells, i%cells) {
			p.Mask[i] = float16.Inf(-1).Bits()
		}
	}
	return p
}

// oracle is the definition, in float64.
func oracle(p *Problem, row, head int) []float64 {
	out, total, kvHead := make([]float64, p.V.Width), 0.0, head/(p.Q.Heads/p.K.Heads)
	for cell := range p.Cells {
		dot := 0.0
		for i, k := range p.K.vector(cell, kvHead) {
			dot += float64(p.Q.vector(row, head)[i]) * float64(float16.Frombits(k).Float32())
		}
		weight := math.Exp(dot*float64(p.Scale) + float64(float16.Frombits(p.Mask[row*p.Cells+cell]).Float32()))
		total += weight
		for i, v := range p.V.vector(cell, kvHead) {
			out[i] += weight * float64(float16.Frombits(v).Float32())
		}
	}
	for i := range out {
		out[i] /= max(total, math.SmallestNonzeroFloat64)
	}
	return out
}

func TestMatchesTheDefinition(t *testing.T) {
	if !Supports(64, 64) {
		t.Skip("this processor has no AVX2")
	}
	for name, sees := range map[string]func(row, cell int) bool{
		"causal":                    func(row, cell int) bool { return cell <= 130+row },
		"from the start":            func(row, cell int) bool { return cell <= row },
		"sliding window":            func(row, cell int) bool { return cell <= 100+row && cell > 83+row },
		"interleaved sequences":     func(row, cell int) bool { return cell%3 == row%3 },
		"a shared prefix":           func(row, cell int) bool { return cell < 150 || cell%37 == row },
		"a row that sees nothing":   func(row, _ int) bool { return row%2 == 1 },
		"only the last, odd, cells": func(_, cell int) bool { return cell >= 194 },
	} {
		for _, shape := range [][5]int{{1, 6, 2, 64, 64}, {5, 3, 3, 80, 16}, {37, 5, 1, 128, 256}} {
			t.Run(fmt.Sprint(name, shape), func(t *testing.T) {
				for _, shares := range []int{1, 4} {
					p := problem(shape[0], 199, shape[1], shape[2], shape[3], shape[4], sees)
					for share := range shares {
						p.Solve(share, shares)
					}
					worst := 0.0
					for i := range p.Rows * p.Q.Heads {
						row, head := i/p.Q.Heads, i%p.Q.Heads
						for j, want := range oracle(p, row, head) {
							worst = max(worst, math.Abs(want-float64(p.Out.vector(row, head)[j])))
						}
					}
					require.Less(t, worst, 1e-4)
				}
			})
		}
	}
}

// listed gives each run of rows a list of the cells that any of them sees, as llama.cpp does from 1.0.0 on.
func listed(p Problem, lists int) *Problem {
	mask, run, hidden := p.Mask, p.Rows/lists, float16.Inf(-1).Bits()
	p.Listed, p.Out.Data = p.Cells, make([]float32, len(p.Out.Data))
	p.Lists, p.Mask = slices.Repeat([]int32{-1}, lists*p.Listed), slices.Repeat([]uint16{hidden}, p.Rows*p.Listed)
	for list := range lists {
		entry := 0
		for cell := range p.Cells {
			for row := list * run; row < (list+1)*run; row++ {
				if mask[row*p.Cells+cell] != hidden {
					p.Lists[list*p.Listed+entry], p.Mask[row*p.Listed+entry] = int32(cell), 0
				}
			}
			if p.Lists[list*p.Listed+entry] >= 0 {
				entry++
			}
		}
	}
	return &p
}

func TestListsOfCellsChangeNothing(t *testing.T) {
	if !Supports(64, 64) {
		t.Skip("this processor has no AVX2")
	}
	p := problem(6, 199, 6, 2, 64, 64, func(row, cell int) bool { return cell > 9 && cell < 80+row || cell%7 == row/2 })
	p.Solve(0, 1)
	for _, lists := range []int{1, 3, 6} {
		other := listed(*p, lists)
		other.Solve(0, 1)
		require.Equal(t, p.Out.Data, other.Out.Data, lists)
	}
}

func BenchmarkSolve(b *testing.B) {
	for _, shape := range [][3]int{{1, 15, 5}, {1, 32, 32}, {16, 32, 32}, {256, 15, 5}} {
		b.Run(fmt.Sprint(shape), func(b *testing.B) {
			const cells = 1024
			p := problem(shape[0], cells, shape[1], shape[2], 64, 64, func(row, cell int) bool { return cell <= cells-shape[0]+row })
			for b.Loop() {
				p.Solve(0, 1)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*shape[0]*shape[1]*cells), "ns/pair")
		})
	}
}
