package sample

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

var neutral = Settings{Temperature: 1, TypicalP: 1, TopP: 1, RepeatPenalty: 1}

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
		// The logits' deviation is 0.52, and the others lie 0.29, 0.69 and 1.39 below the best.
		"one sigma":  {func(s *Settings) { s.TopNSigma = 1 }, []float64{0, 4 / 7., 0, 3 / 7.}},
		"two sigmas": {func(s *Settings) { s.TopNSigma = 2 }, []float64{0, 4 / 9., 2 / 9., 3 / 9.}},
		// The entropy is the surprise of a probability of 0.28.
		"typical":              {func(s *Settings) { s.TypicalP = 0.45 }, []float64{0, 0, .4, .6}},
		"typical, then greedy": {func(s *Settings) { s.TypicalP, s.Temperature = 0.45, 0 }, []float64{0, 0, 0, 1}},
		"XTC":                  {func(s *Settings) { s.XTCProbability, s.XTCThreshold = 1, 0.15 }, []float64{1 / 3., 0, 2 / 3., 0}},
		"XTC at times":         {func(s *Settings) { s.XTCProbability, s.XTCThreshold = 0.3, 0.15 }, []float64{.17, .28, .34, .21}},
		"XTC, then greedy":     {func(s *Settings) { s.XTCProbability, s.XTCThreshold, s.Temperature = 0.3, 0.15, 0 }, []float64{0, .7, .3, 0}},
		"XTC with one choice":  {func(s *Settings) { s.XTCProbability, s.XTCThreshold = 1, 0.35 }, []float64{.1, .4, .2, .3}},
		"bias":                 {func(s *Settings) { s.Bias = map[int32]float64{0: math.Log(11), 2: math.Inf(-1)} }, []float64{11 / 18., 4 / 18., 0, 3 / 18.}},
		"suppressed":           {func(s *Settings) { s.Bias, s.Suppressed = map[int32]float64{1: 100}, []int32{1} }, []float64{1 / 6., 0, 2 / 6., 3 / 6.}},
		"a ban beats bias":     {func(s *Settings) { s.Bias, s.Ends, s.MinTokens = map[int32]float64{1: 100}, []int32{1}, math.MaxInt }, []float64{1 / 6., 0, 2 / 6., 3 / 6.}},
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
	New(settings, 3).adjustInPlace(logits, []int32{0, -7, 1, 2, 3, 3}, nil)
	require.Equal(t, []float32{8, 4, -16.75, 3, 8}, logits)
}

func TestMinTokens(t *testing.T) {
	settings := neutral
	settings.Temperature, settings.Ends, settings.MinTokens = 0, []int32{0, 1}, 2
	s := New(settings, 3)
	for replied, want := range []int32{2, 2, 1, 1} {
		id, _ := s.Pick([]float32{4, 5, 3}, make([]int32, 3+replied))
		require.Equal(t, want, id)
	}
}

// everything turns on every sampler, or each alone, with and without top-k.
func everything() (all []Settings) {
	changes := []func(*Settings){
		func(s *Settings) { s.TopNSigma = 1 },
		func(s *Settings) { s.TypicalP = 0.5 },
		func(s *Settings) { s.TopP = 0.5 },
		func(s *Settings) { s.MinP = 0.5 },
		func(s *Settings) { s.XTCProbability = 1 },
		func(s *Settings) { s.RepeatPenalty, s.RepeatWindow = 100, -1 },
		func(s *Settings) { s.DRY = DRY{Multiplier: 100, Base: 100, Window: -1, Piece: spell} },
	}
	for _, topK := range []int{0, 2} {
		together := neutral
		together.TopK = topK
		for _, change := range changes {
			alone := neutral
			alone.TopK = topK
			change(&alone)
			change(&together)
			all = append(all, alone)
		}
		all = append(all, together)
	}
	return all
}

func TestFewPossibleTokens(t *testing.T) {
	nan, history := float32(math.NaN()), append([]int32{0, -5}, slices.Repeat([]int32{2}, 600)...)
	for _, settings := range everything() {
		settings.Ends, settings.MinTokens = []int32{0, 1}, math.MaxInt
		pick := func(logits ...float32) int32 {
			if id, ok := New(settings, 0).Pick(logits, history); ok {
				return id
			}
			return -1
		}
		require.EqualValues(t, 2, pick(9, 9, -3, nan), "however it is penalised")
		require.EqualValues(t, 1, pick(impossible, 3, impossible, nan), "an end, when nothing else is left")
		require.EqualValues(t, -1, pick(impossible, nan, impossible, nan))
		require.Contains(t, []int32{2, 3}, pick(0, 0, 1, -impossible))
		settings.Bias = map[int32]float64{1: math.Inf(-1)}
		require.EqualValues(t, -1, pick(impossible, 3, impossible, nan), "the client's own ban holds")
	}
}

func TestPicksDependOnNoEarlierPick(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	history := randomHistory(random, 60)
	for _, settings := range everything() {
		settings.XTCProbability /= 2
		used := New(settings, 10)
		for range 50 {
			logits, at := randomLogits(random, len(spellings), 2), 10+random.IntN(50)
			want, _ := New(settings, 10).Pick(logits, history[:at])
			got, _ := used.Pick(logits, history[:at])
			require.Equal(t, want, got)
		}
	}
}

func TestDrawSkipsNoWinner(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 300 {
		candidates, position := sorted(randomLogits(random, 300, 2)), random.Uint64()
		slices.Reverse(candidates)
		score := func(c Candidate) float64 {
			return float64(c.Logit) - math.Log(-math.Log(uniform(mix(position+uint64(c.ID)))))
		}
		want := slices.MaxFunc(candidates, func(a, b Candidate) int { return cmp.Compare(score(a), score(b)) })
		require.Equal(t, want.ID, draw(candidates, position, 1))
	}
}

func TestResolve(t *testing.T) {
	got := Resolve(
		sdk.Sampling{Temperature: sdk.Some(0.0), Seed: sdk.Some[uint64](0)},
		sdk.Sampling{Temperature: sdk.Some(0.6), TopK: sdk.Some(20)},
	)
	require.Equal(t, Settings{
		TopK: 20, TypicalP: 1, TopP: 0.95, MinP: 0.05, XTCThreshold: 0.1, RepeatPenalty: 1, RepeatWindow: 64,
		DRY: DRY{Base: 1.75, AllowedLength: 2, Window: 64, Breakers: []string{"\n", ":", `"`, "*"}},
	}, got)
}

func TestImpossibleDefaultsAreIgnored(t *testing.T) {
	request := sdk.Sampling{Seed: sdk.Some[uint64](1)}
	require.Equal(t, Resolve(request, sdk.Sampling{}), Resolve(request, sdk.Sampling{
		Temperature: sdk.Some(math.NaN()), TopK: sdk.Some(-1), TopP: sdk.Some(7.0), MinP: sdk.Some(2.0), RepeatPenalty: sdk.Some(0.0),
	}))
}
