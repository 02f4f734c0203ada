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
	table, tops := c.table(z), 1<<c.topBits-1
	for first := 0; first < c.nodes; first += group {
		var costs [group]uint16
		fill(costs[:], unreached)
		for branch := range c.bundles * c.near {
			origins := from[c.origin(first, branch/c.near):]
			for i, level := range table[c.entry(first)+branch*c.stride():][:group] {
				off := min(max((int(z)-int(level))<<c.doublings, math.MinInt16), math.MaxInt16)
				costs[i] = min(costs[i], origins[i>>c.bits<<c.topBits|int(level)&tops]+uint16((off*off+1<<14)>>15))
			}
		}
		for i, cost := range costs {
			next[c.place(first+i)] = cost
		}
	}
	return slices.Min(next)
}

func fill(costs []uint16, cost uint16) {
	for i := range costs {
		costs[i] = cost
	}
}
