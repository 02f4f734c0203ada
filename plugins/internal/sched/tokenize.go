package sched

import (
	"context"
	"math"
	"unicode/utf8"

	"github.com/tacho/tacho/sdk"
)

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
			in.tokens = append(in.tokens, v.encodeText(prompt, i)...)
		case part.Image != nil:
			if v.ReadImage == nil {
				return input{}, sdk.Errorf(sdk.Unsupported, "this model takes no images")
			}
			if v.OneImage && len(in.tiles) > 0 {
				return input{}, sdk.Errorf(sdk.Unsupported, "this model takes only one image in a prompt")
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
