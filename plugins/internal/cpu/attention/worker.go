package attention

import (
	"math"

	"github.com/tacho/tacho/plugins/internal/cpu/team"
)

// worker is one thread's memory, and its current task.
type worker struct {
	*Driver
	*task
	shape
	pass pass
	// offsets are the pass's cells.
	offsets [Span + 2*mostBlock]int
	// lanes has an entry for each query.
	lanes []lane

	memory []float32
	// These are cut from memory. A tile's queries lie by 16 elements, and then by query.
	vectors, scores, sums, joined, keys, values, spare []float32
	spill                                              []float32
}

// lane is a query. One that only pads its tile has no row.
type lane struct {
	row *Row
	// start is where the current span begins in the row's cells.
	index, head, start int
	// result is the index of a split row's partial result.
	result       int
	last, joined partial
}

func (w *worker) reserve(s *team.Scratch, floats, lanes int) {
	memory := team.Take[float32](s, spillFloats+floats)
	w.spill, w.memory = memory[:spillFloats], memory[spillFloats:]
	if cap(w.lanes) < lanes {
		w.lanes = resize(w.lanes, lanes)
	}
}

type attending Driver

func (a *attending) Do(task, member int) {
	w := &a.workers[member]
	w.begin((*Driver)(a), &a.tasks[task])
	if w.piece != nil {
		var next cellRange
		if later := a.tasks[task+1:]; len(later) > 0 {
			next = cellRange{&w.K, later[0].head, later[0].piece.cells[later[0].piece.from:]}
		}
		w.attend(w.piece.cells, w.piece.from, next)
		return
	}
	cells, from := w.Plan.seen(run{w.first, w.end})
	for start := from / Span * Span; start < len(cells); start += Span {
		for i := range w.lanes {
			w.lanes[i].start = start
		}
		w.attend(cells[start:min(start+Span, len(cells))], max(from-start, 0), cellRange{})
	}
	for i := range w.lanes {
		if l := &w.lanes[i]; l.row != nil {
			w.finish(l.index, l.head, l.joined, w.joined[i*w.V.Width:][:w.V.Width])
		}
	}
}

func (w *worker) begin(d *Driver, t *task) {
	w.Driver, w.task, w.shape = d, t, d.shape(t)
	memory, lanes := w.memory, w.padded
	take := func(n int) []float32 {
		taken := memory[:n]
		memory = memory[n:]
		return taken
	}
	scored := lanes
	if w.packed {
		scored, w.keys, w.values = w.tile, take(Span*d.K.Width), take(scoreStride*w.sumStride)
	}
	w.scores, w.sums = take(scored*scoreStride), take(scored*w.sumStride)
	w.vectors, w.joined, w.spare = take(lanes*d.K.Width), take(lanes*d.V.Width), take(d.K.Width)
	if w.lanes = w.lanes[:lanes]; t.piece == nil {
		clear(w.joined)
	}
	w.loadQueries()
}

// loadQueries scales them, so that a dot product is an exponent of 2.
func (w *worker) loadQueries() {
	factor := w.Scale * math.Log2E
	if w.SoftCap != 0 {
		factor *= 2 / w.SoftCap
	}
	tile, group, width, i := w.tile, w.group(), w.K.Width, 0
	load := func(l lane, query []float32) {
		if len(query) < width {
			clear(w.spare[copy(w.spare, query):])
			query = w.spare
		}
		w.scale(&w.vectors[(i-i%tile)*width+i%tile*16], &query[0], width, 16*tile, factor)
		w.lanes[i] = l
		i++
	}
	for head := w.head; head < w.head+w.heads; head++ {
		for at := w.first; at < w.end; at++ {
			p := part{row: at}
			if w.piece != nil {
				p = w.Plan.parts[at]
			}
			for h := head * group; h < (head+1)*group; h++ {
				load(lane{row: &w.Plan.Rows[p.row], index: p.row, head: h, start: p.start, result: p.result*w.Heads + h, joined: emptyPartial}, w.Q.at(p.row, h))
			}
		}
		for range w.tiles*tile - w.queries {
			load(lane{}, nil)
		}
	}
}

