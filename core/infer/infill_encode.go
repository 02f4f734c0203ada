package infer

import (
	"bytes"
	"context"
	"regexp"

	"github.com/tacho/tacho/sdk"
)

// sentinel is put before a text to absorb the space that SentencePiece adds at the start. It merges with no other
// character.
const sentinel = "☺"

// codeLlamaMark is what Code Llama's tokenizer merges into a control token, as in a page of HTML.
var codeLlamaMark = regexp.MustCompile(`<(PRE|SUF|MID|EOT)>`)

// encodeApart returns each text's tokens or, with no tokenizer, its runes. Only the first text may get a leading space
// from the tokenizer, as in training: in the others it would spoil the indentation. control is any control token.
func encodeApart(ctx context.Context, tokenizer sdk.Tokenizer, control string, texts []string) ([][]int32, error) {
	all := make([][]int32, len(texts))
	if tokenizer == nil {
		for i, text := range texts {
			all[i] = []rune(text)
		}
		return all, nil
	}
	separator, lead, err := probeTokenizer(ctx, tokenizer, control)
	if err != nil {
		return nil, err
	}
	// All the pieces are tokenized in one call. The separator is given by its id, so that it absorbs no white space.
	var (
		prompt sdk.Prompt
		owners []int
	)
	for i, text := range texts {
		for rest := text; rest != ""; {
			piece := rest
			if lead > 0 {
				if at := codeLlamaMark.FindStringIndex(rest); at != nil {
					piece = rest[:at[0]+1]
				}
			}
			if rest = rest[len(piece):]; lead > 0 && (i > 0 || len(owners) > 0) {
				piece = sentinel + piece
			}
			prompt, owners = append(prompt, sdk.Part{Tokens: []int32{separator}}, sdk.Part{Text: piece}), append(owners, i)
		}
	}
	if len(prompt) == 0 {
		return all, nil
	}
	ids, err := tokenizer.Tokenize(ctx, prompt)
	if err != nil {
		return nil, err
	}
	n, skip := -1, 0
	for _, id := range ids {
		switch {
		case id == separator:
			if n++; n >= len(owners) {
				return nil, sdk.Errorf(sdk.Internal, "the engine made a control token of ordinary text")
			} else if n > 0 || owners[n] > 0 {
				skip = lead
			}
		case skip > 0:
			skip--
		case n >= 0:
			all[owners[n]] = append(all[owners[n]], id)
		}
	}
	return all, nil
}

// probeTokenizer returns a control token's id. If the tokenizer adds a space before a text, lead is the number of the
// sentinel's tokens, and otherwise 0.
func probeTokenizer(ctx context.Context, tokenizer sdk.Tokenizer, control string) (id int32, lead int, _ error) {
	ids, err := tokenizer.Tokenize(ctx, sdk.Prompt{{Control: control}, {Text: sentinel}})
	if err != nil {
		return 0, 0, err
	} else if len(ids) == 0 {
		return 0, 0, sdk.Errorf(sdk.Internal, "the engine made no token of a control token")
	}
	pieces, err := tokenizer.Detokenize(ctx, ids[1:])
	if len(pieces) > 0 && bytes.HasPrefix(pieces[0], []byte(" ")) {
		lead = len(pieces)
	}
	return ids[0], lead, err
}
