package attention

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/internal/cpu/isa"
)

// pool acts as libllama's unified cache does, but puts a token into any free cell.
type pool struct {
	layer
	*Problem
	driver   *Driver
	ordering Ordering
	free     []int
	window   int
	listed   bool
}

const poolCells = 1000

func newPool(t *testing.T, l layer, set isa.Set, seed uint64, window int) *pool {
	return &pool{layer: l, Problem: l.problem(poolCells), driver: newDriver(t, set, 2), window: window, free: rand.New(rand.NewPCG(seed, 0)).Perm(poolCells)}
}

func (p *pool) take() (cell int) {
	cell, p.free = p.free[0], p.free[1:]
	return cell
}

// maskOf has a row for each list of cells. If listed, each row has a list of its own, as from llama.cpp 1.0.0 on.
func maskOf(sees [][]int32, cells int, listed bool) *Mask {
	m := &Mask{Values: slices.Repeat([]uint16{minusInfinity}, len(sees)*cells), Rows: len(sees), Entries: cells, Cells: cells, Streams: 1}
	if listed {
		m.Lists = slices.Repeat([]int32{-1}, len(m.Values))
	}
	for row, visible := range sees {
		for entry, cell := range slices.Sorted(slices.Values(visible)) {
			if listed {
				m.list(row)[entry], cell = cell, int32(entry)
			}
			m.values(row)[cell] = 0
		}
	}
	return m
}

// step adds n tokens to each sequence, whose names are their positions. It returns the first one's results.
func (p *pool) step(n int, sequences ...*[]int32) [][]float32 {
	var sees [][]int32
	var written []int32
	var tokens []int
	for _, cells := range sequences {
		for range n {
			cell, token := p.take(), len(*cells)
			p.store(p.Problem, cell, token)
			*cells = append(*cells, int32(cell))
			sees, written, tokens = append(sees, (*cells)[max(0, token+1-p.window):]), append(written, int32(cell)), append(tokens, token)
		}
	}
	m := maskOf(sees, poolCells, p.listed)
	m.Written, m.Keys, m.KVHeads = written, p.K, p.kvHeads
	p.ordering.Read(p.driver, m)
	return p.run(p.driver, p.Problem, &p.ordering.Plan, tokens)[:n]
}

// move copies cells to others, as saving and restoring does.
func (p *pool) move(cells []int32) {
	for i, cell := range cells {
		to := p.take()
		for _, c := range []Cache{p.K, p.V} {
			copy(c.Data[to*c.CellStride:][:c.CellStride], c.Data[int(cell)*c.CellStride:])
		}
		cells[i] = int32(to)
	}
}

func TestWhereCellsLieChangesNothing(t *testing.T) {
	skipIfShort(t)
	for _, l := range layers[:4] {
		for _, window := range []int{poolCells, 70} {
			var cells []int32
			first := newPool(t, l, isa.Best(), 1, window)
			want := first.step(330, &cells)
			require.Len(t, first.ordering.prompts, 1, "the rows share one list")
			requireClose(t, definition(first.Problem, 329, cells[max(0, 330-window):], nil), want[329])

			for _, listed := range []bool{false, true} {
				p := newPool(t, l, isa.Best(), 2, window)
				p.listed, cells = listed, nil
				got := slices.Concat(p.step(1, &cells), p.step(250, &cells))
				p.move(cells)
				fork := slices.Clone(cells[:200])
				for _, n := range []int{1, 3, 1, 40, 33, 1} {
					got = append(got, p.step(n, &cells, &fork)...)
				}
				require.Equal(t, want, got, "%+v in a window of %d", l, window)
			}
		}
	}
}

func TestInvalidStampsStillGiveARightResult(t *testing.T) {
	skipIfShort(t)
	for _, stamp := range []func(int) uint32{func(int) uint32 { return rand.Uint32() }, func(int) uint32 { return 1<<stampBits - 1 }, func(i int) uint32 { return uint32(i + i%7/6) }} {
		var cells []int32
		p := newPool(t, layers[0], isa.Best(), 1, 280)
		p.step(300, &cells)
		for i, cell := range cells {
			p.K.stamp(int(cell), stamp(i))
		}
		for i, got := range p.step(35, &cells) {
			requireClose(t, definition(p.Problem, i, cells[:301+i][21+i:], nil), got)
		}
	}
}

