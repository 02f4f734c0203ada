package openai

import (
	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

func readChat(body wire.Object, meta *wire.Meta) (*infer.Request, wire.Encoder) {
	r := wire.ReadCommon(body)
	r.Chat = ReadChat(body, "messages")
	wire.ReadFormat(r, body.Get("response_format"), false)
	alternatives := body.Get("top_logprobs", "n_probs").Int(0, wire.MaxTopLogprobs).Or(0)
	if body.Get("logprobs").Bool() || alternatives > 0 {
		r.Logprobs = sdk.Some(alternatives)
	}
	e := newEncoder(chatEndpoint{calls: map[int]int{}, withReasoning: body.Get("include_reasoning").BoolOr(true)}, body, r, meta)
	r.Unknown, e.tier = body.Unread(), meta.OpenAITier()
	return r, e
}

// ReadChat reads the messages under a key, with the tools and the other settings of the chat template.
func ReadChat(body wire.Object, key string) *sdk.Chat {
	var messages []sdk.Message
	list := body.Get(key).Required()
	afterTool := false
	list.Each(wire.MaxMessages, func(item wire.Value) {
		message := item.Required().Object()
		fromTool := infer.FromTool(message.Get("role").Text(), afterTool)
		m := readMessage(message, fromTool)
		messages, afterTool = append(messages, m), fromTool || len(m.Calls) > 0
	})
	c := wire.NewChat(body, list, messages, readTools(body))
	c.Continue = body.Get("continue_final_message").Bool()
	return c
}

func readMessage(o wire.Object, fromTool bool) sdk.Message {
	m := sdk.Message{
		Role: wire.ReadRole(o, "tool"), Name: o.Get("name").Text(), CallID: o.Get("tool_call_id").Text(),
		Reasoning: o.Get("reasoning_content", "reasoning").Text(),
	}
	content := wire.Content{FromTool: fromTool}
	content.Read(o.Get("content"), func(kind string, _ wire.Object) bool {
		return kind == "thinking" || kind == "redacted_thinking" // Skip the blocks that gateways pass on from Anthropic.
	})
	m.Content = content.Parts()
	refuseDeprecated(o.Get("function_call"), "tool_calls")
	m.Calls = wire.ReadCalls(o.Get("tool_calls"))
	return m
}

func readTools(body wire.Object) *wire.Tools {
	var tools wire.Tools
	refuseDeprecated(body.Get("functions"), "tools")
	body.Get("tools").Each(wire.MaxTools, func(item wire.Value) {
		tool := item.Required().Object()
		if kind := tool.Get("type"); kind.IsSet() && kind.Text() != "function" {
			kind.Unsupported("%.40q is not supported on this route, which takes functions", kind.Text())
		}
		function := tool.Get("function").Required().Object()
		tools.Add(wire.ReadFunction(function, "parameters"), function.Get("name"))
	})
	return &tools
}

func refuseDeprecated(v wire.Value, successor string) {
	if !v.IsEmpty() {
		v.Unsupported("is not supported: use %s, which replaced it", report.Own(successor))
	}
}

func newToolCall(b infer.Block, named bool) (call toolCall) {
	if call.Function.Arguments = b.Text; named {
		call.ID, call.Type, call.Function.Name = b.CallID, "function", b.Name
	}
	return call
}

type chatEndpoint struct {
	// calls counts the tool calls that each choice has begun.
	calls         map[int]int
	withReasoning bool
}

func (chatEndpoint) names() (idPrefix, whole, chunk string) {
	return "chatcmpl-", "chat.completion", "chat.completion.chunk"
}

func (chatEndpoint) opening() (choice, bool) {
	return choice{Delta: &message{Role: "assistant", Content: ""}}, true
}

func (chatEndpoint) blank() choice { return choice{Delta: &message{}} }

func (e chatEndpoint) delta(t infer.Text) choice {
	switch t.Kind {
	case infer.ReasoningBlock:
		if !e.withReasoning {
			return e.blank()
		}
		return choice{Delta: &message{Reasoning: t.Text}}
	case infer.CallBlock:
		if t.Begins {
			e.calls[t.Choice]++
		}
		call := newToolCall(t.Block, t.Begins)
		call.Index = new(e.calls[t.Choice] - 1)
		return choice{Delta: &message{Calls: []toolCall{call}}}
	}
	return choice{Delta: &message{Content: t.Text}}
}

func (e chatEndpoint) whole(c infer.Choice) choice {
	m := &message{Role: "assistant", Content: c.Join(infer.TextBlock)}
	if e.withReasoning {
		m.Reasoning = c.Join(infer.ReasoningBlock)
	}
	for _, b := range c.Blocks {
		if b.Kind == infer.CallBlock {
			m.Calls = append(m.Calls, newToolCall(b, true))
		}
	}
	if m.Content == "" && len(m.Calls) > 0 {
		m.Content = (*string)(nil)
	}
	return choice{Message: m}
}

func (chatEndpoint) logprobs(_ int, _ *infer.Prompt, tokens []infer.Token) any {
	return chatLogprobs{Content: wire.Logprobs(tokens)}
}
