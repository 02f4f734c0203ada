package attention

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// layer is a shape of attention. Its queries, keys and values are a function of a token's name.
type layer struct {
	heads, kvHeads, keyWidth, valueWidth int
	keys, values                         Format
	softCap                              float32
	sinks                                bool
}

var layers = []layer{
	{heads: 6, kvHeads: 2, keyWidth: 64, valueWidth: 64},
	{heads: 3, kvHeads: 3, keyWidth: 80, valueWidth: 16, sinks: true},
	{heads: 4, kvHeads: 2, keyWidth: 64, valueWidth: 96, keys: Q8, values: Q8, softCap: 3},
	{heads: 7, kvHeads: 1, keyWidth: 20, valueWidth: 44, keys: Q8},
	{heads: 2, kvHeads: 2, keyWidth: 8, valueWidth: 8, values: Q8},
	{heads: 6, kvHeads: 2, keyWidth: 64, valueWidth: 44, keys: Q4, values: Q4},
	{heads: 25, kvHeads: 1, keyWidth: 48, valueWidth: 48},
}

func noise(token, kind, n int) []float32 {
	random, values := rand.NewPCG(uint64(token), uint64(kind)), make([]float32, n)
	for i := range values {
		values[i] = float32(int32(random.Uint64())) / (1 << 30)
	}
	return values
}

func newDriver(t testing.TB, set isa.Set, threads int) *Driver {
	members := team.New(threads)
	t.Cleanup(members.Close)
	for i := range threads {
		// Matrix products share this scratch, and may leave any values in it.
		left := team.Take[float32](members.Scratch(i), 1<<16)
		for j := range left {
			left[j] = float32(math.NaN())
		}
	}
	return New(set, members)
}

func eachSet(t *testing.T, test func(t *testing.T, set isa.Set)) {
	for _, set := range isa.Available() {
		t.Run(set.String(), func(t *testing.T) { test(t, set) })
	}
}

// problem has an empty cache, whose numbers are NaN.
func (l layer) problem(cells int) *Problem {
	cache := func(format Format, width int) Cache {
		bytes := format.Bytes(width)
		return Cache{slices.Repeat([]byte{0xff}, cells*l.kvHeads*bytes), format, format.Pad(width), l.kvHeads * bytes, bytes}
	}
	p := &Problem{Heads: l.heads, KVHeads: l.kvHeads, K: cache(l.keys, l.keyWidth), V: cache(l.values, l.valueWidth), Scale: 0.2, SoftCap: l.softCap}
	if l.sinks {
		p.Sinks = noise(0, -1, l.heads)
	}
	return p
}

func (l layer) store(p *Problem, cell, token int) {
	d := Driver{kernels: kernelsFor(isa.Best())}
	for head := range l.kvHeads {
		d.Store(&p.K, cell, head, noise(token, 1+2*head, l.keyWidth))
		d.Store(&p.V, cell, head, noise(token, 2+2*head, l.valueWidth))
	}
}

func (l layer) ask(p *Problem, plan *Plan, tokens []int) {
	p.Plan, p.Q = plan, Vectors{nil, l.keyWidth, l.heads * l.keyWidth, l.keyWidth}
	for _, token := range tokens {
		p.Q.Data = append(p.Q.Data, noise(token, 0, p.Q.RowStride)...)
	}
	p.Out = Vectors{noise(0, 0, len(tokens)*l.heads*l.valueWidth), l.valueWidth, l.heads * l.valueWidth, l.valueWidth}
}

// run returns a result for each row, whose queries are those of the tokens.
func (l layer) run(d *Driver, p *Problem, plan *Plan, tokens []int) [][]float32 {
	l.ask(p, plan, tokens)
	d.Run(p)
	return slices.Collect(slices.Chunk(p.Out.Data, p.Out.RowStride))
}

func planOf(rows ...Row) *Plan {
	p := &Plan{Rows: rows}
	p.Group()
	return p
}

// stored reads a vector back.
func stored(c *Cache, cell, head, width int) []float32 {
	vector := make([]float32, width)
	for i := range vector {
		vector[i] = c.Format.element(c.at(cell, head), i)
	}
	if c.Format == Q4 {
		rotate(vector)
	}
	return vector
}

