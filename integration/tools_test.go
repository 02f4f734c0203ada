package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const (
	lampThought = "<think>\nTwo lamps, so two calls.\n</think>"
	hallLamp    = `{"room": "hall 🦩", "state": "on"}`
	atticLamp   = `{"room": "attic", "state": "off"}`
	lampAnswer  = "Both are set."
)

var (
	lampReply  = lampThought + "\n\nOne moment.\n" + hermesCall("set_lamp", hallLamp) + "\n" + hermesCall("set_lamp", atticLamp)
	lampCues   = []cannedReply{{"<tool_response>", lampAnswer}, {"", lampReply}}
	lampSchema = object{"type": "object", "properties": object{"room": object{"type": "string"}, "state": object{"type": "string"}}}
	lampTool   = object{"name": "set_lamp", "description": "Switch a lamp.", "parameters": lampSchema}
	// lampThinking is the number of the canned engine's tokens that hold some of the thinking.
	lampThinking = int64(len(lampThought)+2) / 3
)

// Each dialect's client runs the same two turns, whole and streamed. The second prompt must be the first
// with the reply as the model wrote it, or every turn of an agent would miss the cache.
func TestToolLoops(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, lampCues...)
	var prompts []string
	for name, loop := range map[string]func(*testing.T, cannedServer, bool) (first string){
		"chat": chatToolLoop, "responses": responsesToolLoop, "anthropic": anthropicToolLoop,
	} {
		t.Run(name, func(t *testing.T) {
			for _, streamed := range []bool{false, true} {
				first := loop(t, s, streamed)
				prompts = append(prompts, first)
				result := "<|im_start|>user\n<tool_response>\ndone\n</tool_response><|im_end|>\n"
				require.Equal(t, first+lampReply+"<|im_end|>\n"+result+result+"<|im_start|>assistant\n", s.lastPrompt(t))
			}
		})
	}
	require.Len(t, slices.Compact(prompts), 1, "one prompt in every dialect")
	require.EqualValues(t, lampThinking, number(t, s.record(t, "reasoning_n")["reasoning_n"]))
}

