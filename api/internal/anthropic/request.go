// Package anthropic is Anthropic's Messages API.
package anthropic

import (
	"context"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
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
	r.Chat, r.Places = readChat(body)
	wire.ReadFormat(r, body.Get("output_format"), true)
	wire.ReadFormat(r, body.Get("output_config").Object().Get("format"), true)
	return r, &encoder{meta: meta, maxTokens: r.MaxTokens.Or(0)}
}

func countTokens(body wire.Object) wire.Answer {
	chat, _ := readChat(body)
	return func(ctx context.Context, v *infer.Vocabulary) (any, error) {
		n, err := v.Count(ctx, chat)
		return gin.H{"input_tokens": n}, err
	}
}

// readChat also returns where each message came from.
func readChat(body wire.Object) (*sdk.Chat, []string) {
	var h history
	list := body.Get("messages").Required()
	list.Each(wire.MaxMessages, func(item wire.Value) { h.read(item) })
	h.endTurn()
	messages, continued := h.messages, false
	// A last assistant turn is the beginning of the reply.
	if n := len(messages); n > 0 && messages[n-1].Role == "assistant" && len(messages[n-1].Calls) == 0 {
		if continued = len(messages[n-1].Content) > 0; !continued {
			messages = messages[:n-1]
		}
	}
	if system := readSystem(body.Get("system")); system != "" && len(h.messages) > 0 {
		messages, h.places = append([]sdk.Message{wire.Say("system", system)}, messages...), append([]string{"system"}, h.places...)
	}
	chat := wire.NewChat(body, list, messages, readTools(body.Get("tools")))
	chat.Continue = continued
	return chat, h.places
}

// history makes one turn of consecutive messages in the same role, as this API defines.
// A user's tool results become messages of their own, ahead of the rest of that turn.
type history struct {
	messages []sdk.Message
	places   []string

	// place is that of the message being read.
	place    string
	turn     sdk.Message
	content  wire.Content
	thoughts []string
	results  int
}

func (h *history) read(item wire.Value) {
	message := item.Required().Object()
	if role := wire.ReadRole(message); role != h.turn.Role {
		h.endTurn()
		h.turn.Role = role
	}
	h.place = item.Path()
	h.content.Read(message.Get("content").Required(), h.readBlock)
}

func (h *history) readBlock(kind string, block wire.Object) bool {
	switch kind {
	case "thinking":
		h.thoughts = append(h.thoughts, block.Get("thinking").Text())
	case "redacted_thinking", "server_tool_use", "mcp_tool_use":
	case "tool_use":
		if h.turn.Role != "assistant" {
			block.Get("type").Fail("is tool_use, which belongs in the assistant's message")
		}
		h.turn.Calls = append(h.turn.Calls, sdk.Call{
			ID: block.Get("id").Text(), Name: block.Get("name").Required().Text(), Arguments: wire.ReadArguments(block.Get("input")),
		})
	case "tool_result":
		if h.results++; h.turn.Role != "user" {
			block.Get("type").Fail("is tool_result, which belongs in the user's message")
		}
		h.add(sdk.Message{Role: "tool", CallID: block.Get("tool_use_id").Required().Text(), Content: readResult(block)})
	default:
		// What Anthropic's servers ran is left out, as their tools are. The text that follows has the findings.
		return strings.HasSuffix(kind, "_tool_result") || readAttachment(&h.content, kind, block)
	}
	return true
}

func (h *history) add(m sdk.Message) {
	h.messages, h.places = append(h.messages, m), append(h.places, h.place)
}

func (h *history) endTurn() {
	h.turn.Content, h.turn.Reasoning = h.content.Parts(), strings.Join(h.thoughts, "\n")
	if h.turn.Role != "" && (h.results == 0 || len(h.turn.Content) > 0) {
		h.add(h.turn)
	}
	*h = history{messages: h.messages, places: h.places}
}

// readTools leaves out the tools that Anthropic's own servers define, such as web search.
func readTools(v wire.Value) *wire.Tools {
	var tools wire.Tools
	v.Each(wire.MaxTools, func(item wire.Value) {
		tool := item.Required().Object()
		if kind := tool.Get("type").Text(); kind == "" || kind == "custom" {
			tools.Add(wire.ReadFunction(tool, "input_schema"), tool.Get("name"))
		}
	})
	return &tools
}

// readSystem drops the line that Claude Code opens with: it differs in each request, and would defeat the cache.
func readSystem(v wire.Value) string {
	system := wire.ReadText(v)
	if strings.HasPrefix(system, "x-anthropic-billing-header:") {
		_, system, _ = strings.Cut(system, "\n")
	}
	return system
}
