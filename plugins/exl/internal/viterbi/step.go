package viterbi

import (
	"math"
	"slices"
)

// unreached is the greatest cost.
const unreached = math.MaxInt16

// stepper extends the paths in from by a position whose value is z, and returns the least of the costs that it
// writes to next.
type stepper func(c *code, next, from []uint16, z int16) uint16

// stepPortably gives the same costs as the vector routines.
func stepPortably(c *code, next, from []uint16, z int16) uint16 {
	fill(next, unreached)
	levels := c.levels
	for first := 0; first < c.nodes; first += group {
		costs := next[first:][:group]
		for state := first; state < 1<<16; state += c.nodes {
			for i, level := range levels[:group] {
				off := min(max((int(z)-int(level))<<c.doublings, math.MinInt16), math.MaxInt16)
				costs[i] = min(costs[i], from[(state+i)>>c.bits]+uint16((off*off+1<<14)>>15))
			}
			levels = levels[group:]
		}
	}
	return slices.Min(next)
}

func fill(costs []uint16, cost uint16) {
	for i := range costs {
		costs[i] = cost
	}
}
