package sample

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// The oracle runs one sampler at a time, each on what the last one left.
func TestAChainRunsInItsOwnOrder(t *testing.T) {
	random, off := rand.New(rand.NewPCG(3, 4)), Settings{Temperature: 1, TypicalP: 1, TopP: 1, RepeatPenalty: 1}
	on := Settings{Temperature: 2, TopNSigma: 2.1, TopK: 90, TypicalP: 0.9001, TopP: 0.8003, MinP: 0.0501, XTCProbability: 1, XTCThreshold: 0.1001}
	for range 500 {
		chain, logits := Stages()[TopNSigma:], make([]float32, 300)
		random.Shuffle(len(chain), func(i, j int) { chain[i], chain[j] = chain[j], chain[i] })
		if chain = chain[:2+random.IntN(len(chain)-1)]; slices.IsSorted(chain) {
			continue
		}
		for id := range logits {
			logits[id] = float32(random.NormFloat64() * 3)
		}
		want := slices.Clone(logits)
		for _, stage := range chain {
			alone := on
			require.NoError(t, alone.Arrange([]Stage{stage}))
			kept := naiveTruncate(alone, want)
			want = slices.Repeat([]float32{impossible}, len(want))
			for _, c := range kept {
				want[c.ID] = c.Logit / float32(alone.Temperature)
			}
		}
		arranged := on
		require.NoError(t, arranged.Arrange(chain))
		for seed := range uint64(10) {
			arranged.Seed, off.Seed = seed, seed
			got, _ := New(arranged, 0).Pick(logits, nil)
			expected, _ := New(off, 0).Pick(want, nil)
			require.Equal(t, expected, got, "%v", chain)
		}
	}
}

func TestPenaltiesComeFirst(t *testing.T) {
	s := Settings{Temperature: 1, TypicalP: 1, TopP: 1, RepeatPenalty: 1, TopK: 5}
	require.NoError(t, s.Arrange([]Stage{TopK, Penalties, Temperature, TopP}))
	require.Nil(t, s.order, "those that are off have no place in the order")
	s.PresencePenalty = 1
	require.ErrorIs(t, s.Arrange([]Stage{TopK, Penalties}), ErrOrder)
	require.NoError(t, s.Arrange([]Stage{TopK}))
	require.Zero(t, s.PresencePenalty)
}
