package vocab

import (
	"context"
	"math"
	"unicode/utf8"

	"github.com/tacho/tacho/sdk"
)

// Tokenize implements [sdk.Tokenizer]. An image's cells have no ids, and each counts as a 0.
func (v *Vocab) Tokenize(ctx context.Context, prompt sdk.Prompt) ([]int32, error) {
	in, err := v.tokenize(ctx, prompt, math.MaxInt)
	for _, tile := range in.Tiles {
		clear(in.Tokens[tile.At : tile.At+tile.Cells])
	}
	return in.Tokens, err
}

// tokenize converts a prompt. It fails at the next image once the tokens exceed the limit, without reading that image.
func (v *Vocab) tokenize(ctx context.Context, prompt sdk.Prompt, limit int) (in Input, _ error) {
	for i, part := range prompt {
		if err := ctx.Err(); err != nil {
			return Input{}, err
		}
		switch {
		case part.Control != "":
			id, ok := v.control[part.Control]
			if !ok {
				return Input{}, sdk.Errorf(sdk.Invalid, "%q is not a control token of this model", part.Control)
			}
			in.Tokens = append(in.Tokens, id)
		case part.Text != "":
			in.Tokens = append(in.Tokens, v.encodeText(prompt, i)...)
		case part.Image != nil:
			if v.ReadImage == nil {
				return Input{}, sdk.Errorf(sdk.Unsupported, "this model takes no images")
			}
			if v.OneImage && len(in.Tiles) > 0 {
				return Input{}, sdk.Errorf(sdk.Unsupported, "this model takes only one image in a prompt")
			}
			if len(in.Tokens) > limit {
				return Input{}, stoppedCounting(len(in.Tokens), limit)
			}
			image, err := v.ReadImage(part.Image)
			if err != nil {
				return Input{}, err
			}
			in.addImage(image)
		default:
			if err := v.Check(part.Tokens...); err != nil {
				return Input{}, err
			}
			in.Tokens = append(in.Tokens, part.Tokens...)
		}
	}
	return in, nil
}

// probeBytes is the size of the pieces in which a suspiciously long prompt is counted.
const probeBytes = 16 << 10

// TokenizeWithin refuses a prompt past the limit, and a far longer one before all of it is tokenized.
func (v *Vocab) TokenizeWithin(ctx context.Context, prompt sdk.Prompt, limit int) (Input, error) {
	if counted, over := v.farOverLimit(ctx, prompt, limit); over {
		return Input{}, stoppedCounting(counted, limit)
	}
	in, err := v.tokenize(ctx, prompt, limit)
	switch n := len(in.Tokens); {
	case err != nil:
		return Input{}, err
	case n > limit:
		return Input{}, sdk.ContextLengthError(n, limit)
	case n == 0:
		return Input{}, sdk.Errorf(sdk.Invalid, "the prompt is empty")
	case in.Tokens[n-1] == ImageCell:
		return Input{}, sdk.Errorf(sdk.Invalid, "the prompt must not end with an image")
	}
	return in, nil
}

func stoppedCounting(counted, limit int) error {
	err := sdk.ContextLengthError(counted, limit)
	err.Message += " Counting stopped there: the whole prompt is longer."
	return err
}

// farOverLimit reports whether a prompt has more than twice the limit, by counting it piece by piece. The cuts change
// the count by a few tokens, so a prompt nearer the limit is left to be counted exactly.
func (v *Vocab) farOverLimit(ctx context.Context, prompt sdk.Prompt, limit int) (counted int, over bool) {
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
