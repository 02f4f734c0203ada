// Package bpe encodes text as Hugging Face's tokenizers do, for a BPE vocabulary.
//
// Ollama's tokenizer splits and merges the text. It ignores the settings that it does not know, so it
// never sees tokenizer.json itself, only a description that was checked here.
package bpe

import (
	"encoding/json"
	"strings"

	ollama "github.com/ollama/ollama/mlxrunner/tokenizer"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// Encoder returns a text's tokens, none of them special. first says that no token is spelled before the text.
// It is safe for concurrent use.
type Encoder func(text string, first bool) []int32

// Encoder makes the pipeline's encoder for a vocabulary.
func (p *Pipeline) Encoder(v *hf.Vocabulary) Encoder {
	library, err := p.library(v)
	if err != nil {
		panic(err) // It refuses only pipelines, and ReadPipeline has tried this one.
	}
	return p.EncoderOver(v, func(text string) []int32 { return library.Encode(text, false) })
}

// EncoderOver finds added tokens and normalizes, and leaves it to merge to split the rest and join its pieces.
func (p *Pipeline) EncoderOver(v *hf.Vocabulary, merge func(text string) []int32) Encoder {
	raw, normalized := map[int]hf.Token{}, map[int]hf.Token{}
	for id, t := range v.Tokens {
		switch {
		case !t.Added || t.Special:
		case t.Normalized:
			t.Text = p.normalize(t.Text)
			normalized[id] = t
		default:
			raw[id] = t
		}
	}
	afterNormalizer := AroundAdded(normalized, func(text string, first bool) []int32 {
		marked := strings.HasPrefix(text, " ") || strings.HasPrefix(text, hf.SpaceMark)
		if !marked && (p.prependScheme == "always" || p.prependScheme == "first" && first) {
			text = hf.SpaceMark + text
		}
		return merge(text)
	})
	return AroundAdded(raw, func(text string, first bool) []int32 { return afterNormalizer(p.normalize(text), first) })
}

// library is not told of special tokens, so neither their spelling nor a merge can yield one.
func (p *Pipeline) library(v *hf.Vocabulary) (*ollama.Tokenizer, error) {
	ids := make(map[string]int, len(v.Tokens))
	for id, t := range v.Tokens {
		if t.Text != "" && !t.Special {
			ids[t.Text] = id
		}
	}
	file := object{
		"model":         object{"type": "BPE", "ignore_merges": p.ignoreMerges, "vocab": ids, "merges": v.Merges},
		"pre_tokenizer": p.preTokenizer,
	}
	if !p.ByteLevel { // the library knows SentencePiece by its decoder
		file["decoder"] = object{"type": "Sequence", "decoders": []object{{"type": "Replace", "pattern": object{"String": hf.SpaceMark}}}}
	}
	data, err := json.Marshal(file)
	if err != nil {
		return nil, err
	}
	return ollama.LoadFromBytes(data)
}

func (p *Pipeline) normalize(text string) string {
	switch {
	case p.normalizer == "NFC":
		return nfc(text)
	case p.normalizer == "":
		return text
	case p.prepend:
		text = hf.SpaceMark + text
	}
	return strings.ReplaceAll(text, " ", hf.SpaceMark)
}
