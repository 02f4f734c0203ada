package ldlq

import (
	"context"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/exl/internal/viterbi"
)

// strip quantizes all the tiles of 16 outputs, and replaces their target t by Q. No strip waits for another.
func (j *job) strip(ctx context.Context, w *worker, t matrix, first int) {
	if w.search == nil {
		w.search = viterbi.New(j.bits)
	}
	fb := j.feedback
	// Unlike t, errs is in the feedback's order.
	errs, taken := newMatrix(side, t.columns), newMatrix(side, block)
	for p := len(fb.order) - 1; p >= 0 && ctx.Err() == nil; p-- {
		taken.clear()
		if p < len(fb.far) {
			w.addProduct(taken, errs.columnRange((p+1)*block, errs.columns), fb.far[p], 1)
		}
		for at := block - side; at >= 0; at -= side {
			input := fb.order[p]*block + at
			target := t.columnRange(input, input+side)
			q := j.tile(w.search, target, taken.columnRange(at, at+side), input, first)
			for output := range side {
				for i, value := range target.row(output) {
					chosen := q[i*side+output]
					errs.row(output)[p*block+at+i], target.row(output)[i] = value-chosen, chosen
					kernels.Add(taken.row(output)[:at], fb.near[p].row(at+i), value-chosen)
				}
			}
		}
		j.report(side * block)
	}
}

// tile stores the tile nearest to target + taken, and returns its values with a row for each input.
func (j *job) tile(search *viterbi.Search, target, taken matrix, input, output int) (q [exl3.TileSize]float32) {
	var ring [exl3.TileSize]float32
	for position := range ring {
		i, o := exl3.Place(position)
		ring[position] = target.row(o)[i] + taken.row(o)[i]
	}
	var states [exl3.TileSize]uint16
	search.Tile(&states, &ring)
	stored := j.Trellis[(input/side*(len(j.Layer.V)/side)+output/side)*j.Layer.Rate.TileBytes():]
	j.Layer.Rate.Pack(stored, &states)
	j.Layer.DecodeTile(&q, stored)
	return q
}
