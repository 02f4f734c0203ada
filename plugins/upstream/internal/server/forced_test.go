package server

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func requiring(name string) sdk.Request {
	return sdk.Request{Chat: &sdk.Chat{ToolChoice: sdk.ToolChoice{Mode: sdk.ToolsRequired, Name: name}, Tools: []sdk.Tool{
		{Name: "now"},
		{Name: "add", Parameters: json.RawMessage(`{"properties":{"n":{"$ref": "#/$defs/N"},"and":{"$ref":"#"}},"$defs":{"N":{"type":"integer"}}}`)},
	}}}
}

func textDelta(text string) string { return delta(fmt.Sprintf(`"content":%q`, text)) }

func TestTabbyIsHeldToARequiredCall(t *testing.T) {
	const add, now = `{"name": "add", "arguments": {"n": 1, "and": {"n": 2}}}`, `{"name":"now","arguments":{}}`
	for _, name := range []string{"", "add"} {
		m := ready(t, tabby, events(delta(`"reasoning_content":"Hm"`), textDelta(add[:20]), textDelta(add[20:]), finished))
		o := m.ask(t, requiring(name))
		require.NoError(t, o.err)
		require.Equal(t, []sdk.CallDelta{{Name: "add", Arguments: `{"n": 1, "and": {"n": 2}}`}}, o.calls)
		require.Equal(t, []string{"Hm", ""}, []string{o.reasoning, o.text})

		parse := func(text string) any {
			value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
			require.NoError(t, err)
			return value
		}
		compiler := jsonschema.NewCompiler()
		require.NoError(t, compiler.AddResource("sent.json", parse(m.bodies[0].Get("json_schema").Raw)))
		schema := compiler.MustCompile("sent.json")
		for reply, allowed := range map[string]bool{
			add: true, now: name == "", strings.Replace(add, "2", `"x"`, 1): false, `{"name":"add","arguments":1}`: false, `"Hello"`: false,
		} {
			require.Equal(t, allowed, schema.Validate(parse(reply)) == nil, reply)
		}
	}
}

func TestWhenTabbySkipsTheSchema(t *testing.T) {
	own := delta(`"tool_calls":[{"index":0,"function":{"name":"now","arguments":"{}"}}]`)
	o := ready(t, tabby, events(textDelta("Sure."), own, finished)).ask(t, requiring(""))
	require.NoError(t, o.err)
	require.Equal(t, []sdk.CallDelta{{Name: "now", Arguments: "{}"}}, o.calls)

	for _, text := range []string{"It is noon.", `{"name":"other","arguments":{}}`} {
		o = ready(t, tabby, events(textDelta(text), finished)).ask(t, requiring(""))
		require.Equal(t, "tool_choice", sdk.AsError(o.err).Param)
		require.False(t, o.started)
	}
	o = ready(t, tabby, events(textDelta(`{"na`), `{"choices":[{"finish_reason":"length"}]}`)).ask(t, requiring(""))
	require.NoError(t, o.err)
	require.Equal(t, sdk.FinishLength, o.Finish.Reason)
}
