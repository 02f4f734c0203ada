package kernel

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRotateLeavesTheRestOfAHead(t *testing.T) {
	const pairs = 19
	head, angles := make([]float32, 2*pairs+3), make([]float32, 2*pairs)
	for i := range head {
		head[i] = float32(i - 11)
	}
	want := slices.Clone(head)
	for i := range pairs {
		sin, cos := math.Sincos(float64(i))
		rotated := complex(float64(head[i]), float64(head[pairs+i])) * complex(cos, sin)
		angles[i], angles[pairs+i], want[i], want[pairs+i] = float32(cos), float32(sin), float32(real(rotated)), float32(imag(rotated))
	}
	eachSet(t, func(t *testing.T, s *Set) {
		got := slices.Clone(head)
		s.Rotate(got, angles)
		require.InDeltaSlice(t, want, got, 1e-5)
	})
}

func TestSigmoidGate(t *testing.T) {
	gates := []float32{-1e6, -90, -12, -3.3, -1, -0.01, 0, 0.2, 0.9, 2.5, 7, 40, 90, 1e6, 0.5, -0.5, 1.5, -300, 300}
	eachSet(t, func(t *testing.T, s *Set) {
		got := slices.Repeat([]float32{-2}, len(gates))
		s.SigmoidGate(got, got, gates)
		for i, gate := range gates {
			require.InDelta(t, -2/(1+math.Exp(-float64(gate))), got[i], 1e-6, "at %v", gate)
		}
	})
}
