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
	// usual are the names that its checkpoints are expected to use. Only a multimodal class has others than alone.
	usual prefixes
}

var families = []family{
	{"LlamaForCausalLM", "llama", llama, alone},
	{"MistralForCausalLM", "mistral", mistral, alone},
	{"Ministral3ForCausalLM", "ministral3", ministral3, alone},
	{"Mistral3ForConditionalGeneration", "mistral3", mistral3, wrapped},
	{"Qwen2ForCausalLM", "qwen2", qwen2, alone},
	{"Qwen3ForCausalLM", "qwen3", qwen3, alone},
	{"Qwen3MoeForCausalLM", "qwen3_moe", qwen3MoE, alone},
	{"Qwen3_5ForCausalLM", "qwen3_5_text", qwen35, alone},
	{"Qwen3_5ForConditionalGeneration", "qwen3_5", qwen35, nested},
	{"Qwen3_5MoeForCausalLM", "qwen3_5_moe_text", qwen35MoE, alone},
	{"Qwen3_5MoeForConditionalGeneration", "qwen3_5_moe", qwen35MoE, nested},
	{"Gemma3ForCausalLM", "gemma3_text", gemma3, alone},
	{"Gemma3ForConditionalGeneration", "gemma3", gemma3, wrapped},
	{"Gemma4ForCausalLM", "gemma4_text", gemma4, alone},
	{"Gemma4ForConditionalGeneration", "gemma4", gemma4, nested},
	{"Gemma4UnifiedForCausalLM", "gemma4_unified_text", gemma4Unified, alone},
	{"Gemma4UnifiedForConditionalGeneration", "gemma4_unified", gemma4Unified, nested},
	{"GptOssForCausalLM", "gpt_oss", gptOSS, alone},
	{"Glm4MoeForCausalLM", "glm4_moe", glm4MoE, alone},
	{"Phi3ForCausalLM", "phi3", phi3, alone},
	{"SmolLM3ForCausalLM", "smollm3", smolLM3, alone},
	{"GraniteForCausalLM", "granite", granite, alone},
	{"GraniteMoeForCausalLM", "granitemoe", graniteMoE, alone},
	{"GraniteMoeHybridForCausalLM", "granitemoehybrid", graniteHybrid, alone},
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
	// Folder has the language model's part of config.json.
	*hf.Folder
	prefixes
	// wholeTied is the tie_word_embeddings of the whole file, if it has one.
	wholeTied *bool
	// tensors is nil until the weights are there.
	tensors map[string]hf.Tensor
}

// Describe reads a folder's config.json. Every error is an [*sdk.Error] that begins with that file.
func Describe(f *hf.Folder) (*Model, error) { return describe(f, nil) }

// describe takes the tensors once the weights are there.
func describe(f *hf.Folder, tensors map[string]hf.Tensor) (*Model, error) {
	s := &source{Folder: f, tensors: tensors}
	i := slices.IndexFunc(families, func(x family) bool { return f.Architecture == x.class || f.Architecture == x.modelType })
	if i < 0 {
		return nil, s.unsupported("the family %s is not supported", f.Architecture)
	}
	family := families[i]
	s.prefixes = findPrefixes(tensors, family.usual)
	if err := s.findText(family.usual != alone); err != nil {
		return nil, err
	}
	m, err := family.describe(s)
	if err != nil {
		return nil, err
	}
	if q := f.Quantization; q != "" && q != EXL3 && (q != MXFP4 || m.Family != "gpt_oss") {
		return nil, RefuseQuantization(s.Path(hf.ConfigFile), q)
	}
	m.Tied = m.Tied || s.wholeTied != nil && *s.wholeTied
	for _, name := range []string{"visual.", "vision_", "audio_", "embed_vision.", "embed_audio.", "multi_modal_projector."} {
		m.ignored = append(m.ignored, name, "model."+name)
	}
	return m, nil
}

// RefuseQuantization is the error for a method that no engine reads.
func RefuseQuantization(path, method string) error {
	return hf.Unsupported(path, "quantized with %s; only BF16, F16, F32, EXL3 and gpt-oss's MXFP4 weights are read", method)
}

// findText narrows config.json to the language model's keys. Those who take a vision tower away may rename the class
// and keep text_config, or do the reverse.
func (s *source) findText(multimodal bool) error {
	var whole struct {
		Tied   *bool `json:"tie_word_embeddings"`
		Layers *int  `json:"num_hidden_layers"`
	}
	err := s.DecodeConfig(&whole)
	if s.wholeTied = whole.Tied; err == nil && (multimodal || whole.Layers == nil) {
		s.Folder, err = s.TextPart()
	}
	return err
}

// findPrefixes returns those that the weights use, as they vary with the program that saved them.
func findPrefixes(tensors map[string]hf.Tensor, usual prefixes) prefixes {
	has := func(name string) bool {
		_, ok := tensors[name]
		return ok
	}
	found := usual
	for _, p := range []prefixes{usual, alone, wrapped, nested} {
		if has(p.body + "norm.weight") {
			found = p
			break
		}
	}
	// A head that went unseen would be taken for a tied one.
	for _, head := range []string{alone.head, wrapped.head} {
		if has(head+"lm_head.weight") || has(head+"lm_head.trellis") {
			found.head = head
		}
	}
	return found
}

// Ignores reports whether a checkpoint may hold that tensor though the model does not need it: a vision tower or an MTP head, say.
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