// definition is a row's result in float64, from what the cache holds.
func definition(p *Problem, index int, cells []int32, bias []float32) (all []float64) {
	for head := range p.Heads {
		out, total, kvHead := make([]float64, p.Out.Width), math.SmallestNonzeroFloat64, head/(p.Heads/p.KVHeads)
		if p.Sinks != nil {
			total = math.Exp(float64(p.Sinks[head]))
		}
		for at, cell := range cells {
			score, key, value := 0.0, stored(&p.K, int(cell), kvHead, p.Q.Width), stored(&p.V, int(cell), kvHead, p.Out.Width)
			for i, q := range p.Q.at(index, head) {
				score += float64(p.Scale) * float64(q) * float64(key[i])
			}
			if limit := float64(p.SoftCap); limit != 0 {
				score = limit * math.Tanh(score/limit)
			}
			if bias != nil {
				score += float64(bias[at])
			}
			weight := math.Exp(score)
			total += weight
			for i := range out {
				out[i] += weight * float64(value[i])
			}
		}
		for _, sum := range out {
			all = append(all, sum/total)
		}
	}
	return all
}

func requireClose(t *testing.T, want []float64, got []float32, about ...any) {
	worst := 0.0
	for i := range want {
		worst = max(worst, math.Abs(want[i]-float64(got[i])))
	}
	require.Less(t, worst, 1e-5, about...)
}

// sequence stores tokens 0, 1, 2… in cells of a random order.
func (l layer) sequence(tokens int, seed uint64) (*Problem, []int32) {
	p, cells := l.problem(tokens+9), make([]int32, tokens)
	for token, cell := range rand.New(rand.NewPCG(seed, 0)).Perm(tokens + 9)[:tokens] {
		cells[token] = int32(cell)
		l.store(p, cell, token)
	}
	return p, cells
}

// causal has the rows of the tokens from first to end.
func causal(cells []int32, first, end, window int) (rows []Row, tokens []int) {
	for token := first; token < end; token++ {
		rows, tokens = append(rows, Row{Cells: cells, From: max(0, token+1-window), To: token + 1}), append(tokens, token)
	}
	return rows, tokens
}

func TestMatchesTheDefinition(t *testing.T) {
	skipIfShort(t)
	eachSet(t, func(t *testing.T, set isa.Set) {
		d := newDriver(t, set, 2)
		for _, l := range layers {
			p, cells := l.sequence(540, 1)
			for _, c := range [][3]int{{0, 1, 999}, {0, 37, 999}, {539, 540, 999}, {510, 515, 300}, {240, 275, 21}, {255, 257, 1}, {280, 293, 999}} {
				rows, tokens := causal(cells, c[0], c[1], c[2])
				if len(rows) > 4 {
					rows[1].From = rows[1].To // It sees nothing.
					rows[4].Bias = noise(4, 4, rows[4].To-rows[4].From)
				}
				for i, got := range l.run(d, p, planOf(rows...), tokens) {
					if row := rows[i]; i < 5 || i == len(rows)-1 {
						requireClose(t, definition(p, i, cells[row.From:row.To], row.Bias), got, "%+v %v row %d", l, c, i)
					}
				}
			}
		}
	})
}

func TestTheLargestHeadsOfRealModels(t *testing.T) {
	skipIfShort(t)
	d := newDriver(t, isa.Best(), 2)
	for _, l := range []layer{
		{heads: 16, kvHeads: 1, keyWidth: 576, valueWidth: 512},
		{heads: 4, kvHeads: 2, keyWidth: 512, valueWidth: 512, keys: Q8, values: Q8},
	} {
		p, cells := l.sequence(Span+4, 1)
		p.Scale = 0.02
		rows, tokens := causal(cells, len(cells)-promptRows, len(cells), len(cells))
		last := promptRows - 1
		want := l.run(d, p, planOf(rows...), tokens)[last]
		got := l.run(d, p, planOf(rows[last]), tokens[last:])[0]
		require.True(t, slices.Equal(want, got), "%+v", l)
		requireClose(t, definition(p, 0, cells, nil), got, "%+v", l)
	}
}

