package testmodel

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// Snapshots is a model that can save its sequences.
type Snapshots interface {
	sched.Model
	kvcache.Snapshotter
}

// CheckSnapshots moves a sequence of at least 60 tokens between two empty models of one checkpoint.
func CheckSnapshots(t testing.TB, from, to Snapshots, tokens []int32) {
	step := func(m sched.Model, s sched.Seq, tokens []int32, drafted int) []float32 {
		rows, err := m.Step([]sched.Span{{Seq: s, Tokens: tokens, Rows: 1, Drafts: drafted}})
		require.NoError(t, err)
		logits, err := rows[0].Whole()
		require.NoError(t, err)
		return slices.Clone(logits)
	}
	save := func() []byte {
		state := make([]byte, from.StateSize(0))
		require.NoError(t, from.Save(0, state))
		return state
	}
	step(from, 0, tokens[:45], 0)
	state := save()
	want := step(from, 0, tokens[45:60], 15)
	from.Truncate(0, 45)
	require.Equal(t, state, save(), "a state holds nothing but its own tokens")

	step(to, 0, tokens[:3], 0)
	free := to.Free()
	require.Error(t, to.Restore(1, 45, state[:len(state)/2]))
	to.Truncate(1, 0)
	require.Equal(t, free, to.Free())
	require.NoError(t, to.Restore(1, 45, state))
	require.Equal(t, want, step(to, 1, tokens[45:60], 15))
}