func chatToolLoop(t *testing.T, s cannedServer, streamed bool) string {
	client, tools := openaiClient(s.server), option.WithJSONSet("tools", []object{{"type": "function", "function": lampTool}})
	params := openai.ChatCompletionNewParams{Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Lamps.")}}
	ask := func() (reply *openai.ChatCompletion, reasoning string) {
		if !streamed {
			reply, err := client.Chat.Completions.New(t.Context(), params, tools)
			require.NoError(t, err)
			return reply, gjson.Get(reply.RawJSON(), "choices.0.message.reasoning_content").Str
		}
		var all openai.ChatCompletionAccumulator
		stream := client.Chat.Completions.NewStreaming(t.Context(), params, tools, option.WithJSONSet("stream_options.include_usage", true))
		for stream.Next() {
			require.True(t, all.AddChunk(stream.Current()))
			reasoning += gjson.Get(stream.Current().RawJSON(), "choices.0.delta.reasoning_content").Str
		}
		require.NoError(t, stream.Err())
		return &all.ChatCompletion, reasoning
	}
	reply, reasoning := ask()
	first, message := s.lastPrompt(t), reply.Choices[0].Message
	require.Equal(t, []string{"tool_calls", "Two lamps, so two calls.", "One moment."}, []string{reply.Choices[0].FinishReason, reasoning, message.Content})
	require.Equal(t, lampThinking, reply.Usage.CompletionTokensDetails.ReasoningTokens)
	require.Len(t, message.ToolCalls, 2)
	require.NotEqual(t, message.ToolCalls[0].ID, message.ToolCalls[1].ID)
	said := message.ToParam()
	said.OfAssistant.SetExtraFields(object{"reasoning_content": reasoning})
	params.Messages = append(params.Messages, said)
	for i, call := range message.ToolCalls {
		require.JSONEq(t, []string{hallLamp, atticLamp}[i], call.Function.Arguments)
		params.Messages = append(params.Messages, openai.ToolMessage("done", call.ID))
	}
	reply, _ = ask()
	require.Equal(t, []string{"stop", lampAnswer}, []string{reply.Choices[0].FinishReason, reply.Choices[0].Message.Content})
	return first
}

func responsesToolLoop(t *testing.T, s cannedServer, streamed bool) string {
	input := []any{user("Lamps.")[0]}
	ask := func() gjson.Result {
		a := s.ok(t, responsesRoute, object{"input": input, "stream": streamed, "tools": []object{lampTool.with(object{"type": "function"})}})
		if !streamed {
			return a.events[0]
		}
		requireItemEvents(t, a)
		return a.last("response")
	}
	response := ask()
	first := s.lastPrompt(t)
	require.Equal(t, `["reasoning","message","function_call","function_call"]`, response.Get("output.#.type").Raw)
	require.Equal(t, lampThinking, response.Get("usage.output_tokens_details.reasoning_tokens").Int())
	input = append(input, response.Get("output").Value().([]any)...)
	for _, id := range response.Get("output.#.call_id").Array() {
		input = append(input, object{"type": "function_call_output", "call_id": id.Str, "output": "done"})
	}
	require.Equal(t, lampAnswer, ask().Get("output.0.content.0.text").Str)
	return first
}

// requireItemEvents checks that each item's events come together and in order, and add up to the final item.
func requireItemEvents(t *testing.T, a apiReply) {
	t.Helper()
	between := map[string][]string{
		"reasoning":        {"reasoning_summary_part.added", "reasoning_text.delta", "reasoning_text.done", "reasoning_summary_text.done", "reasoning_summary_part.done"},
		"message":          {"content_part.added", "output_text.delta", "output_text.done", "content_part.done"},
		"function_call":    {"function_call_arguments.delta", "function_call_arguments.done"},
		"custom_tool_call": {"custom_tool_call_input.delta", "custom_tool_call_input.done"},
	}
	want, items := []string{"created", "in_progress"}, a.last("response.output").Array()
	var got []string
	deltas, summaries := make([]string, len(items)), make([]string, len(items))
	for i, event := range a.events {
		require.EqualValues(t, i, event.Get("sequence_number").Int())
		index := event.Get("output_index").Int()
		if got = append(got, strings.TrimPrefix(event.Get("type").Str, "response.")); got[i] == "reasoning_summary_text.delta" {
			// Each follows the same delta of the text.
			got[i], summaries[index] = got[i-1], summaries[index]+event.Get("delta").Str
			continue
		}
		if deltas[index] += event.Get("delta").Str; event.Get("item_id").Exists() {
			require.Equal(t, items[index].Get("id").Str, event.Get("item_id").Str)
		}
		if got[i] == "output_item.done" {
			require.JSONEq(t, items[index].Raw, event.Get("item").Raw)
		}
	}
	for i, item := range items {
		want = slices.Concat(want, []string{"output_item.added"}, between[item.Get("type").Str], []string{"output_item.done"})
		require.Equal(t, item.Get("content.0.text").Str+item.Get("arguments").Str+item.Get("input").Str, deltas[i])
		if item.Get("type").Str == "reasoning" {
			require.Equal(t, []string{deltas[i], deltas[i]}, []string{summaries[i], item.Get("summary.0.text").Str})
		}
	}
	require.Equal(t, append(want, a.last("response.status").Str), slices.Compact(got))
}

func anthropicToolLoop(t *testing.T, s cannedServer, streamed bool) string {
	client := anthropic.NewClient(anthropicoption.WithBaseURL(s.url), anthropicoption.WithAPIKey("unused"), anthropicoption.WithMaxRetries(0))
	tools := anthropicoption.WithJSONSet("tools", []object{
		lampTool.with(object{"parameters": nil, "input_schema": lampSchema}), {"type": "web_search_20250305", "name": "web_search"},
	})
	params := anthropic.MessageNewParams{
		Model: "actor", MaxTokens: 500, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Lamps."))},
	}
	ask := func() *anthropic.Message {
		if !streamed {
			message, err := client.Messages.New(t.Context(), params, tools)
			require.NoError(t, err)
			return message
		}
		var message anthropic.Message
		stream := client.Messages.NewStreaming(t.Context(), params, tools)
		for stream.Next() {
			require.NoError(t, message.Accumulate(stream.Current()))
		}
		require.NoError(t, stream.Err())
		return &message
	}
	message := ask()
	first := s.lastPrompt(t)
	require.Equal(t, anthropic.StopReasonToolUse, message.StopReason)
	require.Len(t, message.Content, 4)
	require.Equal(t, []string{"Two lamps, so two calls.", "One moment."}, []string{message.Content[0].Thinking, message.Content[1].Text})
	require.Equal(t, lampThinking, message.Usage.OutputTokensDetails.ThinkingTokens)
	params.Messages = append(params.Messages, message.ToParam(), anthropic.NewUserMessage(
		anthropic.NewToolResultBlock(message.Content[2].ID, "done", false), anthropic.NewToolResultBlock(message.Content[3].ID, "done", false)))
	message = ask()
	require.Equal(t, []string{"end_turn", lampAnswer}, []string{string(message.StopReason), message.Content[0].Text})
	return first
}

func TestNamespacedAndCustomTools(t *testing.T) {
	t.Parallel()
	const patch = "*** Begin\n+ \"é\" <b>\n*** End"
	said := hermesCall("house__set_lamp", atticLamp) + "\n" + hermesCall("patch", `{"input": "*** Begin\n+ \"é\" <b>\n*** End"}`)
	s := serveCanned(t, cannedReply{"<tool_response>", "Done."}, cannedReply{"", said})
	body := object{"input": "Go.", "stream": true, "tools": []object{
		{"type": "namespace", "name": "house", "description": "House controls.", "tools": []object{lampTool.with(object{"type": "function"})}},
		{"type": "custom", "name": "patch", "format": object{"type": "grammar", "syntax": "lark", "definition": "start: HUNK+"}},
	}}
	a := s.ok(t, responsesRoute, body)
	requireItemEvents(t, a)
	first, output := s.lastPrompt(t), a.last("response.output")
	require.Contains(t, first, "start: HUNK+")
	require.Equal(t, []string{"house", "set_lamp", "custom_tool_call", "patch", patch}, []string{
		output.Get("0.namespace").Str, output.Get("0.name").Str, output.Get("1.type").Str, output.Get("1.name").Str, output.Get("1.input").Str,
	})
	s.ok(t, responsesRoute, body.with(object{"input": []any{
		user("Go.")[0], output.Get("0").Value(), output.Get("1").Value(),
		object{"type": "function_call_output", "call_id": output.Get("0.call_id").Str, "output": "ok"},
		object{"type": "custom_tool_call_output", "call_id": output.Get("1.call_id").Str, "output": []object{{"type": "input_text", "text": "ok"}}},
	}}))
	require.Contains(t, s.lastPrompt(t), first+said)
}

func TestWhatElseAgentsSend(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{"", "Done."})
	s.ok(t, messagesRoute, `{"messages": [
		{"role": "user", "content": [{"type": "document", "title": "Jam", "source": {"type": "text", "media_type": "text/plain", "data": "Boil."}}]},
		{"role": "assistant", "content": [{"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
			{"type": "web_search_tool_result", "tool_use_id": "s", "content": []}, {"type": "tool_use", "id": "a", "name": "find", "input": {}}]},
		{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "is_error": true, "content": [
			{"type": "tool_reference", "tool_name": "stir"},
			{"type": "search_result", "title": "Figs", "source": "a book", "content": [{"type": "text", "text": "Ripe."}]},
			{"type": "document", "source": {"type": "content", "content": "Cool."}}]}]}]}`)
	require.Equal(t, "<|im_start|>user\nJam\nBoil.<|im_end|>\n<|im_start|>assistant\n"+hermesCall("find", "{}")+"<|im_end|>\n<|im_start|>user\n"+
		"<tool_response>\nError:\nThe tool stir is available.\nFigs\na book\nRipe.\nCool.\n</tool_response><|im_end|>\n<|im_start|>assistant\n", s.lastPrompt(t))

	for route, body := range map[string]string{
		chatRoute: `{"messages": [{"role": "user", "content": "Go."}], "tools": [{"function": {"name": "stir"}}, {"function": {"name": "boil"}}],
			"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [{"type": "function", "function": {"name": "boil"}}]}}}`,
		responsesRoute: `{"input": "Go.", "tools": [{"type": "function", "name": "stir"}, {"type": "custom", "name": "boil"}],
			"tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [{"type": "custom", "name": "boil"}, {"type": "web_search"}]}}`,
	} {
		s.ok(t, route, body)
		require.Contains(t, s.lastPrompt(t), "boil", route)
		require.NotContains(t, s.lastPrompt(t), "stir", route)
	}
}

