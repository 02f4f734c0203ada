package responses

import (
	"cmp"
	"strings"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/sdk"
)

// conversation makes messages of input items. The reasoning, text and calls of one reply become one message.
type conversation struct {
	archive  *archive
	messages []sdk.Message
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
			h.add(sdk.Message{Role: role, Content: wire.ReadContent(item.Get("content"))})
		}
	case "reasoning":
		if thought := cmp.Or(wire.ReadText(item.Get("content")), wire.ReadText(item.Get("summary"))); thought != "" {
			h.thoughts = append(h.thoughts, thought)
		}
	case "function_call":
		h.addCall(item, wire.ReadArguments(item.Get("arguments")))
	case "custom_tool_call":
		h.addCall(item, customArguments(item.Get("input").Text()))
	case "function_call_output", "custom_tool_call_output":
		h.add(sdk.Message{Role: "tool", CallID: item.Get("call_id").Required().Text(), Content: wire.ReadContent(item.Get("output"))})
	case "web_search_call":
		// Another provider ran it, and its findings are in the message that follows.
	default:
		item.Get("type").Unsupported("%.40q is not supported: Tacho takes messages, reasoning, and calls with their outputs", kind)
	}
}

func (h *conversation) add(m sdk.Message) {
	if len(h.thoughts) > 0 {
		h.beginReply() // It ended while it thought.
	}
	h.push(m)
}

func (h *conversation) push(m sdk.Message) {
	h.endReply()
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

func (h *conversation) addCall(item wire.Object, arguments string) {
	name := wire.Qualify(item.Get("namespace").Text(), item.Get("name").Required().Text())
	m := h.reply()
	m.Calls = append(m.Calls, sdk.Call{ID: item.Get("call_id").Text(), Name: name, Arguments: arguments})
}
