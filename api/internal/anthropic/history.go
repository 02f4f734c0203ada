package anthropic

import (
	"strings"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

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
		afterTool := h.content.FromTool || len(h.turn.Calls) > 0
		h.endTurn()
		h.turn.Role, h.content.FromTool = role, infer.FromTool(role, afterTool)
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
		h.content.FromTool = true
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
