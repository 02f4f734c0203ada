package server

import (
	"context"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

const maxTokenizedBytes = 64 << 20

// tokenize returns the tokens that llama-server makes of a request, or nil if they cannot be had.
func (c *comparison) tokenize(ctx context.Context, body object, chat *sdk.Chat) []int32 {
	if c.id.kind != llama || body == nil || c.asked.Infill != nil {
		return nil
	}
	s, prompt := c.server, body["prompt"]
	if chat != nil {
		// All images have the same mark in the text.
		if slices.ContainsFunc(chat.Messages, hasImage) {
			return nil
		}
		rendered, err := s.fetch(ctx, s.Address.root+"/apply-template", body, maxTokenizedBytes)
		if err != nil {
			return nil
		}
		prompt = rendered.Get("prompt").Str
	}
	return c.tokenizePrompt(ctx, prompt)
}

func hasImage(m sdk.Message) bool {
	return slices.ContainsFunc(m.Content, func(p sdk.Part) bool { return p.Image != nil })
}

func (c *comparison) tokenizePrompt(ctx context.Context, prompt any) (tokens []int32) {
	body := object{"model": c.id.model, "content": prompt, "add_special": true, "parse_special": true}
	reply, err := c.server.fetch(ctx, c.server.Address.root+"/tokenize", body, maxTokenizedBytes)
	if err != nil {
		return nil
	}
	for _, token := range reply.Get("tokens").ForEach {
		tokens = append(tokens, int32(token.Num))
	}
	return tokens
}

// tokenizeWithReply returns the tokens of the prompt and its reply, as the next turn would send them back.
func (c *comparison) tokenizeWithReply(ctx context.Context) []int32 {
	if c.asked.Chat == nil {
		if text, ok := c.promptBody(nil)["prompt"].(string); ok {
			return c.tokenizePrompt(ctx, text+c.reply.text.String())
		}
		return nil
	}
	chat, reply := *c.asked.Chat, c.reply.message()
	if n := len(chat.Messages) - 1; chat.Continue && n >= 0 {
		begun := chat.Messages[n]
		reply.Content, reply.Reasoning = append(slices.Clone(begun.Content), reply.Content...), begun.Reasoning+reply.Reasoning
		chat.Messages, chat.Continue = chat.Messages[:n], false
	}
	// A template renders a reply differently depending on what follows it.
	next := sdk.Message{Role: "user"}
	if len(reply.Calls) > 0 {
		next = sdk.Message{Role: "tool", CallID: reply.Calls[0].ID}
	}
	chat.Messages = append(slices.Clone(chat.Messages), reply, next)
	return c.tokenize(ctx, c.promptBody(&chat), &chat)
}

// replyText collects a reply.
type replyText struct {
	text, reasoning strings.Builder
	calls           []sdk.CallDelta
}

func (t *replyText) add(d sdk.Delta) {
	t.text.Write(d.Bytes)
	t.reasoning.WriteString(d.Reasoning)
	t.calls = append(t.calls, d.Calls...)
}

func (t *replyText) message() sdk.Message {
	m := sdk.Message{Role: "assistant", Content: []sdk.Part{{Text: t.text.String()}}, Reasoning: t.reasoning.String()}
	var arguments strings.Builder
	for _, d := range t.calls {
		if d.Name != "" || m.Calls == nil {
			m.Calls = append(m.Calls, sdk.Call{ID: d.ID, Name: d.Name})
			arguments.Reset()
		}
		arguments.WriteString(d.Arguments)
		m.Calls[len(m.Calls)-1].Arguments = arguments.String()
	}
	return m
}
