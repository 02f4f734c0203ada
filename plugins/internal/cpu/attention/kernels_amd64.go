package attention

import "github.com/tacho/tacho/plugins/internal/cpu/isa"

var hasKernels = isa.AVX2.Runs()

// scanMask writes a word for each 64 values of the mask, with a bit for each that is not minus infinity.
//
//go:noescape
func scanMask(set *uint64, mask *uint16, words int)

// gather converts the vectors of n cells, stride elements apart in src, into consecutive rows of dst.
//
//go:noescape
func gather(dst *float32, src *uint16, cells *int32, n, width, stride int)

// score writes the dot products of a block of queries with pairs of keys, as [key][query].
//
//go:noescape
func score(dst, queries, keys *float32, pairs, width int)

// weigh turns scores into 2^(score − max), and updates the state. Its rescale is for the sums so far.
//
//go:noescape
func weigh(scores *float32, pairs int, s *state)

// accumulate rescales a block of sums, and adds the n weighted values.
//
//go:noescape
func accumulate(sums, weights, values *float32, n, width int, rescale *[block]float32)
