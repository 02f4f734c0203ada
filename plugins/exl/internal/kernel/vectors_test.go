package kernel

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/model"
)

func TestActivations(t *testing.T) {
	inputs := []float32{-1e6, -90, -12, -3.3, -1, -0.01, 0, 0.2, 0.9, 2.5, 7, 40, 90, 1e6, 0.5, -0.5, 1.5, -2, 300}
	eachSet(t, func(t *testing.T, s *Set) {
		for activation, exact := range map[model.Activation]func(float64) float64{
			{Kind: model.SiLU}:     func(x float64) float64 { return x / (1 + math.Exp(-x)) },
			{Kind: model.GELUTanh}: func(x float64) float64 { return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) },
		} {
			got := slices.Clone(inputs)
			s.Gate(got, slices.Repeat([]float32{-2}, len(got)), activation)
			for i, x := range inputs {
				want := -2 * exact(float64(x))
				require.InDelta(t, want, got[i], 1e-6*(1+math.Abs(want)), "at %v", x)
			}
		}
	})
}

func TestClampedSwiGLUAndCap(t *testing.T) {
	inputs := []float32{-1e6, -90, -12, -3.3, -0.01, 0, 0.2, 2.5, 6.9, 7.1, 40, 90, 1e6, 0.5, -7.5, 1.5, -2, 300, -8}
	eachSet(t, func(t *testing.T, s *Set) {
		gated, capped, ups := slices.Clone(inputs), slices.Clone(inputs), slices.Clone(inputs)
		slices.Reverse(ups)
		s.Gate(gated, slices.Clone(ups), model.Activation{Kind: model.ClampedSwiGLU, Alpha: 1.702, Limit: 7})
		s.Cap(capped, 30)
		for i, x := range inputs {
			gate, up := float64(min(x, 7)), float64(min(max(ups[i], -7), 7))
			require.InDelta(t, gate/(1+math.Exp(-1.702*gate))*(up+1), gated[i], 2e-5, "at %v", x)
			require.InDelta(t, 30*math.Tanh(float64(x)/30), capped[i], 1e-5, "at %v", x)
		}
		capped[0] = float32(math.NaN())
		s.Cap(capped, 30)
		require.True(t, math.IsNaN(float64(capped[0])), "a fault must not pass for a number")
	})
}

func TestChoose(t *testing.T) {
	s, err := Choose("")
	require.NoError(t, err)
	require.Equal(t, Available()[0].Name, s.Name)
	require.Equal(t, len(Available()) == 1, s == Portable)
	_, err = Choose("neon")
	require.ErrorContains(t, err, "this processor cannot run the neon kernels")
}
