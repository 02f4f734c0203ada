package convert

import (
	"cmp"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/model"
)

const (
	originalContextKey = "rope.scaling.original_context_length"
	attentionFactorKey = "rope.scaling.attn_factor"
	// unrotated is a divisor large enough to turn RoPE off for a pair.
	unrotated = 1e30
)

// roundedYaRN is a warning and not a refusal, since every GGUF file of gpt-oss has this difference. In llama.cpp 1.0.0,
// ggml can skip the rounding and the converter writes rope.scaling.yarn_truncate, but libllama does not read that key.
// Once it does, write the key and drop this.
const roundedYaRN = "llama.cpp rounds the ends of YaRN's ramp, which this model's config.json asks not to (truncate); the exl engine follows it"

// addRopes writes the RoPE settings, as GGUF keys where libllama has them, and otherwise as a table of divisors.
func (d *decoder) addRopes() {
	rope := &d.m.Ropes[0]
	r := rope.Config
	d.meta["rope.dimension_count"] = uint32(2 * len(rope.Frequencies))
	d.meta["rope.freq_base"] = float32(r.Theta)
	if len(d.m.Ropes) > 1 {
		local := d.m.Ropes[1].Config
		d.meta["rope.freq_base_swa"] = float32(local.Theta)
		// libllama never scales Gemma's local rope, but would give it the global one's amplitude.
		d.refuseIf(local.Type != "default", "a %s rope in its sliding layers", local.Type)
		d.refuseIf(r.Type == "yarn" || r.Type == "longrope", "a %s rope", r.Type)
	}

	switch needsTable := d.name == "gemma4"; {
	case r.Type == "default" && !needsTable:
	case r.Type == "linear" && !needsTable:
		d.meta["rope.scaling.type"], d.meta["rope.scaling.factor"] = r.Type, float32(r.Factor)
	case r.Type == "yarn" && d.knowsYaRN(rope):
		d.addYaRN(rope)
	case r.Type == "longrope":
		d.refuseIf(!d.longRope, "a longrope")
		if d.name != "phi3" { // Phi-3's graph always reads the tables.
			d.meta["rope.scaling.type"] = r.Type
		}
		d.meta[originalContextKey], d.meta[attentionFactorKey] = uint32(r.OriginalContext), float32(rope.Scale)
		d.addDivisors("rope_factors_long", r.LongFactor)
		d.addDivisors("rope_factors_short", r.ShortFactor)
	default:
		d.refuseIf(!d.divisors && r.Type == "yarn", "a yarn rope that sets beta_fast, beta_slow or truncate, or a factor below 1")
		d.refuseIf(!d.divisors, "a %s rope", r.Type)
		d.addTable(rope)
	}
}

func (d *decoder) knowsYaRN(rope *model.Rope) bool {
	r := rope.Config
	known := cmp.Or(r.BetaFast, 32) == 32 && cmp.Or(r.BetaSlow, 1) == 1 && r.Factor >= 1
	if known && !r.Truncate && d.name == "gpt-oss" {
		d.Caveat = roundedYaRN
		return true
	}
	return known && r.Truncate
}

func (d *decoder) addYaRN(rope *model.Rope) {
	r := rope.Config
	d.meta["rope.scaling.type"], d.meta["rope.scaling.factor"] = r.Type, float32(r.Factor)
	d.meta[originalContextKey] = uint32(r.OriginalContext)
	if d.name == "mistral3" && r.AttentionFactor == 0 && r.MScale == 1 && r.MScaleAllDim != 0 {
		d.meta["rope.scaling.yarn_log_multiplier"] = float32(r.MScaleAllDim)
	} else if factor := float32(rope.Scale / (1 + 0.1*math.Log(r.Factor))); factor != 1 { // libllama multiplies by YaRN's usual one anyway
		d.meta[attentionFactorKey] = factor
	}
}

// addTable writes any RoPE variant as a table that divides the standard frequencies.
func (d *decoder) addTable(rope *model.Rope) {
	divisors := make([]float64, len(rope.Frequencies))
	for i, frequency := range rope.Frequencies {
		divisors[i] = min(math.Pow(rope.Config.Theta, -float64(i)/float64(len(divisors)))/frequency, unrotated)
	}
	d.addDivisors("rope_freqs", divisors)
	if rope.Scale != 1 {
		d.meta[attentionFactorKey] = float32(rope.Scale)
	}
}

func (d *decoder) addDivisors(name string, divisors []float64) {
	values := make([]float32, len(divisors))
	for i, x := range divisors {
		values[i] = float32(x)
	}
	d.computed = append(d.computed, gguf.Floats(name+".weight", values, len(values)))
}

// addSections writes Qwen's M-RoPE sections. The pairs cycle through time, height and width. libllama does not rotate a
// pair whose section is already used up, even for text, so such sections are refused.
func (d *decoder) addSections() {
	rope, sections := d.m.Ropes[0], []int{11, 11, 10}
	if rope.Config.Sections != nil {
		sections = rope.Config.Sections
	}
	valid := len(sections) == 3 && slices.Min(sections) > 0 && slices.Max(sections) <= d.attention.HeadSize
	if valid {
		all := sections[0] + sections[1] + sections[2]
		valid = all <= d.attention.HeadSize
		for pair := range min(all, len(rope.Frequencies)) {
			valid = valid && pair/3 < sections[pair%3]
		}
		d.meta["rope.dimension_sections"] = []int32{int32(sections[0]), int32(sections[1]), int32(sections[2]), 0}
	}
	d.refuseIf(!valid, "an mrope_section of %v, in heads of %d", sections, d.attention.HeadSize)
}
