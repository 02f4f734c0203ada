package wire

import (
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// ReadPrompts takes a string, an array of token ids (with strings among them, as llama.cpp allows),
// or an array of either.
func ReadPrompts(v Value) (prompts []infer.RawPrompt) {
	if !v.Required().IsList() || holdsNumber(v) {
		return []infer.RawPrompt{readPrompt(v)}
	}
	v.Each(MaxChoices, func(item Value) { prompts = append(prompts, readPrompt(item)) })
	if len(prompts) == 0 {
		v.Fail("is empty")
	}
	return prompts
}

func holdsNumber(list Value) (found bool) {
	list.json.ForEach(func(_, item gjson.Result) bool {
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
}

// TokenID returns a token id, which may still be outside the vocabulary.
func (v Value) TokenID() int32 { return int32(v.Required().Int(0, math.MaxInt32).Or(0)) }

// ReadContent takes a string, or an array of parts of these types, whose texts it joins with line breaks.
func ReadContent(v Value, textTypes ...string) string {
	if v.IsString() {
		return v.Text()
	}
	var texts []string
	if v.expect(v.IsList(), "a string or an array of parts") {
		v.Each(MaxParts, func(item Value) {
			part := item.Object()
			switch kind := part.Get("type").Required().Text(); {
			case kind == "thinking" || kind == "redacted_thinking":
				// Templates leave the reasoning of earlier turns out.
			case !slices.Contains(textTypes, kind):
				part.Get("type").Unsupported("%.40q is not supported: Tacho takes only text yet", kind)
			case kind == "refusal":
				texts = append(texts, part.Get("refusal").Text())
			default:
				texts = append(texts, part.Get("text").Required().Text())
			}
		})
	}
	return strings.Join(texts, "\n")
}

// NewConversation reads what the chat dialects share, and leaves the messages to each.
func NewConversation(body Object) *chat.Conversation {
	RefuseTools(body, "tools", "functions")
	choice := body.Get("tool_choice")
	if !choice.IsString() {
		choice = choice.Object().Get("type")
	}
	if mode := choice.Text(); mode != "" && mode != "auto" && mode != "none" {
		choice.Unsupported("%.40q is not supported: Tacho has no tool calls yet", mode)
	}
	return &chat.Conversation{Kwargs: body.Get("chat_template_kwargs", "template_vars").RawObject()}
}

// ReadRole takes the role of a message that holds text.
func ReadRole(message Object) string {
	v := message.Get("role").Required()
	role := v.Text()
	switch role {
	case "system", "developer", "user", "assistant":
	case "tool", "function":
		v.Unsupported("%q is not supported: Tacho has no tool calls yet", role)
	default:
		v.Fail("must be system, developer, user or assistant, not %.40q", role)
	}
	return role
}

// RefuseTools records an error if the object declares or holds tool calls under one of the keys.
func RefuseTools(o Object, keys ...string) {
	for _, key := range keys {
		if value := o.Get(key); !value.IsEmpty() {
			value.Unsupported("is not supported: Tacho has no tool calls yet")
		}
	}
}

// RefuseFormat records an error for an output format other than plain text.
func RefuseFormat(format Value) {
	if kind := format.Object().Get("type").Text(); kind != "" && kind != "text" {
		format.Unsupported("%.40q is not supported: Tacho has no structured output yet", kind)
	}
}
