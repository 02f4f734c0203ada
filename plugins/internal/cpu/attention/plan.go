package attention

import (
	"cmp"
	"math"
	"slices"
)

// Row is what one token sees.
type Row struct {
	// Cells has a cell for each position, from a multiple of [Span] on. The rows of a sequence should share the slice.
	Cells []int32
	// The token sees Cells[From:To].
	From, To int
	// Bias, if set, is added to the scores of those cells.
	Bias []float32
}

// Plan says which rows are computed together. One serves all the layers that see the same cells.
type Plan struct {
	Rows []Row

	// A prompt is a long run of one sequence's rows. Each of its tasks takes some of the rows through all their spans.
	prompts []run
	// The other rows are split, as in flash decoding: each of their spans is a part, which is computed separately and
	// joined later.
	split []splitRow
	// parts is sorted by piece.
	parts  []part
	pieces []piece
	// byFirstCell finds the piece of a span that several sequences share.
	byFirstCell map[int32]int
}

const (
	// promptRows are enough to keep all threads busy without cutting the context.
	promptRows = 32
	// mostParts bounds the memory for a run's partial results: 16 MB on an 8B model.
	mostParts = 1024
)

// run is rows that follow each other, and share their cells.
type run struct{ first, end int }

// splitRow is a row whose partial results are those from first to end, in the order of its spans.
type splitRow struct{ row, first, end int }

// part is a span of a row.
type part struct {
	piece, row int
	// start is the span's offset in the row's cells, and result the index of its partial result.
	start, result int
}

// piece is a group of parts that read the same cells, and so share each load.
type piece struct {
	// cells is the span up to the last cell that any part sees, and from is the first.
	cells      []int32
	from       int
	first, end int
}

// Group works out the plan from Rows. Call it after each change to them.
func (p *Plan) Group() {
	if p.byFirstCell == nil {
		p.byFirstCell = map[int32]int{}
	}
	clear(p.byFirstCell)
	p.prompts, p.split, p.parts, p.pieces = p.prompts[:0], p.split[:0], p.parts[:0], p.pieces[:0]
	for first, end := 0, 1; first < len(p.Rows); end++ {
		if end < len(p.Rows) && sameList(p.Rows[first].Cells, p.Rows[end].Cells) {
			continue
		}
		cells, from := p.seen(run{first, end})
		if rows := end - first; rows >= promptRows || rows > 1 && rows*(len(cells)-from) > mostParts*Span {
			p.prompts = append(p.prompts, run{first, end})
		} else {
			p.cut(run{first, end})
		}
		first = end
	}
	slices.SortFunc(p.parts, func(a, b part) int { return cmp.Or(a.piece-b.piece, a.row-b.row) })
	for i, part := range p.parts {
		piece := &p.pieces[part.piece]
		if piece.end == 0 {
			piece.first = i
		}
		piece.end = i + 1
	}
}

func sameList(a, b []int32) bool { return len(a) > 0 && len(b) > 0 && &a[0] == &b[0] }

// seen returns a run's cells up to the last that any of its rows sees, and the index of the first.
func (p *Plan) seen(r run) (cells []int32, from int) {
	from = math.MaxInt
	for _, row := range p.Rows[r.first:r.end] {
		if row.From < row.To {
			cells, from = row.Cells[:max(row.To, len(cells))], min(from, row.From)
		}
	}
	return cells, min(from, len(cells))
}

// cut makes a run's rows split rows.
func (p *Plan) cut(r run) {
	cells, from := p.seen(r)
	firstSpan := from / Span
	spans, base := ceilDiv(len(cells), Span)-firstSpan, len(p.parts)
	for row := r.first; row < r.end; row++ {
		first := base + (row-r.first)*spans
		p.split = append(p.split, splitRow{row, first, first + spans})
	}
	for span := range spans {
		start := (firstSpan + span) * Span
		piece := p.pieceOf(cells[start:min(start+Span, len(cells))], max(from-start, 0))
		for row := r.first; row < r.end; row++ {
			p.parts = append(p.parts, part{piece, row, start, base + (row-r.first)*spans + span})
		}
	}
}

func (p *Plan) pieceOf(cells []int32, from int) int {
	if i, ok := p.byFirstCell[cells[from]]; ok && p.pieces[i].from == from && slices.Equal(p.pieces[i].cells[from:], cells[from:]) {
		return i
	}
	p.byFirstCell[cells[from]] = len(p.pieces)
	p.pieces = append(p.pieces, piece{cells: cells, from: from})
	return len(p.pieces) - 1
}
