// Package responses is OpenAI's Responses API, without stored responses.
package responses

import (
	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// Routes adds the dialect's routes.
func Routes(router gin.IRoutes, service *infer.Service) {
	router.POST("/v1/responses", wire.Generate(service, read))
	router.POST("/responses", wire.Generate(service, read))
}

func read(body wire.Object, meta *wire.Meta) (*infer.Request, wire.Encoder) {
	for _, key := range []string{"previous_response_id", "conversation", "prompt", "background"} {
		if value := body.Get(key); !value.IsEmpty() {
			value.Unsupported("is not supported: Tacho stores no responses yet, so send the whole conversation as input")
		}
	}
	r := wire.ReadCommon(body)
	r.Chat = wire.NewConversation(body)
	wire.RefuseFormat(body.Get("text").Object().Get("format"))
	instructions := body.Get("instructions").Text()
	if instructions != "" {
		r.Chat.Messages = []chat.Message{{Role: "system", Content: instructions}}
	}
	r.Chat.Messages = append(r.Chat.Messages, readInput(body.Get("input").Required())...)
	if len(r.Chat.Messages) == 0 {
		body.Get("input").Fail("must hold at least one message")
	}
	alternatives := body.Get("top_logprobs").Int(0, wire.MaxTopLogprobs).Or(0)
	body.Get("include").Each(wire.MaxParts, func(item wire.Value) {
		if item.Text() == "message.output_text.logprobs" {
			r.Logprobs = sdk.Some(alternatives)
		}
	})
	return r, &encoder{meta: meta, request: r, instructions: instructions, metadata: body.Get("metadata").RawObject()}
}

func readInput(input wire.Value) (messages []chat.Message) {
	if input.IsString() {
		return []chat.Message{{Role: "user", Content: input.Text()}}
	}
	input.Each(wire.MaxMessages, func(value wire.Value) {
		item := value.Required().Object()
		switch kind := item.Get("type").Text(); kind {
		case "", "message":
			messages = append(messages, chat.Message{
				Role:    wire.ReadRole(item),
				Content: wire.ReadContent(item.Get("content"), "input_text", "output_text", "text", "refusal"),
			})
		case "reasoning":
			// Templates leave the reasoning of earlier turns out.
		default:
			item.Get("type").Unsupported("%.40q is not supported: Tacho takes only messages yet", kind)
		}
	})
	return messages
}
