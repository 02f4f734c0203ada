package tokenizer

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	bpe "github.com/ollama/ollama/mlxrunner/tokenizer"

	"github.com/tacho/tacho/plugins/internal/hf"
)

// newEncoder returns a function that encodes text. The library is not told of special tokens,
// so neither their spelling nor a merge can yield one.
func newEncoder(p *pipeline, v *hf.Vocabulary) (func(string) []int32, error) {
	ids := make(map[string]int, len(v.Tokens))
	var added []object
	var literals []string                          // added tokens that are matched before the normalizer runs
	for id, t := range slices.Backward(v.Tokens) { // the library copies its table for each id past the end
		if t.Text == "" || t.Special {
			continue
		}
		ids[t.Text] = id
		if !t.Added {
			continue
		}
		if t.SingleWord || t.LStrip || t.RStrip {
			return nil, fmt.Errorf("unsupported single_word, lstrip or rstrip on %q, which is not a special token", t.Text)
		}
		if !t.Normalized {
			literals = append(literals, regexp.QuoteMeta(t.Text))
		} else if p.prepend { // its spelling goes through the normalizer too
			t.Text = " " + t.Text
		}
		added = append(added, object{"id": id, "content": t.Text, "normalized": t.Normalized})
	}

	file := object{
		"model":         object{"type": "BPE", "ignore_merges": p.ignoreMerges, "vocab": ids, "merges": v.Merges},
		"added_tokens":  added,
		"normalizer":    p.normalizer,
		"pre_tokenizer": p.preTokenizer,
	}
	if !p.byteLevel { // the library knows SentencePiece by its decoder
		file["decoder"] = object{"type": "Sequence", "decoders": []object{{"type": "Replace", "pattern": object{"String": spaceMark}}}}
	}
	data, err := json.Marshal(file)
	if err != nil {
		return nil, err
	}
	library, err := bpe.LoadFromBytes(data)
	if err != nil {
		return nil, err
	}
	encode := func(text string) []int32 { return library.Encode(text, false) }
	if p.prepend {
		return prepending(encode, literals)
	}
	return encode, nil
}

// prepending puts a space before each stretch of text between the tokens, given as regular expressions.
func prepending(encode func(string) []int32, tokens []string) (func(string) []int32, error) {
	stretch := func(text string) []int32 {
		if text == "" {
			return nil
		}
		return encode(" " + text)
	}
	if len(tokens) == 0 {
		return stretch, nil
	}
	token, err := regexp.Compile(strings.Join(tokens, "|"))
	if err != nil {
		return nil, err
	}
	token.Longest()
	return func(text string) (ids []int32) {
		start := 0
		for _, at := range token.FindAllStringIndex(text, -1) {
			ids = append(ids, stretch(text[start:at[0]])...)
			ids = append(ids, encode(text[at[0]:at[1]])...)
			start = at[1]
		}
		return append(ids, stretch(text[start:])...)
	}, nil
}