// This one is small enough for an emulated processor, and runs every routine.
func TestVectorSetsGiveTheSameBits(t *testing.T) {
	if isa.Best() == isa.Go {
		t.Skip("this processor runs none of the vector kernels")
	}
	const first, end = Span - 20, Span + 15
	for _, l := range layers {
		l.heads = min(l.heads, 7)
		p, stored := l.sequence(end-first, 1)
		cells := append(make([]int32, first), stored...)
		var want []float32
		for _, set := range isa.Available() {
			if set == isa.Go || set == isa.AVXVNNI {
				continue
			}
			d := newDriver(t, set, 1)
			for _, n := range []int{end - first, 1, 2, 3} {
				rows, tokens := causal(cells, end-n, end, end)
				for i := range rows {
					rows[i].From = first
				}
				got := l.run(d, p, planOf(rows...), tokens)[n-1]
				if want == nil {
					want = got
					requireClose(t, definition(p, n-1, stored, nil), got, "%+v", l)
				}
				require.True(t, slices.Equal(want, got), "%v, %+v, %d rows", set, l, n)
			}
		}
	}
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow on an emulated processor")
	}
}

func TestScoresFarApart(t *testing.T) {
	eachSet(t, func(t *testing.T, set isa.Set) {
		l := layers[4]
		p, cells := l.inOrder(300)
		// One cell outweighs all the others, whether its span comes first or last.
		for _, winner := range []int{3, 290} {
			row := Row{Cells: cells, To: 300, Bias: slices.Repeat([]float32{-500}, 300)}
			row.Bias[winner] = 400
			got := l.run(newDriver(t, set, 1), p, planOf(row), []int{0})[0]
			requireClose(t, definition(p, 0, cells[winner:][:1], nil), got)
		}
	})
}

func TestAQueryHasOneResult(t *testing.T) {
	skipIfShort(t)
	const first, end = 470, 530
	eachSet(t, func(t *testing.T, set isa.Set) {
		one, several := newDriver(t, set, 1), newDriver(t, set, 5)
		for _, l := range layers {
			for _, window := range []int{end, 230} {
				if set == isa.Go && (window == end || l.heads > 6) {
					continue // It is slow.
				}
				p, cells := l.sequence(end, 1)
				rows, tokens := causal(cells, first, end, window)
				want := l.run(one, p, planOf(rows...), tokens)

				// Elsewhere in the cache, in batches of other sizes, beside a fork.
				p, cells = l.sequence(end, 2)
				fork := Row{Cells: append(slices.Clone(cells[:300]), cells[400:450]...), To: 350}
				at := first
				for _, size := range []int{1, 2, 3, 5, 17, 32} {
					rows, tokens := causal(cells, at, at+size, window)
					got := l.run(several, p, planOf(append(rows, fork)...), append(tokens, 0))
					require.Equal(t, want[at-first:][:size], got[:size], "%+v, %d rows in a window of %d", l, size, window)
					at += size
				}
			}
		}
	})
}

func TestForksShareTheirPrefix(t *testing.T) {
	skipIfShort(t)
	l := layers[0]
	p, cells := l.sequence(700, 1)
	var rows []Row
	for fork := range 9 {
		rows = append(rows, Row{Cells: append(slices.Clone(cells[:600]), cells[600+10*fork:][:10]...), To: 610})
	}
	// An unrelated sequence comes between them.
	rows[4] = Row{Cells: cells[5:], To: 20}
	plan, tokens := planOf(rows...), make([]int, len(rows))
	require.Len(t, plan.pieces, 2+len(rows))
	d := newDriver(t, isa.Best(), 2)
	for i, got := range l.run(d, p, plan, tokens) {
		require.Equal(t, l.run(d, p, planOf(rows[i]), tokens[:1])[0], got)
	}
}

