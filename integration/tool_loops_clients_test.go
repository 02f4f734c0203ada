package integration

import (
	"encoding/json"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/require"
)

// loopTurn is a reply in a form that all dialects share. Its prompt counts the cached tokens too.
type loopTurn struct {
	calls                  []madeCall
	text, finish           string
	prompt, cached, output int64
}

// nextTurn asks with the tool choice "auto", "none" or a tool's name. It adds the reply, and its calls' results, to the history.
type nextTurn func(choice string) loopTurn

// loopClients are the official Go clients, with their dialects' finish reasons.
var loopClients = []struct {
	name     string
	start    func(t *testing.T, s *server, question string, streamed bool) nextTurn
	called   string
	answered []string
}{
	{"chat", startChatLoop, "tool_calls", []string{"stop", "length"}},
	{"responses", startResponsesLoop, "completed", []string{"completed", "incomplete"}},
	{"anthropic", startAnthropicLoop, "tool_use", []string{"end_turn", "max_tokens"}},
}

// loopKeys are the request's keys that every dialect spells alike.
var loopKeys = object{"temperature": 0, "chat_template_kwargs": object{"enable_thinking": false}}

// loopLimit has room for a call, or for the start of an answer.
func loopLimit(choice string) int64 {
	if choice == "none" {
		return 12
	}
	return 80
}

func namesTool(choice string) bool { return choice != "auto" && choice != "none" }

func (tool loopTool) function() object {
	return object{"name": tool.name, "description": tool.description, "parameters": json.RawMessage(tool.schema)}
}

func openaiKeys(keys object) (options []option.RequestOption) {
	for key, value := range loopKeys.with(keys) {
		options = append(options, option.WithJSONSet(key, value))
	}
	return options
}

func startChatLoop(t *testing.T, s *server, question string, streamed bool) nextTurn {
	var tools []object
	for _, tool := range loopTools {
		tools = append(tools, object{"type": "function", "function": tool.function()})
	}
	client := openaiClient(s)
	params := openai.ChatCompletionNewParams{Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(question)}}
	ask := func(keys object) *openai.ChatCompletion {
		if !streamed {
			reply, err := client.Chat.Completions.New(t.Context(), params, openaiKeys(keys)...)
			require.NoError(t, err)
			return reply
		}
		var all openai.ChatCompletionAccumulator
		stream := client.Chat.Completions.NewStreaming(t.Context(), params, openaiKeys(keys.with(object{"stream_options.include_usage": true}))...)
		for stream.Next() {
			require.True(t, all.AddChunk(stream.Current()))
		}
		require.NoError(t, stream.Err())
		return &all.ChatCompletion
	}
	return func(choice string) loopTurn {
		keys := object{"tools": tools, "tool_choice": choice, "max_tokens": loopLimit(choice)}
		if namesTool(choice) {
			keys["tool_choice"], keys["parallel_tool_calls"] = object{"type": "function", "function": object{"name": choice}}, false
		}
		reply := ask(keys)
		message, usage := reply.Choices[0].Message, reply.Usage
		turn := loopTurn{
			text: message.Content, finish: reply.Choices[0].FinishReason,
			prompt: usage.PromptTokens, cached: usage.PromptTokensDetails.CachedTokens, output: usage.CompletionTokens,
		}
		params.Messages = append(params.Messages, message.ToParam())
		for _, call := range message.ToolCalls {
			turn.calls = append(turn.calls, madeCall{call.Function.Name, json.RawMessage(call.Function.Arguments)})
			params.Messages = append(params.Messages, openai.ToolMessage(toolNamed(t, call.Function.Name).result, call.ID))
		}
		return turn
	}
}

