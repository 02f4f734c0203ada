package cuda

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/sched"
)

// Every way of reaching the same tokens must give the same bits, on other cards too.
func TestStatesAreExact(t *testing.T) {
	emulate(t, "devices 2")
	for name, c := range map[string]struct {
		write func(testing.TB) string
		bits  int
	}{"recurrent": {hybridModel, 16}, "window": {windowModel, 4}} {
		t.Run(name, func(t *testing.T) {
			dir, tokens := c.write(t), someTokens(t)
			m, split := load(t, dir, setup{bits: c.bits}), load(t, dir, setup{bits: c.bits, cuts: []int{1}})
			next := func(m *Model, s sched.Seq) [][]float32 {
				return step(t, m, sched.Span{Seq: s, Tokens: tokens[50:52], Rows: 2})
			}
			step(t, m, sched.Span{Tokens: tokens[:35]})
			require.Equal(t, 35, m.Fork(1, 0, 35))
			require.Equal(t, 35, m.Fork(4, 0, 35))
			for drafted := range 5 { // A draft model adds one token at a time.
				step(t, m, sched.Span{Seq: 4, Tokens: tokens[35+drafted:][:1], Drafts: drafted})
			}
			require.Equal(t, 38, m.Truncate(4, 38))
			step(t, m, sched.Span{Tokens: tokens[35:38], Drafts: 2})
			step(t, m, sched.Span{Seq: 1, Tokens: append(tokens[35:38:38], tokens[:14]...), Drafts: maxDraftTokens})
			require.Equal(t, 38, m.Truncate(1, 38))
			state, checkpoint := save(t, m, 0), saveCheckpoint(t, m, 0)
			require.Equal(t, state, save(t, m, 1), "a state holds nothing but its own tokens")
			require.Equal(t, 38, m.Fork(2, 1, 38))

			want := next(m, 0)
			require.Equal(t, want, next(m, 1), "after draft tokens were rejected")
			require.Equal(t, want, next(m, 4), "after a draft of several steps")
			require.Equal(t, want, next(m, 2), "in a fork")
			require.NoError(t, m.RollBack(3, 0, 38, checkpoint))
			require.Equal(t, want, next(m, 3), "from a checkpoint")

			step(t, split, sched.Span{Seq: 1, Tokens: tokens[:3]})
			split.Truncate(1, 0)
			require.Error(t, split.Restore(1, 38, state[:len(state)/2]))
			split.Truncate(1, 0)
			require.Equal(t, m.Layout(), split.Layout())
			require.NoError(t, split.Restore(1, 38, state))
			require.Equal(t, state, save(t, split, 1))
			require.Equal(t, want, next(split, 1), "from a snapshot")
		})
	}
}
