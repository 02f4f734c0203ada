package ollama

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

func init() { gin.SetMode(gin.ReleaseMode) }

func translate(r route, text string) (*infer.Request, infer.Call, error) {
	c, _ := gin.CreateTestContext(httptest.NewRecorder())
	c.Request = httptest.NewRequest(http.MethodPost, Path, strings.NewReader(text))
	wire.Begin(c, Error, wire.OpenAIRateLimits)
	body := readBody(c)
	request, _ := r.translate(body, &wire.Meta{})
	return request, wire.ExchangeOf(c).Call, body.Err()
}

func read(t *testing.T, r route, text string) *infer.Request {
	t.Helper()
	request, _, err := translate(r, text)
	require.NoError(t, err)
	return request
}

func TestOptions(t *testing.T) {
	r := read(t, generateRoute, `{"model":"m","prompt":"p","temperature":1,"top_p":0.5,"options":{"temperature":0,"top_p":null,"top_k":40,"min_p":0.1,
		"seed":0,"repeat_penalty":1.1,"stop":["a","b"],"num_predict":7,"repeat_last_n":32,"explain":true,
		"num_ctx":4096.0,"num_gpu":-1,"num_thread":4,"use_mmap":false,"model":"other","system":"ignored","raw":true}}`)
	require.Equal(t, sdk.Sampling{
		Temperature: sdk.Some(0.0), TopP: sdk.Some(0.5), TopK: sdk.Some(40), MinP: sdk.Some(0.1), Seed: sdk.Some[uint64](0), RepeatPenalty: sdk.Some(1.1),
	}, r.Sampling)
	require.Equal(t, []any{"m", []string{"a", "b"}, sdk.Some(7), true}, []any{r.Model, r.Stop, r.MaxTokens, r.Explain})
	require.Equal(t, []sdk.Message{wire.TextMessage("user", "p")}, r.Chat.Messages)
	_, window := r.Extra("repeat_last_n")
	require.Equal(t, "32", string(window))

	for _, unlimited := range []string{"0", "-1", "-2"} {
		require.Equal(t, sdk.Some(-1), read(t, generateRoute, `{"prompt":"p","options":{"num_predict":`+unlimited+`}}`).MaxTokens)
	}
	require.False(t, read(t, generateRoute, `{"prompt":"p","options":[]}`).MaxTokens.IsSet())
}

func TestKeepAlive(t *testing.T) {
	for written, want := range map[string]sdk.Opt[time.Duration]{
		`null`: {}, `0`: sdk.Some[time.Duration](0), `"0"`: sdk.Some[time.Duration](0), `"0s"`: sdk.Some[time.Duration](0),
		`1.5`: sdk.Some(1500 * time.Millisecond), `"1h30m"`: sdk.Some(90 * time.Minute), `"-1m"`: sdk.Some(-time.Minute),
		`-1`: sdk.Some[time.Duration](-1), `-1e-12`: sdk.Some[time.Duration](-1), `1e300`: sdk.Some[time.Duration](-1),
	} {
		_, call, err := translate(generateRoute, `{"prompt":"p","keep_alive":`+written+`}`)
		require.NoError(t, err)
		require.Equal(t, want, call.KeepAlive, written)
	}
}

func TestReasoningInAMessageOfItsOwn(t *testing.T) {
	r := read(t, chatRoute, `{"messages":[{"role":"user","content":"a"},{"role":"thinking","content":"Hm."},{"role":"assistant","content":"b"},
		{"role":"user","content":"c"},{"role":"thinking","content":"Stopped."},{"role":"user","content":"d"}]}`)
	answer := wire.TextMessage("assistant", "b")
	answer.Reasoning = "Hm."
	require.Equal(t, []sdk.Message{wire.TextMessage("user", "a"), answer, wire.TextMessage("user", "c"), wire.TextMessage("user", "d")}, r.Chat.Messages)
	require.Equal(t, []string{"messages[0]", "messages[2]", "messages[3]", "messages[5]"}, r.MessagePaths)
}

func TestThinkAndFormat(t *testing.T) {
	for think, effort := range map[string]string{`null`: "", `""`: "", `true`: infer.SomeEffort, `false`: "none", `"high"`: "high"} {
		require.Equal(t, effort, read(t, generateRoute, `{"prompt":"p","think":`+think+`}`).Chat.Effort)
	}
	for format, schema := range map[string]string{`""`: "", `"json"`: `{"type":"object"}`, `{}`: `{"type":"object"}`, `{"enum":[1]}`: `{"enum":[1]}`} {
		require.Equal(t, schema, read(t, generateRoute, `{"prompt":"p","format":`+format+`}`).Format.Source)
	}
}

