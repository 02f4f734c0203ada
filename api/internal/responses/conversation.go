package responses

import (
	"cmp"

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
	// thought waits for the text or the call that it led to.
	thought string
}

// readInput takes a string, or a list of items. An item's place is its own path, unless one is given.
func (h *conversation) readInput(input wire.Value, place string) {
	if input.IsString() {
		h.place = cmp.Or(place, input.Path())
		h.add(wire.Say("user", input.Text()))
		return
	}
	input.Each(wire.MaxMessages, func(item wire.Value) {
		h.place = cmp.Or(place, item.Path())
		h.read(item.Required())
	})
}

func (h *conversation) read(value wire.Value) {
	item := value.Object()
	kind := item.Get("type").Text()
	if kind == "" && item.Get("id").IsSet() && !item.Get("role", "content").IsSet() {
		kind = "item_reference"
	}
	switch kind {
	case "item_reference":
		if stored, found := h.archive.item(value); found {
			h.read(stored)
		}
	case "", "message":
		role, content := wire.ReadRole(item), wire.ReadContent(item.Get("content"))
		if role != "assistant" {
			h.add(sdk.Message{Role: role, Content: content})
		} else if last := h.reply(); len(last.Content) == 0 {
			last.Content = content
		} else {
			h.add(sdk.Message{Role: role, Content: content})
		}
	case "reasoning":
		h.thought = cmp.Or(wire.ReadText(item.Get("content")), wire.ReadText(item.Get("summary")))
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
	h.messages, h.places, h.thought = append(h.messages, m), append(h.places, h.place), ""
}

// reply returns the assistant's message that the next text or call is part of.
func (h *conversation) reply() *sdk.Message {
	if n := len(h.messages); n == 0 || h.messages[n-1].Role != "assistant" || h.thought != "" {
		h.add(sdk.Message{Role: "assistant", Reasoning: h.thought})
	}
	return &h.messages[len(h.messages)-1]
}

func (h *conversation) addCall(item wire.Object, arguments string) {
	name := wire.Qualify(item.Get("namespace").Text(), item.Get("name").Required().Text())
	m := h.reply()
	m.Calls = append(m.Calls, sdk.Call{ID: item.Get("call_id").Text(), Name: name, Arguments: arguments})
}
