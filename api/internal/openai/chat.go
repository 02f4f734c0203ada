package openai

import (
	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

func readChat(body wire.Object, meta *wire.Meta) (*infer.Request, wire.Encoder) {
	r := wire.ReadCommon(body)
	r.Chat = ReadConversation(body, "messages")
	wire.RefuseFormat(body.Get("response_format"))
	alternatives := body.Get("top_logprobs", "n_probs").Int(0, wire.MaxTopLogprobs).Or(0)
	if body.Get("logprobs").Bool() || alternatives > 0 {
		r.Logprobs = sdk.Some(alternatives)
	}
	return r, newEncoder(chatShape{}, body, r, meta)
}

// ReadConversation reads the messages under a key, and what else their template needs.
func ReadConversation(body wire.Object, key string) *chat.Conversation {
	c := wire.NewConversation(body)
	body.Get(key).Required().Each(wire.MaxMessages, func(item wire.Value) {
		m := item.Required().Object()
		wire.RefuseTools(m, "tool_calls", "function_call")
		c.Messages = append(c.Messages, chat.Message{
			Role: wire.ReadRole(m), Name: m.Get("name").Text(), Content: wire.ReadContent(m.Get("content"), "text", "refusal"),
		})
	})
	if len(c.Messages) == 0 {
		body.Get(key).Fail("must hold at least one message")
	}
	c.Continue = body.Get("continue_final_message").Bool()
	return c
}

type chatShape struct{}

func (chatShape) names() (idPrefix, whole, chunk string) {
	return "chatcmpl-", "chat.completion", "chat.completion.chunk"
}

func (chatShape) opening() (choice, bool) {
	return choice{Delta: &message{Role: "assistant", Content: new("")}}, true
}

func (chatShape) content(text *string, streamed bool) choice {
	if streamed {
		return choice{Delta: &message{Content: text}}
	}
	return choice{Message: &message{Role: "assistant", Content: text}}
}

func (chatShape) logprobs(_ int, _ *infer.Prompt, tokens []infer.Token) any {
	return gin.H{"content": wire.Logprobs(tokens), "refusal": nil}
}
