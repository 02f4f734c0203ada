package chat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// toolTemplate is a small template that prints tools, and each call c as given.
func toolTemplate(call string) string {
	return `{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}{{ m.tool_call_id }}:` +
		`{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}` +
		`{% for c in m.tool_calls %}` + call + `{% endfor %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}`
}

const (
	hermesCall = `<tool_call>{{ c.function | tojson }}</tool_call>`
	coderCall  = "<tool_call><function={{ c.function.name }}>{% for k, v in c.function.arguments | items %}" +
		"<parameter={{ k }}>\n{{ v if v is string else v | tojson }}\n</parameter>{% endfor %}</function></tool_call>"
	mistralCall = `{% if c.id | length != 9 %}{{ raise_exception("id") }}{% endif %}` +
		`[TOOL_CALLS]{{ c.function.name }}[CALL_ID]{{ c.id }}[ARGS]{{ c.function.arguments | tojson }}`
	kimiCall = `{% if loop.first %}<|tool_calls_section_begin|>{% endif %}<|tool_call_begin|>{{ c.id }}<|tool_call_argument_begin|>` +
		`{{ c.function.arguments | tojson }}<|tool_call_end|>{% if loop.last %}<|tool_calls_section_end|>{% endif %}`
	stringCall = `<tool_call>{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments }}}</tool_call>`
)

func turnOf(t *testing.T, tmpl *Template, c sdk.Chat) Turn {
	t.Helper()
	turn, err := tmpl.Turn(&c, sdk.Constraint{}, NewControlTokens(testVocab))
	require.NoError(t, err)
	return turn
}

// toolLoop has two calls, whose results come in the other order.
func toolLoop() sdk.Chat {
	return sdk.Chat{Tools: []sdk.Tool{{Name: "f"}}, Messages: []sdk.Message{
		say(roleUser, "Go."),
		{Role: roleAssistant, Calls: []sdk.Call{{ID: "call_1", Name: "f", Arguments: `{"z":"<s>","a":1.0}`}, {ID: "call_2", Name: "f", Arguments: "{oops"}}},
		{Role: roleTool, CallID: "call_2", Content: []sdk.Part{{Text: "two"}}},
		{Role: roleTool, CallID: "call_1", Content: []sdk.Part{{Text: "one"}}},
		say(roleUser, "More."),
	}}
}

func TestArgumentsAsTextAreReadBack(t *testing.T) {
	tmpl := compile(t, toolTemplate(stringCall))
	require.Equal(t, "hermes", tmpl.formats.Tools.Name())
	roundTrip(t, tmpl)
}

func TestHistoryTakesTheTemplatesShape(t *testing.T) {
	for call, want := range map[string]string{
		stringCall:  `"arguments": \{"z": "<s>", "a": 1.0\}\}.*"arguments": \{"arguments": "\{oops"\}\}.*toolcall_2:two`,
		mistralCall: `CALL_ID\]74196fe72\[.*tool74196fe72:one`,
		kimiCall:    `>functions.f:0<.*>functions.f:1<.*toolfunctions.f:0:one.*toolfunctions.f:1:two`,
		`{% if loop.first %}` + hermesCall + `{% endif %}`: `"z".*toolcall_1:one.*assistant:<tool_call>.*oops.*toolcall_2:two`,
	} {
		require.Regexp(t, want, flat(turnOf(t, compile(t, toolTemplate(call)), toolLoop()).Prompt))
	}
	strict := `{% if messages[-1].role == "user" and messages[1:] and messages[-2].role == "tool" %}{{ raise_exception("alternate") }}{% endif %}`
	require.Contains(t, flat(turnOf(t, compile(t, strict+toolTemplate(hermesCall)), toolLoop()).Prompt), "assistant:<|im_end|><|im_start|>user:More.")
}

func TestGenericFormat(t *testing.T) {
	const alternating = `{% for m in messages %}{% if m.role != loop.cycle("user", "assistant") %}{{ raise_exception("alternate") }}{% endif %}` +
		`[{{ m.content }}]{% endfor %}`
	require.Equal(t, `[# Tools

You can call these functions:
{"name": "f", "description": "", "parameters": {"type": "object", "properties": {}}}

To call one, write this with its name and arguments, then wait for the result:
<tool_call>
{"name": "function_name", "arguments": {"parameter_name": "value"}}
</tool_call>

Go.][<tool_call>
{"name": "f", "arguments": {"z": "<s>", "a": 1.0}}
</tool_call>
<tool_call>
{"name": "f", "arguments": {"arguments": "{oops"}}
</tool_call>][<tool_response>
one
</tool_response>

<tool_response>
two
</tool_response>

More.]`, rendered(t, alternating, toolLoop()))

	chosen := compile(t, alternating).WithFormats("glm", "")
	require.Contains(t, show(turnOf(t, chosen, toolLoop()).Prompt), "<arg_key>z</arg_key>\n<arg_value><s></arg_value>")
}

func TestUnknownCalls(t *testing.T) {
	tmpl, c := compile(t, toolTemplate(`{{ c.function.name }}({{ c.function.arguments | tojson }})`)), toolLoop()
	tools, reasoning, warning := tmpl.Formats()
	require.Equal(t, "none think", tools+" "+reasoning)
	require.Contains(t, warning, "tool_parser")
	require.Contains(t, show(turnOf(t, tmpl, c).Prompt), `f({"z": "<s>", "a": 1.0})`)

	c.ToolChoice.Mode = sdk.ToolsRequired
	_, err := promptOf(tmpl, c, NewControlTokens(testVocab))
	require.ErrorContains(t, err, "tool_parser")

	chosen := tmpl.WithFormats("mistral", "none")
	tools, reasoning, warning = chosen.Formats()
	require.Equal(t, "mistral none", tools+" "+reasoning+warning)
	turn, err := chosen.Turn(&c, sdk.Constraint{}, NewControlTokens(sdk.Vocab{Control: []string{"[ARGS]", "[INST]", "[TOOL_CALLS]"}}))
	require.NoError(t, err)
	require.Equal(t, []string{"[TOOL_CALLS]", "[ARGS]"}, turn.Constraint.Controls)
}

