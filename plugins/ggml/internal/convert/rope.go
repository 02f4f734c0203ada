package convert

import (
	"cmp"
	"math"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// addRope describes the rotary embedding of heads of that size.
func (p *Plan) addRope(headDim int) error {
	r, err := p.folder.Rope(hf.Rope{})
	if err != nil {
		return err
	}
	path := p.folder.Path(hf.ConfigFile)
	r.OriginalContext = cmp.Or(r.OriginalContext, float64(p.Context))
	switch {
	case r.Theta <= 0:
		return hf.Invalid(path, "rope_theta must be positive")
	case float32(r.Theta) == 0 || max(r.Theta, r.Factor, math.Abs(r.AttentionFactor)) > math.MaxFloat32 || r.OriginalContext > math.MaxInt32:
		return hf.Invalid(path, "the rope's parameters are out of range")
	case cmp.Or(r.PartialFactor, 1) != 1:
		return hf.Unsupported(path, "cannot convert a partial_rotary_factor")
	}
	p.meta["rope.dimension_count"] = uint32(headDim)
	p.meta["rope.freq_base"] = float32(r.Theta)

	switch r.Type {
	case "default":
		return nil
	case "linear":
		p.meta["rope.scaling.type"] = r.Type
		p.meta["rope.scaling.factor"] = float32(r.Factor)
	case "yarn":
		// libllama reads none of these from a llama file.
		if cmp.Or(r.BetaFast, 32) != 32 || cmp.Or(r.BetaSlow, 1) != 1 || r.MScaleAllDim != 0 || !r.Truncate {
			return hf.Unsupported(path,
				"cannot convert yarn rope scaling that sets beta_fast, beta_slow, mscale_all_dim or truncate")
		}
		p.meta["rope.scaling.type"] = r.Type
		p.meta["rope.scaling.factor"] = float32(r.Factor)
		p.meta["rope.scaling.original_context_length"] = uint32(r.OriginalContext)
		if r.AttentionFactor != 0 { // it replaces YaRN's usual factor, by which libllama multiplies anyway
			p.meta["rope.scaling.attn_factor"] = float32(r.AttentionFactor / (1 + 0.1*math.Log(r.Factor)))
		}
	case "llama3":
		if r.LowFreqFactor <= 0 || r.HighFreqFactor < r.LowFreqFactor {
			return hf.Invalid(path, "llama3 rope scaling needs 0 < low_freq_factor ≤ high_freq_factor")
		}
		p.computed = append(p.computed, gguf.Floats("rope_freqs.weight", llama3Divisors(r, headDim), headDim/2))
	default:
		return hf.Unsupported(path, "cannot convert %q rope scaling, only linear, yarn and llama3", r.Type)
	}
	if r.Factor < 1 || r.OriginalContext < 1 {
		return hf.Invalid(path, "%s rope scaling needs a factor and an original context of at least 1", r.Type)
	}
	return nil
}

// llama3Divisors returns what each frequency is divided by. One that turns often within the original
// context is kept, one that turns seldom is slowed by the whole factor, and those between are blended.
func llama3Divisors(r hf.Rope, headDim int) []float32 {
	divisors := make([]float32, headDim/2)
	for i := range divisors {
		turns := r.OriginalContext * math.Pow(r.Theta, -2*float64(i)/float64(headDim)) / (2 * math.Pi)
		var kept float64
		if turns > r.LowFreqFactor {
			kept = min(1, (turns-r.LowFreqFactor)/(r.HighFreqFactor-r.LowFreqFactor))
		}
		divisors[i] = float32(1 / (kept + (1-kept)/r.Factor))
	}
	return divisors
}
