// Package convert turns a Hugging Face safetensors folder into an F16 GGUF file, in pure Go.
//
// A family is one file, whose function plans the metadata and tensors from config.json alone, and an
// entry in families. Checking and streaming the weights is the same for all.
package convert

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/sdk"
)

// Version is part of every converted file's cache key. Raise it whenever the output changes.
const Version = 2

// families is keyed by transformers class.
var families = map[string]func(*hf.Folder) (*Plan, error){
	"BertModel":                     planBERT,
	"BertForSequenceClassification": planBERT,
	"GraniteForCausalLM":            planGranite,
	"GraniteMoeHybridForCausalLM":   planGraniteHybrid,
	"SmolLM3ForCausalLM":            planSmolLM3,
	"LlamaForCausalLM":              planLlama,
	"MistralForCausalLM":            planLlama,
}

// Plan is a conversion as config.json describes it.
type Plan struct {
	// Arch is the GGUF architecture.
	Arch               string
	Context, VocabSize int
	// KVBytesPerToken is for 16-bit keys and values.
	KVBytesPerToken int64
	// HeadParameters counts the weights of the output layer, which quantizing treats gently.
	HeadParameters int64
	// Encoder is zero for a model that generates text.
	Encoder Encoder

	folder   *hf.Folder
	meta     gguf.Metadata
	mappings []mapping
	computed []gguf.Tensor
	// unused names tensors that the source may hold, and that play no part.
	unused []string
	// wordPiece is set for that kind of vocabulary, in place of BPE.
	wordPiece *wordPiece
}

// New plans a folder's conversion. It needs neither the tokenizer nor the weights.
func New(f *hf.Folder) (*Plan, error) {
	config := f.Path(hf.ConfigFile)
	if f.Quantization == "EXL3" {
		// Blaming the key "engine" passes on a model that names none.
		return nil, &sdk.Error{
			Kind: sdk.Unsupported, Param: "engine",
			Message: config + `: the ggml engine cannot run EXL3 weights; use engine = "exl", or name no engine`,
		}
	}
	if f.Quantization != "" {
		return nil, hf.Unsupported(config,
			"the weights are already quantized (%s); the ggml engine needs the original ones, or a GGUF file", f.Quantization)
	}
	plan, ok := families[f.Architecture]
	if !ok {
		return nil, hf.Unsupported(config,
			"cannot convert the %s family, only %s; use a GGUF file of this model, or try engine = \"exl\"",
			f.Architecture, strings.Join(slices.Sorted(maps.Keys(families)), ", "))
	}
	return plan(f)
}

// size is a key of config.json, with its bound.
type size struct {
	key        string
	value, max int
}

func checkSizes(path string, sizes []size) error {
	for _, s := range sizes {
		if s.value < 1 || s.value > s.max {
			return hf.Invalid(path, "%s must be from 1 to %d, not %d", s.key, s.max, s.value)
		}
	}
	return nil
}

// Parameters counts the model's weights.
func (p *Plan) Parameters() (n int64) {
	for _, m := range p.mappings {
		if !m.optional {
			n += m.elements()
		}
	}
	return n
}

// CheckTokenizer reports whether libllama can split text as the folder's tokenizer does.
func (p *Plan) CheckTokenizer() error {
	if p.wordPiece != nil {
		_, err := p.vocabMetadata()
		return err
	}
	_, _, err := readTokenizer(p.folder)
	return err
}

// CheckWeights compares the shards' headers with the plan.
func (p *Plan) CheckWeights() error {
	weights, err := p.folder.Weights()
	if err != nil {
		return err
	}
	defer weights.Close()
	return p.match(weights)
}

// Write converts the model, holding only a few rows of weights at a time.
func (p *Plan) Write(ctx context.Context, w io.Writer) error {
	meta, err := p.vocabMetadata()
	if err != nil {
		return err
	}
	maps.Copy(meta, p.generalMetadata())
	for key, value := range p.meta {
		meta[p.Arch+"."+key] = value
	}

	weights, err := p.folder.Weights()
	if err != nil {
		return err
	}
	defer weights.Close()
	if err := p.match(weights); err != nil {
		return err
	}
	tensors := slices.Clone(p.computed)
	for _, m := range p.mappings {
		if source, ok := weights.Tensors[m.source]; ok && m.tokenTypes != "" {
			tensors = append(tensors, m.typedTensor(ctx, source, weights.Tensors[m.tokenTypes]))
		} else if ok {
			tensors = append(tensors, m.tensor(ctx, source))
		}
	}
	return gguf.Write(w, meta, tensors)
}

func (p *Plan) vocabMetadata() (gguf.Metadata, error) {
	if p.wordPiece != nil {
		return p.wordPiece.metadata(p.folder, p.VocabSize, p.Encoder.SecondType > 0)
	}
	return bpeMetadata(p.folder, p.VocabSize)
}

func (p *Plan) generalMetadata() gguf.Metadata {
	meta := gguf.Metadata{
		"general.architecture": p.Arch,
		"general.type":         "model",
		"general.name":         p.folder.Name(),
		"general.file_type":    uint32(gguf.FileTypeF16),
	}
	s := p.folder.Sampling
	for key, value := range map[string]sdk.Opt[float64]{
		"temp": s.Temperature, "top_p": s.TopP, "min_p": s.MinP, "penalty_repeat": s.RepeatPenalty,
	} {
		if v, ok := value.Get(); ok {
			meta["general.sampling."+key] = float32(v)
		}
	}
	if k, ok := s.TopK.Get(); ok {
		meta["general.sampling.top_k"] = int32(k)
	}
	return meta
}
