package sched

import (
	"context"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/tacho/tacho/sdk"
)

// Token is one entry of a vocabulary.
type Token struct {
	Spelling string
	Control  bool
	// End marks a token that ends a reply.
	End bool
	// A control token with TrimLeft or TrimRight swallows the white space on that side of it.
	TrimLeft, TrimRight bool
}

// Vocab converts between prompts and token ids. It is safe for concurrent use.
type Vocab struct {
	tokens  []Token
	encode  func(text string) []int32
	control map[string]int32
	ends    []int32
	// ReadImage is set, before any use, if the model takes images. It is called concurrently.
	ReadImage func(file []byte) (Image, error)
}

var _ sdk.Tokenizer = (*Vocab)(nil)

// NewVocab takes the tokens in order of id, and a function that encodes text without control tokens.
func NewVocab(tokens []Token, encode func(text string) []int32) *Vocab {
	v := &Vocab{tokens: tokens, encode: encode, control: map[string]int32{}}
	for id, t := range tokens {
		if t.Control {
			v.control[t.Spelling] = int32(id)
		}
		if t.End {
			v.ends = append(v.ends, int32(id))
		}
	}
	return v
}

// Describe returns the size and the control tokens.
func (v *Vocab) Describe() sdk.Vocab {
	described := sdk.Vocab{Size: len(v.tokens)}
	for _, t := range v.tokens {
		if t.Control && t.Spelling != "" && utf8.ValidString(t.Spelling) {
			described.Control = append(described.Control, t.Spelling)
		}
	}
	return described
}

// Tokenize implements [sdk.Tokenizer]. An image's cells have no ids, and each counts as a 0.
func (v *Vocab) Tokenize(ctx context.Context, prompt sdk.Prompt) ([]int32, error) {
	in, err := v.tokenize(ctx, prompt, math.MaxInt)
	for _, tile := range in.tiles {
		clear(in.tokens[tile.Start:tile.End])
	}
	return in.tokens, err
}

// tokenize reads no more images once it is past the limit.
func (v *Vocab) tokenize(ctx context.Context, prompt sdk.Prompt, limit int) (in input, _ error) {
	for i, part := range prompt {
		if err := ctx.Err(); err != nil {
			return input{}, err
		}
		switch {
		case part.Control != "":
			id, ok := v.control[part.Control]
			if !ok {
				return input{}, sdk.Errorf(sdk.Invalid, "%q is not a control token of this model", part.Control)
			}
			in.tokens = append(in.tokens, id)
		case part.Text != "":
			in.tokens = append(in.tokens, v.encode(v.trimmed(prompt, i))...)
		case part.Image != nil:
			if v.ReadImage == nil {
				return input{}, sdk.Errorf(sdk.Unsupported, "this model takes no images")
			}
			if len(in.tokens) > limit {
				return input{}, stoppedCounting(len(in.tokens), limit)
			}
			image, err := v.ReadImage(part.Image)
			if err != nil {
				return input{}, err
			}
			in.addImage(image)
		default:
			if err := v.check(part.Tokens...); err != nil {
				return input{}, err
			}
			in.tokens = append(in.tokens, part.Tokens...)
		}
	}
	return in, nil
}

// Detokenize implements [sdk.Tokenizer].
func (v *Vocab) Detokenize(_ context.Context, ids []int32) ([][]byte, error) {
	if err := v.check(ids...); err != nil {
		return nil, err
	}
	pieces := make([][]byte, len(ids))
	for i, id := range ids {
		pieces[i] = []byte(v.tokens[id].Spelling)
	}
	return pieces, nil
}

func (v *Vocab) check(ids ...int32) error {
	for _, id := range ids {
		if id < 0 || int(id) >= len(v.tokens) {
			return sdk.Errorf(sdk.Invalid, "token id %d is outside the vocabulary of %d", id, len(v.tokens))
		}
	}
	return nil
}

func (v *Vocab) trimmed(prompt sdk.Prompt, i int) string {
	const space = " \t\n\v\f\r"
	neighbour := func(i int) Token {
		if i < 0 || i >= len(prompt) || prompt[i].Control == "" {
			return Token{}
		}
		return v.tokens[v.control[prompt[i].Control]]
	}
	text := prompt[i].Text
	if neighbour(i - 1).TrimRight {
		text = strings.TrimLeft(text, space)
	}
	if neighbour(i + 1).TrimLeft {
		text = strings.TrimRight(text, space)
	}
	return text
}

// probeBytes is the size of the pieces in which a suspiciously long prompt is counted.
const probeBytes = 16 << 10

// tokenizeWithin refuses a prompt past the limit, and a far longer one before all of it is tokenized.
func (v *Vocab) tokenizeWithin(ctx context.Context, prompt sdk.Prompt, limit int) (input, error) {
	if counted, over := v.farPast(ctx, prompt, limit); over {
		return input{}, stoppedCounting(counted, limit)
	}
	in, err := v.tokenize(ctx, prompt, limit)
	switch n := len(in.tokens); {
	case err != nil:
		return input{}, err
	case n > limit:
		return input{}, sdk.ContextLengthError(n, limit)
	case n == 0:
		return input{}, sdk.Errorf(sdk.Invalid, "the prompt is empty")
	case in.tokens[n-1] == ImageCell:
		return input{}, sdk.Errorf(sdk.Invalid, "the prompt must not end with an image")
	}
	return in, nil
}

func stoppedCounting(counted, limit int) error {
	err := sdk.ContextLengthError(counted, limit)
	err.Message += " Counting stopped there: the whole prompt is longer."
	return err
}

// farPast counts a prompt piece by piece, until it is twice the limit. The cuts change the count by a few
// tokens, so a prompt nearer the limit is left to be counted exactly.
func (v *Vocab) farPast(ctx context.Context, prompt sdk.Prompt, limit int) (counted int, over bool) {
	size := 0
	for _, part := range prompt {
		size += len(part.Text)
	}
	if size <= max(4*probeBytes, 8*limit) {
		return 0, false
	}
	for _, part := range prompt {
		for text := part.Text; text != "" && ctx.Err() == nil; {
			if counted > 2*limit {
				return counted, true
			}
			piece := firstBytes(text, probeBytes)
			counted, text = counted+len(v.encode(piece)), text[len(piece):]
		}
	}
	return counted, false
}

// firstBytes cuts a text after about that many bytes, between characters.
func firstBytes(text string, size int) string {
	for size < len(text) && !utf8.RuneStart(text[size]) {
		size++
	}
	return text[:min(size, len(text))]
}

// CheckDraft says why a model with the other vocabulary cannot draft for one with this. They may differ
// in the padding at their ends, and in the names of control tokens.
func (v *Vocab) CheckDraft(other *Vocab) error {
	const padding = 256
	if difference := len(v.tokens) - len(other.tokens); difference > padding || difference < -padding {
		return sdk.Errorf(sdk.Invalid, "its vocabulary has %d tokens and the model's has %d", len(other.tokens), len(v.tokens))
	}
	for id := range min(len(v.tokens), len(other.tokens)) {
		if a, b := v.tokens[id], other.tokens[id]; a.Spelling != b.Spelling && !a.Control && !b.Control {
			return sdk.Errorf(sdk.Invalid, "its vocabulary differs: token %d is %q there and %q in the model", id, b.Spelling, a.Spelling)
		}
	}
	return nil
}
