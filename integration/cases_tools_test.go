package integration

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

var (
	hermesTemplate = ownTemplate("hermes")
	strictTemplate = inRepository("integration", "testdata", "strict.jinja")
)

// noReasoning makes a forced call begin at once. Otherwise the model may think first, until it runs out of tokens.
const noReasoning = "reasoning_parser=none"

// serveTemplate serves the test model with another chat template.
func (on *setup) serveTemplate(t *testing.T, path string, settings ...string) *server {
	return on.serve(t, append(settings, "context=1536", "parallel=2", "chat_template="+path)...)
}

// asWritten returns the body as text, which keeps the order of its keys.
func (c requestCase) asWritten(t *testing.T) string {
	var compact bytes.Buffer
	require.NoError(t, json.Compact(&compact, c.Body))
	return strings.NewReplacer("MODEL", "smol", "FILLER", strings.ReplaceAll(filler(40), "\n", `\n`)).Replace(compact.String())
}

func withoutNulls(value any) any {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			withoutNulls(item)
		}
	case map[string]any:
		for key, item := range v {
			if withoutNulls(item) == nil {
				delete(v, key)
			}
		}
	}
	return value
}

var toolsCases = map[string]func(*testing.T, *setup, requestCase){
	"utf8-split": func(t *testing.T, on *setup, c requestCase) {
		a := on.shared(t).ok(t, c.Route, c.body(t))
		require.True(t, utf8.ValidString(a.text))
		require.NotContains(t, strings.ToLower(a.text), `\ufffd`)
		require.NotContains(t, a.text, "\uFFFD")
		require.JSONEq(t, `{"sign": "🦩 鬱蒼 🧭 ř"}`, a.content(0))
	},
	"anthropic-stream-shape": func(t *testing.T, on *setup, c requestCase) {
		a := on.serveTemplate(t, hermesTemplate, noReasoning).ok(t, c.Route, c.body(t))
		require.Equal(t, []string{"message_start", "content_block_start", "content_block_delta", "content_block_stop", "message_delta", "message_stop"},
			slices.Compact(a.strings("type")))
		require.Equal(t, "[]", a.last("message.content").Raw)
		require.Positive(t, a.count(t, "message.usage.input_tokens"))
		require.Equal(t, slices.Repeat([]string{"0"}, len(a.events)-3), a.strings("index"))
		block := a.last("content_block")
		require.Equal(t, []string{"tool_use", "set_lamp", "{}"}, []string{block.Get("type").Str, block.Get("name").Str, block.Get("input").Raw})
		require.NotEmpty(t, block.Get("id").Str)
		requireLampState(t, strings.Join(a.strings("delta.partial_json"), ""))
		require.Equal(t, "tool_use", a.last("delta.stop_reason").Str)
		require.Positive(t, a.count(t, "usage.output_tokens"))
	},
	"function-call-stream": func(t *testing.T, on *setup, c requestCase) {
		a := on.serveTemplate(t, hermesTemplate, noReasoning).ok(t, c.Route, c.body(t))
		calls, arguments := a.all("choices.0.delta.tool_calls.0"), ""
		for _, call := range calls {
			require.Equal(t, "0", call.Get("index").Raw)
			require.Equal(t, gjson.String, call.Get("function.arguments").Type)
			arguments += call.Get("function.arguments").Str
		}
		require.Greater(t, len(calls), 2, "the arguments stream")
		require.NotEmpty(t, calls[0].Get("id").Str)
		require.Equal(t, []string{"function", "set_lamp"}, []string{calls[0].Get("type").Str, calls[0].Get("function.name").Str})
		requireLampState(t, arguments)
		require.Equal(t, "tool_calls", a.finish())
		require.Empty(t, a.content(0))
	},
	"nulls-everywhere": func(t *testing.T, on *setup, c requestCase) {
		s, clean := on.shared(t), c.body(t)
		withoutNulls(map[string]any(clean))
		clean["messages"].([]any)[1].(map[string]any)["content"] = ""
		a, b := s.ok(t, c.Route, c.asWritten(t)), s.ok(t, c.Route, clean)
		require.Len(t, a.events, 1)
		require.Len(t, a.last("choices").Array(), 1)
		require.Equal(t, b.count(t, promptTokens), a.count(t, promptTokens))
	},
	"reasoning-cut-short": func(t *testing.T, on *setup, c requestCase) {
		s, body := on.serveTemplate(t, strictTemplate), c.body(t).with(on.biasTowards(t, " jam")).with(object{"ignore_eos": true})
		s.ok(t, c.Route, body)
		whole, streamed := s.ok(t, c.Route, body), s.ok(t, c.Route, body.with(object{"stream": true}))
		reasoning := whole.last("choices.0.message.reasoning_content").Str
		require.NotEmpty(t, reasoning)
		require.NotContains(t, reasoning, "think>")
		require.Equal(t, reasoning, strings.Join(streamed.strings("choices.0.delta.reasoning_content"), ""))
		require.True(t, whole.events[0].Get("choices.0.message.content").Exists())
		require.Equal(t, []string{"length", "length", "", ""}, []string{whole.finish(), streamed.finish(), whole.content(0), streamed.content(0)})
		require.Equal(t, 6, whole.count(t, "usage.completion_tokens_details.reasoning_tokens"))
	},
	"responses-mixed-declarations": func(t *testing.T, on *setup, c requestCase) {
		s, body := on.serveTemplate(t, strictTemplate), c.body(t)
		require.Greater(t, s.ok(t, c.Route, body).count(t, "usage.input_tokens"),
			s.ok(t, c.Route, body.with(object{"tools": nil})).count(t, "usage.input_tokens"))
		require.Equal(t, http.StatusBadRequest, s.post(t, c.Route, body.with(object{"tools": body["tools"].([]any)[:1]})).status)
	},
	"cache-stable-key-order": func(t *testing.T, on *setup, c requestCase) {
		s := on.serveTemplate(t, hermesTemplate)
		prompt := s.ok(t, c.Route, c.asWritten(t)).count(t, promptTokens)
		for range 9 {
			a := s.ok(t, c.Route, c.asWritten(t))
			require.Equal(t, prompt, a.count(t, promptTokens))
			require.GreaterOrEqual(t, a.count(t, cachedTokens), prompt*3/4)
		}
		require.Regexp(t, `"zone".*"amount".*"label"`, s.ok(t, "/apply-template", c.asWritten(t)).last("prompt").Str)
	},
	"cache-reasoning-dropped": func(t *testing.T, on *setup, c requestCase) {
		s, body := on.serveTemplate(t, strictTemplate), c.body(t)
		first := s.ok(t, c.Route, body)
		body["messages"] = append(body["messages"].([]any), object{"role": "assistant", "content": first.content(0)}, user("Name another.")[0])
		prompt, cached := first.count(t, promptTokens), s.ok(t, c.Route, body).count(t, cachedTokens)
		require.GreaterOrEqual(t, cached, prompt*3/4)
		require.Less(t, cached, prompt)
	},
}

func requireLampState(t *testing.T, arguments string) {
	require.True(t, json.Valid([]byte(arguments)), arguments)
	require.Contains(t, []string{"on", "off"}, gjson.Get(arguments, "state").Str)
}
