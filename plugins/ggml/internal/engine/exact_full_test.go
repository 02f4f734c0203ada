//go:build full

package engine

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/exacttest"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// inexact has the architectures that docs/reference/exactness.md leaves out.
var inexact = []string{
	"bloom", "jais", "mpt", "refact", "grok", "minimax-01",
	"deepseek32", "deepseek4", "dots3note", "glm-dsa", "glm5-next", "hy_v4", "minimax-m3", "qwen4exp",
}

func TestArchitecturesAreExact(t *testing.T) {
	requireOwnKernels(t)
	for _, name := range testmodel.Architectures(t) {
		t.Run(name, func(t *testing.T) {
			if slices.Contains(inexact, name[:strings.LastIndexByte(name, '-')]) {
				t.Skip("it is known not to be")
			}
			path := testmodel.Architecture(t, name)
			if err := prepareSpec(t, sdk.ModelSpec{Source: sdk.Source{Path: path}, Context: 256}); err != nil {
				require.Equal(t, sdk.Unsupported, sdk.AsError(err).Kind, err)
				t.Skip(err)
			}
			requireExactSteps(t, path)
		})
	}
}

// requireExactSteps computes a text token by token, and then in chunks beside a neighbour, on other threads and with
// a restore on the way. The text is longer than a tiny model's window, and than what its sparse attention picks.
func requireExactSteps(t *testing.T, path string) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(n int) (ids []int32) {
		for range n {
			ids = append(ids, 3+random.Int32N(125))
		}
		return ids
	}
	load := func(threads int) *model {
		m, err := loadModel(sourceOf(t, path), addOns{}, placement{}, native.Sizes{Context: 256, Parallel: 3, KVTokens: 768}, options{Threads: threads})
		require.NoError(t, err)
		t.Cleanup(m.free)
		return m
	}
	ours, alone, shared := text(100), load(1), load(2)
	var want [][]float32
	for i := range ours {
		rows, err := alone.Step([]sched.Span{{Tokens: ours[i : i+1], Rows: 1}})
		require.NoError(t, err)
		want = append(want, slices.Clone(rows[0].Logits))
	}
	seq, done := sched.Seq(1), 0
	for step, n := range []int{19, 1, 2, 8, 3, 1, 40, 1, 16, 9} {
		rows, err := shared.Step([]sched.Span{{Tokens: text(1 + step%3*5), Rows: 1}, {Seq: seq, Tokens: ours[done : done+n], Rows: min(n, 4)}})
		require.NoError(t, err)
		done += n
		for i, row := range rows[1:] {
			at := done - min(n, 4) + i
			require.True(t, slices.Equal(want[at], row.Logits), "token %d, in a chunk of %d", at, n)
		}
		switch step {
		case 3:
			shared.Truncate(0, 0) // Later cells then lie before earlier ones.
		case 6:
			state := make([]byte, shared.StateSize(seq))
			require.NoError(t, shared.Save(seq, state))
			shared.Truncate(seq, 0)
			seq = 2
			require.NoError(t, shared.Restore(seq, done, state))
		}
	}
}

func TestRepliesAreExactOnHybrids(t *testing.T) {
	requireOwnKernels(t)
	// With a draft model, libllama keeps Qwen3.5's last states. Otherwise they are copied.
	model := testmodel.Architecture(t, "qwen35-dense")
	exacttest.Check(t, exacttest.Subject{Name: "qwen35", Plugin: Plugin(), Model: model, Draft: testmodel.Architecture(t, "mamba2-dense")})
}

// These have other kinds of memory or of attention than the models of TestRepliesAreExact.
func TestSchedulesAreExactOnEachKindOfMemory(t *testing.T) {
	requireOwnKernels(t)
	for _, name := range []string{"mamba2-dense", "gpt-oss-moe", "deepseek2-moe", "gemma4-moe"} {
		t.Run(name, func(t *testing.T) {
			exacttest.CheckBriefly(t, exacttest.Subject{Plugin: Plugin(), Model: testmodel.Architecture(t, name)})
		})
	}
}

func TestEveryArchitectureRollsBackDrafts(t *testing.T) {
	requireOwnKernels(t)
	for _, name := range testmodel.Architectures(t) {
		t.Run(name, func(t *testing.T) {
			path, tolerance := testmodel.Architecture(t, name), 0.0
			if err := prepareSpec(t, sdk.ModelSpec{Source: sdk.Source{Path: path}, Context: 256}); err != nil {
				require.Equal(t, sdk.Unsupported, sdk.AsError(err).Kind, err)
				t.Skip(err)
			}
			if slices.Contains(inexact, name[:strings.LastIndexByte(name, '-')]) {
				tolerance = 0.01
			}
			requireRollbacks(t, path, tolerance, 16)
		})
	}
}
