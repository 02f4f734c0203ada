package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const noteSchema = `{"type": "object", "required": ["text"], "properties": {
	"hour": {"type": "integer"}, "minute": {"type": "integer"}, "text": {"type": "string"}, "mood": {"enum": ["calm", "cross"]},
	"tags": {"type": "array", "items": {"type": "string"}}, "done": {"type": "boolean"}}}`

func noteTool(strict bool) object {
	return object{"tools": []object{{"type": "function", "function": object{"name": "note", "strict": strict, "parameters": json.RawMessage(noteSchema)}}}}
}

// The parrot's malformed calls go through the real grammar, which must allow each of them, however the call was asked for.
func TestMalformedCallsPassTheGrammarAndAreRepaired(t *testing.T) {
	t.Parallel()
	const want = `{"minute": 45, "hour": 9, "text": "buy milk\ncall home", "mood": "calm", "tags": ["a", "b"], "done": true}`
	const tagged = "<tool_call>\n<function=note>\n<parameter=minute>\n45\n</parameter>\n<parameter=hour>\n9\n</parameter>\n" +
		"<parameter=tags>\n['a', 'b']\n</parameter>\n<parameter=done>\nTrue\n</parameter>\n<parameter=mood>\ncalm\n</parameter>\n" +
		"<parameter=text>\nbuy milk\ncall home\n</parameter>\n</function>\n</tool_call>"
	const python = `{'minute': 45, 'hour': 9, 'text': 'buy milk` + "\n" + `call home', 'mood': 'calm', 'tags': ['a', 'b',], 'done': True}`
	for format, replies := range map[string][]string{
		"hermes": {
			hermesCall("note", python), "<tool_call>{'name': 'note', 'arguments': " + python + "}",
			strings.Replace(hermesCall("note", want), "}}", "}", 1),
		},
		"qwen3-coder": {tagged, strings.ReplaceAll(tagged, "</parameter>\n", ""), strings.TrimSuffix(tagged, "\n</tool_call>")},
		"mistral":     {"[TOOL_CALLS]note[ARGS]" + python},
	} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			p := serveParrot(t, "{% for m in messages %}{{ m.content }}{% endfor %}", "tool_parser="+format)
			for _, reply := range replies {
				for _, body := range []object{noteTool(false), noteTool(true), noteTool(false).with(object{"tool_choice": "required"})} {
					a := p.ok(t, chatRoute, p.saying(t, reply, body.with(object{"max_tokens": 600})))
					require.Equal(t, []string{"tool_calls", ""}, []string{a.finish(), a.content(0)}, "%s\n%s", reply, a.text)
					require.JSONEq(t, want, a.last("choices.0.message.tool_calls.0.function.arguments").Str, reply)
				}
			}
		})
	}
}

func TestTheGrammarOfCallsLeavesTheRestAlone(t *testing.T) {
	t.Parallel()
	p := serveParrot(t, agentTemplate())
	ask := func(reply string) apiReply {
		return p.ok(t, chatRoute, p.saying(t, reply, noteTool(false).with(object{"max_tokens": 600})))
	}
	const talk = "Calls go in `<tool_call>` tags, and <tool_call> is a token."
	require.Equal(t, talk, ask(talk).content(0))

	call := hermesCall("note", `{"text": "<a href="x">", "more": {"a": 1}}`)
	a := ask("First:\n" + call + "\nThen: " + call + "\nDone.")
	require.Equal(t, "First:\n\nThen:\n\nDone.", a.content(0))
	for _, arguments := range a.last("choices.0.message.tool_calls.#.function.arguments").Array() {
		require.JSONEq(t, `{"text": "<a href=\"x\">", "more": {"a": 1}}`, arguments.Str)
	}
	require.Equal(t, 2, a.count(t, "choices.0.message.tool_calls.#"))

	// The grammar corrects a malformed call that the parser could not repair unambiguously.
	a = ask(hermesCall("note", `{"hour": 9:45, "text": "a"}`))
	require.True(t, a.finish() == "length" || json.Valid([]byte(a.last("choices.0.message.tool_calls.0.function.arguments").Str)), a.text)
}

// The canned engine has no grammar, so it can write any malformed call.
func TestABrokenCallDoesNotFinishAsOne(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{"Slip.", hermesCall("set_lamp", "{'room': 'a\nb'}")}, cannedReply{"", hermesCall("set_lamp", `{"room": 9:45}`) + hermesCall("set_lamp", atticLamp)})
	tools := object{"tools": []object{{"function": lampTool}}}
	mended := s.ok(t, chatRoute, tools.with(object{"messages": user("Slip.")}))
	require.Equal(t, []string{"tool_calls", `{"room": "a\nb"}`}, []string{mended.finish(), mended.last("choices.0.message.tool_calls.0.function.arguments").Str})

	require.Equal(t, "stop", s.ok(t, chatRoute, tools.with(object{"messages": user("Go.")})).finish())
	require.Equal(t, "end_turn", s.ok(t, messagesRoute, object{"messages": user("Go."), "tools": []object{{"name": "set_lamp"}}}).last("stop_reason").Str)
	response := s.ok(t, responsesRoute, object{"input": "Go.", "stream": true, "tools": []object{lampTool.with(object{"type": "function"})}})
	requireItemEvents(t, response)
	require.Equal(t, `["incomplete","completed"]`, response.last("response.output.#.status").Raw)
}
