package model

import (
	"cmp"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// Rope is a rotary position embedding (RoPE). It rotates elements i and i + len(Frequencies) of a head by the position
// times Frequencies[i]. The rest of the head stays as it is.
type Rope struct {
	Frequencies []float64
	// Scale multiplies the cosines and sines.
	Scale float64
	// Config holds the parameters that the fields above were computed from. Its OriginalContext is set.
	Config hf.Rope
}

// QueryScale is what a query at that position is multiplied by, which is 1 in most families.
func (r *Rope) QueryScale(position int) float32 {
	return float32(1 + r.Config.QueryGrowth*math.Log1p(math.Floor(float64(position)/r.Config.OriginalContext)))
}

// SetContext sets how long a sequence may get. LongRoPE has one set of frequencies for its original context, and
// another for a longer one. Cached keys cannot switch between them so, as in llama.cpp, the limit decides for all
// positions.
func (m *Model) SetContext(tokens int) {
	for _, r := range m.Ropes {
		if r.Config.Type != "longrope" {
			continue
		}
		divisors := r.Config.ShortFactor
		if float64(tokens) > r.Config.OriginalContext {
			divisors = r.Config.LongFactor
		}
		for i, frequency := range frequencies(r.Config.Theta, 2*len(divisors)) {
			r.Frequencies[i] = frequency / divisors[i]
		}
	}
}

func frequencies(theta float64, size int) []float64 {
	all := make([]float64, size/2)
	for i := range all {
		all[i] = math.Pow(theta, -2*float64(i)/float64(size))
	}
	return all
}

// addRope appends a RoPE for heads of that size to the model's.
func (c *config) addRope(m *Model, r hf.Rope, headSize int) error {
	s := c.source
	r.OriginalContext, r.PartialFactor = cmp.Or(r.OriginalContext, float64(c.Context)), cmp.Or(r.PartialFactor, 1)
	size := int(float64(headSize) * r.PartialFactor)
	switch {
	case r.Theta <= 1:
		return s.invalid("rope_theta is %g, and must be above 1", r.Theta)
	case r.OriginalContext < 1 || r.OriginalContext > maxContext:
		return s.invalid("original_max_position_embeddings is %g, and must be from 1 to %d", r.OriginalContext, maxContext)
	case r.PartialFactor > 1 || size < 2 || size%2 != 0:
		return s.invalid("partial_rotary_factor is %g, which is not whole pairs of a head of %d", r.PartialFactor, headSize)
	}
	rope := Rope{Frequencies: frequencies(r.Theta, size), Scale: 1}

	// Every kind of scaling divides a pair's frequency by the factor, except for a share of it that is kept unscaled.
	var kept func(pair int) float64
	switch r.Type {
	case "default":
		r.Factor, kept = 1, func(int) float64 { return 1 }
	case "linear":
		kept = func(int) float64 { return 0 }
	case "llama3":
		if r.LowFreqFactor <= 0 || r.HighFreqFactor < r.LowFreqFactor {
			return s.invalid("a llama3 rope needs a positive low_freq_factor, and a high_freq_factor no lower")
		}
		kept = func(pair int) float64 {
			return ramp(r.OriginalContext*rope.Frequencies[pair]/(2*math.Pi), r.LowFreqFactor, r.HighFreqFactor)
		}
	case "yarn":
		r.Factor = cmp.Or(r.Factor, float64(c.Context)/r.OriginalContext)
		rope.Scale, kept = yarnScale(r), yarnKept(r, size)
		// Qwen's instructions add YaRN and leave max_position_embeddings as it was.
		m.TrainedContext = max(m.TrainedContext, int(min(r.Factor*r.OriginalContext, maxContext)))
	case "proportional":
		// The pairs span the whole head, and only the first of them rotate.
		rope.Frequencies = frequencies(r.Theta, headSize)
		clear(rope.Frequencies[size/2:])
		r.Factor, kept = cmp.Or(r.Factor, 1), func(int) float64 { return 0 }
	case "longrope":
		for _, divisors := range [][]float64{r.ShortFactor, r.LongFactor} {
			if len(divisors) != size/2 || slices.Min(divisors) < 1e-6 || slices.Max(divisors) > 1e6 {
				return s.invalid("a longrope needs a short_factor and a long_factor of %d positive numbers", size/2)
			}
		}
		r.Factor = cmp.Or(r.Factor, float64(c.Context)/r.OriginalContext)
		rope.Scale = cmp.Or(r.AttentionFactor, math.Sqrt(1+math.Log(max(r.Factor, 1))/math.Log(r.OriginalContext)))
		kept = func(int) float64 { return 1 }
	default:
		return s.unsupported("the rope type %q is not supported; default, linear, llama3, yarn, proportional and longrope are", r.Type)
	}
	if r.Factor <= 0 {
		return s.invalid("a %s rope needs a positive factor", r.Type)
	}
	sum := math.Abs(rope.Scale) + math.Abs(r.QueryGrowth)
	for i := range rope.Frequencies {
		share := kept(i)
		rope.Frequencies[i] *= share + (1-share)/r.Factor
		sum += rope.Frequencies[i]
	}
	if !(sum < math.MaxFloat32) { // A NaN fails too.
		return s.invalid("the %s rope's parameters are out of range", r.Type)
	}
	rope.Config = r
	m.Ropes = append(m.Ropes, rope)
	m.SetContext(m.TrainedContext)
	return nil
}

// yarnKept returns each pair's unscaled share: all of it for pairs that rotate at least beta_fast times in the original
// context, and none for those that rotate at most beta_slow times.
func yarnKept(r hf.Rope, headSize int) func(pair int) float64 {
	pairForRotations := func(times float64) float64 {
		return float64(headSize) * math.Log(r.OriginalContext/(2*math.Pi*times)) / (2 * math.Log(r.Theta))
	}
	low, high := pairForRotations(cmp.Or(r.BetaFast, 32)), pairForRotations(cmp.Or(r.BetaSlow, 1))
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
