package kernel

import "math"

// Rotate applies RoPE to a head, pairing element i with element i + len(angles)/2. angles has the cosines, and then the sines.
func (s *Set) Rotate(head, angles []float32) {
	half := len(angles) / 2
	a, b, cosines, sines := head[:half], head[half:][:half], angles[:half], angles[half:][:half]
	n := s.bulk(half)
	if n > 0 {
		s.vectors.rotate(&a[0], &b[0], &cosines[0], &sines[0], n)
	}
	for i := n; i < half; i++ {
		a[i], b[i] = a[i]*cosines[i]-b[i]*sines[i], b[i]*cosines[i]+a[i]*sines[i]
	}
}

// SigmoidGate sets dst to x ⊙ sigmoid(gate).
func (s *Set) SigmoidGate(dst, x, gate []float32) {
	x, gate = x[:len(dst)], gate[:len(dst)]
	n := s.bulk(len(dst))
	if n > 0 {
		s.vectors.sigmoidGate(&dst[0], &x[0], &gate[0], n)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = x[i] / (1 + exp2(-math.Log2E*gate[i]))
	}
}
