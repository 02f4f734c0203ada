package sample

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// shortRow breaks ties at the cut at random, as a device may, and counts its fetches.
func shortRow(random *rand.Rand, logits []float32, n int, fetched *int) *Row {
	var all []Candidate
	for _, id := range random.Perm(len(logits)) {
		all = append(all, Candidate{int32(id), logits[id]})
	}
	slices.SortStableFunc(all, func(a, b Candidate) int { return likelierFirst(Candidate{0, a.Logit}, Candidate{0, b.Logit}) })
	return &Row{Top: all[:n], Norm: sdk.Some(LogSumExp(logits)), Fetch: func() ([]float32, error) {
		*fetched++
		return logits, nil
	}}
}

func TestAShortRowGivesWhatTheWholeRowDoes(t *testing.T) {
	const vocab, rounds = 40, 6000
	random, fetched := rand.New(rand.NewPCG(1, 2)), 0
	often := func(usual float64, others ...float64) float64 {
		if random.IntN(3) > 0 {
			return usual
		}
		return others[random.IntN(len(others))]
	}
	for range rounds {
		logits, history := make([]float32, vocab), make([]int32, 12)
		for id := range logits {
			logits[id] = float32(often(float64(random.IntN(24)-16)/4, math.Inf(-1), random.NormFloat64()))
		}
		for i := range history {
			history[i] = random.Int32N(6)
		}
		s := Resolve(sdk.Sampling{Seed: sdk.Some(random.Uint64())}, sdk.Sampling{})
		s.Temperature, s.TopK, s.TopNSigma = often(1.5, 0), int(often(4, 0, 1, 11, 12, vocab)), often(0, 0, 0.5)
		s.TypicalP, s.XTCProbability = often(1, 0.5), often(0, 0.5)
		s.RepeatPenalty, s.PresencePenalty, s.FrequencyPenalty = often(1, 0.3, 2), often(0, -2, 2), often(0, -1, 1)
		s.DRY.Multiplier, s.DRY.AllowedLength, s.DRY.Piece = often(0, 2), 1, func(int32) string { return "a" }
		s.Bias = map[int32]float64{random.Int32N(vocab): often(0, 3, -3, math.Inf(-1))}
		s.Ends, s.MinTokens, s.Suppressed = []int32{7, 8, 9}, int(often(0, 100)), []int32{random.Int32N(vocab)}
		s.infills, s.InfillText = random.IntN(4) == 0, func(id int32) string { return "abc"[:id%4] }

		want, _ := New(s, 4).Pick(logits, history)
		got, ok, err := New(s, 4).PickFrom(shortRow(random, logits, 12, &fetched), history)
		require.True(t, ok && err == nil)
		require.Equal(t, want, got, "%+v", s)

		row, k := shortRow(random, logits, 12, new(int)), 1+random.IntN(14)
		top, _ := row.Likeliest(k)
		require.Equal(t, Top(nil, logits, k), top)
		logprob, _ := row.Logprob(want)
		require.Equal(t, float64(logits[want])-LogSumExp(logits), logprob)
	}
	require.InDelta(t, rounds/2, fetched, rounds/4, "both ways are taken")
}

func TestDefaultSamplingFetchesNothing(t *testing.T) {
	random, logits, fetched := rand.New(rand.NewPCG(3, 4)), make([]float32, 1000), 0
	settings := Resolve(sdk.Sampling{RepeatPenalty: sdk.Some(1.1)}, sdk.Sampling{})
	settings.Ends, settings.MinTokens = []int32{0, 1}, 50
	s, history := New(settings, 0), []int32(nil)
	for range 100 {
		for id := range logits {
			logits[id] = float32(3 * random.NormFloat64())
		}
		id, _, _ := s.PickFrom(shortRow(random, logits, DeviceTopK, &fetched), history)
		history = append(history, id)
	}
	require.Zero(t, fetched)
}
