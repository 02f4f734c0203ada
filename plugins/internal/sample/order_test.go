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
			alone.Arrange([]Stage{stage})
			kept := naiveTruncate(alone, want)
			want = slices.Repeat([]float32{impossible}, len(want))
			for _, c := range kept {
				want[c.ID] = c.Logit / float32(alone.Temperature)
			}
		}
		arranged := on
		arranged.Arrange(chain)
		for seed := range uint64(10) {
			arranged.Seed, off.Seed = seed, seed
			got, _ := New(arranged, 0).Pick(logits, nil)
			expected, _ := New(off, 0).Pick(want, nil)
			require.Equal(t, expected, got, "%v", chain)
		}
	}
}

func TestPenaltiesTakeTheirPlaceInAChain(t *testing.T) {
	off := Settings{Temperature: 1, TypicalP: 1, TopP: 1, RepeatPenalty: 1, RepeatWindow: -1, TopK: 2}
	repeat, dry := off, off
	repeat.RepeatPenalty = 100
	dry.DRY = DRY{Multiplier: 1000, Base: 2, AllowedLength: 1, Window: -1, Piece: func(int32) string { return "a" }}
	// Both penalties fall on token 0 alone. Applied first, they let token 2 into the top two, and XTC leaves the last of those.
	pick := func(s Settings, chain ...Stage) int32 {
		s.XTCProbability = 1
		s.Arrange(chain)
		id, _ := New(s, 0).Pick([]float32{30, 29, 28, 1}, []int32{0, 0, 0})
		return id
	}
	for stage, s := range map[Stage]Settings{Penalties: repeat, Repeats: dry} {
		require.EqualValues(t, 2, pick(s, stage, TopK, XTC))
		s.Temperature = 0
		require.EqualValues(t, 1, pick(s, TopK, stage, Temperature))
		require.EqualValues(t, 0, pick(s, TopK, Temperature, stage))
		require.EqualValues(t, 0, pick(s, TopK, Temperature), "one that is left out is off")
	}
	repeat.Temperature = 0.1
	require.EqualValues(t, 1, pick(repeat, TopK, Temperature, Penalties), "a temperature keeps the signs")

	off.Arrange([]Stage{TopK, Penalties, Temperature, TopP})
	require.Nil(t, off.order, "those that are off have no place in the order")
}
