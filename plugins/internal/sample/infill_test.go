package sample

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestInfill(t *testing.T) {
	// The first token is the end.
	texts := []string{"", "if", "ret", "return", "returns", "x", "y", "z"}
	for name, c := range map[string]struct {
		chances   []float64
		minTokens int
		want      []int32
	}{
		"an end that is not far behind wins":       {[]float64{.15, .85}, 0, []int32{0}},
		"a faint end stays a candidate":            {[]float64{.1, .9}, 0, []int32{0, 1}},
		"tokens that begin alike count together":   {[]float64{0, .3, .21, .25, .24}, 0, []int32{3}},
		"two that are level both stay":             {[]float64{0, .45, 0, 0, 0, .4, .15}, 0, []int32{1, 5}},
		"with no likely token the reply ends":      {[]float64{1e-9, .18, .18, 0, 0, .18, .18, .18, .1}, 0, []int32{0}},
		"but not while its end is banned":          {[]float64{.5, .09, .09, 0, 0, .09, .09, .09, .05}, 9, []int32{1, 2, 5, 6, 7, 8}},
		"nor where a constraint has masked it out": {[]float64{0, .18, .18, 0, 0, .18, .18, .18, .1}, 0, []int32{1, 2, 5, 6, 7, 8}},
	} {
		logits := make([]float32, len(c.chances))
		for id, chance := range c.chances {
			logits[id] = float32(math.Log(chance))
		}
		// The second order takes none of the short cuts.
		for _, chain := range [][]Stage{{TopK, Infill}, {Infill, TopK}} {
			picked := map[int32]bool{}
			for seed := range uint64(300) {
				s := Resolve(sdk.Sampling{Seed: sdk.Some(seed)}, sdk.Sampling{})
				s.Ends, s.MinTokens, s.InfillText = []int32{0}, c.minTokens, func(id int32) string { return append(texts, "w")[id] }
				s.Arrange(chain)
				id, ok := New(s, 0).Pick(logits, nil)
				require.True(t, ok)
				picked[id] = true
			}
			require.Equal(t, c.want, slices.Sorted(maps.Keys(picked)), name)
		}
	}
}
