package ldlq

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/kernel"
)

// damping is added to the Hessian's diagonal, whose mean is 1, for the inputs that calibration did not show.
const damping = 0.025

// feedback says how the error of each input is made up for by those quantized after it: it is L of the
// Hessian's LDLᵀ, in blocks of 16. Its inputs are in order, and are quantized from the last to the first.
type feedback struct {
	// order lists the layer's blocks of inputs.
	order []int
	// near has, for each block, a row for each input with its share for each earlier one of the block.
	near []matrix
	// far has, for each block but the last, the shares that it takes from all later blocks.
	far []*kernel.Matrix
}

// newFeedback is for a layer whose inputs have those scales. They weigh its errors, so no other layer can share it.
func (c crew) newFeedback(ctx context.Context, f *Factor, scales []float32) (*feedback, error) {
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
			return c.shares(t, inverses, order), nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return nil, errors.New("the Hessian cannot be factored")
}

func (f *Factor) damped(i int) float32 { return f.hessian.at(i, i) + damping }

// weigh returns the scales at the size that gives the Hessian's diagonal a mean of 1, and its blocks by their
// share of that. The heaviest is last in order, so that all the others can make up for its errors.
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
					// Errors are free here, but without a price those made up for would grow without bound.
					row[i-top] += damping
				}
			}
		}
		part.rotate()
	}
}

// shares multiplies each 16 columns of a Cholesky factor by the inverse of their diagonal block.
func (c crew) shares(t triangle, inverses []matrix, order []int) *feedback {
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
