package viterbi

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

// tuning is what was measured for a rate, on Gaussian values.
type tuning struct {
	spread float64
	// warmUp is the number of positions searched before the ring's starting point.
	warmUp int
	// The codebook's values are cut into this many ranges. For each, the near closest branches of every bundle are tried.
	ranges, near int
}

var tunings = [...]tuning{
	1: {1.1, 64, 1, 2},
	2: {1, 48, 1, 4},
	3: {.95, 32, 32, 3},
	4: {.9, 24, 40, 2},
	5: {.85, 24, 80, 1},
	6: {.8, 24, 64, 1},
	7: {.75, 24, 64, 1},
	8: {.7, 24, 64, 1},
}

// Spread is the RMS at which Gaussian values lose least.
func Spread(bits int) float64 { return tunings[bits].spread }

// code is the trellis of one rate, in 16-bit integers.
//
// A bundle is the branches into a node whose states differ only in their top three bits, or below 3 bits all of them.
// A row of costs is ordered so that the nodes which a bundle leaves lie together, and one shuffle reaches any of them.
type code struct {
	tuning
	bits, nodes int
	// topBits tell a bundle's branches apart.
	topBits, bundles int
	// tables has one for each range of values, with the branches whose levels are nearest to it. An entry is a state's
	// value times scale, but for its lowest bits, which say where among the costs that its group reads its own is.
	tables [][]int16
	scale  float32
	// doublings is how often a difference is doubled before it is squared. It keeps small errors distinct where scale
	// cannot grow any more.
	doublings int
}

const (
	// reach is a little more than the codebook's greatest value.
	reach = 3.46
	// group is the number of nodes whose entries lie together.
	group = 32
)

var codes = func() (all [len(tunings)]func() *code) {
	for bits := range all {
		all[bits] = sync.OnceValue(func() *code { return newCode(bits) })
	}
	return all
}()

func newCode(bits int) *code {
	c := &code{tuning: tunings[bits], bits: bits, nodes: 1 << (16 - bits), topBits: min(bits, 3), doublings: max(0, bits-5)}
	c.bundles, c.scale = 1<<(bits-c.topBits), float32(math.Ldexp(math.MaxInt16/reach, min(0, bits-4)))
	for r := range c.ranges {
		c.tables = append(c.tables, c.tabulate(reach*(float64(2*r+1)/float64(c.ranges)-1)))
	}
	return c
}

func (c *code) tabulate(middle float64) []int16 {
	values, table := exl3.Mul1.Values(), make([]int16, c.nodes*c.bundles*c.near)
	// A group reads that many costs for a bundle.
	read := max(group>>c.bits, 1) << c.topBits
	states := make([]int, 1<<c.topBits)
	for low := range 1 << (16 - c.topBits) {
		for top := range states {
			states[top] = top<<(16-c.topBits) | low
		}
		slices.SortStableFunc(states, func(a, b int) int {
			return cmp.Compare(math.Abs(float64(values[a])-middle), math.Abs(float64(values[b])-middle))
		})
		for i, state := range states[:c.near] {
			index := c.place(state>>c.bits) % read
			level := int(math.Round(float64(int(c.level(values[state]))-index)/float64(read)))*read + index
			table[c.entry(low%c.nodes)+(low/c.nodes*c.near+i)*c.stride()] = int16(level)
		}
	}
	return table
}

// level converts a value to fixed point. It clamps the value to the codebook's range, and takes NaN as 0.
func (c *code) level(value float32) int16 {
	if math.IsNaN(float64(value)) {
		return 0
	}
	return int16(math.RoundToEven(float64(min(max(value, -reach), reach) * c.scale)))
}

func (c *code) table(z int16) []int16 {
	edge := math.MaxInt16>>max(0, 4-c.bits) + 2
	return c.tables[(int(z)+edge)*c.ranges/(2*edge)]
}

// place is where a node's cost is in a row: its top bits are moved to the bottom.
func (c *code) place(node int) int { return node<<c.topBits&(c.nodes-1) | node>>(16-c.bits-c.topBits) }

// node is the inverse of place.
func (c *code) node(place int) int {
	return place<<(16-c.bits-c.topBits)&(c.nodes-1) | place>>c.topBits
}

// entry is where a node's first branch is in a table. The others follow a stride apart, bundle by bundle.
func (c *code) entry(node int) int {
	top, low := node>>(16-c.bits-c.topBits), node&(c.nodes>>c.topBits-1)
	return low/group*c.bundles*c.near*c.stride() + top*group + low%group
}

func (c *code) stride() int { return group << c.topBits }

// origin is where in a row the costs begin of the nodes that a bundle into a node leaves.
func (c *code) origin(node, bundle int) int { return (bundle*c.nodes + node) >> c.bits << c.topBits }
