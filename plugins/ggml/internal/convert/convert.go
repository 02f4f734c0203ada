package convert

import (
	"context"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/sdk"
)

// Version is part of every converted file's cache key. Raise it whenever the output changes.
const Version = 6

// Plan describes a conversion. It is made from config.json alone.
type Plan struct {
	// Arch is the GGUF architecture.
	Arch               string
	Context, VocabSize int
	// Encoder is zero for a model that generates text.
	Encoder Encoder

	// Caveat says how libllama departs from transformers on this model, if it does.
	Caveat string

	folder *hf.Folder
	// model is nil for BERT.
	model *model.Model
	// addTensors rebuilds the mappings from model, and sets the keys that depend on its MTP head.
	addTensors func()
	meta       gguf.Metadata
	mappings   []mapping
	// The mappings from firstMTP on are the MTP head's.
	firstMTP int
	computed []gguf.Tensor
	// unused names tensors that the source may hold, and that play no part.
	unused []string
	// wordPiece is set for that kind of vocabulary, in place of BPE.
	wordPiece *wordPiece
}

// New plans a folder's conversion. It needs neither the tokenizer nor the weights.
func New(f *hf.Folder) (*Plan, error) {
	p, err := plan(f)
	if err != nil {
		return nil, hf.LeaveToOthers(err)
	}
	for _, value := range p.meta {
		if x, ok := value.(float32); ok && math.IsInf(float64(x), 0) {
			return nil, hf.Invalid(f.Path(hf.ConfigFile), "the rope's parameters are out of range")
		}
	}
	return p, nil
}

func plan(f *hf.Folder) (*Plan, error) {
	if f.Architecture == "BertModel" || f.Architecture == "BertForSequenceClassification" {
		if f.Quantization != "" {
			return nil, model.RefuseQuantization(f.Path(hf.ConfigFile), f.Quantization)
		}
		return planBERT(f)
	}
	m, err := model.Describe(f)
	if err != nil {
		return nil, err
	}
	if f.Quantization == model.EXL3 {
		return nil, hf.Unsupported(f.Path(hf.ConfigFile), "the ggml engine cannot run EXL3 weights")
	}
	return planDecoder(f, m)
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

// Metadata returns the architecture's GGUF keys.
func (p *Plan) Metadata() gguf.Metadata {
	meta := gguf.Metadata{}
	for key, value := range p.meta {
		meta[p.Arch+"."+key] = value
	}
	return meta
}

// Tensors lists the output's tensors, without their data. A tied output head is included only after CheckWeights has
// found it stored.
func (p *Plan) Tensors() []gguf.Tensor {
	tensors := slices.Clone(p.computed)
	for _, m := range p.mappings {
		t := gguf.Tensor{Name: m.target, Type: m.typ(), Shape: m.shape}
		if m.tokenTypes != "" {
			t.Shape = []int{2 * m.shape[0], m.shape[1]}
		}
		if !m.optional {
			tensors = append(tensors, t)
		}
	}
	return tensors
}

// CheckTokenizer reports whether libllama can split text as the folder's tokenizer does.
func (p *Plan) CheckTokenizer() (err error) {
	if p.wordPiece != nil {
		_, err = p.vocabMetadata()
	} else {
		_, err = readTokenizer(p.folder)
	}
	return hf.LeaveToOthers(err)
}

// CheckWeights compares the shards' headers with the plan.
func (p *Plan) CheckWeights() error {
	weights, err := p.open()
	if err != nil {
		return err
	}
	return weights.Close()
}

// open opens and checks the weights, and updates the plan to list exactly the tensors that are present.
func (p *Plan) open() (weights *hf.Weights, err error) {
	if p.model == nil {
		weights, err = p.folder.Weights()
	} else if weights, err = p.model.Open(p.folder); err == nil {
		p.addTensors() // Only the weights tell which prefix their names have.
		p.dropMTPIf(func(m mapping) error { return p.matchSources(m, weights) })
	}
	if err != nil {
		return nil, err
	}
	if err := p.match(weights); err != nil {
		weights.Close()
		return nil, err
	}
	for i := range p.mappings {
		_, stored := weights.Tensors[p.mappings[i].sources[0].name]
		p.mappings[i].optional = !stored
	}
	return weights, nil
}

// Write converts the model, holding only a few rows of weights at a time.
func (p *Plan) Write(ctx context.Context, w io.Writer) error {
	meta, err := p.vocabMetadata()
	if err != nil {
		return err
	}
	weights, err := p.open()
	if err != nil {
		return err
	}
	defer weights.Close()
	// Read the MTP head once now. Otherwise a bad value in it would show only after the header had been written.
	p.dropMTPIf(func(m mapping) error {
		if m.optional {
			return nil
		}
		return m.tensor(ctx, weights).Data(io.Discard)
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	maps.Copy(meta, p.generalMetadata())
	maps.Copy(meta, p.Metadata())
	meta["general.name"] = loadableName(meta)

	tensors := slices.Clone(p.computed)
	for _, m := range p.mappings {
		if m.tokenTypes != "" {
			tensors = append(tensors, m.typedTensor(ctx, weights))
		} else if !m.optional {
			tensors = append(tensors, m.tensor(ctx, weights))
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