func TestCallCutShort(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{"", hermesCall("set_lamp", atticLamp)})
	const tokens = 18 // Inside the arguments.
	chat := s.ok(t, chatRoute, object{"messages": user("Go."), "max_tokens": tokens, "tools": []object{{"function": lampTool}}})
	require.Equal(t, "length", chat.finish())
	require.Equal(t, "null", chat.events[0].Get("choices.0.message.content").Raw)
	arguments := chat.last("choices.0.message.tool_calls.0.function.arguments").Str
	require.True(t, arguments != "" && arguments != atticLamp && strings.HasPrefix(atticLamp, arguments), arguments)

	response := s.ok(t, responsesRoute, object{
		"input": "Go.", "max_output_tokens": tokens, "stream": true, "tools": []object{lampTool.with(object{"type": "function"})},
	})
	requireItemEvents(t, response)
	require.Equal(t, "incomplete", response.last("response.output.0.status").Str)

	message := s.ok(t, messagesRoute, object{"messages": user("Go."), "max_tokens": tokens, "tools": []object{{"name": "set_lamp"}}})
	require.Equal(t, []string{"max_tokens", strings.TrimSpace(arguments)},
		[]string{message.last("stop_reason").Str, message.last("content.0.input.INVALID_JSON").Str})

	for stop, want := range map[string]string{"attic": "stop", `{"room`: "stop", "</tool_call>": "tool_calls"} {
		require.Equal(t, want, s.ok(t, chatRoute, object{"messages": user("Go."), "stop": stop, "tools": []object{{"function": lampTool}}}).finish(), stop)
	}

	require.Equal(t, hermesCall("set_lamp", atticLamp), s.ok(t, chatRoute, say("Go.").with(object{"max_tokens": 99})).content(0), "with no tools, a call is text")
}

