// Package anthropic is Anthropic's Messages API.
package anthropic

import (
	"context"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/infer"
)

// Path begins each of the dialect's routes.
const Path = "/v1/messages"

// Routes adds the dialect's routes.
func Routes(router gin.IRoutes, service *infer.Service) {
	router.POST(Path, wire.Generate(service, read))
	router.POST(Path+"/count_tokens", wire.Query(service, countTokens))
}

func read(body wire.Object, meta *wire.Meta) (*infer.Request, wire.Encoder) {
	r := wire.ReadCommon(body)
	r.Chat = readConversation(body)
	wire.RefuseFormat(body.Get("output_format"))
	wire.RefuseFormat(body.Get("output_config").Object().Get("format"))
	return r, &encoder{meta: meta, maxTokens: r.MaxTokens.Or(0)}
}

func countTokens(body wire.Object) wire.Answer {
	conversation := readConversation(body)
	return func(ctx context.Context, v *infer.Vocabulary) (any, error) {
		prompt, err := v.Render(*conversation)
		if err != nil {
			return nil, err
		}
		ids, err := v.Tokenize(ctx, prompt)
		return gin.H{"input_tokens": len(ids)}, err
	}
}

func readConversation(body wire.Object) *chat.Conversation {
	var turns []chat.Message
	body.Get("messages").Required().Each(wire.MaxMessages, func(item wire.Value) {
		m := item.Required().Object()
		turns = append(turns, chat.Message{Role: wire.ReadRole(m), Content: wire.ReadContent(m.Get("content").Required(), "text")})
	})
	c := wire.NewConversation(body)
	if turns = joinNeighbours(turns); len(turns) == 0 {
		body.Get("messages").Fail("must hold at least one message")
	} else if last := turns[len(turns)-1]; last.Role == "assistant" {
		// A last assistant turn is the beginning of the reply.
		if c.Continue = last.Content != ""; !c.Continue {
			turns = turns[:len(turns)-1]
		}
	}
	if system := readSystem(body.Get("system")); system != "" {
		c.Messages = []chat.Message{{Role: "system", Content: system}}
	}
	c.Messages = append(c.Messages, turns...)
	return c
}

// joinNeighbours makes one turn of consecutive messages in the same role, as this API defines.
func joinNeighbours(messages []chat.Message) (turns []chat.Message) {
	for len(messages) > 0 {
		role, texts := messages[0].Role, []string{}
		for ; len(messages) > 0 && messages[0].Role == role; messages = messages[1:] {
			texts = append(texts, messages[0].Content)
		}
		turns = append(turns, chat.Message{Role: role, Content: strings.Join(texts, "\n")})
	}
	return turns
}

// readSystem drops the line that Claude Code opens with: it differs in each request, and would defeat the cache.
func readSystem(v wire.Value) string {
	system := wire.ReadContent(v, "text")
	if strings.HasPrefix(system, "x-anthropic-billing-header:") {
		_, system, _ = strings.Cut(system, "\n")
	}
	return system
}
