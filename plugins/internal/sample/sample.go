// Package sample turns a row of logits into a token, for every native engine.
package sample

import (
	"math"
	"math/rand/v2"

	"github.com/tacho/tacho/sdk"
)

// Settings is a request's sampling with every default filled in.
type Settings struct {
	Temperature, TopP, MinP float64
	TopK                    int
	// RepeatPenalty applies to the last RepeatWindow tokens of prompt and reply; a negative window is all.
	RepeatPenalty float64
	RepeatWindow  int
	// These two apply to the reply's tokens only, as OpenAI defines them.
	PresencePenalty, FrequencyPenalty float64
	Bias                              map[int32]float64
	Banned                            []int32
	Seed                              uint64
}

// Resolve fills what the request left out from the checkpoint's defaults, then from llama.cpp's.
func Resolve(request, checkpoint sdk.Sampling) Settings {
	return Settings{
		Temperature:      request.Temperature.Else(checkpoint.Temperature).Or(0.8),
		TopK:             request.TopK.Else(checkpoint.TopK).Or(40),
		TopP:             request.TopP.Else(checkpoint.TopP).Or(0.95),
		MinP:             request.MinP.Else(checkpoint.MinP).Or(0.05),
		RepeatPenalty:    request.RepeatPenalty.Else(checkpoint.RepeatPenalty).Or(1),
		RepeatWindow:     64,
		PresencePenalty:  request.PresencePenalty.Or(0),
		FrequencyPenalty: request.FrequencyPenalty.Or(0),
		Bias:             request.LogitBias,
		Seed:             request.Seed.Or(rand.Uint64()),
	}
}

// Sampler picks the tokens of one reply. A pick depends only on the logits, the history and the seed,
// so a draft can be rolled back with nothing to undo.
type Sampler struct {
	Settings
	promptLen  int
	changed    []Candidate
	counts     map[int32]int
	candidates []Candidate
}

// New returns a sampler for the reply to a prompt of that length.
func New(s Settings, promptLen int) *Sampler {
	return &Sampler{Settings: s, promptLen: promptLen, counts: map[int32]int{}}
}

// Pick chooses the token that follows history, in llama.cpp's order: bias and penalties, top-k, top-p,
// min-p, temperature. It reports false if no token is possible. It changes logits while it runs.
func (s *Sampler) Pick(logits []float32, history []int32) (int32, bool) {
	s.adjust(logits, history)
	defer s.restore(logits)
	candidates := s.truncate(logits)
	if len(candidates) == 0 {
		return 0, false
	}
	// Gumbel-max: noise fixed by seed, position and token draws exactly from the softmax, and lets
	// a draft model that shares the seed agree with the target as often as their logits do.
	winner, best := candidates[0].ID, math.Inf(-1)
	if len(candidates) > 1 {
		position := mix(mix(s.Seed) + uint64(len(history)-s.promptLen))
		for _, c := range candidates {
			uniform := (float64(mix(position+uint64(c.ID))>>12) + 0.5) / (1 << 52)
			score := float64(c.Logit-candidates[0].Logit)/s.Temperature - math.Log(-math.Log(uniform))
			if score > best {
				winner, best = c.ID, score
			}
		}
	}
	return winner, true
}

// mix is SplitMix64's output function.
func mix(x uint64) uint64 {
	x = (x + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
