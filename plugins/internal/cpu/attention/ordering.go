package attention

import (
	"math"
	"math/bits"
	"slices"

	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// Ordering turns a [Mask] into a [Plan], with each row's cells in the order of their positions.
type Ordering struct {
	Plan
	*kernels
	mask Mask
	// tasks is the number of tasks in the current job.
	tasks int

	// sets has words for each row, with a bit for each cell of its stream that it sees.
	sets  []uint64
	words int
	// entries has a set for each task, and seen the bits of each row's visible values.
	entries []uint64
	seen    [][16]uint16
	// positions holds each cell's position. It is valid only for the cells that some row sees.
	positions []uint32
	// lists holds the rows' cells, and starts says where each row's list begins.
	lists          []int32
	starts         []int
	sorted         []uint64
	biases, byCell []float32
}

// A task reads entriesPerTask entries of a mask, or cellsPerTask cells of the cache. Either takes a few microseconds.
const entriesPerTask, cellsPerTask = 1 << 16, 512

// Read makes the plan. It reads the position of each older cell from its stamp, and stamps the newly written ones.
// Cells with invalid stamps still give a correct result, but in an order of summation that depends on where they are
// stored.
func (o *Ordering) Read(d *Driver, m *Mask) {
	o.kernels, o.mask, o.words = d.kernels, *m, ceilDiv(m.Cells, 64)
	o.tasks = min(m.Rows, 1+m.Rows*m.Entries/entriesPerTask)
	o.sets, o.seen = resize(o.sets, m.Rows*o.words), resize(o.seen, m.Rows)
	o.entries = resize(o.entries, o.tasks*ceilDiv(m.Entries, 64))
	d.team.Run(o.tasks, (*scanning)(o))

	o.positions = resize(o.positions, (m.Streams-1)*m.StreamStride+m.Cells)
	outside := func(cell int32) bool { return cell < 0 || int(cell) >= len(o.positions) }
	if len(m.Written) == m.Rows && m.Keys.takesStamps(m.KVHeads) && !slices.ContainsFunc(m.Written, outside) {
		o.tasks = ceilDiv(m.Streams*m.Cells, cellsPerTask)
		d.team.Run(o.tasks, (*reading)(o))
		o.number(func(row int) int { return int(m.Written[row]) })
		for _, cell := range m.Written {
			m.Keys.stamp(int(cell), o.positions[cell])
		}
	} else if clear(o.positions); m.Rows == len(o.positions) {
		// An encoder's cells are its rows.
		o.number(func(row int) int { return row })
	}
	o.list()
	o.Group()
}

func (o *Ordering) visible(row int) []uint64 { return o.sets[row*o.words:][:o.words] }

// reading is the job of reading stamps.
type reading Ordering

func (r *reading) Do(task, _ int) {
	m := &r.mask
	from, to := team.Share(m.Streams*r.words, r.tasks, task)
	for at := from; at < to; at++ {
		stream, w := at/r.words, at%r.words
		var word uint64
		for row, end := team.Share(m.Rows, m.Streams, stream); row < end; row++ {
			word |= r.sets[row*r.words+w]
		}
		for ; word != 0; word &= word - 1 {
			cell := stream*m.StreamStride + 64*w + bits.TrailingZeros64(word)
			r.positions[cell] = m.Keys.readStamp(cell)
		}
	}
}

// number gives each row's own cell the position after all that it sees, leaving out the cells of later rows.
func (o *Ordering) number(own func(row int) int) {
	const unknown = math.MaxUint32 // Adding 1 wraps it to 0.
	for row := range o.mask.Rows {
		o.positions[own(row)] = unknown
	}
	for row := range o.mask.Rows {
		base, set, next := o.mask.stream(row), o.visible(row), uint32(0)
		if row > 0 && has(set, own(row-1)-base) {
			next = o.positions[own(row-1)] + 1
		} else {
			for cell := range members(set) {
				next = max(next, o.positions[base+cell]+1)
			}
		}
		o.positions[own(row)] = next % (1 << stampBits)
	}
}

// rank is a key that sorts cells by position.
func (o *Ordering) rank(cell int) uint64 { return uint64(o.positions[cell])<<32 | uint64(cell) }

func (o *Ordering) list() {
	o.Rows, o.starts = resize(o.Rows, o.mask.Rows), resize(o.starts, o.mask.Rows)
	o.lists, o.biases = o.lists[:0], o.biases[:0]
	for row := range o.Rows {
		if row == 0 || !o.extendList(row) {
			o.beginList(row)
		}
	}
	for i := range o.Rows {
		row := &o.Rows[i]
		row.Cells = o.lists[o.starts[i]:][:row.To]
		row.Bias = o.bias(i, row.Cells[row.From:])
	}
}

// beginList starts a new list for a row. Its first cell goes at its position's offset within a span, so that the spans
// do not move as a sliding window advances.
func (o *Ordering) beginList(row int) {
	o.sorted = o.sorted[:0]
	base, least, most := o.mask.stream(row), uint64(math.MaxUint64), uint64(0)
	for cell := range members(o.visible(row)) {
		rank := o.rank(base + cell)
		o.sorted, least, most = append(o.sorted, rank), min(least, rank), max(most, rank)
	}
	start, from, n := len(o.lists), int(least>>32%Span), len(o.sorted)
	o.starts[row], o.Rows[row] = start, Row{From: from, To: from + n}
	o.lists = slices.Grow(o.lists, from+n)[:start+from+n]
	cells := o.lists[start+from:]
	// Positions mostly follow each other, and then need no sorting.
	if int(most>>32-least>>32) == n-1 {
		fill(cells, -1)
		for _, rank := range o.sorted {
			cells[rank>>32-least>>32] = int32(rank)
		}
		if !slices.Contains(cells, -1) {
			return
		}
	}
	slices.Sort(o.sorted)
	for i, rank := range o.sorted {
		cells[i] = int32(rank)
	}
}

// extendList gives a row the list of the row before, if it sees all of that but some of the first cells. Its new cells
// go last whatever their stamps say. Otherwise invalid stamps would make every row of a long prompt a split row, at a
// cost of gigabytes.
func (o *Ordering) extendList(row int) bool {
	base, set, before := o.mask.stream(row), o.visible(row), o.visible(row-1)
	start, r := o.starts[row-1], o.Rows[row-1]
	if base != o.mask.stream(row-1) || r.From == r.To || !has(set, int(o.lists[len(o.lists)-1])-base) {
		return false
	}
	dropped := 0
	o.sorted = o.sorted[:0]
	for w, word := range set {
		dropped += bits.OnesCount64(before[w] &^ word)
		for word &^= before[w]; word != 0; word &= word - 1 {
			o.sorted = append(o.sorted, o.rank(base+64*w+bits.TrailingZeros64(word)))
		}
	}
	slices.Sort(o.sorted)
	cells := o.lists[start+r.From:]
	if slices.ContainsFunc(cells[:dropped], func(cell int32) bool { return has(set, int(cell)-base) }) ||
		int(o.positions[cells[dropped]])%Span != (r.From+dropped)%Span {
		return false
	}
	for _, rank := range o.sorted {
		o.lists = append(o.lists, int32(rank))
	}
	o.starts[row], o.Rows[row] = start, Row{From: r.From + dropped, To: r.To + len(o.sorted)}
	return true
}
