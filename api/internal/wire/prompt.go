package wire

import (
	"math"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// ReadPrompts takes a string, an array of token ids (with strings among them, as llama.cpp allows),
// or an array of either.
func ReadPrompts(v Value) (prompts []infer.RawPrompt) {
	if !v.Required().IsList() || v.HoldsNumber() {
		return []infer.RawPrompt{readPrompt(v)}
	}
	v.Each(MaxChoices, func(item Value) { prompts = append(prompts, readPrompt(item)) })
	if len(prompts) == 0 {
		v.Fail("is empty")
	}
	return prompts
}

// HoldsNumber reports that an array has a number in it, and so is a list of token ids, not a batch of prompts.
func (v Value) HoldsNumber() (found bool) {
	v.json.ForEach(func(_, item gjson.Result) bool {
		found = item.Type == gjson.Number
		return !found
	})
	return found
}

func readPrompt(v Value) (prompt infer.RawPrompt) {
	if !v.IsList() {
		return infer.RawPrompt{{Text: v.Required().Text()}}
	}
	v.Each(MaxPromptTokens, func(item Value) {
		if item.IsString() {
			prompt = append(prompt, sdk.Part{Text: item.Text()})
			return
		}
		if len(prompt) == 0 || prompt[len(prompt)-1].Tokens == nil {
			prompt = append(prompt, sdk.Part{})
		}
		last := &prompt[len(prompt)-1]
		last.Tokens = append(last.Tokens, item.TokenID())
	})
	return prompt
}

// ReadChoices takes the number of replies to each of the request's prompts.
func ReadChoices(n Value, r *infer.Request) {
	if r.N = n.Int(1, MaxChoices).Or(1); r.Choices() > MaxChoices {
		n.Fail("times the number of prompts may be at most %d", MaxChoices)
	}
	if r.Chat != nil && r.N*imageBytes(r.Chat) > maxImageBytes {
		n.Fail("times the size of the images may be at most %d MiB", maxImageBytes>>20)
	}
}

func imageBytes(c *sdk.Chat) (size int) {
	for _, m := range c.Messages {
		for _, part := range m.Content {
			size += len(part.Image)
		}
	}
	return size
}

// ReadTokens reads an array of token ids.
func ReadTokens(v Value) (ids []int32) {
	v.Required().Each(MaxPromptTokens, func(item Value) { ids = append(ids, item.TokenID()) })
	return ids
}

// TokenID returns a token id, which may still be outside the vocabulary.
func (v Value) TokenID() int32 { return int32(v.Required().Int(0, math.MaxInt32).Or(0)) }
