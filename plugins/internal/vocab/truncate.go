package vocab

import (
	"context"
	"slices"
	"unicode/utf8"

	"github.com/tacho/tacho/sdk"
)

// Truncation is vLLM's way to ask that a long input be cut.
type Truncation struct {
	// Tokens is how many to keep. −1 is as many as fit, and 0 cuts nothing.
	Tokens int `json:"truncate_prompt_tokens"`
	// Side is the end that is cut off, left or right.
	Side string `json:"truncation_side"`
}

// Limit is the number of tokens to keep, if there is room for that many.
func (t Truncation) Limit(room int) int {
	if t.Tokens < 0 {
		return room
	}
	return t.Tokens
}

// Cut truncates ids to the limit. It keeps the first head and the last tail tokens, unless they alone fill the limit.
func (t Truncation) Cut(ids []int32, limit, head, tail int) []int32 {
	if head+tail >= limit {
		head, tail = 0, 0
	}
	switch excess := len(ids) - limit; {
	case excess <= 0:
		return ids
	case t.Side == "left":
		return slices.Concat(ids[:head], ids[head+excess:])
	default:
		return slices.Concat(ids[:limit-tail], ids[len(ids)-tail:])
	}
}

// Truncate returns a prompt of at most that many tokens, which keeps an added BOS.
func (v *Vocab) Truncate(ctx context.Context, prompt sdk.Prompt, t Truncation, limit int) (sdk.Prompt, error) {
	bos := 0
	if len(prompt) > 0 && prompt[0].AddedBOS {
		bos = 1
	}
	nearKeptEnd := append(slices.Clone(prompt[:bos]), v.nearKeptEnd(ctx, prompt[bos:], t.Side == "left", limit)...)
	in, err := v.tokenize(ctx, nearKeptEnd, limit)
	switch {
	case err != nil || len(in.Tokens) <= limit:
		return prompt, err
	case slices.ContainsFunc(prompt, func(p sdk.Part) bool { return p.Image != nil }):
		err := sdk.Errorf(sdk.Unsupported, "truncate_prompt_tokens cannot cut a prompt that has an image")
		err.Param = "truncate_prompt_tokens"
		return nil, err
	}
	return sdk.Prompt{{Tokens: t.Cut(in.Tokens, limit, bos, 0)}}, nil
}

// nearKeptEnd drops the text that is too far from the kept end to survive truncation, so that it is never tokenized.
func (v *Vocab) nearKeptEnd(ctx context.Context, prompt sdk.Prompt, fromEnd bool, limit int) (kept sdk.Prompt) {
	parts, counted := slices.All(prompt), 0
	if fromEnd {
		parts = slices.Backward(prompt)
		defer func() { slices.Reverse(kept) }()
	}
	enough := func() bool { return counted > 2*limit+probeBytes || ctx.Err() != nil }
	for _, part := range parts {
		if enough() {
			break
		}
		rest := part.Text
		for rest != "" && !enough() {
			piece := firstBytes(rest, probeBytes)
			if fromEnd {
				piece = lastBytes(rest, probeBytes)
				rest = rest[:len(rest)-len(piece)]
			} else {
				rest = rest[len(piece):]
			}
			counted += len(v.encode(piece))
		}
		if counted += len(part.Tokens); fromEnd {
			part.Text = part.Text[len(rest):]
		} else {
			part.Text = part.Text[:len(part.Text)-len(rest)]
		}
		kept = append(kept, part)
	}
	return kept
}

// lastBytes is firstBytes from the other end.
func lastBytes(text string, size int) string {
	at := max(len(text)-size, 0)
	for at > 0 && !utf8.RuneStart(text[at]) {
		at--
	}
	return text[at:]
}
