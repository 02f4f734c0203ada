package integration

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// toolPrompt is a prompt of testdata/tool_prompts.json, with the calls that answer it. Both are model-labelled.
type toolPrompt struct {
	Text  string
	Calls []madeCall

	kind  string
	tools []json.RawMessage
}

func readToolPrompts(t *testing.T) (prompts []toolPrompt) {
	var groups []struct {
		Kind    string
		Tools   []json.RawMessage
		Prompts []toolPrompt
	}
	require.NoError(t, json.Unmarshal([]byte(readFile(t, "testdata/tool_prompts.json")), &groups))
	for _, group := range groups {
		for _, p := range group.Prompts {
			p.kind, p.tools = group.Kind, group.Tools
			prompts = append(prompts, p)
		}
	}
	return prompts
}

// verdict is what a reply comes to. docs/reference/bench.md defines each.
type verdict string

const (
	replyBroken    verdict = "broken"
	replyOffSchema verdict = "off schema"
	replyCutShort  verdict = "cut short"
	replyWrong     verdict = "wrong"
	replyRight     verdict = "right"
)

func (v verdict) invalid() bool { return v == replyBroken || v == replyOffSchema }

func (p toolPrompt) judge(t *testing.T, a answer) verdict {
	calls := a.chatCalls()
	switch {
	case a.finish() == "length" && len(p.Calls)+len(calls) > 0:
		return replyCutShort
	case a.status != http.StatusOK, strings.Contains(a.said(0), "tool_call>"), len(calls) > 0 && a.finish() != "tool_calls":
		return replyBroken
	}
	for _, call := range calls {
		i := slices.IndexFunc(p.tools, func(tool json.RawMessage) bool { return gjson.GetBytes(tool, "name").Str == call.Name })
		if i < 0 || !json.Valid(call.Arguments) {
			return replyBroken
		}
		if meetsSchema(t, json.RawMessage(gjson.GetBytes(p.tools[i], "parameters").Raw), call.Arguments) != nil {
			return replyOffSchema
		}
	}
	for _, want := range p.Calls {
		i := slices.IndexFunc(calls, func(call madeCall) bool {
			return call.Name == want.Name && holdsValue(gjson.ParseBytes(call.Arguments), gjson.ParseBytes(want.Arguments))
		})
		if i < 0 {
			return replyWrong
		}
		calls = slices.Delete(calls, i, i+1)
	}
	if len(calls) > 0 {
		return replyWrong
	}
	return replyRight
}

// holdsValue allows further keys, and space around a string. {"$matches": PATTERN} stands for any string that matches.
func holdsValue(got, want gjson.Result) bool {
	switch pattern := want.Map()["$matches"]; {
	case pattern.Exists():
		return got.Type == gjson.String && regexp.MustCompile(pattern.Str).MatchString(got.Str)
	case want.IsArray():
		return got.IsArray() && slices.EqualFunc(got.Array(), want.Array(), holdsValue)
	case want.IsObject():
		for key, value := range want.Map() {
			if !holdsValue(got.Map()[key], value) {
				return false
			}
		}
		return got.IsObject()
	}
	return got.Type == want.Type && got.Num == want.Num && strings.TrimSpace(got.Str) == want.Str
}

func TestToolsBenchmarkJudges(t *testing.T) {
	t.Parallel()
	p := toolPrompt{
		tools: []json.RawMessage{[]byte(`{"name": "f", "parameters": {"properties": {"n": {"type": "array"}}}}`)},
		Calls: []madeCall{{"f", []byte(`{"n": [1, "a"], "s": {"$matches": "^x"}}`)}},
	}
	const good = `{"s": "xy", "n": [1.0, "a\n"], "more": 0}`
	for _, c := range []struct {
		want          verdict
		finish, text  string
		nameArguments []string
	}{
		{replyRight, "tool_calls", "", []string{"f", good}},
		{replyWrong, "tool_calls", "", []string{"f", good, "f", good}},
		{replyWrong, "tool_calls", "", []string{"f", `{"s": "yx", "n": [1, "a"]}`}},
		{replyWrong, "tool_calls", "", []string{"f", `{"s": "x", "n": [2, "a"]}`}},
		{replyWrong, "stop", "No.", nil},
		{replyOffSchema, "tool_calls", "", []string{"f", `{"n": 1}`}},
		{replyBroken, "tool_calls", "", []string{"f", "{\"s\": \"\n\"}"}},
		{replyBroken, "tool_calls", "", []string{"g", good}},
		{replyBroken, "stop", "<tool_call>", nil},
		{replyCutShort, "length", "", []string{"f", "{"}},
	} {
		calls := []object{}
		for pair := range slices.Chunk(c.nameArguments, 2) {
			calls = append(calls, object{"id": "c", "function": object{"name": pair[0], "arguments": pair[1]}})
		}
		body, err := json.Marshal(object{"choices": []object{{"index": 0, "finish_reason": c.finish, "message": object{"content": c.text, "tool_calls": calls}}}})
		require.NoError(t, err)
		require.Equal(t, c.want, p.judge(t, answer{status: http.StatusOK, events: []gjson.Result{gjson.ParseBytes(body)}}), "%s", body)
	}
}
