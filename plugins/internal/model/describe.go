package model

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// family is a model family. It is known by its transformers class, or by its model_type in a config.json that names no class.
type family struct {
	class, modelType string
	describe         func(*source) (*Model, error)
	// usual holds the tensor name prefixes that its checkpoints are expected to use. It is textNames except for a
	// multimodal class.
	usual prefixes
}

var families = []family{
	{"LlamaForCausalLM", "llama", llama, textNames},
	{"MistralForCausalLM", "mistral", mistral, textNames},
	{"Ministral3ForCausalLM", "ministral3", ministral3, textNames},
	{"Mistral3ForConditionalGeneration", "mistral3", mistral3, oldMultimodalNames},
	{"Qwen2ForCausalLM", "qwen2", qwen2, textNames},
	{"Qwen3ForCausalLM", "qwen3", qwen3, textNames},
	{"Qwen3MoeForCausalLM", "qwen3_moe", qwen3MoE, textNames},
	{"Qwen3_5ForCausalLM", "qwen3_5_text", qwen35, textNames},
	{"Qwen3_5ForConditionalGeneration", "qwen3_5", qwen35, multimodalNames},
	{"Qwen3_5MoeForCausalLM", "qwen3_5_moe_text", qwen35MoE, textNames},
	{"Qwen3_5MoeForConditionalGeneration", "qwen3_5_moe", qwen35MoE, multimodalNames},
	{"Gemma3ForCausalLM", "gemma3_text", gemma3, textNames},
	{"Gemma3ForConditionalGeneration", "gemma3", gemma3, oldMultimodalNames},
	{"Gemma4ForCausalLM", "gemma4_text", gemma4, textNames},
	{"Gemma4ForConditionalGeneration", "gemma4", gemma4, multimodalNames},
	{"Gemma4UnifiedForCausalLM", "gemma4_unified_text", gemma4Unified, textNames},
	{"Gemma4UnifiedForConditionalGeneration", "gemma4_unified", gemma4Unified, multimodalNames},
	{"GptOssForCausalLM", "gpt_oss", gptOSS, textNames},
	{"Glm4MoeForCausalLM", "glm4_moe", glm4MoE, textNames},
	{"Phi3ForCausalLM", "phi3", phi3, textNames},
	{"SmolLM3ForCausalLM", "smollm3", smolLM3, textNames},
	{"GraniteForCausalLM", "granite", granite, textNames},
	{"GraniteMoeForCausalLM", "granitemoe", graniteMoE, textNames},
	{"GraniteMoeHybridForCausalLM", "granitemoehybrid", graniteHybrid, textNames},
}

// prefixes holds the prefixes of the language model's tensor names.
type prefixes struct{ body, head string }

// The prefixes of a text-only model, and those of a language model inside a multimodal one in older and in newer files.
var (
	textNames          = prefixes{body: "model."}
	oldMultimodalNames = prefixes{body: "language_model.model.", head: "language_model."}
	multimodalNames    = prefixes{body: "model.language_model."}
)

// source is the checkpoint that a family describes.
type source struct {
	// Folder has the language model's part of config.json.
	*hf.Folder
	prefixes
	// wholeTied is the tie_word_embeddings of the whole file, if it has one.
	wholeTied *bool
	// tensors is nil if only config.json has been read.
	tensors map[string]hf.Tensor
}

// Describe reads a folder's config.json. Every error is an [*sdk.Error] that begins with that file.
func Describe(f *hf.Folder) (*Model, error) { return describe(f, nil) }

// describe is Describe with the checkpoint's tensors, which may be nil.
func describe(f *hf.Folder, tensors map[string]hf.Tensor) (*Model, error) {
	s := &source{Folder: f, tensors: tensors}
	i := slices.IndexFunc(families, func(x family) bool { return f.Architecture == x.class || f.Architecture == x.modelType })
	if i < 0 {
		return nil, s.unsupported("the family %s is not supported", f.Architecture)
	}
	family := families[i]
	s.prefixes = findPrefixes(tensors, family.usual)
	if err := s.findText(family.usual != textNames); err != nil {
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

// findText narrows config.json to the language model's keys. A checkpoint whose vision tower was removed may have a
// text-only class and still a text_config, or the reverse.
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

// findPrefixes returns the prefixes that the tensors use, which vary with the program that saved them.
func findPrefixes(tensors map[string]hf.Tensor, usual prefixes) prefixes {
	has := func(name string) bool {
		_, ok := tensors[name]
		return ok
	}
	found := usual
	for _, p := range []prefixes{usual, textNames, oldMultimodalNames, multimodalNames} {
		if has(p.body + "norm.weight") {
			found = p
			break
		}
	}
	// If lm_head were missed, the model would be taken to have tied embeddings.
	for _, head := range []string{textNames.head, oldMultimodalNames.head} {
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
