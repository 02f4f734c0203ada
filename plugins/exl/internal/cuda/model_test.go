package cuda

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/cudatest"
	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/sched"
)

func cpuConfig() cpu.Config {
	set := kernel.Precise()
	return cpu.Config{Kernels: set, Threads: native.NewThreads(1, 1), Sequences: 8, KVTokens: 1024, KVBits: 16}
}

func openWeights(t testing.TB, dir string) (*checkpoint.Checkpoint, *checkpoint.Weights) {
	c, err := checkpoint.Open(dir)
	require.NoError(t, err)
	weights, err := c.Weights()
	require.NoError(t, err)
	t.Cleanup(func() { weights.Close() })
	return c, weights
}

func tryLoad(t testing.TB, device *driver.Device, dir string) (*Model, error) {
	c, weights := openWeights(t, dir)
	return Load(t.Context(), device, c.Model, weights, cpuConfig())
}

func load(t testing.TB, dir string, kvTokens int) *Model {
	m, err := tryLoad(t, openDevice(t), dir)
	require.NoError(t, err)
	require.NoError(t, m.Reserve(8, kvTokens))
	t.Cleanup(m.Close)
	return m
}

func requireSummary(t testing.TB, logits []float32, row sched.Row) {
	require.Equal(t, sample.Top(nil, logits, sample.Shortlist), row.Top)
	require.InDelta(t, sample.LogSumExp(logits), row.Norm.Or(math.Inf(1)), 1e-4)
}

func step(t testing.TB, m sched.Model, spans ...sched.Span) (all [][]float32) {
	rows, err := m.Step(spans)
	require.NoError(t, err)
	for _, row := range rows {
		logits, err := row.Whole()
		require.NoError(t, err)
		if row.Fetch != nil {
			requireSummary(t, logits, row)
		}
		all = append(all, slices.Clone(logits))
	}
	return all
}

// exercise takes a model through all that the scheduler asks of it, and returns the logits.
func exercise(t testing.TB, m sched.Model, tokens []int32) (rows [][]float32) {
	run := func(spans ...sched.Span) { rows = append(rows, step(t, m, spans...)...) }
	run(sched.Span{Tokens: tokens[:67], Rows: 67})
	for i := 67; i < 69; i++ {
		run(sched.Span{Tokens: tokens[i : i+1], Rows: 1})
	}
	// A draft, of which one token is kept.
	run(sched.Span{Tokens: tokens[69:73], Rows: 4})
	m.Truncate(0, 70)
	run(sched.Span{Tokens: tokens[:1], Rows: 1})

	// The first sequence goes another way from within a page that it shares.
	m.Fork(1, 0, 45)
	m.Fork(2, 0, 64)
	m.Truncate(0, 40)
	run(sched.Span{Seq: 0, Tokens: tokens[3:6]}, sched.Span{Seq: 1, Tokens: tokens[45:48], Rows: 2},
		sched.Span{Seq: 3, Tokens: tokens[:2], Rows: 1}, sched.Span{Seq: 2, Tokens: tokens[64:65], Rows: 1})
	// One graph serves different sequences.
	for _, pair := range [][2]sched.Seq{{0, 1}, {3, 2}} {
		run(sched.Span{Seq: pair[0], Tokens: tokens[7:8], Rows: 1}, sched.Span{Seq: pair[1], Tokens: tokens[9:10], Rows: 1})
	}
	run(sched.Span{Seq: 4, Tokens: tokens[:1]})
	return rows
}

func distance(want, got [][]float32) (worst float64) {
	for i := range want {
		for j := range want[i] {
			worst = max(worst, math.Abs(float64(want[i][j]-got[i][j])))
		}
	}
	return worst
}

func reference(t testing.TB, name string) testmodel.Reference {
	all := testmodel.References(t)
	return all[slices.IndexFunc(all, func(r testmodel.Reference) bool { return r.Name == name })]
}

// changed is a reference's config.json with other values for some keys.
func changed(t testing.TB, name, keys string) []byte {
	var config map[string]any
	require.NoError(t, json.Unmarshal(reference(t, name).Config, &config))
	require.NoError(t, json.Unmarshal([]byte("{"+keys+"}"), &config))
	text, err := json.Marshal(config)
	require.NoError(t, err)
	return text
}

func TestLogitsMatchTheCPU(t *testing.T) {
	const two = `"num_hidden_layers": 2`
	for _, c := range []struct {
		family, keys string
		options      testmodel.Options
	}{
		{"llama", two, testmodel.Options{}},
		{"llama-biases", two + `, "head_dim": 96, "num_attention_heads": 3, "num_key_value_heads": 1`, testmodel.Options{Codebook: exl3.MCG, Rates: exl3.MCG.Rates()}},
		{"mistral", two + `, "head_dim": 8, "num_attention_heads": 18, "num_key_value_heads": 1, "hidden_size": 200`, testmodel.Options{DType: "F16"}},
		{"qwen2", two, testmodel.Options{Codebook: exl3.Mul1, Rates: exl3.Mul1.Rates(), HeadRate: exl3.Bits(6), Unaligned: true}},
		{"qwen3", two + `, "num_attention_heads": 2`, testmodel.FourBits()},
		{"gemma3", two + `, "head_dim": 256, "num_attention_heads": 2, "num_key_value_heads": 1, "query_pre_attn_scalar": 256`,
			testmodel.Options{Codebook: exl3.ThreeInst, Rates: []exl3.Rate{exl3.Bits(5)}, HeadRate: exl3.Bits(8), LegacySigns: true}},
	} {
		t.Run(c.family, func(t *testing.T) {
			requireLikeTheCPU(t, testmodel.Temp(t, changed(t, c.family, c.keys), c.options))
		})
	}
}

