package attention

import (
	"iter"
	"math/bits"

	"github.com/x448/float16"

	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// Mask is ggml's attention mask, which says what each row sees. It gives no positions, and the cells may be in any
// order.
type Mask struct {
	// Values has Entries in half precision for each row. Minus infinity hides a cell, and others are added to its score.
	Values        []uint16
	Rows, Entries int
	// Each of the Streams has that many Cells and an equal run of the rows. Their first cells are StreamStride apart.
	Cells, Streams, StreamStride int
	// Lists, if set, has lists of Entries distinct cells, each for an equal run of the rows. An entry that is hidden may hold anything.
	Lists []int32
	// Written has the cell that each row has just put into the cache, or is nil if there is no cache.
	Written []int32
	// Keys is the cache of one layer, which must be the same in every step. See [Ordering.Read].
	Keys    Cache
	KVHeads int
}

const minusInfinity = 0xfc00

// stream returns the first cell of a row's stream.
func (m *Mask) stream(row int) int { return row * m.Streams / m.Rows * m.StreamStride }

func (m *Mask) values(row int) []uint16 { return m.Values[row*m.Entries:][:m.Entries] }

func (m *Mask) list(row int) []int32 {
	return m.Lists[row*(len(m.Lists)/m.Entries)/m.Rows*m.Entries:][:m.Entries]
}

// scanning is the job of finding the set of cells that each row sees.
type scanning Ordering

func (s *scanning) Do(task, _ int) {
	o := (*Ordering)(s)
	from, to := team.Share(o.mask.Rows, o.tasks, task)
	for row := from; row < to; row++ {
		values, set := o.mask.values(row), o.visible(row)
		entries := set
		if o.mask.Lists != nil {
			words := ceilDiv(len(values), 64)
			entries = o.entries[task*words:][:words]
		}
		seen, whole := &o.seen[row], len(values)/64
		if *seen = [16]uint16{}; whole > 0 {
			o.scan(&entries[0], &values[0], whole, seen)
		}
		scanValues(entries[whole:], values[64*whole:], seen)
		if o.mask.Lists != nil {
			clear(set)
			list := o.mask.list(row)
			for entry := range members(entries) {
				set[list[entry]>>6] |= 1 << (list[entry] & 63)
			}
		}
	}
}

func scanValues(set []uint64, values []uint16, seen *[16]uint16) {
	clear(set)
	for i, value := range values {
		if value != minusInfinity {
			set[i/64] |= 1 << (i % 64)
			seen[0] |= value
		}
	}
}

// bias returns what the mask adds to a row's cells. It is nil for the usual zeros.
func (o *Ordering) bias(row int, cells []int32) []float32 {
	var seen uint16
	for _, lane := range o.seen[row] {
		seen |= lane
	}
	if seen<<1 == 0 {
		return nil
	}
	o.byCell = resize(o.byCell, o.mask.Cells)
	for entry, value := range o.mask.values(row) {
		if cell := entry; value != minusInfinity {
			if o.mask.Lists != nil {
				cell = int(o.mask.list(row)[entry])
			}
			o.byCell[cell] = float16.Frombits(value).Float32()
		}
	}
	first := len(o.biases)
	for _, cell := range cells {
		o.biases = append(o.biases, o.byCell[int(cell)-o.mask.stream(row)])
	}
	return o.biases[first:]
}

// members yields the positions of a set's bits.
func members(set []uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for w, word := range set {
			for ; word != 0; word &= word - 1 {
				if !yield(64*w + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

func has(set []uint64, i int) bool {
	return uint(i/64) < uint(len(set)) && i >= 0 && set[i/64]>>(i%64)&1 != 0
}
