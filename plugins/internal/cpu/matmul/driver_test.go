package matmul

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// counted counts the rows that are loaded.
type counted struct {
	*Matrix
	loads *atomic.Int32
}

func (c counted) Load(input []byte, rows []Row, row int, s *team.Scratch) {
	c.loads.Add(1)
	c.Matrix.Load(input, rows, row, s)
}

func TestARowHasTheSameBitsOnAnyThreadsAndInAnyBatch(t *testing.T) {
	if testing.Short() {
		t.Skip("this is slow on an emulated processor")
	}
	random := rand.New(rand.NewPCG(1, 2))
	var experts []Matrix
	for _, kind := range []*Type{Q4K, Q6K, Q4_0, F16} {
		m := Matrix{kind.On(isa.Best()), 1003, 512, make([]byte, 1003*512/kind.Weights*kind.Bytes)}
		fillWeights(kind, m.Data, random, func() byte { return byte(random.Uint32()) })
		experts = append(experts, m)
	}
	in, alone := newRows(70, 512, random.Float32), map[[2]int][]uint32{}
	for e, m := range experts {
		for i := range in {
			alone[[2]int{e, i}] = product(m, isa.Best(), in[i:i+1])[0][:m.Columns]
		}
	}
	for _, size := range []int{1, 2, 16, 64} {
		threads, loads := team.New(size), new(atomic.Int32)
		driver := NewDriver(threads)
		for _, counts := range [][]int{{70, 0, 1, 9}, {1, 1, 1, 1}, {2, 70, 5, 66}} {
			var products []Product
			for e, count := range counts {
				p := Product{Weights: counted{&experts[e], loads}}
				for _, x := range in[:count] {
					p.Rows = append(p.Rows, Row{x, make([]float32, 1003)})
				}
				products = append(products, p)
			}
			driver.Multiply(products...)
			for e, p := range products {
				for i, row := range p.Rows {
					require.True(t, slices.Equal(alone[[2]int{e, i}], team.View[uint32](row.Out)), "%d threads, matrix %d, row %d", size, e, i)
					loads.Add(-1)
				}
			}
			require.Zero(t, loads.Load(), "each row is quantized once")
		}
		threads.Close()
	}
}

// The shapes are those of Llama 3 8B, and the experts those of Qwen3 30B-A3B. These are the shares before any thread claims from another.
func TestManyThreadsGetEvenShares(t *testing.T) {
	if testing.Short() {
		t.Skip("this is slow on an emulated processor")
	}
	random := rand.New(rand.NewPCG(1, 2))
	matrix := func(columns, depth, lanes, rows int) Product {
		k := &Kernels{Q4K, routines{lanes: lanes, inputBytes: 276, multiply: func(*float32, *byte, int, int, *byte, *Row, int, int) {}}}
		return Product{&Matrix{Kernels: k, Columns: columns, Depth: depth}, make([]Row, rows)}
	}
	for _, lanes := range []int{8, 16} {
		for _, rows := range []int{1, 8, 100, 256} {
			cases := map[string][]Product{}
			for _, shape := range [][2]int{{4096, 4096}, {1024, 4096}, {14336, 4096}, {4096, 14336}, {128256, 4096}} {
				cases[fmt.Sprint(shape)] = []Product{matrix(shape[0], shape[1], lanes, rows)}
			}
			var routed [128]int
			for range rows {
				for _, expert := range random.Perm(len(routed))[:8] {
					routed[expert]++
				}
			}
			for _, count := range routed {
				cases["experts"] = append(cases["experts"], matrix(768, 2048, lanes, count))
			}
			for name, products := range cases {
				limit := 1.1
				if name == "experts" {
					limit = 1.25 // A panel is the least task, and its work goes by the expert's rows.
				}
				for _, threads := range []int{16, 64} {
					require.LessOrEqual(t, unevenness(products, threads), limit, "%s, %d lanes, %d rows, %d threads", name, lanes, rows, threads)
				}
			}
		}
	}
}

// unevenness is the greatest share of the work, over the mean.
func unevenness(products []Product, threads int) float64 {
	d := NewDriver(team.Borrow(threads))
	d.cutRows(products)
	tasks, most, total := d.cutColumns(threads), 0, 0
	for member := range threads {
		work := 0
		for task, end := team.Share(tasks, threads, member); task < end; task++ {
			tile, from, to := d.task(task)
			work += tile.work(to - from)
		}
		most, total = max(most, work), total+work
	}
	return float64(most*threads) / float64(total)
}

func TestAProductAllocatesNothing(t *testing.T) {
	m, driver := &Matrix{Q8_0.On(isa.Best()), 32, 32, make([]byte, 32*34)}, NewDriver(team.Borrow(1))
	rows := slices.Repeat([]Row{{make([]float32, 32), make([]float32, 32)}}, 2)
	products := []Product{{m, rows}, {m, rows[:1]}}
	if m.multiply == nil {
		t.Skip("the plain code does allocate")
	}
	require.Zero(t, testing.AllocsPerRun(2, func() { driver.Multiply(products...) }))
}
