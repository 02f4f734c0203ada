package integration

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const (
	imageNote = "[An image is left out here, as you cannot view it.]"
	fileNote  = "file is left out here, as you cannot read it.]"
)

func anthropicImage(file []byte) object {
	return object{"type": "image", "source": object{"type": "base64", "media_type": "image/png", "data": file}}
}

// anthropicResult is a history that ends in a tool's result with those blocks.
func anthropicResult(blocks ...object) []object {
	return []object{
		user("Look.")[0],
		{"role": "assistant", "content": []object{{"type": "tool_use", "id": "a", "name": "look", "input": object{}}}},
		{"role": "user", "content": []object{{"type": "tool_result", "tool_use_id": "a", "content": blocks}}},
	}
}

func TestWhatAToolGaveNeverFailsARequest(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{"", "Done."})
	red, _ := redAndBlueSquares(t)
	url := "data:image/png;base64," + base64.StdEncoding.EncodeToString(red)
	pdf := object{"type": "document", "source": object{"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}}

	// Each function returns chats that have the part inside a tool result, after one, and before one.
	histories := map[string]func(part object) [][]object{
		messagesRoute: func(part object) [][]object {
			after, before := anthropicResult(), anthropicResult()
			result := after[2]["content"].([]object)[0]
			after[2]["content"], before[2]["content"] = []object{result, part}, []object{part, result}
			return [][]object{anthropicResult(part), after, before}
		},
		chatRoute: func(part object) [][]object {
			call := object{"role": "assistant", "tool_calls": []object{{"id": "a", "function": object{"name": "look"}}}}
			result, beside := object{"role": "tool", "tool_call_id": "a", "content": "See."}, object{"role": "user", "content": []object{part}}
			return [][]object{{call, result.with(object{"content": []object{part}})}, {call, result, beside}, {call, beside, result}}
		},
		responsesRoute: func(part object) [][]object {
			call := object{"type": "function_call", "call_id": "a", "name": "look"}
			result, beside := object{"type": "function_call_output", "call_id": "a", "output": "See."}, object{"role": "user", "content": []object{part}}
			return [][]object{{call, result.with(object{"output": []object{part}})}, {call, result, beside}, {call, beside, result}}
		},
	}
	for _, c := range []struct {
		route, note string
		part        object
	}{
		{messagesRoute, imageNote, anthropicImage(red)},
		{messagesRoute, imageNote, object{"type": "image", "source": object{"type": "file", "file_id": "f"}}},
		{messagesRoute, fileNote, pdf},
		{messagesRoute, "[Something that is not text", object{"type": "browser_state"}},
		{chatRoute, imageNote, object{"type": "image_url", "image_url": object{"url": url}}},
		{chatRoute, imageNote, object{"type": "image_url", "image_url": object{"url": "data:image/png;base64,???"}}},
		{chatRoute, fileNote, object{"type": "file", "file": object{"file_data": "JVBERg=="}}},
		{responsesRoute, imageNote, object{"type": "input_image", "image_url": url}},
		{responsesRoute, imageNote, object{"type": "input_image", "image_url": "file:///a.png"}},
		{responsesRoute, fileNote, object{"type": "input_file", "file_id": "f"}},
		{responsesRoute, "[Audio is left out", object{"type": "input_audio", "audio_url": "data:audio/wav;base64,AAAA"}},
		{responsesRoute, "[An encrypted text", object{"type": "encrypted_content", "encrypted_content": "gAAAAABo"}},
	} {
		key := map[bool]string{false: "messages", true: "input"}[c.route == responsesRoute]
		for _, history := range histories[c.route](c.part) {
			s.ok(t, c.route, object{key: history})
			require.Equal(t, 1, strings.Count(s.lastPrompt(t), c.note), "%v", history)
		}
		own := []object{{"role": "user", "content": []object{c.part}}}
		require.Equal(t, http.StatusBadRequest, s.post(t, c.route, object{key: own}).status, "the user can mend their own %v", c.part)
	}

	s.ok(t, messagesRoute, object{"messages": anthropicResult(slices.Repeat([]object{anthropicImage(red)}, 300)...)})
	require.Equal(t, 300, strings.Count(s.lastPrompt(t), imageNote), "more than a request may hold")
}

func TestAnUpstreamGetsOrderedResultsAndNotesForRefusedImages(t *testing.T) {
	t.Parallel()
	refusals := make(chan string, 2)
	url, requests := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		select {
		case message := <-refusals:
			http.Error(w, message, http.StatusBadRequest)
		default:
			sendEnding(w, "stop", "null")
		}
	})
	s := serveUpstream(t, object{"urls": []string{url}}, "")
	s.ok(t, chatRoute, `{"messages": [{"role": "user", "content": "Go."},
		{"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f"}}, {"id": "b", "function": {"name": "f"}}]},
		{"role": "tool", "tool_call_id": "b", "content": "2"}, {"role": "tool", "tool_call_id": "a", "content": "1"}]}`)
	require.Equal(t, `[["a","1"],["b","2"]]`, (<-requests).body.Get(`messages.#(role=="tool")#.[tool_call_id,content]`).Raw)

	red, _ := redAndBlueSquares(t)
	refusals <- "cannot identify image file"
	refusals <- "theirs is not a multimodal model"
	s.ok(t, messagesRoute, object{"stream": true, "messages": anthropicResult(anthropicImage(red), anthropicImage([]byte("junk")))})
	result := func() gjson.Result { return (<-requests).body.Get("messages.2.content") }
	require.Equal(t, `["image_url","image_url"]`, result().Get("#.type").Raw)
	require.Equal(t, `["image_url","text"]`, result().Get("#.type").Raw)
	require.Equal(t, imageNote+"\n"+imageNote, result().Str)
}

