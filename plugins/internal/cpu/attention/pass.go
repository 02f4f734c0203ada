package attention

import "unsafe"

// A block of cells is about fetchBytes, within these bounds.
const fetchBytes, leastBlock, mostBlock = 32 << 10, 16, 64

// aheadBytes is how far ahead AVX-512's kernels prefetch.
const aheadBytes = 16 << 10

// pass is a walk over some cells, and within each over some heads and their tiles of queries. The assembly reads it.
type pass struct {
	// A head of a cell lies at data, plus the cell's offset, plus its strides.
	data       *byte
	cells      *int
	headStride int
	// A vector has width elements, in that many bytes.
	width, bytes int
	// The cells up to end are taken in blocks, of a power of 2. During each, AVX2 prefetches the next, so two blocks of
	// offsets follow end. AVX-512 prefetches the cell that is ahead places on.
	end, block, ahead int
	heads, tiles      int
	vectors, scores   *float32
	at, headsLeft     int //nolint:unused // The assembly uses these as loop counters.
}

// cellRange is some cells of a cache, from one head on.
type cellRange struct {
	*Cache
	head  int
	cells []int32
}

// over describes a pass over a span's entries from first to end. The cells of s begin at from, and the first and last
// are repeated as padding.
func (w *worker) over(s, next cellRange, vectors []float32, first, from, end int) *pass {
	bytes, block := s.Format.Bytes(s.Width), leastBlock
	for block < mostBlock && block*w.heads*bytes < fetchBytes {
		block *= 2
	}
	w.pass = pass{
		data: s.data(), cells: &w.offsets[0], headStride: s.HeadStride, width: s.Width, bytes: bytes,
		end: end - first, block: block, ahead: min(max(aheadBytes/(w.heads*bytes), cellsPerPass), block),
		heads: w.heads, tiles: w.tiles, vectors: &vectors[0], scores: &w.scores[first],
	}
	fill(w.offsets[:from-first], int(s.cells[0])*s.CellStride)
	s.locate(w.offsets[from-first:end-first], 0)
	if after := w.offsets[end-first:][:2*block]; next.Cache != nil {
		next.locate(after, int(uintptr(unsafe.Pointer(next.data()))-uintptr(unsafe.Pointer(s.data()))))
	} else {
		fill(after, w.offsets[end-first-1])
	}
	return &w.pass
}

func (s cellRange) data() *byte { return &s.Data[s.head*s.HeadStride] }

// locate writes the offsets of the first cells, and repeats the last.
func (s cellRange) locate(offsets []int, base int) {
	n, stride := min(len(offsets), len(s.cells)), s.CellStride
	for i, cell := range s.cells[:n] {
		offsets[i] = base + int(cell)*stride
	}
	fill(offsets[n:], offsets[n-1])
}
