package model

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// A family is known by its transformers class, or by its model_type in a config.json that names no class.
type family struct {
	class, modelType string
	describe         func(*source) (*Model, error)
}

var families = []family{
	{"LlamaForCausalLM", "llama", llama},
	{"MistralForCausalLM", "mistral", mistral},
	{"Ministral3ForCausalLM", "ministral3", ministral3},
	{"Mistral3ForConditionalGeneration", "mistral3", mistral3},
	{"Qwen2ForCausalLM", "qwen2", qwen2},
	{"Qwen3ForCausalLM", "qwen3", qwen3},
	{"Qwen3MoeForCausalLM", "qwen3_moe", qwen3MoE},
	{"Qwen3_5ForCausalLM", "qwen3_5_text", qwen35},
	{"Qwen3_5ForConditionalGeneration", "qwen3_5", multimodal(qwen35, nested)},
	{"Qwen3_5MoeForCausalLM", "qwen3_5_moe_text", qwen35MoE},
	{"Qwen3_5MoeForConditionalGeneration", "qwen3_5_moe", multimodal(qwen35MoE, nested)},
	{"Gemma3ForCausalLM", "gemma3_text", gemma3},
	{"Gemma3ForConditionalGeneration", "gemma3", multimodal(gemma3, wrapped)},
	{"Gemma4ForCausalLM", "gemma4_text", gemma4},
	{"Gemma4ForConditionalGeneration", "gemma4", multimodal(gemma4, nested)},
	{"Gemma4UnifiedForConditionalGeneration", "gemma4_unified", multimodal(gemma4Unified, nested)},
	{"GptOssForCausalLM", "gpt_oss", gptOSS},
	{"Glm4MoeForCausalLM", "glm4_moe", glm4MoE},
	{"Phi3ForCausalLM", "phi3", phi3},
	{"SmolLM3ForCausalLM", "smollm3", smolLM3},
	{"GraniteForCausalLM", "granite", granite},
	{"GraniteMoeForCausalLM", "granitemoe", graniteMoE},
	{"GraniteMoeHybridForCausalLM", "granitemoehybrid", graniteHybrid},
}

// prefixes begin the names of the language model's tensors.
type prefixes struct{ body, head string }

// The ways that checkpoints name a language model: alone, and inside a multimodal model as older and newer files do.
var (
	alone   = prefixes{body: "model."}
	wrapped = prefixes{body: "language_model.model.", head: "language_model."}
	nested  = prefixes{body: "model.language_model."}
)

// source is what a family reads.
type source struct {
	*hf.Folder
	prefixes
	// tensors is nil until the weights are there.
	tensors map[string]hf.Tensor
}

// Describe reads a folder's config.json. Every error is an [*sdk.Error] that begins with that file.
func Describe(f *hf.Folder) (*Model, error) { return describe(f, nil) }

func describe(f *hf.Folder, tensors map[string]hf.Tensor) (*Model, error) {
	s := &source{Folder: f, prefixes: alone, tensors: tensors}
	i := slices.IndexFunc(families, func(x family) bool { return f.Architecture == x.class || f.Architecture == x.modelType })
	if i < 0 {
		return nil, s.unsupported("the family %s is not supported", f.Architecture)
	}
	m, err := families[i].describe(s)
	if err != nil {
		return nil, err
	}
	if f.Quantization == MXFP4 && m.Family != "gpt_oss" {
		return nil, s.unsupported("quantized with %s, which is read only for gpt-oss", MXFP4)
	}
	return m, nil
}

// multimodal describes the language model within a checkpoint that also sees or hears.
func multimodal(text func(*source) (*Model, error), usual prefixes) func(*source) (*Model, error) {
	return func(s *source) (*Model, error) {
		var whole struct {
			Tied bool `json:"tie_word_embeddings"`
		}
		if err := s.DecodeConfig(&whole); err != nil {
			return nil, err
		}
		part, err := s.TextPart()
		if err != nil {
			return nil, err
		}
		m, err := text(&source{Folder: part, prefixes: usual, tensors: s.tensors})
		if err != nil {
			return nil, err
		}
		m.Tied = m.Tied || whole.Tied
		for _, name := range []string{"visual.", "vision_", "audio_", "embed_vision.", "embed_audio.", "multi_modal_projector."} {
			m.ignored = append(m.ignored, name, "model."+name)
		}
		return m, nil
	}
}

// findPrefixes takes those that the weights use, as they vary with the program that saved them.
func (s *source) findPrefixes() {
	for _, p := range []prefixes{s.prefixes, alone, wrapped, nested} {
		if _, ok := s.tensors[p.body+"norm.weight"]; ok {
			s.prefixes = p
			return
		}
	}
}

// Ignores reports whether a checkpoint may hold that tensor though it plays no part in text: a vision tower, say.
func (m *Model) Ignores(tensor string) bool {
	// Old checkpoints saved the derived table inv_freq.
	return strings.HasSuffix(tensor, ".rotary_emb.inv_freq") ||
		slices.ContainsFunc(m.ignored, func(prefix string) bool { return strings.HasPrefix(tensor, prefix) })
}

func (s *source) invalid(format string, args ...any) error {
	return hf.Invalid(s.Path(hf.ConfigFile), format, args...)
}

func (s *source) unsupported(format string, args ...any) error {
	return hf.Unsupported(s.Path(hf.ConfigFile), format, args...)
}
