package ollama

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

func readChat(body wire.Object, r *infer.Request) {
	var messages []sdk.Message
	list := body.Get("messages")
	// The Continue extension sends a reply's reasoning as a message of its own, before the reply.
	thinking := ""
	list.Each(wire.MaxMessages, func(item wire.Value) {
		o := item.Required().Object()
		if o.Get("role").Text() == "thinking" {
			thinking += o.Get("content").Text()
			return
		}
		m := readMessage(o)
		if m.Role == "assistant" {
			m.Reasoning = cmp.Or(m.Reasoning, thinking)
		}
		messages, r.MessagePaths, thinking = append(messages, m), append(r.MessagePaths, item.Path()), ""
	})
	pairCalls(messages)
	// Ollama continues a last message that is the assistant's. An empty one is only an app's placeholder for the reply.
	continues := false
	if n := len(messages) - 1; n >= 0 && messages[n].Role == "assistant" && len(messages[n].Calls) == 0 {
		if continues = len(messages[n].Content) > 0 || messages[n].Reasoning != ""; !continues {
			messages = messages[:n]
		}
	}
	r.Chat = newChat(body, list, messages, readTools(body.Get("tools")))
	r.Chat.Continue, r.DropsTurns = continues, body.Get("truncate").BoolOr(true)
}

func readMessage(o wire.Object) sdk.Message {
	role := o.Get("role").Required()
	m := sdk.Message{
		Role: strings.ToLower(role.Text()), Reasoning: o.Get("thinking").Text(), Name: o.Get("tool_name").Text(), CallID: o.Get("tool_call_id").Text(),
	}
	if !slices.Contains([]string{"system", "developer", "user", "assistant", "tool"}, m.Role) {
		role.Fail("must be one of system, user, assistant, tool, not %.40q", role.Text())
	}
	m.Content = readContent(o.Get("images"), o.Get("content"), m.Role == "tool")
	m.Calls = wire.ReadCalls(o.Get("tool_calls"))
	return m
}

// pairCalls gives ids to calls and their results. Most of Ollama's clients send none, and name the tool or rely on the order.
func pairCalls(messages []sdk.Message) {
	var waiting []sdk.Call
	for i := range messages {
		m := &messages[i]
		for j := range m.Calls {
			if m.Calls[j].ID == "" {
				m.Calls[j].ID = fmt.Sprintf("call_%d_%d", i, j)
			}
		}
		if m.Role == "assistant" {
			waiting = slices.Clone(m.Calls)
		}
		if m.Role != "tool" || len(waiting) == 0 {
			continue
		}
		j := slices.IndexFunc(waiting, func(c sdk.Call) bool { return c.ID == m.CallID })
		if j < 0 {
			j = max(slices.IndexFunc(waiting, func(c sdk.Call) bool { return c.Name == m.Name }), 0)
		}
		m.CallID = waiting[j].ID
		waiting = slices.Delete(waiting, j, j+1)
	}
}

func readTools(list wire.Value) *wire.Tools {
	var tools wire.Tools
	list.Each(wire.MaxTools, func(item wire.Value) {
		function := item.Required().Object().Get("function").Required().Object()
		name := function.Get("name").Required()
		tools.Add(sdk.Tool{
			Name: name.Text(), Description: function.Get("description").Text(), Parameters: wire.ReadParameters(repairSchema(function.Get("parameters"))),
		}, name)
	})
	return &tools
}

// repairSchema corrects the schema that Ollama's Go client writes for a tool with no arguments, or with no type for them.
func repairSchema(schema wire.Value) wire.Value {
	raw := string(schema.RawObject())
	if rest, ok := strings.CutPrefix(raw, `{"type":"",`); ok {
		raw = `{"type":"object",` + rest
	}
	if rest, ok := strings.CutSuffix(raw, `,"properties":null}`); ok {
		raw = rest + `,"properties":{}}`
	}
	return schema.Holding(raw)
}
