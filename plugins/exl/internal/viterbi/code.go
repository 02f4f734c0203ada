package viterbi

import (
	"math"
	"sync"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

// tuning is what was measured for a rate, on Gaussian values.
type tuning struct {
	spread float64
	// runUp is the number of positions searched before the seam.
	runUp int
}

var tunings = [...]tuning{
	1: {1.1, 64},
	2: {1, 48},
	3: {.95, 32},
	4: {.9, 24},
	5: {.85, 24},
	6: {.8, 24},
	7: {.75, 24},
	8: {.7, 24},
}

// Spread is the RMS at which Gaussian values lose least.
func Spread(bits int) float64 { return tunings[bits].spread }

// code is the trellis of one rate, in 16-bit integers.
type code struct {
	bits, nodes int
	// levels has each state's value times scale, in the order of use: by groups, then by the way in, then by node.
	levels []int16
	scale  float32
	// doublings of a difference before it is squared keep small errors apart where scale can grow no more.
	doublings int
	runUp     int
}

const (
	// reach is a little more than the codebook's greatest value.
	reach = 3.46
	// group is the number of nodes whose costs are found together.
	group = 64
)

var codes = func() (all [len(tunings)]func() *code) {
	for bits := range all {
		all[bits] = sync.OnceValue(func() *code { return newCode(bits) })
	}
	return all
}()

func newCode(bits int) *code {
	t := tunings[bits]
	c := &code{levels: make([]int16, 1<<16), bits: bits, nodes: 1 << (16 - bits), doublings: max(0, bits-5), runUp: t.runUp}
	c.scale = float32(math.Ldexp(math.MaxInt16/reach, min(0, bits-4)))
	for state, value := range exl3.Mul1.Values() {
		c.levels[c.place(state%c.nodes)+state/c.nodes*group] = c.level(value)
	}
	return c
}

// level takes a value beyond the codebook for one at its edge, and one that is not a number for 0.
func (c *code) level(value float32) int16 {
	if math.IsNaN(float64(value)) {
		return 0
	}
	return int16(math.RoundToEven(float64(min(max(value, -reach), reach) * c.scale)))
}

// place is where the level of a node's first way in is. The others follow, a group apart.
func (c *code) place(node int) int { return node&^(group-1)<<c.bits + node%group }
