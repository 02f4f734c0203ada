package ldlq

import (
	"context"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/kernel"
)

// measure returns ‖X(W − Ŵ)‖² and ‖XW‖² for a block of outputs, given their Q, which it overwrites.
func (j *job) measure(ctx context.Context, w *worker, q matrix, first int) (lost, whole float64) {
	q.rotate()
	q = q.rowRange(0, min(block, j.weight.rows-first))
	weight := newMatrix(q.rows, q.columns)
	// Each output is measured in units of its greatest weight, so that no product leaves a float's range.
	units := make([]float64, q.rows)
	for o := range q.rows {
		source, off, v := j.weight.row(first+o), q.row(o), float64(j.Layer.V[first+o])
		for _, value := range source {
			units[o] = max(units[o], math.Abs(float64(value)))
		}
		factor := reciprocal(units[o])
		for i, value := range source {
			weight.row(o)[i] = float32(float64(value) * factor)
			off[i] = float32((float64(value) - float64(off[i])*float64(j.Layer.U[i])*v) * factor)
		}
	}
	for p := 0; p < len(j.halved) && ctx.Err() == nil; p++ {
		lost, whole = lost+j.energy(w, q, p, units), whole+j.energy(w, weight, p, units)
	}
	return lost, whole
}

// energy is the part of xSxᵀ/2 that lies in the p-th rows of S's triangle, summed over the rows x of m.
func (j *job) energy(w *worker, m matrix, p int, units []float64) (sum float64) {
	sums := w.multiply(m.columnRange(0, (p+1)*block), j.halved[p])
	for o, unit := range units {
		sum += unit * unit * dot(sums.row(o), m.columnBlock(p).row(o))
	}
	return sum
}

// halve packs a symmetric matrix's lower triangle with its diagonal blocks halved, since every other block stands for two.
func (c workerPool) halve(t triangle) []*kernel.Matrix {
	packed := make([]*kernel.Matrix, len(t))
	c.each(len(t), func(p int, _ *worker) {
		rows := t[p]
		rows.data = slices.Clone(rows.data)
		for i := range block {
			diagonal := rows.columnBlock(p).row(i)
			kernels.Add(diagonal, diagonal, -0.5)
		}
		packed[p] = pack(rows)
	})
	return packed
}
