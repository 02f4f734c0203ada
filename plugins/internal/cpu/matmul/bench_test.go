package matmul

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/tacho/tacho/plugins/internal/cpu/isa"
	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// BenchmarkProduct cycles through 512 MB of matrices, so that their weights come from memory as a model's do.
func BenchmarkProduct(b *testing.B) {
	const columns, depth = 4096, 2048
	threads := team.New(runtime.GOMAXPROCS(0))
	defer threads.Close()
	driver, random, memory := NewDriver(threads), rand.New(rand.NewPCG(1, 2)), make([]byte, 512<<20)
	for _, kind := range Types {
		b.Run(kind.Name, func(b *testing.B) {
			size := columns * depth / kind.Weights * kind.Bytes
			fillWeights(kind, memory[:size], random, func() byte { return byte(random.Uint32()) })
			matrices := slices.Collect(slices.Chunk(memory[:len(memory)/size*size], size))
			for _, data := range matrices {
				copy(data, matrices[0])
			}
			m := &Matrix{Kernels: kind.On(isa.Best()), Columns: columns, Depth: depth}
			for _, count := range []int{1, 4, 8, 256} {
				var rows []Row
				for _, in := range newRows(count, depth, random.Float32) {
					rows = append(rows, Row{in, make([]float32, columns)})
				}
				b.Run(fmt.Sprint(count), func(b *testing.B) {
					var times []time.Duration
					for i := 0; b.Loop(); i++ {
						began := time.Now()
						m.Data = matrices[i%len(matrices)]
						driver.Multiply(Product{m, rows})
						times = append(times, time.Since(began))
					}
					// The fastest tenth of the runs are taken to be undisturbed by other programs.
					slices.Sort(times)
					seconds := times[len(times)/10].Seconds()
					b.ReportMetric(float64(size)/1e9/seconds, "GB/s")
					b.ReportMetric(float64(count)*columns*depth/1e9/seconds, "GMAC/s")
				})
			}
		})
	}
}
