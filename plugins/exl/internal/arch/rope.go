package arch

import (
	"cmp"
	"math"

	"github.com/tacho/tacho/plugins/internal/hf"
)

// addRope appends to the model's ropes.
func (c *config) addRope(f *hf.Folder, m *Model, r hf.Rope) error {
	if r.PartialFactor != 0 && r.PartialFactor != 1 {
		return unsupported(f, "partial_rotary_factor is %g, and only whole heads are rotated", r.PartialFactor)
	}
	if r.Theta <= 1 {
		return invalid(f, "rope_theta is %g, and must be above 1", r.Theta)
	}
	r.OriginalContext = cmp.Or(r.OriginalContext, float64(c.Context))
	rope := Rope{Frequencies: make([]float64, m.HeadSize/2), Scale: 1}
	for i := range rope.Frequencies {
		rope.Frequencies[i] = math.Pow(r.Theta, -2*float64(i)/float64(m.HeadSize))
	}

	// Every scaling slows each pair by the factor, but for a share of its frequency that it keeps.
	var kept func(pair int) float64
	switch r.Type {
	case "default":
		r.Factor, kept = 1, func(int) float64 { return 1 }
	case "linear":
		kept = func(int) float64 { return 0 }
	case "llama3":
		if r.LowFreqFactor <= 0 || r.HighFreqFactor < r.LowFreqFactor {
			return invalid(f, "a llama3 rope needs a positive low_freq_factor, and a high_freq_factor no lower")
		}
		kept = func(pair int) float64 {
			return ramp(r.OriginalContext*rope.Frequencies[pair]/(2*math.Pi), r.LowFreqFactor, r.HighFreqFactor)
		}
	case "yarn":
		r.Factor = cmp.Or(r.Factor, float64(c.Context)/r.OriginalContext)
		rope.Scale, kept = yarnScale(r), yarnKept(r, m.HeadSize)
		// Qwen's instructions add YaRN and leave max_position_embeddings as it was.
		m.TrainedContext = max(m.TrainedContext, int(min(r.Factor*r.OriginalContext, maxContext)))
	default:
		return unsupported(f, "the rope type %q is not supported; default, linear, llama3 and yarn are", r.Type)
	}
	if r.Factor <= 0 {
		return invalid(f, "a %s rope needs a positive factor", r.Type)
	}
	sum := math.Abs(rope.Scale)
	for i := range rope.Frequencies {
		share := kept(i)
		rope.Frequencies[i] *= share + (1-share)/r.Factor
		sum += rope.Frequencies[i]
	}
	if !(sum < math.MaxFloat32) { // A NaN fails too.
		return invalid(f, "the %s rope's parameters are out of range", r.Type)
	}
	m.Ropes = append(m.Ropes, rope)
	return nil
}

// yarnKept keeps the pairs that turn beta_fast times in the original context, and slows those that turn beta_slow.
func yarnKept(r hf.Rope, headSize int) func(pair int) float64 {
	pairThatTurns := func(times float64) float64 {
		return float64(headSize) * math.Log(r.OriginalContext/(2*math.Pi*times)) / (2 * math.Log(r.Theta))
	}
	low, high := pairThatTurns(cmp.Or(r.BetaFast, 32)), pairThatTurns(cmp.Or(r.BetaSlow, 1))
	if r.Truncate {
		low, high = math.Floor(low), math.Ceil(high)
	}
	low, high = max(low, 0), min(high, float64(headSize-1))
	return func(pair int) float64 { return 1 - ramp(float64(pair), low, high) }
}

func yarnScale(r hf.Rope) float64 {
	scale := func(weight float64) float64 { return 1 + 0.1*weight*math.Log(max(r.Factor, 1)) }
	switch {
	case r.AttentionFactor != 0:
		return r.AttentionFactor
	case r.MScale != 0 && r.MScaleAllDim != 0:
		return scale(r.MScale) / scale(r.MScaleAllDim)
	}
	return scale(1)
}

// ramp rises from 0 at low to 1 at high.
func ramp(x, low, high float64) float64 { return min(max((x-low)/cmp.Or(high-low, 0.001), 0), 1) }