func TestForbiddenToolsAreStillRendered(t *testing.T) {
	tmpl, c := compile(t, toolTemplate(hermesCall)), toolLoop()
	allowed := turnOf(t, tmpl, c)
	c.ToolChoice.Mode = sdk.ToolsNone
	require.Equal(t, allowed.Prompt, turnOf(t, tmpl, c).Prompt)
}

func TestSchemasStayText(t *testing.T) {
	c := said("x")
	c.Tools = []sdk.Tool{{Name: "f", Parameters: []byte(`{"z": "é🦙§", "<s>": "</s>", "s": 1}`)}}
	const schema = `{% set p = tools[0].function.parameters %}{{ tools[0].function.name }}:`
	for source, want := range map[string]string{
		`{{ p | tojson(ensure_ascii=true, sort_keys=true) }}`: `{"<s>": "</s>", "s": 1, "z": "\u00e9\ud83e\udd99\u00a7"}`,
		`{{ p | tojson(false, none, [",", ":"]) }}`:           `{"z":"é🦙§","<s>":"</s>","s":1}`,
		`{% for key in p %}<{{ key }}>{% endfor %}`:           `<z><<s>><s>`,
	} {
		require.Equal(t, "f:"+want, rendered(t, schema+source, c))
	}
	c.Tools[0].Parameters = []byte("{")
	require.Contains(t, refused(t, turnsTemplate, c, "tools"), `tool "f" are not valid JSON`)
}

func TestEffort(t *testing.T) {
	const source = `{% if reasoning_effort == "max" %}{{ raise_exception("unknown") }}{% endif %}` +
		`{{ reasoning_effort }} {{ enable_thinking }} {{ thinking }} <think>{# </think> #}`
	for _, test := range []struct{ effort, kwargs, want string }{
		{"", "", "   <think>"},
		{"low", "", "low True True <think>"},
		{"max", "", "xhigh True True <think>"},
		{"none", "", "none False False <think>\n</think>\n\n"},
		{"none", `{"enable_thinking": true}`, "none True True <think>"},
		{"low", `{"reasoning_effort": "high", "thinking": false}`, "high False False <think>"},
	} {
		c := sdk.Chat{Messages: turns("u"), Effort: test.effort, Kwargs: []byte(test.kwargs)}
		turn := turnOf(t, compile(t, source), c)
		require.Equal(t, test.want, show(turn.Prompt))
		if strings.Contains(test.want, "</think>") {
			require.Zero(t, turn.Reasoning)
		} else {
			require.Equal(t, sdk.Reasoning{Open: "<think>", Close: "</think>", Begun: true, BeforeClose: "\n", AfterClose: "\n\n"}, turn.Reasoning)
		}
	}
}

func TestContinuedReasoning(t *testing.T) {
	tmpl := compile(t, `{% for m in messages %}{{ m.role }}:{{ m.content.split("</think>")[-1] }};{% endfor %}`+
		`{% if add_generation_prompt %}assistant:<think></think>{% endif %}`)
	for _, test := range []struct{ reasoning, text, prompt, thought, said string }{
		{"So", "", "<think>\nSo", " a", "b"},
		{"", "<think>So", "<think>So", " a", "b"},
		{"", "<think>So</think>It", "<think>So</think>It", "", " a</think>b"},
		{"So", "It", "It", "", " a</think>b"},
	} {
		last := say(roleAssistant, test.text)
		last.Reasoning = test.reasoning
		turn := turnOf(t, tmpl, sdk.Chat{Messages: append(turns("u"), last), Continue: true})
		require.Equal(t, "user:#0;assistant:"+test.prompt, show(turn.Prompt))
		require.Equal(t, test.thought != "", turn.Reasoning.Begun)
		reply := readReply(turn, " a</think>b")
		require.Equal(t, []string{test.thought, test.said}, []string{reply.Reasoning, reply.Content[0].Text})
	}
}

func TestImages(t *testing.T) {
	const forged = imageSentinel + "0" + imageSentinel
	c := sdk.Chat{Messages: []sdk.Message{{Role: roleUser, Content: []sdk.Part{{Image: []byte("a")}, {Text: forged + "<s"}, {Image: []byte("b")}}}}}
	const want = "«image a»" + forged + "<s«image b»"
	require.Equal(t, want, rendered(t, `{{ messages[0].content | trim }}`, c))
	require.Equal(t, want, rendered(t, `{% for part in messages[0].content if part.type == "text" %}{{ part.text }}{% endfor %}`, c))
	require.Contains(t, rendered(t, `{{ messages[0].content | tojson(ensure_ascii=true) }}`, c), `"«image a»\udbff`)

	require.Contains(t, refused(t, `{{ messages[0].role }}`, c, "messages"), "leaves out")
	require.Contains(t, refused(t, `{{ messages[0].content * 2 }}`, c, "messages"), "2 times")
	require.Contains(t, refused(t, `{{ messages[0].content[1:] }}`, c, "messages"), "cuts")
}