// inOrder is a cache of ready-made numbers, whose cells follow their positions.
func (l layer) inOrder(cells int) (*Problem, []int32) {
	const distinct = 251
	p, list := l.problem(cells), make([]int32, cells)
	for cell := range cells {
		if list[cell] = int32(cell); cell < distinct {
			l.store(p, cell, cell)
			continue
		}
		for _, c := range []Cache{p.K, p.V} {
			copy(c.Data[cell*c.CellStride:][:c.CellStride], c.Data[cell%distinct*c.CellStride:])
		}
	}
	return p, list
}

func TestManyThreadsShareOneStreamEvenly(t *testing.T) {
	skipIfShort(t)
	l := layer{heads: 32, kvHeads: 8, keyWidth: 128, valueWidth: 128}
	p, cells := l.inOrder(8192)
	for _, c := range []struct {
		rows, length int
		// slack is how far above the mean a thread's first share may be. The team evens out the rest.
		slack float64
	}{{1, 8192, 1}, {1, 8000, 1.3}, {256, 512, 1.4}} {
		rows, tokens := causal(cells, c.length-c.rows, c.length, c.length)
		want := l.run(newDriver(t, isa.Best(), 1), p, planOf(rows...), tokens)
		for _, threads := range []int{16, 64} {
			d := newDriver(t, isa.Best(), threads)
			require.Equal(t, want, l.run(d, p, planOf(rows...), tokens))
			// Work is counted in pairs of a query and a cell.
			shares, total := make([]int, threads), 0
			for member := range shares {
				from, to := team.Share(len(d.tasks), threads, member)
				for _, task := range d.tasks[from:to] {
					for at := task.first; at < task.end; at++ {
						if task.piece != nil {
							shares[member] += task.heads * d.group() * len(task.piece.cells)
						} else {
							shares[member] += task.heads * d.group() * rows[at].To
						}
					}
				}
				total += shares[member]
			}
			require.Equal(t, l.heads*c.rows*(2*c.length-c.rows+1)/2, total)
			require.LessOrEqual(t, float64(slices.Max(shares)), c.slack*float64(total)/float64(threads), "%+v on %d threads", c, threads)
		}
	}
}

// A member that the OS descheduled while it looked for work may resume after the team has shrunk.
func TestAnIdleMemberCanTakeATask(t *testing.T) {
	l, d := layers[0], newDriver(t, isa.Best(), 2)
	p, cells := l.sequence(5, 1)
	d.team.Use(1)
	l.run(d, p, planOf(Row{Cells: cells, To: 5}), []int{0})
	want := slices.Clone(d.partialSums)
	clear(d.partialSums)
	(*attending)(d).Do(0, 1)
	require.Equal(t, want, d.partialSums)
}

func TestStepsAllocateNothing(t *testing.T) {
	skipIfShort(t)
	l := layers[0]
	p, cells := l.sequence(300, 1)
	rows, tokens := causal(cells, 260, 300, 300)
	plan, d := planOf(append(rows, Row{Cells: cells[1:], To: 290})...), newDriver(t, isa.Best(), 2)
	l.ask(p, plan, append(tokens, 0))
	require.Zero(t, testing.AllocsPerRun(5, func() {
		plan.Group()
		d.Run(p)
	}))
}

func TestStoredNumbersAreCloseAndFinite(t *testing.T) {
	eachSet(t, func(t *testing.T, set isa.Set) {
		d := newDriver(t, set, 1)
		for format, bound := range map[Format]float64{F16: 1e-3, Q8: 1e-2, Q4: 0.4} {
			c := layer{kvHeads: 1, keyWidth: 44, keys: format}.problem(1).K
			vector := noise(1, 1, 44)
			d.Store(&c, 0, 0, vector)
			require.InDeltaSlice(t, vector, stored(&c, 0, 0, 44), bound)
			for i := 44; i < c.Width; i++ {
				require.Zero(t, format.element(c.Data, i))
			}
			for _, junk := range []float64{math.NaN(), math.Inf(1), -1e20, 0} {
				d.Store(&c, 0, 0, slices.Repeat([]float32{float32(junk)}, 44))
				for i := range c.Width {
					require.Less(t, math.Abs(float64(format.element(c.Data, i))), 1e7)
				}
			}
		}
	})
}
