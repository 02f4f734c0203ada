// Package ollamabpe uses Ollama's tokenizer for two steps of BPE: splitting a text and merging its pieces.
//
// It is a workaround. As of Ollama 0.40.4, that tokenizer can be built only from the bytes of a tokenizer.json, and a
// model's own file would give wrong tokens, because the library:
//
//   - matches special tokens in any text, so a client could write a control token;
//   - ignores lstrip and rstrip, and every normalizer but a lone NFC or Replace;
//   - has no Digits pre-tokenizer;
//   - cannot be told whether a text starts the prompt, which decides Metaspace's leading space.
//
// So package bpe matches added tokens and normalizes, and [New] writes a reduced tokenizer.json for the rest. This
// package can go once the library takes a vocabulary, merges and a pre-tokenizer as Go values.
package ollamabpe

import (
	"encoding/json"
	"errors"

	ollama "github.com/ollama/ollama/mlxrunner/tokenizer"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// Config says how a normalized text is split and merged.
type Config struct {
	// ByteLevel is false for a SentencePiece vocabulary.
	ByteLevel bool
	// PreTokenizer has Split, Digits and ByteLevel steps if ByteLevel is set, and otherwise at most one Metaspace.
	PreTokenizer []*hf.Step
	IgnoreMerges bool
}

type object = map[string]any

// New returns a function that encodes a normalized text, and is safe for concurrent use. It never gives a special token.
// Whether New fails depends only on the config, so an empty vocabulary serves to check one.
func New(c Config, v *hf.Vocabulary) (encode func(text string) []int32, _ error) {
	// Special tokens are left out, so that neither their spelling nor a merge can produce one.
	ids := make(map[string]int, len(v.Tokens))
	for id, t := range v.Tokens {
		if t.Text != "" && !t.Special {
			ids[t.Text] = id
		}
	}
	var steps []object
	for _, s := range c.PreTokenizer {
		if s.Type == "Split" && s.Behavior == "Contiguous" { // The library would take quadratic time.
			return nil, errors.New("unsupported Split behavior Contiguous")
		}
		steps = append(steps, translate(s))
	}
	file := object{"model": object{"type": "BPE", "ignore_merges": c.IgnoreMerges, "vocab": ids, "merges": v.Merges}}
	if c.ByteLevel {
		file["pre_tokenizer"] = object{"type": "Sequence", "pretokenizers": steps}
	} else {
		// The library recognises SentencePiece by this decoder, and Metaspace only outside a Sequence.
		file["decoder"] = object{"type": "Sequence", "decoders": []object{{"type": "Replace", "pattern": object{"String": hf.SpaceMark}}}}
		if len(steps) > 0 {
			file["pre_tokenizer"] = steps[0]
		}
	}
	data, err := json.Marshal(file)
	if err != nil {
		return nil, err
	}
	library, err := ollama.LoadFromBytes(data)
	if err != nil {
		return nil, err
	}
	return func(text string) []int32 { return library.Encode(text, false) }, nil
}

// translate writes a pre-tokenizer's step in a form that the library supports.
func translate(s *hf.Step) object {
	switch s.Type {
	case "Metaspace": // The caller adds any leading space.
		return object{"type": s.Type, "replacement": s.Replacement, "prepend_scheme": "never", "split": s.Split == nil || *s.Split}
	case "ByteLevel":
		return object{"type": s.Type, "use_regex": s.UseRegex, "add_prefix_space": s.AddPrefixSpace}
	case "Digits":
		pattern := `\p{N}+`
		if s.IndividualDigits {
			pattern = `\p{N}`
		}
		return object{"type": "Split", "pattern": object{"Regex": pattern}, "behavior": "Isolated"}
	}
	pattern := object{"Regex": s.Pattern.Regex}
	if s.Pattern.String != "" {
		pattern = object{"String": s.Pattern.String}
	}
	return object{"type": s.Type, "pattern": pattern, "behavior": s.Behavior, "invert": s.Invert}
}