// Each API has its own keys for how much to think, and all must reach the template and the engine.
func TestThinkingSwitchAndBudget(t *testing.T) { onEach(t, testThinkingSwitchAndBudget) }

func testThinkingSwitchAndBudget(t *testing.T, on *setup) {
	s := on.serve(t, "context=256", "chat_template="+agentTemplate())
	for opening, keys := range map[string][]object{
		"assistant\n":          {{}},
		"assistant\n<think>\n": {{"reasoning_effort": "high"}, {"thinking": object{"type": "adaptive"}}, {"chat_template_kwargs": object{"enable_thinking": true}}},
		"assistant\n<think>\n\n</think>\n\n": {{"reasoning": object{"effort": "none"}}, {"thinking": object{"type": "disabled"}}, {"enable_thinking": false},
			{"reasoning": object{"enabled": false}}},
	} {
		for _, key := range keys {
			require.True(t, strings.HasSuffix(s.ok(t, "/apply-template", say("Hi").with(key)).last("prompt").Str, opening), key)
		}
	}
	closing := int64(len(s.ok(t, "/tokenize", object{"content": "\n</think>"}).last("tokens").Array()))
	body := object{"messages": user("Why?"), "input": "Why?", "max_tokens": 16, "ignore_eos": true, "temperature": 0}.with(on.biasTowards(t, " jam"))
	for _, c := range []struct {
		route             string
		keys              object
		counted, apiReply string
	}{
		{chatRoute, object{"reasoning_effort": "low", "thinking_budget_tokens": 3}, "usage.completion_tokens_details.reasoning_tokens", "choices.0.message.content"},
		{responsesRoute, object{"reasoning": object{"effort": "low", "max_tokens": 3}}, "usage.output_tokens_details.reasoning_tokens", "output.1.content.0.text"},
		{messagesRoute, object{"thinking": object{"type": "enabled", "budget_tokens": 3}}, "usage.output_tokens_details.thinking_tokens", "content.1.text"},
	} {
		a := s.ok(t, c.route, body.with(c.keys))
		require.Greater(t, a.count(t, c.counted), 3, a.text)
		require.LessOrEqual(t, a.last(c.counted).Int(), 3+closing, a.text)
		require.NotEmpty(t, a.last(c.apiReply).Str, a.text)
	}
}

func TestEngineWithoutAnAbilitySaysSo(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, "model \"plain\" {\nengine = \"scripted\"\nsource = \""+t.TempDir()+"\"\nchat_template = \""+agentTemplate()+"\"\n}")
	for param, keys := range map[string]object{
		"response_format":     {"response_format": object{"type": "json_object"}},
		"tool_choice":         {"tools": []object{{"function": lampTool}}, "tool_choice": "required"},
		"tools":               {"tools": []object{{"function": lampTool.with(object{"strict": true})}}},
		"parallel_tool_calls": {"tools": []object{{"function": lampTool}}, "parallel_tool_calls": false},
		"thinking":            {"thinking": object{"type": "enabled", "budget_tokens": 5}},
		"lora":                {"lora": []object{{"id": 0}}},
		"messages":            {"messages": []object{{"role": "user", "content": []object{{"type": "image_url", "image_url": "AAAA"}}}}},
	} {
		a := s.post(t, chatRoute, say("Hi").with(keys))
		require.Equal(t, []any{400, param, "unsupported_parameter"}, []any{a.status, a.last("error.param").Str, a.last("error.code").Str}, a.text)
	}
}
