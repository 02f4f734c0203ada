// Package bpe encodes text with a BPE vocabulary, and gives the same tokens as Hugging Face's tokenizers library.
//
// Start at [ReadPipeline], which checks a tokenizer's settings and refuses any that it cannot reproduce, and
// [Pipeline.Encoder]. This package matches added tokens and normalizes the text. Splitting and merging are done by
// Ollama's tokenizer, behind package ollamabpe.
package bpe

import (
	"strings"

	"github.com/tacho/tacho/plugins/internal/format/bpe/ollamabpe"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// Encoder returns a text's tokens, none of them special. first says that the text starts the prompt. It is safe for
// concurrent use.
type Encoder func(text string, first bool) []int32

// Encoder makes the pipeline's encoder for a vocabulary.
func (p *Pipeline) Encoder(v *hf.Vocabulary) Encoder {
	merge, err := ollamabpe.New(p.merging, v)
	if err != nil {
		panic(err) // ReadPipeline has checked the config.
	}
	return p.EncoderOver(v, merge)
}

// EncoderOver returns an encoder that matches added tokens and normalizes the text, and then calls merge to split and
// merge the rest.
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
