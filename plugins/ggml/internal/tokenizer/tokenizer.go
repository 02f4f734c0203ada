// Package tokenizer corrects libllama's BPE where it gives other tokens than a model was trained on.
//
// libllama cuts the words of Tekken and o200k at combining marks, and finds the longest added tokens first, not the leftmost.
// A file that Tacho converted carries its whole [Original].
package tokenizer

import (
	"fmt"

	"github.com/tacho/tacho/plugins/internal/format/bpe"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/vocab"
)

// GGUF's token types.
const (
	Normal      = 1
	Control     = 3
	UserDefined = 4
	Unused      = 5
	Byte        = 6
)

const (
	lowerWord      = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+`
	upperWord      = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*`
	contraction    = `(?i:'s|'t|'re|'ve|'m|'ll|'d)?`
	signsAndSpaces = ` ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`

	// TekkenPattern is how Mistral's Tekken splits a text.
	TekkenPattern = lowerWord + `|` + upperWord + `|\p{N}|` + signsAndSpaces
	// O200KPattern is that of gpt-oss and Phi-4-mini.
	O200KPattern = lowerWord + contraction + `|` + upperWord + contraction + `|\p{N}{1,3}|` + signsAndSpaces
)

// Inexact maps libllama's pre-tokenizer names to the patterns that it only approximates. It knows the case of ASCII
// letters alone, and no combining marks.
var Inexact = map[string]string{"tekken": TekkenPattern, "gpt-4o": O200KPattern}

// Corrections is what a file's header says about its tokenizer. A nil one corrects nothing.
type Corrections struct {
	original *Original
	pre      string
	texts    []string
	types    []int32
	// merges is set only where libllama cannot do the merging.
	merges []string
}

// Read extracts the corrections from a GGUF file's keys. It returns nil if none can apply.
func Read(keys map[string]gguf.Value) (*Corrections, error) {
	c := &Corrections{}
	c.texts, _ = keys["tokenizer.ggml.tokens"].Any().([]string)
	c.types, _ = keys["tokenizer.ggml.token_type"].Any().([]int32)
	if len(c.types) != len(c.texts) {
		return nil, nil
	}
	c.pre = keys["tokenizer.ggml.pre"].String()
	native := Inexact[c.pre] == ""
	if text := keys[OriginalKey].String(); text != "" {
		var err error
		if c.original, err = readOriginal(text, keys, len(c.texts)); err != nil {
			return nil, fmt.Errorf("%s: %w", OriginalKey, err)
		}
		native = c.original.Native
	} else if keys["tokenizer.ggml.model"].String() != "gpt2" {
		return nil, nil
	}
	if !native {
		c.merges, _ = keys["tokenizer.ggml.merges"].Any().([]string)
	}
	return c, nil
}

// fits is false if the file has changed since its header was read, which fails the load.
func (c *Corrections) fits(size int) bool { return c != nil && size == len(c.texts) }

// Apply returns the encoder to use in place of libllama's, for the tokens that it read from another converter's file.
func (c *Corrections) Apply(tokens []vocab.Token, library func(string) []int32) func(string) []int32 {
	if !c.fits(len(tokens)) {
		return library
	}
	encode := bpe.Encoder(func(text string, _ bool) []int32 { return library(text) })
	if c.merges != nil {
		encode = c.exactEncoder(tokens)
	}
	added := map[int]hf.Token{}
	for id, t := range tokens {
		// libllama makes text of harmony's control tokens.
		if (c.types[id] == UserDefined || c.types[id] == Control) && !t.Control {
			added[id] = hf.Token{Text: c.texts[id], Matching: hf.Matching{LStrip: t.TrimLeft, RStrip: t.TrimRight}}
		}
	}
	encode = bpe.AroundAdded(added, encode)
	return func(text string) []int32 { return encode(text, false) }
}

func (c *Corrections) exactEncoder(tokens []vocab.Token) bpe.Encoder {
	split := &hf.Step{Type: "Split", Behavior: "Isolated"}
	split.Pattern.Regex = Inexact[c.pre]
	t := &hf.Tokenizer{PreTokenizer: &hf.Step{Type: "Sequence", PreTokenizers: []*hf.Step{split, {Type: "ByteLevel", UseRegex: new(false)}}}}
	t.Model.Type, t.Model.IgnoreMerges = "BPE", c.pre == "tekken"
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
	return pipeline.Encoder(v)
}
