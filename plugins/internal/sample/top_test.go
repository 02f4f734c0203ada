package sample

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTopIsTheStartOfAFullSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	odd := []float32{impossible, -impossible, float32(math.NaN()), float32(math.Copysign(0, -1))}
	for n := range 300 {
		// What lies past the row would win if it were read.
		logits := slices.Repeat([]float32{-impossible}, n+16)[:n]
		want := []Candidate{}
		for id := range logits {
			if logits[id] = float32(random.IntN(2+n%40) - 1); random.IntN(30) == 0 {
				logits[id] = odd[random.IntN(len(odd))]
			}
			if logits[id] > impossible {
				want = append(want, Candidate{int32(id), logits[id]})
			}
		}
		slices.SortFunc(want, likelierFirst)
		for _, k := range []int{0, 1, 2, 7, 40, n, n + 1} {
			require.Equal(t, want[:min(k, len(want))], Top([]Candidate{}, logits, k), "%d of %v", k, logits)
		}
	}
}