// A prompt that a GPU computed has no stamps. With a list for each row, a long context would take gigabytes.
func TestRowsShareAListWhateverTheStamps(t *testing.T) {
	skipIfShort(t)
	var cells []int32
	p := newPool(t, layers[0], isa.Best(), 1, poolCells)
	p.step(50, &cells)
	p.K.stamp(int(cells[7]), 1<<stampBits-3)
	for i, got := range p.step(40, &cells) {
		requireClose(t, definition(p.Problem, i, cells[:51+i], nil), got)
	}
	require.Equal(t, []run{{0, 40}}, p.ordering.prompts)
}

func TestAnyMaskGivesARightResult(t *testing.T) {
	skipIfShort(t)
	const rows, cells = 40, 330
	eachSet(t, func(t *testing.T, set isa.Set) {
		l, d := layers[1], newDriver(t, set, 2)
		p, _ := l.inOrder(cells)
		for name, visible := range map[string]func(row, cell int) bool{
			"interleaved sequences":   func(row, cell int) bool { return cell%3 == row%3 },
			"a shared prefix":         func(row, cell int) bool { return cell < 270 || cell%41 == row },
			"rows that see nothing":   func(row, _ int) bool { return row%2 == 1 },
			"a hole that moves":       func(row, cell int) bool { return cell != 9+row },
			"a window that goes back": func(row, cell int) bool { return cell > 300-row && cell < 329-row },
		} {
			sees := make([][]int32, rows)
			for i := range rows * cells {
				if visible(i/cells, i%cells) {
					sees[i/cells] = append(sees[i/cells], int32(i%cells))
				}
			}
			for _, listed := range []bool{false, true} {
				// One row's mask is a bias.
				m, bias := maskOf(sees, cells, listed), make([][]float32, rows)
				for entry, value := range m.values(7) {
					if value == 0 {
						bias[7] = append(bias[7], -float32(entry%5))
						m.values(7)[entry] = float16.Fromfloat32(-float32(entry % 5)).Bits()
					}
				}
				var o Ordering
				o.Read(d, m)
				for row, got := range l.run(d, p, &o.Plan, make([]int, rows)) {
					requireClose(t, definition(p, row, sees[row], bias[row]), got, "%s, row %d", name, row)
				}
			}
		}
	})
}

func TestAnEncodersTextDoesNotDependOnItsNeighbours(t *testing.T) {
	skipIfShort(t)
	const length = 300
	l, d := layers[0], newDriver(t, isa.Best(), 2)
	for _, reach := range []int{length, 30} {
		encode := func(before int) [][]float32 {
			p, cells := l.inOrder(before + length)
			sees, tokens := slices.Repeat([][]int32{cells[:before]}, before), make([]int, before)
			for token := range length {
				l.store(p, before+token, token)
				sees, tokens = append(sees, cells[before:][max(0, token-reach):min(length, token+reach)]), append(tokens, token)
			}
			var o Ordering
			o.Read(d, maskOf(sees, len(cells), false))
			return l.run(d, p, &o.Plan, tokens)[before:]
		}
		require.Equal(t, encode(0), encode(21))
	}
}

func TestStreamsHaveCellsOfTheirOwn(t *testing.T) {
	const stride, used = 100, 64
	l, d := layers[0], newDriver(t, isa.Best(), 2)
	p, cells := l.inOrder(2 * stride)
	m := maskOf([][]int32{cells[:1], cells[:2], cells[:1], cells[:2]}, used, false)
	m.Streams, m.StreamStride, m.Written, m.Keys, m.KVHeads = 2, stride, []int32{0, 1, stride, stride + 1}, p.K, l.kvHeads
	var o Ordering
	o.Read(d, m)
	for row, got := range l.run(d, p, &o.Plan, []int{0, 1, 2, 3}) {
		requireClose(t, definition(p, row, cells[row/2*stride:][:1+row%2], nil), got)
		require.EqualValues(t, row%2, p.K.readStamp(int(m.Written[row])))
	}
	require.Zero(t, testing.AllocsPerRun(5, func() { o.Read(d, m) }))
}
