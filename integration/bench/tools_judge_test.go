package main

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestJudgingToolCalls(t *testing.T) {
	p := toolPrompt{
		tools: []json.RawMessage{[]byte(`{"name": "f", "parameters": {"properties": {"n": {"type": "array"}}}}`)},
		Calls: []toolCall{{"f", []byte(`{"n": [1, "a"], "s": {"$matches": "^x"}}`)}},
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
		require.Equal(t, c.want, p.judge(gjson.ParseBytes(body)), "%s", body)
	}
	require.Equal(t, replyBroken, p.judge(gjson.Parse(`{"error": {"message": "no"}}`)))
}