// A row of this one has more blocks than a norm has warps, and its products have many splits.
func TestAWideModelMatchesTheCPU(t *testing.T) {
	if !cudatest.OnGPU {
		if !full {
			t.Skip("the emulator is slow at this; use the build tag full")
		}
		cudatest.Faults(t, "processors 132")
	}
	requireLikeTheCPU(t, testmodel.Temp(t, changed(t, "gemma3", `"num_hidden_layers": 1, "hidden_size": 4200`), testmodel.FourBits()))
}

func loadOnCPU(t testing.TB, dir string) *cpu.Model {
	stored, weights := openWeights(t, dir)
	m, err := cpu.Load(t.Context(), stored.Model, weights, cpuConfig())
	require.NoError(t, err)
	t.Cleanup(m.Close)
	return m
}

func requireLikeTheCPU(t *testing.T, dir string) {
	m, tokens := load(t, dir, 256), reference(t, "llama").Tokens
	want, got := exercise(t, loadOnCPU(t, dir), tokens), exercise(t, m, tokens)
	require.Len(t, got, len(want))
	require.Greater(t, distance(want[:1], want[1:2]), 2.0, "the logits must be far larger than the bound")
	t.Logf("off by at most %.4f", distance(want, got))
	require.Less(t, distance(want, got), 0.05)
	require.Len(t, m.graphs, 3)
}

// The emulator takes minutes over all of them.
func TestLogitsMatchTransformers(t *testing.T) {
	for _, r := range testmodel.References(t) {
		if strings.Contains(r.Name, "moe") || !cudatest.OnGPU && !full && r.Name != "llama-yarn" {
			continue
		}
		t.Run(r.Name, func(t *testing.T) {
			m := load(t, r.Write(t), len(r.Tokens))
			// Those that are recorded come in order.
			for _, want := range r.Logits {
				logits := step(t, m, sched.Span{Tokens: r.Tokens[m.table.Len(0) : want.Position+1], Rows: 1})[0]
				for i, id := range want.IDs {
					require.InDelta(t, want.Values[i], logits[id], 0.05, "position %d", want.Position)
				}
			}
		})
	}
}

func tinyModel(t testing.TB) string {
	return testmodel.Temp(t, changed(t, "qwen3", `"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64, "intermediate_size": 128`), testmodel.FourBits())
}

// A missing barrier, or blocks that depend on each other, would change the bits. On a GPU the order varies by itself.
func TestTheOrderOfThreadsChangesNothing(t *testing.T) {
	config := changed(t, "gemma3", `"num_hidden_layers": 1, "hidden_size": 200, "num_attention_heads": 2`)
	m, tokens := load(t, testmodel.Temp(t, config, testmodel.FourBits()), 256), reference(t, "gemma3").Tokens
	want := exercise(t, m, tokens)
	for s := range sched.Seq(8) {
		m.Truncate(s, 0)
	}
	if !cudatest.OnGPU {
		cudatest.Faults(t, "backwards 1")
	}
	require.Equal(t, want, exercise(t, m, tokens))
}

func TestGraphsAreBounded(t *testing.T) {
	m := load(t, tinyModel(t), 64)
	for i := range 2 * mostGraphs {
		require.NoError(t, m.device.Do(func() { m.graph(shape{1, 1 + i}) }))
		require.LessOrEqual(t, len(m.graphs), mostGraphs)
	}
	require.Len(t, step(t, m, sched.Span{Tokens: []int32{1}, Rows: 1}), 1)
}

func TestAFullCacheChangesNothing(t *testing.T) {
	m, tokens := load(t, tinyModel(t), 50), make([]int32, 64)
	require.Equal(t, 64, m.Limits().Capacity)
	_, err := m.Step([]sched.Span{{Seq: 0, Tokens: tokens[:33]}, {Seq: 1, Tokens: tokens[:1]}})
	require.ErrorIs(t, err, sched.ErrNoSpace)
	require.Equal(t, 64, m.Free())
	require.Len(t, step(t, m, sched.Span{Tokens: tokens, Rows: 1}), 1)
}

// The buffers must hold the largest step, and a device of many multiprocessors cuts a context the most.
func TestAWholeBatchAndALongContext(t *testing.T) {
	if !cudatest.OnGPU {
		cudatest.Faults(t, "processors 132")
	}
	dir, tokens := tinyModel(t), slices.Repeat(reference(t, "qwen3").Tokens, 7)[:batch]
	m, oracle := load(t, dir, batch+1), loadOnCPU(t, dir)
	step(t, oracle, sched.Span{Tokens: tokens[:batch/2]})
	want := step(t, oracle, sched.Span{Tokens: tokens[batch/2:], Rows: 1})
	require.Less(t, distance(want, step(t, m, sched.Span{Tokens: tokens, Rows: 1})), 0.05)
	next := sched.Span{Tokens: tokens[:1], Rows: 1}
	require.Less(t, distance(step(t, oracle, next), step(t, m, next)), 0.05)
}