func startResponsesLoop(t *testing.T, s *server, question string, streamed bool) nextTurn {
	var tools []object
	for _, tool := range loopTools {
		tools = append(tools, tool.function().with(object{"type": "function"}))
	}
	client, input := openaiClient(s), []any{user(question)[0]}
	ask := func(keys object) *responses.Response {
		if !streamed {
			response, err := client.Responses.New(t.Context(), responses.ResponseNewParams{}, openaiKeys(keys)...)
			require.NoError(t, err)
			return response
		}
		var last responses.Response
		var deltas, whole string
		stream := client.Responses.NewStreaming(t.Context(), responses.ResponseNewParams{}, openaiKeys(keys)...)
		for stream.Next() {
			last, deltas = stream.Current().Response, deltas+stream.Current().Delta
		}
		require.NoError(t, stream.Err())
		for _, item := range last.Output {
			whole += item.AsFunctionCall().Arguments
		}
		require.Equal(t, last.OutputText()+whole, deltas)
		return &last
	}
	return func(choice string) loopTurn {
		keys := object{"input": input, "tools": tools, "tool_choice": choice, "max_output_tokens": loopLimit(choice), "store": false}
		if namesTool(choice) {
			keys["tool_choice"], keys["parallel_tool_calls"] = object{"type": "function", "name": choice}, false
		}
		response := ask(keys)
		turn := loopTurn{
			text: response.OutputText(), finish: string(response.Status),
			prompt: response.Usage.InputTokens, cached: response.Usage.InputTokensDetails.CachedTokens, output: response.Usage.OutputTokens,
		}
		var results []any
		for _, item := range response.Output {
			input = append(input, json.RawMessage(item.RawJSON()))
			if call := item.AsFunctionCall(); item.Type == "function_call" {
				turn.calls = append(turn.calls, madeCall{call.Name, json.RawMessage(call.Arguments)})
				results = append(results, object{"type": "function_call_output", "call_id": call.CallID, "output": toolNamed(t, call.Name).result})
			}
		}
		input = append(input, results...)
		return turn
	}
}

func startAnthropicLoop(t *testing.T, s *server, question string, streamed bool) nextTurn {
	var tools []object
	for _, tool := range loopTools {
		tools = append(tools, tool.function().with(object{"parameters": nil, "input_schema": json.RawMessage(tool.schema)}))
	}
	client := anthropic.NewClient(anthropicoption.WithBaseURL(s.url), anthropicoption.WithAPIKey("unused"), anthropicoption.WithMaxRetries(0))
	params := anthropic.MessageNewParams{Model: "smol", Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(question))}}
	ask := func(keys object) *anthropic.Message {
		var options []anthropicoption.RequestOption
		for key, value := range loopKeys.with(keys) {
			options = append(options, anthropicoption.WithJSONSet(key, value))
		}
		if !streamed {
			message, err := client.Messages.New(t.Context(), params, options...)
			require.NoError(t, err)
			return message
		}
		var message anthropic.Message
		stream := client.Messages.NewStreaming(t.Context(), params, options...)
		for stream.Next() {
			require.NoError(t, message.Accumulate(stream.Current()))
		}
		require.NoError(t, stream.Err())
		return &message
	}
	return func(choice string) loopTurn {
		keys := object{"tools": tools, "tool_choice": object{"type": choice}}
		if namesTool(choice) {
			keys["tool_choice"] = object{"type": "tool", "name": choice, "disable_parallel_tool_use": true}
		}
		params.MaxTokens = loopLimit(choice)
		message := ask(keys)
		usage := message.Usage
		turn := loopTurn{
			finish: string(message.StopReason),
			prompt: usage.InputTokens + usage.CacheReadInputTokens, cached: usage.CacheReadInputTokens, output: usage.OutputTokens,
		}
		var results []anthropic.ContentBlockParamUnion
		for _, block := range message.Content {
			if turn.text += block.Text; block.Type == "tool_use" {
				turn.calls = append(turn.calls, madeCall{block.Name, block.Input})
				results = append(results, anthropic.NewToolResultBlock(block.ID, toolNamed(t, block.Name).result, false))
			}
		}
		params.Messages = append(params.Messages, message.ToParam(), anthropic.NewUserMessage(results...))
		return turn
	}
}
