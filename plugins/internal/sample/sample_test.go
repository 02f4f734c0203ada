package sample

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

var neutral = Settings{Temperature: 1, TopP: 1, RepeatPenalty: 1}

func logitsOf(probabilities ...float64) (logits []float32) {
	for _, p := range probabilities {
		logits = append(logits, float32(math.Log(p))+7)
	}
	return logits
}

func TestDistribution(t *testing.T) {
	for name, c := range map[string]struct {
		set  func(*Settings)
		want []float64
	}{
		"untouched":        {func(*Settings) {}, []float64{.1, .4, .2, .3}},
		"greedy":           {func(s *Settings) { s.Temperature = 0 }, []float64{0, 1, 0, 0}},
		"cold":             {func(s *Settings) { s.Temperature = 0.5 }, []float64{1 / 30., 16 / 30., 4 / 30., 9 / 30.}},
		"top-k":            {func(s *Settings) { s.TopK = 2 }, []float64{0, 4 / 7., 0, 3 / 7.}},
		"top-p":            {func(s *Settings) { s.TopP = 0.75 }, []float64{0, 4 / 9., 2 / 9., 3 / 9.}},
		"top-p of 0":       {func(s *Settings) { s.TopP = 0 }, []float64{0, 1, 0, 0}},
		"top-p after k":    {func(s *Settings) { s.TopK, s.TopP = 3, 0.75 }, []float64{0, 4 / 7., 0, 3 / 7.}},
		"min-p":            {func(s *Settings) { s.MinP = 0.6 }, []float64{0, 4 / 7., 0, 3 / 7.}},
		"min-p, then heat": {func(s *Settings) { s.MinP, s.Temperature = 0.6, 100 }, []float64{0, .5, 0, .5}},
		"bias":             {func(s *Settings) { s.Bias = map[int32]float64{0: math.Log(11), 2: math.Inf(-1)} }, []float64{11 / 18., 4 / 18., 0, 3 / 18.}},
		"a ban beats bias": {func(s *Settings) { s.Bias, s.Banned = map[int32]float64{1: 100}, []int32{1} }, []float64{1 / 6., 0, 2 / 6., 3 / 6.}},
	} {
		t.Run(name, func(t *testing.T) {
			const samples = 20_000
			settings, logits, got := neutral, logitsOf(.1, .4, .2, .3), make([]float64, 4)
			c.set(&settings)
			s, history := New(settings, 0), make([]int32, samples)
			for position := range samples {
				id, ok := s.Pick(logits, history[:position])
				require.True(t, ok)
				got[id] += 1.0 / samples
			}
			require.InDeltaSlice(t, c.want, got, 0.012)
			for id, p := range c.want {
				require.Equal(t, p == 0, got[id] == 0)
			}
			require.Equal(t, logitsOf(.1, .4, .2, .3), logits, "the row is left as it was")
		})
	}
}

func TestPenalties(t *testing.T) {
	settings := neutral
	settings.RepeatPenalty, settings.RepeatWindow, settings.PresencePenalty, settings.FrequencyPenalty = 2, 5, 0.5, 0.25
	logits := []float32{8, 8, -8, 8, 8}
	// The prompt is 0, a cell of an image and 1, and the window misses 0.
	New(settings, 3).adjust(logits, []int32{0, -7, 1, 2, 3, 3})
	require.Equal(t, []float32{8, 4, -16.75, 3, 8}, logits)
}

func TestNoPossibleToken(t *testing.T) {
	nan := float32(math.NaN())
	for _, topK := range []int{0, 40} {
		settings := neutral
		settings.TopK, settings.Banned = topK, []int32{1}
		_, ok := New(settings, 0).Pick([]float32{nan, 3, nan}, nil)
		require.False(t, ok)
	}
}

func TestShortcutsMatchAFullSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	logits, all := make([]float32, 5000), make([]Candidate, 5000)
	for id := range logits {
		logits[id] = float32(math.Round(random.NormFloat64()*300) / 100)
		all[id] = Candidate{int32(id), logits[id]}
	}
	slices.SortFunc(all, likelierFirst)
	for _, k := range []int{1, 40, 4999} {
		require.Equal(t, all[:k], Top(nil, logits, k))
	}
	require.Equal(t, all, Top(nil, logits, math.MaxInt32))
	for _, topP := range []float64{0.5, 0.9, 0.999} {
		n := 0
		for sum := 0.0; sum < topP; n++ {
			sum += math.Exp(float64(all[n].Logit) - LogSumExp(logits))
		}
		require.Equal(t, all[:n], New(Settings{Temperature: 1, TopP: topP}, 0).truncate(logits))
	}
}

func TestResolve(t *testing.T) {
	got := Resolve(
		sdk.Sampling{Temperature: sdk.Some(0.0), Seed: sdk.Some[uint64](0)},
		sdk.Sampling{Temperature: sdk.Some(0.6), TopK: sdk.Some(20)},
	)
	require.Equal(t, Settings{TopK: 20, TopP: 0.95, MinP: 0.05, RepeatPenalty: 1, RepeatWindow: 64}, got)
}
