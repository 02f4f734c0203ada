package viterbi

import (
	"math"
	"slices"
)

// stepper extends the paths in from by a position whose value is z, and returns the least of the costs that it
// writes to next. It follows the groups that have a node cheaper than limit. A group is one node, or as many
// as have 16 branches.
type stepper func(c *code, next, from []uint16, z int16, limit uint16, work *workspace) uint16

// workspace is for the vector routines. Their list of groups is written eight at a time.
type workspace struct {
	groups [1<<12 + 8]uint16
	least  uint16
}

// stepPortably gives the same costs as the vector routines.
func stepPortably(c *code, next, from []uint16, z int16, limit uint16, _ *workspace) uint16 {
	fill(next, unreached)
	group, branches := max(1, 16>>c.bits), 1<<c.bits
	for first := 0; first < c.nodes; first += group {
		if slices.Min(from[first:][:group]) >= limit {
			continue
		}
		for node := first; node < first+group; node++ {
			cost, to := int(from[node]), next[node*branches&(c.nodes-1):][:branches]
			for i, level := range c.levels[node*branches:][:branches] {
				off := min(max((int(z)-int(level))<<c.doublings, math.MinInt16), math.MaxInt16)
				to[i] = uint16(min(int(to[i]), cost+(off*off+1<<14)>>15))
			}
		}
	}
	return slices.Min(next)
}
