package cuda

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// benchSizes are Llama 3 8B's, and a working set far above any L2 cache. The emulator only checks that the benchmarks run, on small sizes.
func benchSizes() (hidden, wide, vocab, workingSet int) {
	if cudatest.OnGPU {
		return 4096, 14336, 128256, 1 << 30
	}
	return 512, 256, 256, 1 << 18
}

// timeEach replays a graph of the work until the benchmark ends, and returns the seconds that one replay took.
// The work is long enough that waiting for it adds little.
func timeEach(b *testing.B, device *driver.Device, work func()) float64 {
	var graph driver.Graph
	require.NoError(b, device.Do(func() { graph = device.Capture(work); device.Replay(graph) }))
	defer device.Do(func() { device.Destroy(graph) }) //nolint:errcheck // The replays have been checked.
	for b.Loop() {
		require.NoError(b, device.Do(func() { device.Replay(graph) }))
	}
	return b.Elapsed().Seconds() / float64(b.N)
}

// BenchmarkFused times the launches of the fused 4-bit product as a layer makes them, each on other weights.
func BenchmarkFused(b *testing.B) {
	hidden, wide, _, workingSet := benchSizes()
	speed, err := copyBandwidth(openDevice(b), 2*workingSet)
	require.NoError(b, err)
	copying := float64(speed)
	for _, launch := range []struct {
		name    string
		inputs  int
		outputs []int
	}{
		{"qkv", hidden, []int{hidden, hidden / 4, hidden / 4}}, {"o", hidden, []int{hidden}},
		{"gate+up", hidden, []int{wide, wide}}, {"down", wide, []int{hidden}},
	} {
		for _, c := range []struct {
			codebook exl3.Codebook
			rows     int
		}{{exl3.Mul1, 1}, {exl3.Mul1, 8}, {exl3.Mul1, 32}, {exl3.MCG, 1}} {
			b.Run(fmt.Sprintf("%s/%s/rows=%d", launch.name, c.codebook, c.rows), func(b *testing.B) {
				device := openDevice(b)
				var matrices []product
				for _, outputs := range launch.outputs {
					matrix, err := upload(device, randomTrellis(launch.inputs, outputs, exl3.Bits(4), c.codebook), device.Allocate)
					require.NoError(b, err)
					matrices = append(matrices, matrix)
				}
				var m *multiplier
				var copies []products
				read := 0
				require.NoError(b, device.Do(func() {
					m = newMultiplier(device, matrices...)
					all, width := m.bind(c.rows, 1, matrices...), int32(launch.inputs)
					driver.Launch(device, "residual", byRow(c.rows, width), residual{next: all, hidden: driver.Upload(device, noise(c.rows*launch.inputs, 1)), size: width, width: width})
					for read < workingSet {
						for i, matrix := range matrices {
							size := launch.inputs * int(matrix.outputs) / 2
							all.each[i].weights, read = device.Allocate(size), read+size
							device.Copy(all.each[i].weights, matrix.weights, size)
						}
						copies = append(copies, all)
					}
				}))
				seconds := timeEach(b, device, func() {
					for _, all := range copies {
						m.multiply(c.rows, all)
					}
				})
				b.ReportMetric(seconds*1e6/float64(len(copies)), "µs/launch")
				b.ReportMetric(float64(read)/seconds/1e9, "GB/s")
				b.ReportMetric(copying/1e9, "copy-GB/s")
				b.ReportMetric(100*float64(read)/seconds/copying, "%copy")
			})
		}
	}
}

// BenchmarkSteps runs models of random 4-bit weights, with a 6-bit head. The hybrid is a fifth of Qwen3.5-35B-A3B's layers.
func BenchmarkSteps(b *testing.B) {
	hidden, wide, vocab, _ := benchSizes()
	llama := fmt.Sprintf(`"hidden_size": %d, "intermediate_size": %d, "vocab_size": %d, "num_hidden_layers": 1,
		"num_attention_heads": %d, "num_key_value_heads": %d`, hidden, wide, vocab, hidden/128, hidden/512)
	hybrid := `"num_hidden_layers": 2`
	if cudatest.OnGPU {
		llama += `, "num_hidden_layers": 32`
		hybrid = `"num_hidden_layers": 8, "full_attention_interval": 4, "hidden_size": 2048, "vocab_size": 248320,
			"num_attention_heads": 16, "head_dim": 256, "linear_num_key_heads": 16, "linear_num_value_heads": 32,
			"linear_key_head_dim": 128, "linear_value_head_dim": 128,
			"num_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512`
	}
	b.Run("llama", func(b *testing.B) { timeSteps(b, changed(b, "llama", llama)) })
	b.Run("hybrid", func(b *testing.B) { timeSteps(b, changed(b, "qwen35-moe", hybrid)) })
}

func timeSteps(b *testing.B, config []byte) {
	long, prompt := 128, 128
	if cudatest.OnGPU {
		long, prompt = 8192, batch
	}
	m := load(b, testmodel.Temp(b, config, testmodel.FourBits()), setup{tokens: long + 2*batch})
	tokens := make([]int32, batch)
	for i := range tokens {
		tokens[i] = int32(i * 7919 % m.Vocab)
	}
	for _, depth := range []int{pageTokens, long} {
		for m.Len(0) < depth {
			step(b, m, sched.Span{Tokens: tokens[:min(batch, depth-m.Len(0))]})
		}
		for _, c := range []struct{ sequences, tokens int }{{1, 1}, {4, 1}, {1, 8}, {1, prompt}} {
			b.Run(fmt.Sprintf("depth=%d/sequences=%d/tokens=%d", depth, c.sequences, c.tokens), func(b *testing.B) {
				var spans []sched.Span
				for s := range sched.Seq(c.sequences) {
					spans = append(spans, sched.Span{Seq: 1 + s, Tokens: tokens[s:][:c.tokens], Rows: max(c.tokens%prompt, 1)})
				}
				// Forking a recurrent state is a copy, which is no part of a step.
				once := func() time.Duration {
					for _, span := range spans {
						m.Fork(span.Seq, 0, depth)
						defer m.Truncate(span.Seq, 0)
					}
					began := time.Now()
					_, err := m.Step(spans)
					require.NoError(b, err)
					return time.Since(began)
				}
				once() // This one captures the graph.
				var took time.Duration
				for b.Loop() {
					took += once()
				}
				b.ReportMetric(float64(b.N*c.sequences*c.tokens)/took.Seconds(), "tokens/s")
			})
		}
	}
}