func TestARequestWithOnlyAProvidersToolsIsRefused(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{"", "A guess."})
	search := object{"messages": user("Tides?"), "tools": []object{{"type": "web_search_20250305", "name": "web_search"}}}
	for route, bodies := range map[string][]object{
		messagesRoute: {search, search.with(object{"tool_choice": object{"type": "tool", "name": "web_search"}, "stream": true})},
		responsesRoute: {
			{"input": "Tides?", "tools": []object{{"type": "web_search"}, {"type": "file_search"}}},
			{"input": "Tides?", "tools": []object{{"type": "shell", "environment": object{"type": "container_auto"}}}},
			{"input": []object{{"type": "additional_tools", "role": "developer", "tools": []object{{"type": "web_search"}}}, user("Tides?")[0]}},
			{
				"input": "Tides?", "tools": []object{{"type": "web_search"}, {"type": "function", "name": "f"}},
				"tool_choice": object{"type": "allowed_tools", "mode": "auto", "tools": []object{{"type": "web_search"}}},
			},
		},
	} {
		for _, body := range bodies {
			a := s.post(t, route, body)
			require.Equal(t, http.StatusBadRequest, a.status, "%v", body)
			require.Regexp(t, `tools\[0\]\.type "\w+" is a tool that only its provider runs`, a.last("error.message").Str)
		}
	}
	s.ok(t, messagesRoute, search.with(object{"tool_choice": object{"type": "none"}}))

	remote := object{"messages": user("Tides?"), "mcp_servers": []object{{"type": "url", "name": "tides"}}}
	require.Contains(t, s.post(t, messagesRoute, remote).last("error.message").Str, `mcp_servers[0].name "tides" is a tool that only its provider`)
	s.ok(t, messagesRoute, remote.with(object{"tools": []object{{"name": "f"}}}))
}

func TestAnthropicsClientToolsReachTheModel(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{"", hermesCall("bash", `{"command": "ls"}`)})
	for kind, want := range map[string]string{
		"bash_20250124": "restart", "memory_20250818": "new_path", "text_editor_20250124": "undo_edit", "text_editor_20250728": "insert_text",
		"computer_20241022": "800 pixels wide", "computer_20251124": "region",
	} {
		tool := object{"type": kind, "name": "bash", "display_width_px": 800, "display_height_px": 600, "enable_zoom": true}
		a := s.ok(t, messagesRoute, object{"messages": user("Go."), "tools": []object{tool}})
		require.Equal(t, `["tool_use","bash","ls"]`, a.last("content.0.[type,name,input.command]").Raw, kind)
		require.Contains(t, s.lastPrompt(t), want, kind)
	}
	a := s.post(t, messagesRoute, object{"messages": user("Go."), "tools": []object{{"name": "f"}, {"type": "browser_toolset_20260801"}}})
	require.Contains(t, a.last("error.message").Str, `"browser_toolset_20260801" is not supported`)
}

func TestResponsesClientToolsReachTheModel(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		arguments, item string
		output          object
		shown           string
	}{
		"local_shell": {
			`{"command": ["ls"], "timeout_ms": 5}`, `{"action": {"type": "exec", "command": ["ls"], "env": {}, "timeout_ms": 5}}`,
			object{"type": "local_shell_call_output", "output": "a.txt"}, "a.txt",
		},
		"shell": {
			`{"commands": ["ls"]}`, `{"action": {"commands": ["ls"], "timeout_ms": null, "max_output_length": null}}`,
			object{"type": "shell_call_output", "output": []object{{"stdout": "a.txt", "stderr": "oh", "outcome": object{"type": "exit", "exit_code": 2}}}},
			"a.txt\noh\n[The exit code was 2.]",
		},
		"apply_patch": {
			`{"type": "create_file", "path": "a", "diff": "+b"}`, `{"operation": {"type": "create_file", "path": "a", "diff": "+b"}}`,
			object{"type": "apply_patch_call_output", "status": "failed", "output": "It exists."}, "The patch failed.\nIt exists.",
		},
		"tool_search": {
			`{"query": "jam"}`, `{"arguments": {"query": "jam"}, "execution": "client"}`,
			object{"type": "tool_search_output", "execution": "client", "tools": []object{{"type": "function", "name": "stir"}}}, "Tools found: stir.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			said := hermesCall(name, c.arguments)
			s := serveCanned(t, cannedReply{"<tool_response>", "Done."}, cannedReply{"", said})
			body := object{"input": "Go.", "stream": true, "tools": []object{{"type": name, "execution": "client"}}}
			a := s.ok(t, responsesRoute, body.with(object{"tool_choice": object{"type": name}}))
			requireItemEvents(t, a)
			item := a.last("response.output.0")
			require.Equal(t, name+"_call", item.Get("type").Str)
			require.JSONEq(t, c.item, item.Get("{action,operation,arguments,execution}").Raw)

			s.ok(t, responsesRoute, body.with(object{
				"previous_response_id": a.last("response.id").Str, "input": []object{c.output.with(object{"call_id": item.Get("call_id").Str})},
			}))
			require.Contains(t, s.lastPrompt(t), said+"<|im_end|>\n<|im_start|>user\n<tool_response>\n"+c.shown+"\n</tool_response>")
			require.Equal(t, name == "tool_search", strings.Contains(s.lastPrompt(t), `"name": "stir"`))
		})
	}
}

