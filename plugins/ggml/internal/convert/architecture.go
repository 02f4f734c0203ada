package convert

import "github.com/tacho/tacho/plugins/internal/model"

// architecture describes what libllama's graph of that name hard-codes, whatever a file says.
type architecture struct {
	name       string
	activation model.Activation
	// interleaved says that RoPE rotates neighbouring elements. In transformers it pairs the two halves of a head.
	interleaved bool
	// divisors says that the graph reads a table of divisors for RoPE's frequencies. longRope says that it reads
	// LongRoPE's two tables.
	divisors, longRope bool
	// windowPeriod is the distance between layers of full attention, unless the file lists them. It is 0 without windows.
	windowPeriod int
	// outputBias and mlpBias say that the graph adds those biases. All but Gemma 4 add the biases of queries, keys and values.
	outputBias, mlpBias bool
	// square says that the heads together are as wide as the model.
	square bool

	// postAttention says that the norm before the feed-forward block is named after attention.
	postAttention bool
	// fused puts a layer's queries, keys and values in one tensor, and its gate and up in another.
	// fusedExperts does so for the experts' gates and ups.
	fused, fusedExperts bool

	// adapt adds the keys that only this architecture has, and refuses the settings that only it would compute wrongly.
	adapt func(*decoder)
}

var (
	gelu = model.Activation{Kind: model.GELUTanh}
	// libllama has gpt-oss's two numbers built in.
	clampedSwiGLU = model.Activation{Kind: model.ClampedSwiGLU, Alpha: 1.702, Limit: 7}
)

func likeLlama(name string, adapt func(*decoder)) architecture {
	return architecture{name: name, interleaved: true, divisors: true, longRope: true, outputBias: true, mlpBias: true, adapt: adapt}
}

// architectures is keyed by [model.Model.Family].
var architectures = map[string]architecture{
	"llama":            likeLlama("llama", nil),
	"mistral":          likeLlama("llama", (*decoder).mistral),
	"ministral3":       likeLlama("mistral3", (*decoder).ministral3),
	"granite":          likeLlama("granite", (*decoder).granite),
	"granitemoe":       likeLlama("granitemoe", (*decoder).granite),
	"granitemoehybrid": likeLlama("granite", (*decoder).granite),
	"smollm3":          {name: "smollm3", interleaved: true, adapt: (*decoder).smolLM3},
	"phi3":             {name: "phi3", longRope: true, square: true, fused: true},
	"qwen2":            {name: "qwen2", square: true},
	"qwen3":            {name: "qwen3"},
	"qwen3_moe":        {name: "qwen3moe", adapt: (*decoder).qwen3MoE},
	"qwen3_5_text":     {name: "qwen35", postAttention: true, adapt: (*decoder).qwen35},
	"qwen3_5_moe_text": {name: "qwen35moe", postAttention: true, adapt: (*decoder).qwen35},
	"gemma3_text":      {name: "gemma3", activation: gelu, windowPeriod: 6, adapt: (*decoder).gemma3},
	"gemma4_text":      {name: "gemma4", activation: gelu, windowPeriod: 6, divisors: true, fusedExperts: true, adapt: (*decoder).gemma4},
	"glm4_moe":         {name: "glm4moe", postAttention: true, adapt: (*decoder).glm4MoE},
	"gpt_oss":          {name: "gpt-oss", activation: clampedSwiGLU, windowPeriod: 2, outputBias: true, postAttention: true, adapt: (*decoder).gptOSS},
}

// Interleaves reports whether a GGUF architecture stores queries and keys in the order [Interleaved]. known is false if
// no family converts to it.
func Interleaves(name string) (interleaved, known bool) {
	for _, a := range architectures {
		if a.name == name {
			return a.interleaved, true
		}
	}
	return false, false
}
