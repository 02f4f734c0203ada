package responses

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// conversation turns input items into messages. The reasoning, text and calls of one reply become one message.
type conversation struct {
	storage  *storage
	messages []sdk.Message
	// Items may add to the request's tools, and replace its effort and its format.
	tools  *tools
	effort string
	format wire.Value
	// afterTool is as for [infer.FromTool].
	afterTool bool
	// paths holds the request's path of the item that began each message, and path is that of the item being read.
	paths []string
	path  string
	// reasoning holds reasoning items until the text or the call that follows them begins a message.
	reasoning []string
	// content gathers the content of the last message, if that is the assistant's.
	content    wire.Content
	hasContent bool
}

// readInput takes a string, or a list of items. For stored items, previous is the request's previous_response_id.
func (c *conversation) readInput(input wire.Value, previous *wire.Value) {
	if input.IsString() {
		c.path = cmp.Or(previous, &input).Path()
		c.add(wire.TextMessage("user", input.Text()))
		return
	}
	input.Each(wire.MaxMessages, func(item wire.Value) {
		c.path = cmp.Or(previous, &item).Path()
		c.read(item.Required(), previous)
	})
}

func (c *conversation) read(value wire.Value, previous *wire.Value) {
	item := value.Object()
	kind := item.Get("type").Text()
	if kind == "" && item.Get("id").IsSet() && !item.Get("role", "content").IsSet() {
		kind = "item_reference"
	}
	switch kind {
	case "item_reference":
		if stored, found := c.storage.item(value, previous); found {
			c.read(stored, previous)
		}
	case "", "message":
		if role := wire.ReadRole(item); role == "assistant" {
			c.addReplyContent(item.Get("content"))
		} else {
			c.add(sdk.Message{Role: role, Content: readContent(item.Get("content"), infer.FromTool(role, c.afterTool))})
		}
	case "agent_message":
		c.add(sdk.Message{Role: "user", Content: readAgentMessage(item)})
	case "additional_tools":
		c.tools.readList(item.Get("tools").Required(), true)
	case "configuration_update":
		c.effort = cmp.Or(wire.ReadEffort(item), c.effort)
		c.format = item.Get("text").Object().Get("format").Else(c.format)
	case "compaction", "compaction_summary", "context_compaction":
		if !item.Get("encrypted_content").IsEmpty() {
			c.add(wire.TextMessage("user", "[Earlier turns are left out here, as their summary is encrypted.]"))
		}
	case "reasoning":
		if text := cmp.Or(wire.ReadText(item.Get("content")), wire.ReadText(item.Get("summary"))); text != "" {
			c.reasoning = append(c.reasoning, text)
		}
	default:
		// Skip a tool that a provider ran. Its results are in the message that follows.
		if item.Get("execution").Text() != "server" && !slices.Contains(hostedItems, kind) {
			c.readToolItem(kind, item)
		}
	}
}

var hostedItems = []string{
	"web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call",
	"mcp_list_tools", "mcp_call", "mcp_approval_request", "mcp_approval_response",
}

// readToolItem takes a call, or its output.
func (c *conversation) readToolItem(kind string, item wire.Object) {
	output := item.Get("output")
	switch kind {
	case "function_call":
		c.addCall(item, calledName(item), wire.ReadArguments(item.Get("arguments")))
	case "custom_tool_call":
		c.addCall(item, calledName(item), customArguments(item.Get("input").Text()))
	case "local_shell_call", "shell_call", "apply_patch_call", "tool_search_call":
		name := strings.TrimSuffix(kind, "_call")
		c.addCall(item, name, builtins[name].arguments(item))
	case "function_call_output", "custom_tool_call_output":
		// Codex sends a name in place of call_id for an output that answers no call.
		item.Get("call_id", "name").Required()
		c.addResult(item, readContent(output, true))
	case "local_shell_call_output":
		c.addResult(item, readContent(output, true))
	case "shell_call_output":
		c.addResult(item, wire.TextMessage("tool", shellOutput(output)).Content)
	case "apply_patch_call_output":
		c.addResult(item, wire.TextMessage("tool", strings.TrimSpace("The patch "+cmp.Or(item.Get("status").Text(), "completed")+".\n"+output.Text())).Content)
	case "tool_search_output":
		found := strings.Join(c.tools.readList(item.Get("tools"), true), ", ")
		c.addResult(item, wire.TextMessage("tool", "Tools found: "+cmp.Or(found, "none")+".").Content)
	default:
		item.Get("type").Unsupported("%.40q is not supported: Tacho takes messages, reasoning, and calls with their outputs", kind)
	}
}

func calledName(item wire.Object) string {
	return wire.Qualify(item.Get("namespace").Text(), item.Get("name").Required().Text())
}

func (c *conversation) addResult(item wire.Object, content []sdk.Part) {
	// A local shell's output may carry its call's id under the key id.
	id := item.Get("call_id")
	if item.Get("type").Text() == "local_shell_call_output" {
		id = id.Else(item.Get("id"))
	}
	c.add(sdk.Message{Role: "tool", Name: item.Get("name").Text(), CallID: id.Text(), Content: content})
}

func (c *conversation) add(m sdk.Message) {
	if len(c.reasoning) > 0 {
		c.beginReply() // The previous reply ended during its reasoning.
	}
	c.push(m)
}

func (c *conversation) push(m sdk.Message) {
	c.endReply()
	c.afterTool = infer.FromTool(m.Role, c.afterTool)
	c.messages, c.paths = append(c.messages, m), append(c.paths, c.path)
}

func (c *conversation) beginReply() {
	c.push(sdk.Message{Role: "assistant", Reasoning: strings.Join(c.reasoning, "\n")})
	c.reasoning = nil
}

func (c *conversation) endReply() {
	if c.hasContent {
		c.messages[len(c.messages)-1].Content = c.content.Parts()
	}
	c.content, c.hasContent = wire.Content{}, false
}

// reply returns the assistant's message that the next text or call is part of.
func (c *conversation) reply() *sdk.Message {
	if n := len(c.messages); n == 0 || c.messages[n-1].Role != "assistant" || len(c.reasoning) > 0 {
		c.beginReply()
	}
	return &c.messages[len(c.messages)-1]
}

// addReplyContent adds the assistant's text. Text after a call stays in that call's message, since the call's result must
// come next.
func (c *conversation) addReplyContent(content wire.Value) {
	if last := c.reply(); c.hasContent && len(last.Calls) == 0 {
		c.beginReply()
	}
	c.content.Read(content, nil)
	c.hasContent = true
}

func (c *conversation) addCall(item wire.Object, name, arguments string) {
	m := c.reply()
	m.Calls = append(m.Calls, sdk.Call{ID: item.Get("call_id").Text(), Name: name, Arguments: arguments})
	c.afterTool = true
}