func TestCodexsItems(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{"", "</think>" + hermesCall("kitchen__stir", "{}")})
	tools := func(description string) string {
		return fmt.Sprintf(`{"type": "additional_tools", "role": "developer", "tools": [{"type": "web_search"},
			{"type": "namespace", "name": "kitchen", "tools": [{"type": "function", "name": "stir", "description": %q}]}]}`, description)
	}
	a := s.ok(t, responsesRoute, `{"reasoning": {"effort": "none"}, "input": [`+tools("Slowly.")+`,
		{"type": "compaction", "encrypted_content": "gAAAAABo"},
		{"type": "agent_message", "author": "/root", "recipient": "/root/cook", "content": [
			{"type": "input_text", "text": "Task:"}, {"type": "encrypted_content", "encrypted_content": "Make jam."}]},
		{"type": "image_generation_call", "status": "completed", "result": ""},
		{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Figs."}], "content": [{"type": "reasoning_text", "text": "Figs."}]},
		{"type": "message", "role": "assistant", "content": "On it."},
		{"type": "configuration_update", "reasoning": {"effort": "high"}}, `+tools("Fast.")+`,
		{"type": "function_call_output", "name": "timer", "output": "Ring."}]}`)
	require.Equal(t, `["kitchen","stir"]`, a.last(`output.#(type=="function_call").[namespace,name]`).Raw)
	offered, turns, _ := strings.Cut(s.lastPrompt(t), "<|im_end|>\n")
	require.Contains(t, offered, "Fast.")
	require.NotContains(t, offered, "Slowly.")
	require.Equal(t, "<|im_start|>user\n[Earlier turns are left out here, as their summary is encrypted.]<|im_end|>\n"+
		"<|im_start|>user\n[Message from the agent /root]\nTask:\nMake jam.<|im_end|>\n"+
		"<|im_start|>assistant\n<think>\nFigs.\n</think>\n\nOn it.<|im_end|>\n"+
		"<|im_start|>user\n[Result of an earlier call to timer]\n\nRing.<|im_end|>\n<|im_start|>assistant\n<think>\n", turns)
}

func TestModelsSayWhetherTheyHaveToolsAndReasoning(t *testing.T) {
	t.Parallel()
	url, _ := mockUpstream(t, func(http.ResponseWriter, *http.Request) {})
	s := serveConfig(t, fmt.Sprintf(`
		model "agent" {
			source        = %[1]q
			chat_template = %[2]q
		}
		model "plain" { source = %[1]q }
		model "theirs" {
			engine = "upstream"
			options { urls = [%[3]q] }
		}`, modelFolder(t), agentTemplate(), url))
	const facts = "data.#.[status,abilities.tools,abilities.taught_tools,abilities.reasoning,capabilities.function_calling,capabilities.thinking.supported]"
	require.Equal(t, `[["unloaded",true,false,true,true,true],["unloaded",false,true,false,false,false],["unloaded"]]`,
		s.get(t, "/v1/models").last(facts).Raw)
	require.True(t, s.get(t, "/props?model=agent").last("chat_template_caps.supports_tools").Bool())
}

// A thread's later turns come without their history, as those of the SDKs' tool runners do by default.
func TestAnthropicsThreadsLoseNoHistory(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{"", "Noted."})
	client := anthropic.NewClient(option.WithBaseURL(s.url), option.WithAPIKey("unused"), option.WithMaxRetries(0))
	thread := client.Beta.Messages.NewThread(anthropic.BetaMessageThreadCreateParams{Model: "actor", MaxTokens: 50})
	for _, text := range []string{"One.", "Two.", "Three."} {
		thread.Append(anthropic.NewBetaUserMessage(anthropic.NewBetaTextBlock(text)))
		_, err := thread.Send(t.Context(), anthropic.BetaMessageThreadSendParams{})
		require.NoError(t, err)
	}
	require.Regexp(t, `(?s)One\..*Noted\..*Two\..*Noted\..*Three\.`, s.lastPrompt(t))
}
