package checkpoint

import (
	"cmp"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/convert"
	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/sdk"
)

func inspectGGUF(path string) (Header, error) {
	f, err := readModel(path)
	if err != nil {
		return Header{}, err
	}
	arch := f.keys["general.architecture"].String()
	kind := cmp.Or(f.keys["general.type"].String(), "model")
	if arch == "clip" { // older projectors do not give their type
		kind = "mmproj"
	}
	tokens, _ := f.keys["tokenizer.ggml.tokens"].Any().([]string)
	h := Header{
		Arch:           arch,
		TrainedContext: f.count(arch + ".context_length"),
		VocabSize:      len(tokens),
		ChatTemplate:   f.keys["tokenizer.chat_template"].String(),
		Infill:         readInfill(f.keys, tokens),
		WeightBytes:    f.dataBytes,
		Sizes:          f.sizes(arch, len(tokens)),
		Tensors:        f.tensorBytes,
		Type:           f.fileType(),
		Parameters:     f.parameters,
		Encoder:        f.encoder(arch),
		Sampling: sdk.Sampling{
			Temperature:   f.float("general.sampling.temp"),
			TopK:          f.integer("general.sampling.top_k"),
			TopP:          f.float("general.sampling.top_p"),
			MinP:          f.float("general.sampling.min_p"),
			RepeatPenalty: f.float("general.sampling.penalty_repeat"),
		},
	}
	// Ministral 3 scales its queries by the same key, which must then stay as it is.
	if _, long := h.Tensors["rope_factors_long.weight"]; long && !f.float(arch+".attention.temperature_scale").IsSet() {
		h.OriginalContext = f.count(arch + ".rope.scaling.original_context_length")
	}
	if h.Tokenizer, err = tokenizer.Read(f.keys); err != nil {
		return Header{}, hf.Invalid(path, "%v", err)
	}

	var lacks string
	switch mark := f.ollamaMark(arch); {
	case kind != "model":
		return Header{}, hf.Unsupported(path, "not a language model, but a GGUF file of type %q", kind)
	case mark != "":
		return Header{}, hf.Unsupported(path, "it was made for Ollama's own engine, and llama.cpp cannot run it: it has %s. "+
			"Use a GGUF file of the model from Hugging Face", mark)
	case !utf8.ValidString(h.ChatTemplate):
		return Header{}, hf.Invalid(path, "its chat template is not UTF-8")
	case 2*h.Encoder.SecondType > h.VocabSize:
		return Header{}, hf.Invalid(path, "%s is %d, in a vocabulary of %d", convert.SecondTypeKey, h.Encoder.SecondType, h.VocabSize)
	case arch == "bert" && h.Encoder.Pooling == llama.PoolingTypeRank && f.lacksTokenTypes(arch):
		// llama.cpp's converter also drops the pooler, so nothing here could make up for it.
		return Header{}, hf.Unsupported(path, "a BERT reranker from another converter gives wrong scores, as it lacks token types; serve the model's safetensors")
	case arch == "":
		lacks = "general.architecture"
	case h.TrainedContext == 0:
		lacks = arch + ".context_length"
	case h.VocabSize == 0:
		lacks = "vocabulary"
	case f.tensors == 0:
		lacks = "tensors"
	default:
		f.readHead(path, &h)
		return h, nil
	}
	return Header{}, hf.Invalid(path, "not a whole language model: it has no %s", lacks)
}

// encoder describes a model that embeds or reranks, and is zero for any other. Such a model names a pooling type, or is
// non-causal and has a classification head, since BERT rerankers often name none. A causal model without a pooling type
// generates text, whatever heads it has.
func (f *ggufFile) encoder(arch string) convert.Encoder {
	causal, stated := f.keys[arch+".attention.causal"].Any().(bool)
	e := convert.Encoder{
		Pooling: llama.PoolingType(f.count(arch + ".pooling_type")), Causal: causal || !stated, SecondType: f.count(arch + "." + convert.SecondTypeKey),
	}
	// libllama writes its "unspecified", −1, as an unsigned number.
	if e.Pooling != llama.PoolingTypeNone && f.keys[arch+".pooling_type"].Uint() != math.MaxUint32 {
		return e
	}
	if e.Pooling = llama.PoolingTypeRank; f.classifies && !e.Causal {
		return e
	}
	return convert.Encoder{}
}

// lacksTokenTypes reports whether the model was trained with several token types, but its file has no [convert.SecondTypeKey].
func (f *ggufFile) lacksTokenTypes(arch string) bool {
	_, stated := f.integer(arch + "." + convert.SecondTypeKey).Get()
	return !stated && f.count("tokenizer.ggml.token_type_count") > 1
}

// float returns the decimal that a float32 stands for: 0.6, not 0.6000000238.
func (f *ggufFile) float(key string) sdk.Opt[float64] {
	v, ok := f.keys[key].FloatOK()
	if !ok {
		return sdk.Opt[float64]{}
	}
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', -1, 32), 64)
	return sdk.Some(v)
}
