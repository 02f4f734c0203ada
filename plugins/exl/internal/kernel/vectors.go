package kernel

import (
	"math"

	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/model"
)

// vectors holds the assembly routines for vectors. Each takes a positive multiple of 8 elements, and Set's methods do
// the remainder in Go.
type vectors struct {
	multiply   func(dst, a, b *float32, n int, factor float32)
	add        func(dst, src *float32, n int, factor float32)
	scale      func(x *float32, n int, factor float32)
	clamp      func(x *float32, n int, least, most, addend float32)
	cap        func(x *float32, n int, factor, limit float32)
	prefetch   func(x *float32, n int)
	sumSquares func(x *float32, n int) float32
	gate       func(x, up *float32, n int, linear, cubic float32)

	sigmoidGate func(dst, x, gate *float32, n int)
	rotate      func(a, b, cosines, sines *float32, n int)
	// hadamard takes whole blocks, and leaves out H's factor.
	hadamard func(x *float32, n int)
	// quantize rounds a block to integers. It returns their scale and their sum.
	quantize func(dst, block *float32, limit float32) (scale, sum float32)
}

// bulk is how many of n elements the vector routines take.
func (s *Set) bulk(n int) int {
	if s.vectors == nil {
		return 0
	}
	return n &^ 7
}

// multiply sets dst to a ⊙ b · factor.
func (s *Set) multiply(dst, a, b []float32, factor float32) {
	a, b = a[:len(dst)], b[:len(dst)]
	n := s.bulk(len(dst))
	if n > 0 {
		s.vectors.multiply(&dst[0], &a[0], &b[0], n, factor)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = a[i] * factor * b[i]
	}
}

// Add adds src · factor to dst.
func (s *Set) Add(dst, src []float32, factor float32) {
	src = src[:len(dst)]
	n := s.bulk(len(dst))
	if n > 0 {
		s.vectors.add(&dst[0], &src[0], n, factor)
	}
	for i := n; i < len(dst); i++ {
		dst[i] += src[i] * factor
	}
}

// Scale multiplies x by a factor.
func (s *Set) Scale(x []float32, factor float32) {
	n := s.bulk(len(x))
	if n > 0 {
		s.vectors.scale(&x[0], n, factor)
	}
	for i := n; i < len(x); i++ {
		x[i] *= factor
	}
}

// clamp brings x within bounds, and then adds to it.
func (s *Set) clamp(x []float32, least, most, addend float32) {
	n := s.bulk(len(x))
	if n > 0 {
		s.vectors.clamp(&x[0], n, least, most, addend)
	}
	for i := n; i < len(x); i++ {
		x[i] = min(max(x[i], least), most) + addend
	}
}

// Cap sets x to limit · tanh(x / limit).
func (s *Set) Cap(x []float32, limit float32) {
	n := s.bulk(len(x))
	if n > 0 {
		s.vectors.cap(&x[0], n, -2*math.Log2E/limit, limit)
	}
	for i := n; i < len(x); i++ {
		x[i] = limit * float32(math.Tanh(float64(x[i]/limit)))
	}
}

// prefetch asks for x to be brought into the cache.
func (s *Set) prefetch(x []float32) {
	if s.bulk(len(x)) > 0 {
		s.vectors.prefetch(&x[0], len(x))
	}
}

// Norm sets dst to the RMS norm of x.
func (s *Set) Norm(dst, x, weights []float32, epsilon float32) {
	var sum float32
	n := s.bulk(len(x))
	if n > 0 {
		sum = s.vectors.sumSquares(&x[0], n)
	}
	for _, value := range x[n:] {
		sum += value * value
	}
	s.multiply(dst, x, weights, float32(1/math.Sqrt(float64(sum/float32(len(x))+epsilon))))
}

// Gate sets x to the activation of x and up. It may overwrite up.
func (s *Set) Gate(x, up []float32, activation model.Activation) {
	// Every activation is x · up / (1 + 2^(linear·x + cubic·x³)).
	linear, cubic := float32(-math.Log2E), float32(0)
	switch activation.Kind {
	case model.GELUTanh:
		linear *= 2 * math.Sqrt2 / math.SqrtPi
		cubic = 0.044715 * linear
	case model.ClampedSwiGLU:
		linear *= activation.Alpha
		s.clamp(x, -math.MaxFloat32, activation.Limit, 0)
		s.clamp(up[:len(x)], -activation.Limit, activation.Limit, 1)
	}
	up = up[:len(x)]
	n := s.bulk(len(x))
	if n > 0 {
		s.vectors.gate(&x[0], &up[0], n, linear, cubic)
	}
	for i := n; i < len(x); i++ {
		x[i] *= up[i] / (1 + exp2(x[i]*(linear+cubic*x[i]*x[i])))
	}
}

func exp2(x float32) float32 { return float32(math.Exp2(float64(x))) }

// hadamard multiplies whole blocks by H / hadamardFactor.
func (s *Set) hadamard(x []float32) {
	if s.vectors == nil {
		exl3.Hadamard(x)
		return
	}
	s.vectors.hadamard(&x[0], len(x))
}

func (s *Set) hadamardFactor() float32 {
	if s.vectors == nil {
		return 1
	}
	return math.Sqrt2 / 16
}
