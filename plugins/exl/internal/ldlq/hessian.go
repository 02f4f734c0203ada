package ldlq

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
)

// Hessian accumulates the sum of xᵀx over a layer's inputs x. It is not safe for concurrent use.
type Hessian struct {
	inputs, rows int
	sum          triangle
	workerPool   workerPool
}

// NewHessian returns an empty Hessian for that many inputs, without padding.
func NewHessian(inputs int) *Hessian {
	return &Hessian{inputs: inputs, sum: newTriangle(exl3.Pad(inputs)), workerPool: newWorkerPool()}
}

// Rows is the number of rows that were added and not dropped.
func (h *Hessian) Rows() int { return h.rows }

// Add takes whole rows of inputs. It drops those that are not finite, or so large that the sum might not be.
func (h *Hessian) Add(rows []float32) {
	const greatest = 1e15
	var kept [][]float32
	for row := range slices.Chunk(rows, h.inputs) {
		if !slices.ContainsFunc(row, func(x float32) bool { return !(x > -greatest && x < greatest) }) {
			kept = append(kept, row)
		}
	}
	if len(kept) == 0 {
		return
	}
	h.rows += len(kept)
	blocks := len(h.sum)
	x := newMatrix(blocks*block, len(kept))
	h.workerPool.each(blocks, func(p int, _ *worker) {
		for first := p * block; first < min((p+1)*block, h.inputs); first += side {
			for t, row := range kept {
				for i, value := range row[first:min(first+side, h.inputs)] {
					x.data[(first+i)*x.stride+t] = value
				}
			}
		}
	})
	h.workerPool.each(blocks, func(q int, w *worker) {
		packed := pack(x.rowBlock(q))
		for p := q; p < blocks; p++ {
			w.addProduct(h.sum[p].columnBlock(q), x.rowBlock(p), packed, 1)
		}
	})
}

// ShrinkTowards adds a prior, weighted like as many of h's own rows as there are inputs. With fewer rows than that, h
// alone would let errors grow in the directions that its rows happen to lack.
func (h *Hessian) ShrinkTowards(prior *Hessian) {
	factor := 1.0
	if trace := h.trace(); trace > 0 {
		factor = trace / float64(h.rows) * float64(h.inputs) * reciprocal(prior.trace())
	}
	for p, rows := range h.sum {
		kernels.Add(rows.data, prior.sum[p].data, float32(factor))
	}
	h.rows += min(prior.rows, h.inputs)
}

func (h *Hessian) trace() (sum float64) {
	for i := range h.inputs {
		sum += float64(h.sum.at(i, i))
	}
	return sum
}

// Factor is what layers with the same input share: their Hessian, and random signs. It is safe for concurrent use.
type Factor struct {
	inputs int
	// hessian has a mean of 1 on its diagonal.
	hessian triangle
	signs   []float32
}

// Factor normalizes the Hessian and takes over its memory, so h cannot be used afterwards. If every row was zero, it
// uses the identity.
func (h *Hessian) Factor(seed uint64) *Factor {
	if trace := h.trace(); trace > 0 && !math.IsInf(trace, 0) {
		scale := float64(h.inputs) / trace
		for _, rows := range h.sum {
			for i, value := range rows.data {
				rows.data[i] = float32(float64(value) * scale)
			}
		}
	} else {
		for _, rows := range h.sum {
			rows.clear()
		}
		for i := range h.inputs {
			h.sum[i/block].row(i % block)[i] = 1
		}
	}
	return &Factor{inputs: h.inputs, hessian: h.sum, signs: signs(exl3.Pad(h.inputs), rand.NewPCG(seed, 0))}
}

func signs(n int, random rand.Source) []float32 {
	s := make([]float32, n)
	for i := range s {
		s[i] = 1 - 2*float32(random.Uint64()>>63)
	}
	return s
}
