package cpu

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// referenceWindow is the sliding window of every tiny model that has one.
const referenceWindow = 20

// stateful lists a model whose layers all have sliding windows, one whose layers share caches, one with sinks, and two hybrids.
var stateful = []string{"mistral", "gemma4-per-layer", "gpt-oss", "qwen35", "qwen35-moe"}

func TestSnapshots(t *testing.T) {
	for i, name := range append(slices.Clone(stateful), "llama-llama3") {
		t.Run(name, func(t *testing.T) {
			r, config := reference(t, name), Config{KVBits: []int{16, 8, 4}[i%3], Window: referenceWindow}
			dir := r.Write(t)
			testmodel.CheckSnapshots(t, load(t, dir, config), load(t, dir, config), r.Tokens)
		})
	}
}

func TestCheckpointsAndDraftsChangeNoLogits(t *testing.T) {
	for _, name := range stateful {
		t.Run(name, func(t *testing.T) {
			r := reference(t, name)
			dir, tokens := r.Write(t), slices.Repeat(r.Tokens, 17)
			want, m := allLogits(t, load(t, dir, Config{}), tokens), load(t, dir, Config{Window: referenceWindow})
			require.Greater(t, len(tokens), kv.Plan{Needs: Needs(m.Model, 16), Size: m.cache.size}.Pages(kv.Sliding)*PageTokens, "the windows must use their pages again")
			goOn := func(s sched.Seq, n, drafted int) {
				t.Helper()
				at := m.Len(s)
				require.Zero(t, distance(want[at:at+n], step(t, m, sched.Span{Seq: s, Tokens: tokens[at : at+n], Rows: n, Drafts: drafted})))
			}
			goOn(0, 77, 0)
			checkpoint := make([]byte, m.CheckpointSize(0))
			require.NoError(t, m.SaveCheckpoint(0, checkpoint))
			for m.Len(0) < len(tokens)-150 {
				goOn(0, 99, 0)
				right := m.Len(0) + 3
				goOn(0, 3, 3)
				step(t, m, sched.Span{Tokens: slices.Repeat([]int32{7}, kv.Rollback-3), Drafts: kv.Rollback})
				m.Truncate(1, 0)
				require.Equal(t, right-1, m.Fork(1, 0, right-1))
				require.Equal(t, right, m.Truncate(0, right))
				goOn(1, 5, 0)
			}
			require.False(t, m.CanResume(0, 77))
			require.Zero(t, m.Fork(2, 0, 77))
			for _, dst := range []sched.Seq{2, 0} {
				require.NoError(t, m.RollBack(dst, 0, 77, checkpoint))
				goOn(dst, 40, 0)
			}
		})
	}
}

func TestStepsWithStateAllocateNothing(t *testing.T) {
	for _, name := range []string{"gemma3", "qwen35"} {
		r := reference(t, name)
		m := load(t, r.Write(t), Config{Window: referenceWindow})
		steps := [][]sched.Span{{{Tokens: r.Tokens[:47]}}, {{Tokens: r.Tokens[:5], Rows: 5, Drafts: 4}, {Seq: 1, Tokens: r.Tokens[:5], Rows: 1}}}
		require.Zero(t, testing.AllocsPerRun(3, func() {
			for _, spans := range steps {
				if _, err := m.Step(spans); err != nil {
					t.Fatal(err)
				}
			}
			m.Truncate(0, 0)
			m.Truncate(1, 0)
		}), name)
	}
}
