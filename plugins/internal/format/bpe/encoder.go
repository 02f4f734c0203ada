// Package bpe encodes text as Hugging Face's tokenizers do, for a BPE vocabulary.
//
// Ollama's tokenizer splits and merges the text. It ignores the settings that it does not know, so it
// never sees tokenizer.json itself, only a description that was checked here.
package bpe

import (
	"encoding/json"
	"fmt"
	"strings"

	ollama "github.com/ollama/ollama/mlxrunner/tokenizer"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// Encoder returns a text's tokens, none of them special. first says that no token is spelled before the text.
// It is safe for concurrent use.
type Encoder func(text string, first bool) []int32

// Encoder makes the pipeline's encoder for a vocabulary.
func (p *Pipeline) Encoder(v *hf.Vocabulary) (Encoder, error) {
	merge, err := p.library(v)
	if err != nil {
		return nil, err
	}
	raw, normalized := map[int]hf.Token{}, map[int]hf.Token{}
	for id, t := range v.Tokens {
		switch {
		case !t.Added || t.Special:
		case t.SingleWord:
			return nil, fmt.Errorf("unsupported single_word on %q, which is not a special token", t.Text)
		case t.Normalized:
			t.Text = p.normalize(t.Text)
			normalized[id] = t
		default:
			raw[id] = t
		}
	}
	afterNormalizer := AroundAdded(normalized, func(text string, first bool) []int32 {
		marked := strings.HasPrefix(text, " ") || strings.HasPrefix(text, SpaceMark)
		if !marked && (p.prependScheme == "always" || p.prependScheme == "first" && first) {
			text = SpaceMark + text
		}
		return merge.Encode(text, false)
	})
	return AroundAdded(raw, func(text string, first bool) []int32 { return afterNormalizer(p.normalize(text), first) }), nil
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
		file["decoder"] = object{"type": "Sequence", "decoders": []object{{"type": "Replace", "pattern": object{"String": SpaceMark}}}}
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
		text = SpaceMark + text
	}
	return strings.ReplaceAll(text, " ", SpaceMark)
}
