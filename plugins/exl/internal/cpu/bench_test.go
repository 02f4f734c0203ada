package cpu

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// BenchmarkStep times steps of the model in the folder TACHO_BENCH_MODEL, after some context. The context is
// given pages without being computed, which is as slow to read.
func BenchmarkStep(b *testing.B) {
	dir := os.Getenv("TACHO_BENCH_MODEL")
	if dir == "" {
		b.Skip("TACHO_BENCH_MODEL must name a model's folder")
	}
	m := load(b, dir, Config{KVTokens: 4608})
	for _, vectors := range m.cache.pools[kv.Full] {
		for i := range vectors.Data {
			vectors.Data[i] = 0x30
		}
	}
	for _, states := range m.cache.states {
		clear(states.floats) // The system backs memory when it is first touched.
	}
	for _, c := range []struct{ streams, context, tokens int }{{1, 0, 1}, {1, 512, 1}, {1, 4096, 1}, {1, 512, 4}, {8, 128, 1}, {1, 256, batch}} {
		b.Run(fmt.Sprintf("%+v", c), func(b *testing.B) {
			var spans []sched.Span
			for seq := range sched.Seq(c.streams) {
				_ = m.cache.Extend([]sched.Span{{Seq: seq, Tokens: make([]int32, c.context)}})
				defer m.Truncate(seq, 0)
				spans = append(spans, sched.Span{Seq: seq, Tokens: slices.Repeat([]int32{100}, c.tokens), Rows: 1})
			}
			for b.Loop() {
				step(b, m, spans...)
				for _, span := range spans {
					// Truncating a recurrent model's sequence loses all of its context.
					if m.Truncate(span.Seq, c.context) == 0 {
						_ = m.cache.Extend([]sched.Span{{Seq: span.Seq, Tokens: make([]int32, c.context)}})
					}
				}
			}
			b.ReportMetric(float64(b.N*c.streams*c.tokens)/b.Elapsed().Seconds(), "tokens/s")
		})
	}
}