// attend gives each query its partial result for a span, of whose cells some query sees those after from.
// Next is what this thread is likely to read afterwards.
func (w *worker) attend(cells []int32, from int, next cellRange) {
	keys, values := cellRange{&w.K, w.head, cells[from:]}, cellRange{&w.V, w.head, cells[from:]}
	if w.packed {
		first, end := from/w.panel*w.panel, roundUp(len(cells), w.panel)
		w.packKeys[w.K.Format](w.over(keys, values, w.keys[first*w.K.Width:], first, from, end))
		w.packValues[w.V.Format](w.over(values, next, w.values[first*w.panel:], first, from, end))
		w.attendPacked()
		return
	}
	first, end := from/cellsPerPass*cellsPerPass, roundUp(len(cells), cellsPerPass)
	w.score[w.K.Format][w.tile-1](w.over(keys, values, w.vectors, first, from, end))
	w.softmax(w.lanes, first, end)
	clear(w.sums)
	w.weigh[w.V.Format][w.tile-1](w.over(values, next, w.sums, first, from, end))
	w.keep(0, w.lanes)
}

// attendPacked takes each tile over the part of the span that it sees.
func (w *worker) attendPacked() {
	for i := 0; i < len(w.lanes); i += w.tile {
		lanes, from, to := w.lanes[i:][:w.tile], Span, 0
		for l := range lanes {
			if a, b := lanes[l].sees(); a < b {
				from, to = min(from, a), max(to, b)
			}
		}
		if from >= to {
			w.softmax(lanes, 0, 0)
		} else {
			from = from / w.panel * w.panel
			w.scorePacked(&w.scores[from], &w.vectors[i*w.K.Width], &w.keys[from*w.K.Width], &w.spill[0], ceilDiv(to-from, w.panel), w.K.Width)
			w.softmax(lanes, from, to)
			w.weighPacked(&w.sums[0], &w.scores[from], &w.values[from*w.panel], roundUp(to-from, cellsPerPass), w.sumStride)
		}
		w.keep(i, lanes)
	}
}

// sees returns the range of the span that a query sees.
func (l *lane) sees() (from, to int) {
	if l.row == nil {
		return 0, 0
	}
	return max(l.row.From-l.start, 0), min(l.row.To-l.start, Span)
}

// softmax turns the scores from first to end into unnormalized weights, which are 0 for what a query does not see.
func (w *worker) softmax(lanes []lane, first, end int) {
	first, end = first/16*16, roundUp(end, 16)
	for i := range lanes {
		l, scores := &lanes[i], w.scores[i*scoreStride:][:Span]
		from, to := l.sees()
		if from >= to {
			clear(scores[first:end])
			l.last = emptyPartial
			continue
		}
		if w.SoftCap != 0 {
			w.cap(&scores[first], end-first, w.SoftCap*math.Log2E)
		}
		if l.row.Bias != nil {
			for j, bias := range l.row.Bias[l.start+from-l.row.From:][:to-from] {
				scores[from+j] += float32(bias * math.Log2E)
			}
		}
		fill(scores[first:from], float32(math.Inf(-1)))
		fill(scores[to:end], float32(math.Inf(-1)))
		l.last.most, l.last.total = w.exponentiate(&scores[first], end-first)
	}
}

// keep joins a prompt's partial results to those before them, and stores a piece's. The lanes begin at that index.
func (w *worker) keep(index int, lanes []lane) {
	width := w.V.Width
	for i := range lanes {
		l, sum := &lanes[i], w.sums[i*w.sumStride:][:width]
		switch {
		case l.row == nil:
		case w.piece == nil:
			w.join(&l.joined, w.joined[(index+i)*width:][:width], l.last, sum)
		default:
			w.partials[l.result] = l.last
			copy(w.partialSums[l.result*width:], sum)
		}
	}
}

func fill[T any](elements []T, value T) {
	for i := range elements {
		elements[i] = value
	}
}
