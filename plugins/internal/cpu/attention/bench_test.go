package attention

import (
	"runtime"
	"slices"
	"testing"

	"github.com/tacho/tacho/plugins/internal/cpu/isa"
)

// BenchmarkLayer cycles through enough layers that their KV cache comes from memory. Flag -cpu sets the threads.
func BenchmarkLayer(b *testing.B) {
	small := layer{heads: 9, kvHeads: 3, keyWidth: 64, valueWidth: 64}
	granite := layer{heads: 16, kvHeads: 8, keyWidth: 64, valueWidth: 64}
	large := layer{heads: 32, kvHeads: 32, keyWidth: 64, valueWidth: 64}
	llama := layer{heads: 32, kvHeads: 8, keyWidth: 128, valueWidth: 128}
	inBytes := llama
	inBytes.keys, inBytes.values = Q8, Q8
	for _, c := range []struct {
		name string
		layer
		// The streams share all but their last 100 cells.
		streams, rows, length int
	}{
		{"decode/135M/2000", small, 1, 1, 2000}, {"decode/granite/576", granite, 1, 1, 576}, {"decode/granite/32", granite, 1, 1, 32},
		{"decode/1.7B/8192", large, 1, 1, 8192}, {"decode/8B/8192", llama, 1, 1, 8192}, {"decode/8B-Q8/8192", inBytes, 1, 1, 8192},
		{"forks/135M/1100", small, 8, 1, 1100}, {"draft/135M/2000", small, 1, 5, 2000},
		{"prefill/135M/2048", small, 1, 256, 2048}, {"prefill/135M/32of2048", small, 1, 32, 2048}, {"prefill/granite/256", granite, 1, 256, 256},
		{"prefill/granite/512", granite, 1, 256, 512}, {"prefill/1.7B/2048", large, 1, 256, 2048}, {"prefill/8B/2048", llama, 1, 256, 2048},
	} {
		b.Run(c.name, func(b *testing.B) {
			p, cells := c.inOrder(c.length + 100*(c.streams-1))
			var rows []Row
			for stream := range c.streams {
				own := append(slices.Clone(cells[:max(c.length-100, 0)]), cells[max(c.length-100, 0)+100*stream:]...)
				more, _ := causal(own, c.length-c.rows, c.length, c.length)
				rows = append(rows, more...)
			}
			c.ask(p, planOf(rows...), make([]int, len(rows)))
			problems := slices.Repeat([]Problem{*p}, 1+min(64<<20/len(p.K.Data), 300))
			for i := range problems {
				problems[i].K.Data, problems[i].V.Data = slices.Clone(p.K.Data), slices.Clone(p.V.Data)
			}
			d := newDriver(b, isa.Best(), runtime.GOMAXPROCS(0))
			for i := 0; b.Loop(); i++ {
				d.Run(&problems[i%len(problems)])
			}
			perSecond := float64(b.N) / b.Elapsed().Seconds() / 1e9
			b.ReportMetric(perSecond*float64(2*len(p.K.Data)), "GB/s")
			b.ReportMetric(perSecond*float64(len(rows)*c.heads*(2*c.length-c.rows+1)*2*c.keyWidth), "GFLOPS")
		})
	}
}

// BenchmarkOrdering is what a step of ggml pays once, for all its layers.
func BenchmarkOrdering(b *testing.B) {
	const length = 8192
	l := layer{heads: 32, kvHeads: 8, keyWidth: 128, valueWidth: 128}
	p, cells := l.inOrder(length)
	for cell := range length {
		p.K.stamp(cell, uint32(cell))
	}
	for name, rows := range map[string]int{"decode": 1, "prefill": 256} {
		b.Run(name, func(b *testing.B) {
			var sees [][]int32
			for row := range rows {
				sees = append(sees, cells[:length-rows+row+1])
			}
			var o Ordering
			m, d := maskOf(sees, length, false), newDriver(b, isa.Best(), runtime.GOMAXPROCS(0))
			m.Written, m.Keys, m.KVHeads = cells[length-rows:], p.K, l.kvHeads
			for b.Loop() {
				o.Read(d, m)
			}
		})
	}
}
