// Package viterbi encodes one EXL3 tile: it finds the ring of mul1 states whose values are nearest to the tile's. Start
// at [Search.Tile].
//
// A node is the low 16 − K bits of a state, so state s leads from node s >> K to node s mod nodes. Of the branches into
// a node, only those whose values are nearest to the position's are tried, since the others hardly ever win.
package viterbi

//go:generate go run ./generate

import (
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/cpu/isa"
)

// seamTries is how many end nodes are tried for a path that starts where it ends. After that, a second pass forces one.
const seamTries = 3

// Search holds one thread's buffers for one rate. They take 2 MB at 4 bits, and twice as much for each bit less.
type Search struct {
	*code
	advance stepper
	z       [exl3.TileSize]int16
	// costs has a row of nodes before each position, and one after the last.
	costs []uint16
}

// New returns a search for 1 to 8 bits a weight.
func New(bits int) *Search {
	c := codes[bits]()
	return &Search{code: c, advance: stepperFor(isa.Best()), costs: make([]uint16, (exl3.TileSize+1)*c.nodes)}
}

// Tile chooses the states for values in the order of the ring. They should have an RMS of about [Spread].
func (s *Search) Tile(states *[exl3.TileSize]uint16, values *[exl3.TileSize]float32) {
	for t, value := range values {
		s.z[t] = s.level(value)
	}
	// A short search over the ring's last positions finds the cheap starting nodes, so one full pass is usually enough.
	clear(s.row(exl3.TileSize - s.warmUp))
	s.run(exl3.TileSize - s.warmUp)
	copy(s.row(0), s.row(exl3.TileSize))
	s.run(0)

	last := s.row(exl3.TileSize)
	seam := s.trace(states, s.node(slices.Index(last, slices.Min(last))), false)
	for range seamTries {
		start := s.trace(states, seam, true)
		if start == seam {
			return
		}
		seam = start
	}
	fill(s.row(0), unreached)
	s.row(0)[s.place(seam)] = 0
	s.run(0)
	s.trace(states, seam, false)
	s.close(states)
}

func (s *Search) row(position int) []uint16 { return s.costs[position*s.nodes:][:s.nodes] }

// run fills the rows after start.
func (s *Search) run(start int) {
	for t := start; t < exl3.TileSize; t++ {
		next := s.row(t + 1)
		if least := s.advance(s.code, next, s.row(t), s.z[t]); least > unreached/4 {
			for node, cost := range next {
				// If no path is left, every node restarts at cost 0.
				if cost != unreached || least == unreached {
					next[node] = cost - least
				}
			}
		}
	}
}

// trace writes the cheapest path to a node at the end, and returns the node at its start. With rejoin, states
// holds another path, which is kept from where the two meet.
func (s *Search) trace(states *[exl3.TileSize]uint16, node int, rejoin bool) int {
	for t := exl3.TileSize - 1; t >= 0; t-- {
		if rejoin && node == int(states[t])&(s.nodes-1) {
			break
		}
		from, table, entry, best := s.row(t), s.table(s.z[t]), s.entry(node), int64(math.MaxInt64)
		for bundle := range s.bundles {
			for range s.near {
				level := table[entry]
				top, off := int(level)&(1<<s.topBits-1), int64(level)-int64(s.z[t])
				cost := int64(from[s.origin(node, bundle)+top])<<15 + off*off<<(2*s.doublings)
				best = min(best, cost<<16|int64(top<<(16-s.topBits)|bundle*s.nodes|node))
				entry += s.stride()
			}
		}
		states[t] = uint16(best)
		node = int(states[t]) >> s.bits
	}
	return int(states[0]) >> s.bits
}

// close makes the first states follow the last, in case saturated costs let the path start elsewhere.
func (s *Search) close(states *[exl3.TileSize]uint16) {
	state := states[exl3.TileSize-1]
	for t := range 16 {
		state = state<<s.bits | states[t]&(1<<s.bits-1)
		states[t] = state
	}
}
