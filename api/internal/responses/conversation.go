package responses

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// conversation makes messages of input items. The reasoning, text and calls of one reply become one message.
type conversation struct {
	archive  *archive
	messages []sdk.Message
	// Items may add to the request's tools, and replace its effort and its format.
	tools  *tools
	effort string
	format wire.Value
	// afterTool is as for [infer.FromTool].
	afterTool bool
	// places has the item with which each message began, and place the one being read.
	places []string
	place  string
	// thoughts wait for the text or the call that they led to.
	thoughts []string
	// said is the content of the last message, if that is the assistant's, and spoke says that it has some.
	said  wire.Content
	spoke bool
}

// readInput takes a string, or a list of items. previous is the key that led to them, if they were stored.
func (h *conversation) readInput(input wire.Value, previous *wire.Value) {
	if input.IsString() {
		h.place = cmp.Or(previous, &input).Path()
		h.add(wire.Say("user", input.Text()))
		return
	}
	input.Each(wire.MaxMessages, func(item wire.Value) {
		h.place = cmp.Or(previous, &item).Path()
		h.read(item.Required(), previous)
	})
}

func (h *conversation) read(value wire.Value, previous *wire.Value) {
	item := value.Object()
	kind := item.Get("type").Text()
	if kind == "" && item.Get("id").IsSet() && !item.Get("role", "content").IsSet() {
		kind = "item_reference"
	}
	switch kind {
	case "item_reference":
		if stored, found := h.archive.item(value, previous); found {
			h.read(stored, previous)
		}
	case "", "message":
		if role := wire.ReadRole(item); role == "assistant" {
			h.say(item.Get("content"))
		} else {
			h.add(sdk.Message{Role: role, Content: readContent(item.Get("content"), infer.FromTool(role, h.afterTool))})
		}
	case "agent_message":
		h.add(sdk.Message{Role: "user", Content: readAgentMessage(item)})
	case "additional_tools":
		h.tools.readList(item.Get("tools").Required(), true)
	case "configuration_update":
		h.effort = cmp.Or(wire.ReadEffort(item), h.effort)
		h.format = item.Get("text").Object().Get("format").Else(h.format)
	case "compaction", "compaction_summary", "context_compaction":
		if !item.Get("encrypted_content").IsEmpty() {
			h.add(wire.Say("user", "[Earlier turns are left out here, as their summary is encrypted.]"))
		}
	case "reasoning":
		if thought := cmp.Or(wire.ReadText(item.Get("content")), wire.ReadText(item.Get("summary"))); thought != "" {
			h.thoughts = append(h.thoughts, thought)
		}
	default:
		// Where a provider ran the tool, its findings are in the message that follows.
		if item.Get("execution").Text() != "server" && !slices.Contains(hostedItems, kind) {
			h.readToolItem(kind, item)
		}
	}
}

var hostedItems = []string{
	"web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call",
	"mcp_list_tools", "mcp_call", "mcp_approval_request", "mcp_approval_response",
}

// readToolItem takes a call, or its output.
func (h *conversation) readToolItem(kind string, item wire.Object) {
	output := item.Get("output")
	switch kind {
	case "function_call":
		h.addCall(item, calledName(item), wire.ReadArguments(item.Get("arguments")))
	case "custom_tool_call":
		h.addCall(item, calledName(item), customArguments(item.Get("input").Text()))
	case "local_shell_call", "shell_call", "apply_patch_call", "tool_search_call":
		name := strings.TrimSuffix(kind, "_call")
		h.addCall(item, name, builtins[name].arguments(item))
	case "function_call_output", "custom_tool_call_output":
		// Codex names the tool where no call asked for the output.
		item.Get("call_id", "name").Required()
		h.addResult(item, readContent(output, true))
	case "local_shell_call_output":
		h.addResult(item, readContent(output, true))
	case "shell_call_output":
		h.addResult(item, wire.Say("tool", shellOutput(output)).Content)
	case "apply_patch_call_output":
		h.addResult(item, wire.Say("tool", strings.TrimSpace("The patch "+cmp.Or(item.Get("status").Text(), "completed")+".\n"+output.Text())).Content)
	case "tool_search_output":
		found := strings.Join(h.tools.readList(item.Get("tools"), true), ", ")
		h.addResult(item, wire.Say("tool", "Tools found: "+cmp.Or(found, "none")+".").Content)
	default:
		item.Get("type").Unsupported("%.40q is not supported: Tacho takes messages, reasoning, and calls with their outputs", kind)
	}
}

func calledName(item wire.Object) string {
	return wire.Qualify(item.Get("namespace").Text(), item.Get("name").Required().Text())
}

func (h *conversation) addResult(item wire.Object, content []sdk.Part) {
	// A local shell's output has its call's id as its own.
	id := item.Get("call_id")
	if item.Get("type").Text() == "local_shell_call_output" {
		id = id.Else(item.Get("id"))
	}
	h.add(sdk.Message{Role: "tool", Name: item.Get("name").Text(), CallID: id.Text(), Content: content})
}

func (h *conversation) add(m sdk.Message) {
	if len(h.thoughts) > 0 {
		h.beginReply() // It ended while it thought.
	}
	h.push(m)
}

func (h *conversation) push(m sdk.Message) {
	h.endReply()
	h.afterTool = infer.FromTool(m.Role, h.afterTool)
	h.messages, h.places = append(h.messages, m), append(h.places, h.place)
}

func (h *conversation) beginReply() {
	h.push(sdk.Message{Role: "assistant", Reasoning: strings.Join(h.thoughts, "\n")})
	h.thoughts = nil
}

func (h *conversation) endReply() {
	if h.spoke {
		h.messages[len(h.messages)-1].Content = h.said.Parts()
	}
	h.said, h.spoke = wire.Content{}, false
}

// reply returns the assistant's message that the next text or call is part of.
func (h *conversation) reply() *sdk.Message {
	if n := len(h.messages); n == 0 || h.messages[n-1].Role != "assistant" || len(h.thoughts) > 0 {
		h.beginReply()
	}
	return &h.messages[len(h.messages)-1]
}

// say keeps text that follows a call in the call's message, which its result must follow.
func (h *conversation) say(content wire.Value) {
	if last := h.reply(); h.spoke && len(last.Calls) == 0 {
		h.beginReply()
	}
	h.said.Read(content, nil)
	h.spoke = true
}

func (h *conversation) addCall(item wire.Object, name, arguments string) {
	m := h.reply()
	m.Calls = append(m.Calls, sdk.Call{ID: item.Get("call_id").Text(), Name: name, Arguments: arguments})
	h.afterTool = true
}
