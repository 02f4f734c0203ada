package viterbi

import (
	"math"
	"sync"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

var Wide = 4

// tuning is what was measured for a rate, on Gaussian values.
type tuning struct {
	spread, distortion float64
	// beam is how much dearer than the cheapest a node may be, in distortions.
	beam float64
	// runUp is the number of positions searched before the seam.
	runUp int
}

var tunings = [...]tuning{
	1: {1.1, .273, 12, 64},
	2: {1, .0686, 12, 48},
	3: {.95, .0175, 12, 32},
	4: {.9, .0045, 12, 32},
	5: {.85, .00117, 12, 32},
	6: {.8, 3.1e-4, 12, 32},
	7: {.75, 8.3e-5, 12, 32},
	8: {.7, 2.2e-5, 12, 32},
}

// Spread is the RMS at which Gaussian values lose least.
func Spread(bits int) float64 { return tunings[bits].spread }

// Distortion is the share of such values' energy that is lost.
func Distortion(bits int) float64 { return tunings[bits].distortion }

// code is the trellis of one rate, in 16-bit integers.
type code struct {
	bits, nodes int
	// levels has each state's value times scale.
	levels [1 << 16]int16
	scale  float32
	// doublings of a difference before it is squared keep small errors apart where scale can grow no more.
	doublings int
	beam      uint16
	// closing is the number of positions it takes to get from any node to any other.
	runUp, closing int
}

// reach is a little more than the codebook's greatest value.
const reach = 3.46

var codes = func() (all [len(tunings)]func() *code) {
	for bits := range all {
		all[bits] = sync.OnceValue(func() *code { return newCode(bits) })
	}
	return all
}()

func newCode(bits int) *code {
	t := tunings[bits]
	c := &code{bits: bits, nodes: 1 << (16 - bits), doublings: max(0, bits-5), runUp: t.runUp, closing: 15/bits + 1}
	c.scale = float32(math.Ldexp(math.MaxInt16/reach, min(0, bits-4)))
	for state, value := range exl3.Mul1.Values() {
		c.levels[state] = c.level(value)
	}
	unit := math.Ldexp(t.spread*float64(c.scale), c.doublings)
	c.beam = uint16(t.beam * t.distortion * unit * unit / (1 << 15))
	return c
}

// level takes a value beyond the codebook for one at its edge, and one that is not a number for 0.
func (c *code) level(value float32) int16 {
	if math.IsNaN(float64(value)) {
		return 0
	}
	return int16(math.RoundToEven(float64(min(max(value, -reach), reach) * c.scale)))
}
