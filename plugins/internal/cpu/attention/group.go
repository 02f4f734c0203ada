package attention

import (
	"iter"
	"math"
	"math/bits"
)

const (
	maxGroupRows = 32
	// prefetchAhead is how far past a chunk the gather kernel reads the list of cells.
	prefetchAhead = 16
)

// group is a run of rows that see nearly the same cells.
type group struct {
	first, rows int
	// cells lists the size cells that any of the rows sees, and then some padding.
	cells        []int32
	size, chunks int
	// hidden has, for each row and chunk of that list, a bit for each entry that the row must not see.
	hidden []uint64
}

type grouper struct {
	group
	// visible holds a set of cells for each row, and union is theirs.
	visible, union []uint64
	// entries is the set of those that a row sees in its list.
	entries []uint64
}

// next returns the group that begins at a row. It is valid until the next call.
func (g *grouper) next(p *Problem, first int) *group {
	words := (p.Cells + 63) / 64
	g.visible, g.union = resize(g.visible, min(maxGroupRows, p.Rows-first)*words), resize(g.union, words)
	g.first, g.rows = first, 0
	for fewest := math.MaxInt; g.rows < maxGroupRows && first+g.rows < p.Rows; g.rows++ {
		row := g.visible[g.rows*words:][:words]
		g.see(p, first+g.rows, row)
		own, joined := 0, 0
		for w, word := range row {
			own, joined = own+bits.OnesCount64(word), joined+bits.OnesCount64(word|g.union[w])
		}
		if fewest = min(fewest, own); joined > fewest+fewest/4+chunk {
			break
		}
		for w, word := range row {
			g.union[w] |= word
		}
	}
	g.list(words)
	return &g.group
}

// see sets a bit, in the cleared set, for each cell that a row sees. Rows with lists of their own meet in such sets,
// so they still share the loads of a common prefix.
func (g *grouper) see(p *Problem, row int, set []uint64) {
	if p.Lists == nil {
		visibleCells(set, p.Mask[row*p.Cells:][:p.Cells])
		return
	}
	list := p.Lists[row*(len(p.Lists)/p.Listed)/p.Rows*p.Listed:][:p.Listed]
	g.entries = resize(g.entries, (p.Listed+63)/64)
	visibleCells(g.entries, p.Mask[row*p.Listed:][:p.Listed])
	for w, word := range g.entries {
		for bit := range ones(word) {
			cell := uint32(list[64*w+bit])
			set[cell/64] |= 1 << (cell % 64)
		}
	}
}

func (g *grouper) list(words int) {
	g.cells = g.cells[:0]
	for w, word := range g.union {
		for bit := range ones(word) {
			g.cells = append(g.cells, int32(64*w+bit))
		}
	}
	g.size, g.chunks = len(g.cells), (len(g.cells)+chunk-1)/chunk
	g.cells = append(g.cells, make([]int32, 1+prefetchAhead)...)
	g.hidden = resize(g.hidden, g.rows*g.chunks)
	for r := range g.rows {
		hidden, before := g.hidden[r*g.chunks:][:g.chunks], 0
		for w, word := range g.union {
			for bit := range ones(word &^ g.visible[r*words+w]) {
				entry := before + bits.OnesCount64(word&(1<<bit-1))
				hidden[entry/chunk] |= 1 << (entry % chunk)
			}
			before += bits.OnesCount64(word)
		}
		if tail := g.size % chunk; tail > 0 {
			hidden[g.chunks-1] |= math.MaxUint64 << tail
		}
	}
}

// visibleCells sets a bit, in the cleared set, for each cell that the mask does not hide.
func visibleCells(set []uint64, mask []uint16) {
	const minusInfinity = 0xfc00
	whole := len(mask) / 64
	if whole > 0 {
		scanMask(&set[0], &mask[0], whole)
	}
	for i, value := range mask[64*whole:] {
		if value != minusInfinity {
			set[whole] |= 1 << i
		}
	}
}

// ones yields the positions of a word's set bits.
func ones(word uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for w := word; w != 0 && yield(bits.TrailingZeros64(w)); {
			w &= w - 1
		}
	}
}
