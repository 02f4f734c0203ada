package ldlq

import (
	"context"
	"math"
)

// cholesky replaces a symmetric matrix by C, where it equals C·Cᵀ. It returns the inverses of C's diagonal
// blocks, or nil if the matrix is not positive definite or ctx has ended.
func (c workerPool) cholesky(ctx context.Context, t triangle) (inverses []matrix) {
	for q := range t {
		if q > 0 {
			done := pack(t[q].columnRange(0, q*block))
			c.each(len(t)-q, func(below int, w *worker) {
				w.addProduct(t[q+below].columnBlock(q), t[q+below].columnRange(0, q*block), done, -1)
			})
		}
		diagonal := t[q].columnBlock(q)
		if ctx.Err() != nil || !factorBlock(diagonal) {
			return nil
		}
		inverses = append(inverses, invertLower(diagonal))
		inverse := pack(inverses[q])
		c.each(len(t)-q-1, func(below int, w *worker) {
			part := t[q+1+below].columnBlock(q)
			sums := w.multiply(part, inverse)
			for i := range block {
				copy(part.row(i), sums.row(i))
			}
		})
	}
	return inverses
}

func factorBlock(m matrix) (ok bool) {
	for i := range m.rows {
		row := m.row(i)
		for j := range i {
			row[j] = float32((float64(row[j]) - dot(row[:j], m.row(j))) / float64(m.row(j)[j]))
		}
		pivot := float64(row[i]) - dot(row[:i], row)
		if !(pivot > 0) {
			return false
		}
		row[i] = float32(math.Sqrt(pivot))
		clear(row[i+1:])
	}
	return true
}

func invertLower(m matrix) matrix {
	inverse := newMatrix(m.rows, m.rows)
	for i := range m.rows {
		row := m.row(i)
		for j, value := range row[:i] {
			kernels.Add(inverse.row(i), inverse.row(j), -value/row[i])
		}
		inverse.row(i)[i] = 1 / row[i]
	}
	return inverse
}

func dot(a, b []float32) (sum float64) {
	for i, value := range a {
		sum += float64(value) * float64(b[i])
	}
	return sum
}
