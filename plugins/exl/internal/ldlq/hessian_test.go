package ldlq

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHessianSumsFiniteRows(t *testing.T) {
	const inputs = 150
	x := gaussians(5*inputs, 1)
	x[inputs+3], x[4*inputs] = float32(math.NaN()), float32(math.Inf(-1))
	h := NewHessian(inputs)
	h.Add(x[:3*inputs])
	h.Add(x[3*inputs : 4*inputs])
	h.Add(x[4*inputs:])
	assert.Equal(t, 3, h.Rows())
	var worst float64
	for i := range inputs {
		for j := range inputs {
			want := x[i]*x[j] + x[2*inputs+i]*x[2*inputs+j] + x[3*inputs+i]*x[3*inputs+j]
			worst = max(worst, math.Abs(float64(want-h.sum.at(i, j))))
		}
	}
	assert.Less(t, worst, 1e-5)
}

func TestHessianOfZerosIsTheIdentity(t *testing.T) {
	h := NewHessian(3)
	h.Add(make([]float32, 6))
	f := h.Factor(1)
	assert.Equal(t, NewHessian(3).Factor(1), f)
	assert.Equal(t, []float32{0, 1, 0, 0}, f.hessian[0].row(1)[:4])
}

func TestAHessianIsShrunkLessTheMoreRowsItHas(t *testing.T) {
	prior := NewHessian(2)
	prior.Add([]float32{0, 100})
	for rows, want := range map[int]float32{0: 1, 2: 0.5, 18: 0.1} {
		h := NewHessian(2)
		h.Add(slices.Repeat([]float32{3, 0}, rows))
		h.ShrinkTowards(prior)
		assert.InDelta(t, want, h.Factor(1).hessian.at(1, 1)/2, 1e-6, "the prior's share beside %d rows", rows)
	}
}

func TestCholesky(t *testing.T) {
	const size = 3 * block
	h, factor := NewHessian(size), newTriangle(size)
	h.Add(gaussians(2*size*size, 1))
	for p, rows := range h.sum {
		copy(factor[p].data, rows.data)
	}
	require.Len(t, newWorkerPool().cholesky(t.Context(), factor), 3)
	for i := 0; i < size; i += 11 {
		for j := 0; j <= i; j += 7 {
			require.InDelta(t, h.sum.at(i, j), dot(factor[j/block].row(j%block), factor[i/block].row(i%block)), 0.01)
		}
	}
	assert.Nil(t, newWorkerPool().cholesky(t.Context(), newTriangle(block)))
}

func TestHessianOfOneDirection(t *testing.T) {
	l := randomLayer(256, 16)
	l.x = slices.Repeat([]float32{1e6}, l.in)
	r := l.quantize(t, 5, 1)
	assert.Less(t, l.outputError(r), 1e-3)
}

func BenchmarkAdd(b *testing.B) {
	const rows = 256
	for _, inputs := range []int{576, 1536, 8192} {
		b.Run(fmt.Sprint(inputs), func(b *testing.B) {
			h, x := NewHessian(inputs), gaussians(rows*inputs, 1)
			for b.Loop() {
				h.Add(x)
			}
		})
	}
}
