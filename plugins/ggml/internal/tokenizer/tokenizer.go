// Package tokenizer corrects libllama's byte-level BPE where it gives other tokens than a model was trained on.
//
// libllama cuts Tekken's words at combining marks, and finds the longest added tokens first, not the leftmost.
// GGUF has keys for only three end tokens, and none for tokens that swallow white space.
package tokenizer

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/gguf"

	"github.com/tacho/tacho/plugins/internal/format/bpe"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/vocab"
)

// GGUF's token types.
const (
	Normal      = 1
	Control     = 3
	UserDefined = 4
	Unused      = 5
)

// TekkenPattern is how Mistral's Tekken splits a text.
const TekkenPattern = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|` +
	`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|` +
	`\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`

// ExtraKey holds [Extra] as JSON, in a converted file. Other programs ignore it.
const ExtraKey = "tokenizer.tacho.extra"

// Extra lists the ids of tokens with a property that GGUF has no key for.
type Extra struct {
	End    []int `json:"end,omitempty"`
	LStrip []int `json:"lstrip,omitempty"`
	RStrip []int `json:"rstrip,omitempty"`
	// Normalized added tokens are looked for after the others.
	Normalized []int `json:"normalized,omitempty"`
}

// Corrections is what a file's header says about its tokenizer. A nil one corrects nothing.
type Corrections struct {
	extra Extra
	texts []string
	types []int32
	// merges is set only for Tekken.
	merges []string
}

// Read takes a GGUF file's keys.
func Read(keys map[string]gguf.Value) (*Corrections, error) {
	c := &Corrections{}
	c.texts, _ = keys["tokenizer.ggml.tokens"].Any().([]string)
	c.types, _ = keys["tokenizer.ggml.token_type"].Any().([]int32)
	if keys["tokenizer.ggml.model"].String() != "gpt2" || len(c.types) != len(c.texts) {
		return nil, nil
	}
	if keys["tokenizer.ggml.pre"].String() == "tekken" {
		c.merges, _ = keys["tokenizer.ggml.merges"].Any().([]string)
	}
	if text := keys[ExtraKey].String(); text != "" {
		if err := json.Unmarshal([]byte(text), &c.extra); err != nil {
			return nil, fmt.Errorf("%s: %w", ExtraKey, err)
		}
	}
	for _, id := range slices.Concat(c.extra.End, c.extra.LStrip, c.extra.RStrip) {
		if id < 0 || id >= len(c.texts) {
			return nil, fmt.Errorf("%s names token %d, in a vocabulary of %d", ExtraKey, id, len(c.texts))
		}
	}
	return c, nil
}

// Apply corrects the tokens that libllama read from the file, and returns the encoder to use in place of libllama's.
func (c *Corrections) Apply(tokens []vocab.Token, library func(string) []int32) func(string) []int32 {
	// Another count means that the file has changed since its header was read, which fails the load.
	if c == nil || len(tokens) != len(c.texts) {
		return library
	}
	for _, id := range c.extra.End {
		tokens[id].End = true
	}
	for _, id := range c.extra.LStrip {
		tokens[id].TrimLeft = true
	}
	for _, id := range c.extra.RStrip {
		tokens[id].TrimRight = true
	}
	encode := bpe.Encoder(func(text string, _ bool) []int32 { return library(text) })
	if c.merges != nil {
		encode = c.tekken(tokens)
	}
	raw, normalized := map[int]hf.Token{}, map[int]hf.Token{}
	for id, t := range tokens {
		if c.types[id] == UserDefined && !t.Control {
			raw[id] = hf.Token{Text: c.texts[id], Matching: hf.Matching{LStrip: t.TrimLeft, RStrip: t.TrimRight}}
		}
	}
	for _, id := range c.extra.Normalized {
		normalized[id] = raw[id]
		delete(raw, id)
	}
	encode = bpe.AroundAdded(raw, bpe.AroundAdded(normalized, encode))
	return func(text string) []int32 { return encode(text, false) }
}

// tekken cannot fail, as only a pipeline or an added token is ever refused.
func (c *Corrections) tekken(tokens []vocab.Token) bpe.Encoder {
	split := &hf.Step{Type: "Split", Behavior: "Isolated"}
	split.Pattern.Regex = TekkenPattern
	t := &hf.Tokenizer{PreTokenizer: &hf.Step{Type: "Sequence", PreTokenizers: []*hf.Step{split, {Type: "ByteLevel", UseRegex: new(false)}}}}
	t.Model.Type, t.Model.IgnoreMerges = "BPE", true
	pipeline, err := bpe.ReadPipeline(t)
	if err != nil {
		panic(err)
	}
	v := &hf.Vocabulary{Tokens: make([]hf.Token, len(tokens)), Merges: c.merges}
	for id, text := range c.texts {
		if c.types[id] == Normal || c.types[id] == UserDefined && !tokens[id].Control {
			v.Tokens[id].Text = text
		}
	}
	encode, err := pipeline.Encoder(v)
	if err != nil {
		panic(err)
	}
	return encode
}
