package ldlq

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/kernel"
)

// damping is added to the Hessian's diagonal, whose mean is 1. It covers the inputs that calibration did not exercise.
const damping = 0.025

// feedback says how the inputs that are quantized later compensate for each input's error. It is the L of the Hessian's
// LDLᵀ decomposition, in blocks of 16. The inputs are quantized from the last in order to the first.
type feedback struct {
	// order lists the layer's blocks of inputs.
	order []int
	// near has a matrix for each block. Row i has the coefficients that pass input i's error to the block's earlier inputs.
	near []matrix
	// far has, for each block but the last, the coefficients that pass it the errors of all later blocks.
	far []*kernel.Matrix
}

// newFeedback computes the feedback for a layer with the given input scales. They weight its errors, so layers cannot
// share the result.
func (c workerPool) newFeedback(ctx context.Context, f *Factor, scales []float32) (*feedback, error) {
	u, order := f.weigh(scales)
	t := newTriangle(len(u))
	// Rounding can leave a Hessian of low rank short of positive definite.
	for extra := float32(0); extra < 100; extra = max(4*extra, 1e-4) {
		c.each(len(t), func(p int, _ *worker) {
			if ctx.Err() == nil {
				f.transform(t[p], order[:p+1], u, extra)
			}
		})
		if inverses := c.cholesky(ctx, t); inverses != nil {
			return c.coefficients(t, inverses, order), nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return nil, errors.New("the Hessian cannot be factored")
}

func (f *Factor) damped(i int) float32 { return f.hessian.at(i, i) + damping }

// weigh rescales the input scales so that the weighted Hessian's diagonal has a mean of 1, and sorts the blocks by
// their share of it. The heaviest comes last, and so is quantized first, which lets all the others compensate for its
// errors.
func (f *Factor) weigh(scales []float32) (u []float32, order []int) {
	weights, total := make([]float64, len(f.hessian)), 0.0
	for i, scale := range scales {
		weight := float64(scale) * float64(scale) * float64(f.damped(i))
		weights[i/block], total = weights[i/block]+weight, total+weight
	}
	factor := reciprocal(math.Sqrt(total / float64(len(scales))))
	for _, scale := range scales {
		u = append(u, float32(float64(scale)*factor))
	}
	for p := range weights {
		order = append(order, p)
	}
	slices.SortStableFunc(order, func(p, q int) int { return cmp.Compare(weights[p], weights[q]) })
	return u, order
}

// transform writes the rows of H·diag(u)·S·diag(u)·H for the last of some blocks, with S damped.
func (f *Factor) transform(dst matrix, blocks []int, u []float32, extra float32) {
	top := blocks[len(blocks)-1] * block
	for q, left := range blocks {
		part := dst.columnBlock(q)
		for i := top; i < top+block; i++ {
			row := part.row(i - top)
			for j := range row {
				row[j] = u[i] * f.hessian.at(i, left*block+j) * u[left*block+j]
			}
			if left*block == top {
				row[i-top] = u[i]*f.damped(i)*u[i] + extra
				if u[i] == 0 {
					// An error costs nothing here, and without a penalty the errors passed on to this input would grow
					// without bound.
					row[i-top] += damping
				}
			}
		}
		part.rotate()
	}
}

// coefficients builds the feedback, by multiplying every 16 columns of a Cholesky factor by the inverse of their diagonal block.
func (c workerPool) coefficients(t triangle, inverses []matrix, order []int) *feedback {
	fb := &feedback{order: order, near: make([]matrix, len(t)), far: make([]*kernel.Matrix, len(t)-1)}
	c.each(len(t), func(q int, w *worker) {
		// small has the inverses, transposed, on its diagonal.
		small := newMatrix(block, block)
		for i := range block {
			for j := i &^ (side - 1); j <= i; j++ {
				small.row(j)[i] = inverses[q].row(i)[j]
			}
		}
		fb.near[q] = newMatrix(block, block)
		w.addProduct(fb.near[q], t[q].columnBlock(q), pack(small), 1)
		if q < len(fb.far) {
			far := newMatrix(block, (len(t)-1-q)*block)
			for p, rows := range t[q+1:] {
				w.addProduct(far.columnBlock(p), small, pack(rows.columnBlock(q)), 1)
			}
			fb.far[q] = pack(far)
		}
	})
	return fb
}
