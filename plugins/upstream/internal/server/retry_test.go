package server

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

func says(role, text string) sdk.Message {
	return sdk.Message{Role: role, Content: []sdk.Part{{Text: text}}}
}

// agentTurn returns a request with all the keys that Claude Code and Codex send to any model. It has no scope, for
// which llama-server would get further requests in the background.
func agentTurn() sdk.Request {
	return sdk.Request{
		MaxTokens: sdk.Some(99), Prediction: "p", Reasoning: sdk.Reasoning{Budget: sdk.Some(9)},
		Chat: &sdk.Chat{Effort: "high", Tools: []sdk.Tool{{Name: "f"}}, ToolChoice: sdk.ToolChoice{Single: true}, Messages: []sdk.Message{
			says("system", "a"), says("developer", "b"), says("user", "c"), says("system", "d"),
			{Role: "assistant", Reasoning: "Hm", Calls: []sdk.Call{{ID: "1", Name: "f"}}},
			{Role: "tool", CallID: "1", Name: "f"}, says("developer", "e"),
		}},
	}
}

func TestARefusedHintIsLeftOut(t *testing.T) {
	for _, c := range []struct {
		kind    *kind
		refusal answer
		path    string
	}{
		{ollama, answer{400, `{"error":"\"m\" does not support thinking"}`}, "think"},
		{vLLM, saying("thinking_token_budget is set but reasoning_config is not configured."), "thinking_token_budget"},
		{llama, answer{500, `{"error":{"message":"Jinja Exception: Unexpected reasoning effort high."}}`}, "reasoning_effort"},
		{generic, saying("Unrecognized request argument supplied: parallel_tool_calls"), "parallel_tool_calls"},
		{generic, events(`{"error":{"message":"Unknown parameter","param":"prediction","code":400}}`), "prediction"},
		{generic, answer{422, `{"detail":[{"loc":["body","messages",3,"reasoning_content"],"msg":"Extra"}]}`}, "messages.3.reasoning_content"},
		{generic, saying("property 'name' is unsupported"), "messages.4.name"},
		{generic, saying("Unknown field stream_options"), "stream_options"},
	} {
		m := ready(t, c.kind, c.refusal, events(finished))
		require.NoError(t, m.ask(t, agentTurn()).err, c.path)
		require.True(t, m.bodies[0].Get(c.path).Exists(), c.path)
		require.False(t, m.bodies[1].Get(c.path).Exists(), c.path)
		require.Equal(t, "f", m.bodies[1].Get("tools.0.function.name").Str)
	}
	m := ready(t, generic, saying("'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."), events(finished))
	require.NoError(t, m.ask(t, agentTurn()).err)
	require.Equal(t, `{"max_completion_tokens":99}`, m.bodies[1].Get("{max_tokens,max_completion_tokens}").Raw)
}

func TestOtherRefusalsStand(t *testing.T) {
	for _, c := range []struct {
		answer
		requests int
	}{
		{saying("cache_salt and tools are not supported"), 1},
		{answer{429, "too much reasoning_effort"}, 1},
		{events(delta(`"content":"Hello"`), `{"error":{"message":"reasoning_effort"}}`), 1},
		{saying("No system message, reasoning_effort or name. Use 'max_completion_tokens'"), 5},
		{saying("maximum context length is 512 tokens, and you requested 99 output tokens"), 2},
	} {
		m, r := ready(t, vLLM, c.answer), agentTurn()
		r.CacheScope = "team"
		require.Error(t, m.ask(t, r).err)
		require.Len(t, m.bodies, c.requests, c.body)
		require.True(t, m.bodies[0].Get("cache_salt").Exists())
	}
}

func TestSystemMessages(t *testing.T) {
	const late = `["user","c"],["system","d"],["assistant",""],["tool",""],["system","e"]`
	for _, k := range []*kind{vLLM, ollama} {
		r := agentTurn()
		m := ready(t, k, answer{500, `{"error":"System message must be at the beginning."}`}, events(finished))
		require.NoError(t, m.ask(t, r).err)
		for i, rest := range []string{late, `["user","c\n\nd"],["assistant",""],["tool",""],["user","e"]`} {
			require.Equal(t, fmt.Sprintf(`[["system","a\n\nb"],%s]`, rest), m.bodies[i].Get("messages.#.[role,content]").Raw)
		}
		require.Equal(t, agentTurn(), r, "another replica gets the request as it came")
	}
	require.EqualValues(t, 7, sent(t, tacho, agentTurn()).Get("messages.#").Int(), "Tacho knows its template")

	image := sdk.Part{Image: []byte("i")}
	require.Equal(t, []sdk.Part{{Text: "a"}, image, {Text: "b\n\nc"}},
		merged("user", []sdk.Message{{Content: []sdk.Part{{Text: "a"}, image, {Text: "b"}}}, says("system", "c")}).Content)
}

func TestAMistralTokenizerGetsNoVariables(t *testing.T) {
	for want, chat := range map[string]sdk.Chat{
		"high": {Effort: "high"}, "none": {Kwargs: []byte(`{"enable_thinking":false}`)}, "": {Kwargs: []byte(`{"a":1}`)},
	} {
		m := ready(t, vLLM)
		m.react = func(_ string, body gjson.Result) answer {
			if body.Get("chat_template_kwargs").Exists() {
				return answer{400, `{"error":{"message":"chat_template is not supported for Mistral tokenizers.","param":"chat_template"}}`}
			}
			return events(finished)
		}
		require.NoError(t, m.ask(t, sdk.Request{Chat: &chat}).err)
		require.Equal(t, want, m.bodies[1].Get("reasoning_effort").Str)
	}
}
