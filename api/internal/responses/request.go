// Package responses is OpenAI's Responses API, without stored responses.
package responses

import (
	"cmp"
	"encoding/json"

	"github.com/gin-gonic/gin"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// Routes adds the dialect's routes.
func Routes(router gin.IRoutes, service *infer.Service, _ *history.Store) {
	router.POST("/v1/responses", wire.Generate(service, read))
	router.POST("/responses", wire.Generate(service, read))
}

// echoedKeys are those that a response repeats as the request had them.
var echoedKeys = []string{"instructions", "metadata", "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning"}

func read(body wire.Object, meta *wire.Meta) (*infer.Request, wire.Encoder) {
	for _, key := range []string{"previous_response_id", "conversation", "prompt", "background"} {
		if value := body.Get(key); !value.IsEmpty() {
			value.Unsupported("is not supported: Tacho stores no responses yet, so send the whole conversation as input")
		}
	}
	r := wire.ReadCommon(body)
	wire.ReadFormat(r, body.Get("text").Object().Get("format"), false)
	var h conversation
	if instructions := body.Get("instructions").Text(); instructions != "" {
		h.place = "instructions"
		h.add(wire.Say("system", instructions))
	}
	input, tools := body.Get("input").Required(), readTools(body.Get("tools"))
	if input.IsString() {
		h.place = input.Path()
		h.add(wire.Say("user", input.Text()))
	} else {
		input.Each(wire.MaxMessages, func(item wire.Value) {
			h.place = item.Path()
			h.read(item.Required().Object())
		})
	}
	r.Chat, r.Places = wire.NewChat(body, input, h.messages, &tools.Tools), h.places
	alternatives := body.Get("top_logprobs").Int(0, wire.MaxTopLogprobs).Or(0)
	body.Get("include").Each(wire.MaxParts, func(item wire.Value) {
		if item.Text() == "message.output_text.logprobs" {
			r.Logprobs = sdk.Some(alternatives)
		}
	})
	body.Get("metadata").RawObject()
	e := &encoder{meta: meta, request: r, tools: tools, echoed: map[string]json.RawMessage{}}
	for _, key := range echoedKeys {
		if v := body.Get(key); v.IsSet() {
			e.echoed[key] = v.Raw()
		}
	}
	return r, e
}

// history makes messages of input items. The reasoning, text and calls of one reply become one message.
type conversation struct {
	messages []sdk.Message
	// places has the item with which each message began, and place the one being read.
	places []string
	place  string
	// thought waits for the text or the call that it led to.
	thought string
}

func (h *conversation) read(item wire.Object) {
	switch kind := item.Get("type").Text(); kind {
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
