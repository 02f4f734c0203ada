package viterbi

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/exl3/golden"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
)

type tile = [exl3.TileSize]float32

// exact is the share of Gaussian values' energy that a search of two full passes in floats loses. It comes from
// a sample, and so is uncertain by a few percent.
var exact = []float64{1: .273, .0686, .0175, .0045, .00117, 3.1e-4, 8.3e-5, 2.2e-5}

func eachRate(t *testing.T, test func(t *testing.T, s *Search)) {
	for bits := 1; bits <= 8; bits++ {
		t.Run(fmt.Sprint(bits), func(t *testing.T) { test(t, New(bits)) })
	}
}

// search returns the mean squared error of a tile, whose states must come back from their packed form.
func search(t testing.TB, s *Search, values *tile) (mse float64) {
	var states, read [exl3.TileSize]uint16
	s.Tile(&states, values)
	rate := exl3.Bits(s.bits)
	packed := make([]byte, rate.TileBytes())
	rate.Pack(packed, &states)
	rate.States(&read, packed)
	require.Equal(t, states, read, "the states are not a ring")
	for i, state := range states {
		off := float64(exl3.Mul1.Values()[state] - values[i])
		mse += off * off / exl3.TileSize
	}
	return mse
}

func gaussian(random *rand.Rand, rms float64) *tile {
	var values tile
	for i := range values {
		values[i] = float32(random.NormFloat64() * rms)
	}
	return &values
}

func TestGoldenTiles(t *testing.T) {
	w := golden.Open(t, "viterbi")
	input := golden.Floats(t, w.Tensors["input"])
	eachRate(t, func(t *testing.T, s *Search) {
		want := golden.Floats(t, w.Tensors[fmt.Sprintf("mul1.k%d.mse", s.bits)])
		ratio := (search(t, s, (*tile)(input)) + search(t, s, (*tile)(input[exl3.TileSize:]))) / float64(want[0]+want[1])
		t.Logf("%.4f times exllamav3's error", ratio)
		assert.Less(t, ratio, 1.03)
	})
}

func TestGaussianTiles(t *testing.T) {
	eachRate(t, func(t *testing.T, s *Search) {
		const tiles = 48
		random, spread := rand.New(rand.NewPCG(1, 2)), Spread(s.bits)
		var mse float64
		for range tiles {
			mse += search(t, s, gaussian(random, spread)) / tiles
		}
		assert.InEpsilon(t, exact[s.bits], mse/spread/spread, 0.05)
	})
}

// A tile that repeats has paths that never meet, and one beyond the codebook has costs that would overflow.
func TestUnusualTiles(t *testing.T) {
	eachRate(t, func(t *testing.T, s *Search) {
		var zeros, edges, wild tile
		for i := range edges {
			edges[i] = reach * float32(1-i%2*2)
			wild[i] = []float32{1e30, float32(math.Inf(-1))}[i%2]
		}
		assert.Less(t, search(t, s, &zeros), 2*exact[s.bits])
		assert.Less(t, search(t, s, &edges), 0.7*reach*reach)

		var want, got [exl3.TileSize]uint16
		s.Tile(&want, &edges)
		s.Tile(&got, &wild)
		assert.Equal(t, want, got)

		wild = zeros
		wild[7] = float32(math.NaN())
		s.Tile(&want, &zeros)
		s.Tile(&got, &wild)
		assert.Equal(t, want, got)
	})
}

func TestEveryProcessorGetsTheSameCosts(t *testing.T) {
	eachRate(t, func(t *testing.T, s *Search) {
		random := rand.New(rand.NewPCG(3, 4))
		from, want, got := s.row(0), s.row(1), s.row(2)
		for _, value := range []float32{0.3, -1.7, reach} {
			for node := range from {
				from[node] = min(uint16(random.Uint32()>>random.IntN(16)>>16)+5, unreached)
			}
			z := s.level(value)
			least := stepPortably(s.code, want, from, z)
			for _, set := range isa.Available() {
				clear(got)
				require.Equal(t, least, stepperFor(set)(s.code, got, from, z), set)
				require.Equal(t, want, got, set)
			}
		}
	})
}

func BenchmarkTile(b *testing.B) {
	for bits := 1; bits <= 8; bits++ {
		b.Run(fmt.Sprint(bits), func(b *testing.B) {
			s, random := New(bits), rand.New(rand.NewPCG(1, 2))
			var states [exl3.TileSize]uint16
			for b.Loop() {
				s.Tile(&states, gaussian(random, Spread(bits)))
			}
			b.ReportMetric(b.Elapsed().Seconds()*1e6/float64(b.N*exl3.TileSize), "µs/weight")
		})
	}
}
