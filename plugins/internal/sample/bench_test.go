package sample

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/tacho/tacho/sdk"
)

// BenchmarkPick times one token from a row of 150,000 logits, a few of which stand out, after 32,768 tokens.
func BenchmarkPick(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	logits, words := randomLogits(random, 150_000, 2.5), make([]string, 150_000)
	for id := range words {
		words[id] = " " + strconv.Itoa(id)
	}
	for rank := range 30 {
		logits[random.IntN(len(logits))] = 20 - float32(rank)/3
	}
	varied, same := make([]int32, 1<<15), make([]int32, 1<<15)
	for i := range varied {
		varied[i] = int32(random.IntN(1 + random.IntN(5000)))
	}
	var breakers []string
	for i := range 256 {
		breakers = append(breakers, "0 0 "+strconv.Itoa(i+1))
	}
	dry := func(s *Settings) { s.DRY.Multiplier, s.DRY.Window = 0.8, -1 }
	uncut := func(s *Settings) { s.TopK, s.TopP, s.MinP = 0, 1, 0 }
	for _, c := range []struct {
		name    string
		history []int32
		set     func(*Settings)
	}{
		{"greedy", varied, func(s *Settings) { s.Temperature = 0 }},
		{"defaults", varied, func(*Settings) {}},
		{"typical", varied, func(s *Settings) { s.TypicalP = 0.9 }},
		{"top-n-sigma", varied, func(s *Settings) { s.TopNSigma = 1 }},
		{"XTC", varied, func(s *Settings) { s.XTCProbability = 1 }},
		{"DRY", varied, dry},
		{"DRY, one token", same, dry},
		{"DRY, one token, 256 breakers", same, func(s *Settings) { dry(s); s.DRY.Breakers = breakers }},
		{"no top-k, min-p", varied, func(s *Settings) { uncut(s); s.MinP = 0.05 }},
		{"no top-k, top-p", varied, func(s *Settings) { uncut(s); s.TopP = 0.95 }},
		{"no top-k, typical", varied, func(s *Settings) { uncut(s); s.TypicalP = 0.9 }},
		{"no top-k, XTC", varied, func(s *Settings) { uncut(s); s.XTCProbability = 1 }},
		{"no top-k, nothing", varied, uncut},
	} {
		b.Run(c.name, func(b *testing.B) {
			settings := Resolve(sdk.Sampling{Seed: sdk.Some[uint64](1)}, sdk.Sampling{})
			settings.DRY.Piece = func(id int32) string { return words[id] }
			c.set(&settings)
			s := New(settings, 0)
			for b.Loop() {
				s.Pick(logits, c.history)
			}
		})
	}
	b.Run("a full sort, for scale", func(b *testing.B) {
		for b.Loop() {
			sorted(logits)
		}
	})
}
