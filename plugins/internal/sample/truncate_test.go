package sample

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// randomLogits are rounded, so that some tie.
func randomLogits(random *rand.Rand, n int, spread float64) []float32 {
	logits := make([]float32, n)
	for id := range logits {
		logits[id] = float32(math.Round(random.NormFloat64()*spread*128) / 128)
	}
	return logits
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func sorted(logits []float32) (all []Candidate) {
	for id, logit := range logits {
		if logit > impossible {
			all = append(all, Candidate{int32(id), logit})
		}
	}
	slices.SortFunc(all, likelierFirst)
	return all
}

func softmax(candidates []Candidate) func(Candidate) float64 {
	total := 0.0
	for _, c := range candidates {
		total += math.Exp(float64(c.Logit))
	}
	return func(c Candidate) float64 { return math.Exp(float64(c.Logit)) / total }
}

func leading(candidates []Candidate, share float64) []Candidate {
	p, sum := softmax(candidates), 0.0
	for i, c := range candidates {
		if sum += p(c); sum >= share {
			return candidates[:i+1]
		}
	}
	return candidates
}

// naiveTruncate follows each sampler's definition, on a sorted list of the whole vocabulary.
func naiveTruncate(s Settings, logits []float32) []Candidate {
	all := sorted(logits)
	if s.TopNSigma > 0 {
		var mean, variance float64
		for _, c := range all {
			mean += float64(c.Logit) / float64(len(all))
		}
		for _, c := range all {
			variance += (float64(c.Logit) - mean) * (float64(c.Logit) - mean) / float64(len(all))
		}
		best := all[0].Logit
		all = slices.DeleteFunc(all, func(c Candidate) bool { return float64(best-c.Logit) > s.TopNSigma*math.Sqrt(variance) })
	}
	if s.TopK > 0 {
		all = all[:min(s.TopK, len(all))]
	}
	if s.TypicalP < 1 {
		p, entropy := softmax(all), 0.0
		for _, c := range all {
			entropy -= p(c) * math.Log(p(c))
		}
		oddness := func(c Candidate) float64 { return math.Abs(-math.Log(p(c)) - entropy) }
		slices.SortStableFunc(all, func(a, b Candidate) int { return cmp.Compare(oddness(a), oddness(b)) })
		all = leading(all, s.TypicalP)
		slices.SortFunc(all, likelierFirst)
	}
	if s.TopP < 1 {
		all = leading(all, s.TopP)
	}
	p, best := softmax(all), all[0]
	all = slices.DeleteFunc(all, func(c Candidate) bool { return p(c) < s.MinP*p(best) })
	for p = softmax(all); s.XTCProbability == 1 && len(all) > 1 && p(all[1]) >= s.XTCThreshold; {
		all = all[1:]
	}
	return all
}

func TestTruncationMatchesAFullSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		logits, masked := randomLogits(random, oneOf(random, 3, 60, 700), oneOf(random, 0.02, 1, 3, 9)), oneOf(random, 0, 0, 0.5, 0.98)
		for id := 1; id < len(logits); id++ {
			if random.Float64() < masked {
				logits[id] = impossible
			}
		}
		// With one token far above many equal ones, the typical logit is low.
		logits[0] += oneOf[float32](random, 0, 0, 6)
		// No share is a simple fraction, which tied tokens could reach exactly.
		s := Settings{
			Temperature: 1, TopNSigma: oneOf(random, -1, 0, 0.7, 3.1), TopK: oneOf(random, 0, 0, 0, 1, 40, 699, math.MaxInt32),
			TypicalP: oneOf(random, 1, 1, 1, 0, 0.2003, 0.9001), TopP: oneOf(random, 1, 1, 0, 0.5003, 0.9901),
			MinP: oneOf(random, 0, 0, 0.05, 1), XTCProbability: oneOf(random, 0., 1), XTCThreshold: oneOf(random, 0, 0.0101, 0.1001, 0.6),
		}
		got := New(s, 0).truncate(logits, s.XTCProbability == 1)
		slices.SortFunc(got, likelierFirst)
		require.Equal(t, naiveTruncate(s, logits), got, "%+v", s)
	}
}

func TestTopMatchesAFullSort(t *testing.T) {
	logits := randomLogits(rand.New(rand.NewPCG(1, 2)), 5000, 3)
	all := sorted(logits)
	for _, k := range []int{1, 40, 4999, math.MaxInt32} {
		require.Equal(t, all[:min(k, len(all))], Top(nil, logits, k))
	}
}

func TestFewTokensAreSorted(t *testing.T) {
	for _, spread := range []float64{1, 3} {
		logits := randomLogits(rand.New(rand.NewPCG(1, 2)), 150_000, spread)
		for _, settings := range []Settings{{Temperature: 1, TypicalP: 0.95, TopP: 1}, {Temperature: 1, TypicalP: 1, TopP: 0.95}} {
			s := New(settings, 0)
			s.truncate(logits, false)
			require.NotEmpty(t, s.border)
			require.Less(t, len(s.border), len(logits)/50)
		}
	}
}