func TestMessages(t *testing.T) {
	c := read(t, chatRoute, `{"messages":[
		{"role":"User","content":"look","images":["AQI=","data:image/png;base64,Aw=="]},
		{"role":"assistant","content":"","thinking":"hm","tool_calls":[
			{"function":{"name":"a","arguments":{"x":1}}},{"function":{"name":"b","arguments":{}}},{"id":"own","function":{"name":"a","arguments":{}}}]},
		{"role":"tool","tool_name":"b","content":"by name"},
		{"role":"tool","tool_call_id":"own","content":"by id"},
		{"role":"tool","content":"by order"},
		{"role":"assistant","content":""}],
		"tools":[{"type":"","function":{"name":"a","parameters":{"type":"","properties":null}}},{"function":{"name":"b"}}]}`).Chat
	result := func(name, id, text string) sdk.Message {
		return sdk.Message{Role: "tool", Name: name, CallID: id, Content: []sdk.Part{{Text: text}}}
	}
	require.Equal(t, &sdk.Chat{
		Messages: []sdk.Message{
			{Role: "user", Content: []sdk.Part{{Image: []byte{1, 2}}, {Image: []byte{3}}, {Text: "look"}}},
			{Role: "assistant", Reasoning: "hm", Calls: []sdk.Call{
				{ID: "call_1_0", Name: "a", Arguments: `{"x":1}`}, {ID: "call_1_1", Name: "b", Arguments: "{}"}, {ID: "own", Name: "a", Arguments: "{}"},
			}},
			result("b", "call_1_1", "by name"), result("a", "own", "by id"), result("a", "call_1_0", "by order"),
		},
		Tools: []sdk.Tool{{Name: "a", Parameters: json.RawMessage(`{"type":"object","properties":{}}`)}, {Name: "b"}},
	}, c)

	require.True(t, read(t, chatRoute, `{"messages":[{"role":"user","content":"a"},{"role":"assistant","content":"b"}]}`).Chat.Continue)
}

func TestPrompts(t *testing.T) {
	r := read(t, generateRoute, `{"prompt":"p","system":"s","context":[1,2],"suffix":"","template":""}`)
	require.Equal(t, []sdk.Message{wire.TextMessage("system", "s"), wire.TextMessage("user", "p")}, r.Chat.Messages)
	require.Equal(t, []any{[]int32{1, 2}, true, []string{"system", "prompt"}}, []any{r.Context, r.WantsContext, r.MessagePaths})

	r = read(t, generateRoute, `{"prompt":"p","raw":true,"system":"","context":[]}`)
	require.Equal(t, []any{[]infer.RawPrompt{{{Text: "p"}}}, false}, []any{r.Prompts, r.WantsContext})
	require.Equal(t, &infer.Infill{Prefix: "p", Suffix: "s"}, read(t, generateRoute, `{"prompt":"p","suffix":"s"}`).Infill)

	const template = `"template":"{{ if .System }}<{{ .System }}>{{ else }}none{{ end }} \n {{- .Prompt }}|{{ .Suffix }}:{{ .Response }}end"`
	require.Equal(t, []infer.RawPrompt{{{Text: "nonep|:"}}}, read(t, generateRoute, `{"prompt":"p",`+template+`}`).Prompts)
	require.Equal(t, []infer.RawPrompt{{{Tokens: []int32{7}}, {Text: "<s>{{ .System }}|x:"}}},
		read(t, generateRoute, `{"prompt":"{{ .System }}","system":"s","suffix":"x","context":[7],`+template+`}`).Prompts)
}

func TestRefusals(t *testing.T) {
	for keys, message := range map[string]string{
		`"keep_alive":"5"`:                          `keep_alive must be a number of seconds or a duration such as "10m", not "5"`,
		`"keep_alive":true`:                         "keep_alive must be a number, not true",
		`"options":3`:                               "options must be an object, not 3",
		`"options":{"temperature":"hot"}`:           "temperature must be a number, not a string",
		`"format":"yaml"`:                           `format must be "json" or a JSON schema, not "yaml"`,
		`"format":[1]`:                              "format must be an object, not an array",
		`"think":3`:                                 "think must be true or false, not 3",
		`"raw":true,"system":"s"`:                   "system cannot go with raw",
		`"suffix":"s","images":["AQ=="]`:            "images cannot go with suffix",
		`"context":[-1]`:                            "context[0] must be between 0 and",
		`"images":["http://example.com/a.png"]`:     "images[0] is a URL",
		`"template":"{{"`:                           "template is not a Go template",
		`"template":"{{ range 999999999 }}{{end}}"`: "template may have only .System",
		`"template":"{{ printf \"%9999d\" 1 }}"`:    "template may have only .System",
		`"template":"{{ if .Tools }}a{{ end }}"`:    `not ".Tools"`,
		`"template":"{{ template \"template\" }}"`:  "template may have only .System",
		`"system":"` + strings.Repeat("a", 1<<20) + `","template":"` + strings.Repeat("{{.System}}", 40) + `"`: "makes a prompt of more than 32 MiB",
	} {
		_, _, err := translate(generateRoute, `{"prompt":"p",`+keys+`}`)
		require.ErrorContains(t, err, message)
	}
	_, _, err := translate(chatRoute, `{"messages":[{"role":"robot"}]}`)
	require.ErrorContains(t, err, `messages[0].role must be one of system, user, assistant, tool, not "robot"`)
}
