package arch

import (
	"strings"

	"github.com/tacho/tacho/plugins/internal/hf"
)

// A family is known by its transformers class, or by its model_type in a config.json that names no class.
type family struct {
	class, modelType string
	describe         func(*hf.Folder) (*Model, error)
}

var families = []family{
	{"LlamaForCausalLM", "llama", llama},
	{"MistralForCausalLM", "mistral", mistral},
	{"Qwen2ForCausalLM", "qwen2", qwen2},
	{"Qwen3ForCausalLM", "qwen3", qwen3},
	{"Qwen3MoeForCausalLM", "qwen3_moe", qwen3MoE},
	{"Gemma3ForCausalLM", "gemma3_text", gemma3},
	{"Gemma3ForConditionalGeneration", "gemma3", gemma3Multimodal},
}

// Describe reads a folder's config.json. Every error is an [*sdk.Error] that begins with that file.
func Describe(f *hf.Folder) (*Model, error) {
	var classes []string
	for _, x := range families {
		if f.Architecture == x.class || f.Architecture == x.modelType {
			return x.describe(f)
		}
		classes = append(classes, x.class)
	}
	return nil, unsupported(f, "the family %s is not supported; the exl engine runs %s",
		f.Architecture, strings.Join(classes, ", "))
}

func invalid(f *hf.Folder, format string, args ...any) error {
	return hf.Invalid(f.Path(hf.ConfigFile), format, args...)
}

func unsupported(f *hf.Folder, format string, args ...any) error {
	return hf.Unsupported(f.Path(hf.ConfigFile), format, args...)
}
