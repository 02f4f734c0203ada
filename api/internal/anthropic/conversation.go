package anthropic

import (
	"strings"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// conversation reads a request's messages. It merges consecutive ones of the same role into one turn, as this API defines.
// A user's tool results become messages of their own, ahead of the rest of that turn.
type conversation struct {
	messages []sdk.Message
	// paths says where each of the messages is in the request.
	paths []string

	// path is that of the message being read. The other fields gather the current turn.
	path      string
	turn      sdk.Message
	content   wire.Content
	reasoning []string
	results   int
}

func (c *conversation) read(item wire.Value) {
	message := item.Required().Object()
	if role := wire.ReadRole(message); role != c.turn.Role {
		afterTool := c.content.FromTool || len(c.turn.Calls) > 0
		c.endTurn()
		c.turn.Role, c.content.FromTool = role, infer.FromTool(role, afterTool)
	}
	c.path = item.Path()
	c.content.Read(message.Get("content").Required(), c.readBlock)
}

func (c *conversation) readBlock(kind string, block wire.Object) bool {
	switch kind {
	case "thinking":
		c.reasoning = append(c.reasoning, block.Get("thinking").Text())
	case "redacted_thinking", "server_tool_use", "mcp_tool_use":
	case "tool_use":
		if c.turn.Role != "assistant" {
			block.Get("type").Fail("is tool_use, which belongs in the assistant's message")
		}
		c.turn.Calls = append(c.turn.Calls, sdk.Call{
			ID: block.Get("id").Text(), Name: block.Get("name").Required().Text(), Arguments: wire.ReadArguments(block.Get("input")),
		})
	case "tool_result":
		if c.results++; c.turn.Role != "user" {
			block.Get("type").Fail("is tool_result, which belongs in the user's message")
		}
		c.content.FromTool = true
		c.add(sdk.Message{Role: "tool", CallID: block.Get("tool_use_id").Required().Text(), Content: readResult(block)})
	default:
		// What Anthropic's servers ran is left out, as their tools are. The text that follows has the findings.
		return strings.HasSuffix(kind, "_tool_result") || readAttachment(&c.content, kind, block)
	}
	return true
}

func (c *conversation) add(m sdk.Message) {
	c.messages, c.paths = append(c.messages, m), append(c.paths, c.path)
}

func (c *conversation) endTurn() {
	c.turn.Content, c.turn.Reasoning = c.content.Parts(), strings.Join(c.reasoning, "\n")
	if c.turn.Role != "" && (c.results == 0 || len(c.turn.Content) > 0) {
		c.add(c.turn)
	}
	*c = conversation{messages: c.messages, paths: c.paths}
}
