package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func exactAttention(query []float32, keys, values [][]float32, scale float64) []float32 {
	sums, total := make([]float64, len(query)), 0.0
	for token, key := range keys {
		var score float64
		for i := range key {
			score += float64(key[i]) * float64(query[i])
		}
		weight := math.Exp(score * scale)
		for i, value := range values[token] {
			sums[i] += weight * float64(value)
		}
		total += weight
	}
	result := make([]float32, len(sums))
	for i, sum := range sums {
		result[i] = float32(sum / total)
	}
	return result
}

func TestAttention(t *testing.T) {
	const tokens, cut = 600, 411
	for _, c := range []struct {
		headSize, bits, queries, window int
		bound                           float64
	}{
		{64, 16, 1, tokens, 3e-3}, {20, 16, 5, 70, 3e-3}, {256, 16, 3, 1, 3e-3}, {8, 16, MaxQueries, 300, 3e-3},
		{64, 8, 4, tokens, 4e-2}, {44, 8, 5, 70, 4e-2},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			random := rand.New(rand.NewPCG(5, 6))
			vectors := func(n int) [][]float32 {
				return slices.Collect(slices.Chunk(normals(random, n*c.headSize), c.headSize))
			}
			queries, keys, values := vectors(c.queries), vectors(tokens), vectors(tokens)
			scale := 2 / math.Sqrt(float64(c.headSize))
			eachSet(t, func(t *testing.T, s *Set) {
				layout, scratch := s.Pages(c.headSize, c.bits), NewScratch(1)
				offsets := append(random.Perm(tokens/PageTokens+1), 0)
				memory := aligned[byte](len(offsets) * layout.Bytes())
				for i := range offsets {
					offsets[i] *= layout.Bytes()
				}
				for token := range tokens {
					layout.Store(memory[offsets[token/PageTokens]:], token%PageTokens, keys[token], values[token], scratch)
				}
				// What an earlier sequence left behind the last token must not count.
				for i, left := range []float64{math.NaN(), math.Inf(1), -1e20} {
					junk := slices.Repeat([]float32{float32(left)}, c.headSize)
					layout.Store(memory[offsets[tokens/PageTokens]:], tokens%PageTokens+i, junk, junk, scratch)
				}

				end := func(query int) int { return tokens - c.queries + query + 1 }
				partials := make([][2]Partial, c.queries)
				for part, within := range [][2]int{{0, cut}, {cut, tokens}} {
					var asked []Query
					for i, query := range queries {
						partials[i][part].Sum = make([]float32, c.headSize)
						asked = append(asked, Query{query, max(end(i)-c.window, within[0]), min(end(i), within[1]), &partials[i][part]})
					}
					layout.Attend(asked, float32(scale), memory, offsets, scratch)
				}
				for i, query := range queries {
					from, got := max(0, end(i)-c.window), make([]float32, c.headSize)
					s.Join(got, partials[i][:])
					want := exactAttention(query, keys[from:end(i)], values[from:end(i)], scale)
					require.Less(t, relativeError(want, got), c.bound, "query %d", i)
				}
			})
		})
	}
}
