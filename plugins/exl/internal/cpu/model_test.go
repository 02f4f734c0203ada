package cpu

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// load loads a model, with defaults for whatever the config leaves unset.
func load(t testing.TB, dir string, config Config) *Model {
	if config.Kernels == nil {
		config.Kernels = kernel.Available()[0]
	}
	if config.Threads == nil {
		config.Threads = native.NewThreads(2, 2)
	}
	config.Sequences, config.KVTokens, config.KVBits = 8, cmp.Or(config.KVTokens, 2048), cmp.Or(config.KVBits, 16)
	c, err := checkpoint.Open(dir)
	require.NoError(t, err)
	weights, err := c.Weights()
	require.NoError(t, err)
	defer weights.Close()
	m, err := Load(t.Context(), c.Model, weights, config)
	require.NoError(t, err)
	t.Cleanup(m.Close)
	return m
}

func step(t testing.TB, m *Model, spans ...sched.Span) (rows [][]float32) {
	borrowed, err := m.Step(spans)
	require.NoError(t, err)
	for _, r := range borrowed {
		rows = append(rows, slices.Clone(r.Logits))
	}
	return rows
}

// allLogits feeds a sequence in steps of varied sizes.
func allLogits(t testing.TB, m *Model, tokens []int32) (rows [][]float32) {
	for i := 0; len(rows) < len(tokens); i++ {
		next := tokens[len(rows):]
		next = next[:min(len(next), []int{37, 1, 2, 5}[i%4])]
		rows = append(rows, step(t, m, sched.Span{Tokens: next, Rows: len(next)})...)
	}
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

func requireReference(t *testing.T, r testmodel.Reference, rows [][]float32, bound float64) {
	var want, got [][]float32
	for _, expected := range r.Logits {
		var sample []float32
		for _, id := range expected.IDs {
			sample = append(sample, rows[expected.Position][id])
		}
		want, got = append(want, expected.Values), append(got, sample)
	}
	require.NotEmpty(t, want)
	t.Logf("off by at most %.4f", distance(want, got))
	require.Less(t, distance(want, got), bound)
}

func TestLogitsMatchTransformers(t *testing.T) {
	for _, r := range testmodel.References(t) {
		t.Run(r.Name, func(t *testing.T) {
			dir := r.Write(t)
			for _, set := range kernel.Available() {
				if set == kernel.Portable && r.Config == nil {
					continue // The real model would take minutes with these kernels.
				}
				t.Run(set.Name, func(t *testing.T) {
					requireReference(t, r, allLogits(t, load(t, dir, Config{Kernels: set}), r.Tokens), 0.03)
				})
			}
			if r.Config == nil && len(kernel.Available()) > 1 {
				t.Run("8-bit cache", func(t *testing.T) {
					requireReference(t, r, allLogits(t, load(t, dir, Config{KVBits: 8}), r.Tokens), 0.5)
				})
				t.Run("4-bit cache", func(t *testing.T) {
					requireReference(t, r, allLogits(t, load(t, dir, Config{KVBits: 4}), r.Tokens), 4)
				})
			}
		})
	}
}

func reference(t testing.TB, name string) testmodel.Reference {
	all := testmodel.References(t)
	i := slices.IndexFunc(all, func(r testmodel.Reference) bool { return r.Name == name })
	require.GreaterOrEqual(t, i, 0, name)
	return all[i]
}

func TestQuantizedModelsMatchTheirDequantizedCopies(t *testing.T) {
	for name, o := range map[string]testmodel.Options{
		"qwen2":        {Codebook: exl3.Mul1, Rates: exl3.Mul1.Rates(), HeadRate: exl3.Bits(6), Unaligned: true, ShardBytes: 20_000},
		"llama-llama3": {Codebook: exl3.MCG, Rates: exl3.MCG.Rates()},
		"gemma3":       {Codebook: exl3.ThreeInst, Rates: exl3.ThreeInst.Rates(), HeadRate: exl3.Bits(8), LegacySigns: true},
	} {
		t.Run(name, func(t *testing.T) {
			r, dequantized := reference(t, name), t.TempDir()
			dir, tokens := testmodel.Temp(t, r.Config, o), r.Tokens[:41]
			require.NoError(t, testmodel.WriteDequantized(dequantized, dir))
			want := allLogits(t, load(t, dequantized, Config{}), tokens)
			require.Greater(t, distance(want[:1], want[1:2]), 2.0, "the logits must be far larger than the bound")
			for _, set := range kernel.Available() {
				bound := 0.1
				if set.RoundsToBytes() {
					bound = 1
				}
				require.Less(t, distance(want, allLogits(t, load(t, dir, Config{Kernels: set}), tokens)), bound, set.Name)
			}
		})
	}
}

// The median leaves out the few tokens for which rounding changes a router's choice.
func TestEveryFamilyMatchesItsDequantizedCopy(t *testing.T) {
	for _, name := range []string{
		"qwen35", "qwen35-moe", "gemma4-moe", "gemma4-per-layer", "gpt-oss", "glm4-moe", "ministral3", "phi3-longrope", "smollm3", "granite4-moe",
	} {
		t.Run(name, func(t *testing.T) {
			r, dequantized := reference(t, name), t.TempDir()
			dir := testmodel.Temp(t, r.Config, testmodel.Options{Codebook: exl3.Mul1, Rates: exl3.Mul1.Rates(), HeadRate: exl3.Bits(6)})
			require.NoError(t, testmodel.WriteDequantized(dequantized, dir))
			want := allLogits(t, load(t, dequantized, Config{}), r.Tokens[:41])
			got := allLogits(t, load(t, dir, Config{Kernels: kernel.Precise()}), r.Tokens[:41])
			var distances []float64
			for i := range want {
				distances = append(distances, distance(want[i:i+1], got[i:i+1]))
			}
			slices.Sort(distances)
			require.Greater(t, distance(want[:1], want[1:2]), 2.0, "the logits must be far larger than the bound")
			require.Less(t, distances[len(distances)/2], 0.1)
		})
	}
}

func TestForksAndBatchesChangeNoLogits(t *testing.T) {
	r := reference(t, "gemma3")
	m := load(t, r.Write(t), Config{})
	want := allLogits(t, m, r.Tokens)
	free := m.Free()
	require.Equal(t, []int{45, 64}, []int{m.Fork(1, 0, 45), m.Fork(2, 0, 64)})
	require.Equal(t, free, m.Free(), "forks share their pages")

	// The first sequence diverges in the middle of a shared page.
	m.Truncate(0, 40)
	got := step(t, m,
		sched.Span{Seq: 0, Tokens: []int32{1, 2, 3, 4, 5, 6}},
		sched.Span{Seq: 1, Tokens: r.Tokens[45:50], Rows: 2},
		sched.Span{Seq: 3, Tokens: r.Tokens[:33], Rows: 1},
		sched.Span{Seq: 2, Tokens: r.Tokens[64:65], Rows: 1})
	require.Len(t, got, 4)
	require.Zero(t, distance([][]float32{want[48], want[49], want[32], want[64]}, got))
	require.Empty(t, step(t, m, sched.Span{Seq: 4, Tokens: r.Tokens[:3]}))
}

func TestThreadsShareALongContext(t *testing.T) {
	r := reference(t, "llama-llama3")
	dir, tokens := r.Write(t), slices.Repeat(r.Tokens, 10)
	alone, shared := load(t, dir, Config{Threads: native.NewThreads(1, 1)}), load(t, dir, Config{Threads: native.NewThreads(5, 5)})
	require.Equal(t, allLogits(t, alone, tokens), allLogits(t, shared, tokens))
	next := sched.Span{Tokens: tokens[:1], Rows: 1}
	require.Equal(t, step(t, alone, next), step(t, shared, next))
}

func TestAFullCacheChangesNothing(t *testing.T) {
	r := reference(t, "llama-llama3")
	m := load(t, r.Write(t), Config{KVTokens: 50})
	require.Equal(t, 64, m.Limits().Capacity)
	_, err := m.Step([]sched.Span{{Seq: 0, Tokens: r.Tokens[:33]}, {Seq: 1, Tokens: r.Tokens[:1]}})
	require.ErrorIs(t, err, sched.ErrNoSpace)
	require.Equal(t, 64, m.Free())
	require.Len(t, allLogits(t, m, r.Tokens[:64]), 64)
}

func TestStepsAllocateNothing(t *testing.T) {
	r := reference(t, "qwen3-moe")
	for _, o := range []testmodel.Options{{}, testmodel.FourBits()} {
		m := load(t, testmodel.Temp(t, r.Config, o), Config{})
		steps := [][]sched.Span{
			{{Tokens: r.Tokens[:31]}}, {{Tokens: r.Tokens[:1], Rows: 1}}, {{Tokens: r.Tokens[:2], Rows: 2}, {Seq: 1, Tokens: r.Tokens[:5], Rows: 1}},
		}
		require.Zero(t, testing.AllocsPerRun(3, func() {
			for _, spans := range steps {
				if _, err := m.Step(spans); err != nil {
					t.Fatal(err)
				}
			}
			m.Truncate(0, 0)
			m.Truncate(1, 0)
		}))
	}
}
