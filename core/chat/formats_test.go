package chat

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// No model has these formats, so they can only be derived from the template.
func TestInventedFormatsOfCalls(t *testing.T) {
	const each = `{% for key, value in c.function.arguments.items() %}`
	const value = `{{ value if value is string else value | tojson }}`
	for _, call := range []string{
		`<run>{"tool": "{{ c.function.name }}", "with": {{ c.function.arguments | tojson }}}</run>`,
		`<run>{"with": {{ c.function.arguments | tojson }}, "tool": "{{ c.function.name }}"}</run>`,
		`{% if loop.first %}<|do|>{% endif %}<|step|>{{ c.id }}<|is|>{{ c.function.name }} {{ c.function.arguments | tojson }}{% if loop.last %}<|done|>{% endif %}`,
		`<use tool="{{ c.function.name }}">` + each + `<set key="{{ key }}">` + value + `</set>{% endfor %}</use>`,
	} {
		tmpl := compile(t, toolTemplate(call))
		require.Equal(t, "derived", tmpl.formats.Tools.Name(), call)
		roundTrip(t, tmpl)
	}
}

func TestInventedFormatsOfReasoning(t *testing.T) {
	// MiniMax M2 spells <response> around tools' results, and is not Granite for that.
	tmpl := compile(t, `{# <response> </response> </think> #}{% for m in messages %}<{{ m.role }}>`+
		`{% if m.reasoning_content %}<|muse|> {{ m.reasoning_content }}`+"\n\n<|/muse|>\n"+`{% endif %}{{ m.content }}<end>{% endfor %}`+
		`{% if add_generation_prompt %}<assistant>{% endif %}`)
	turn := turnOf(t, tmpl, said("Go."))
	require.Equal(t, sdk.Reasoning{Open: "<|muse|>", Close: "<|/muse|>", BeforeClose: "\n\n", AfterClose: "\n"}, turn.Reasoning)
	reply := readReply(turn, "<|muse|> Hm.\n\n<|/muse|>\n<response>So.")
	require.Equal(t, []string{"Hm.", "<response>So."}, []string{reply.Reasoning, reply.Content[0].Text})
}

func TestATemplateThatOnlyDescribesItsCalls(t *testing.T) {
	tmpl := compile(t, `{% if tools %}{{ tools | tojson }} Write <tool_call>{"name": NAME, "arguments": OBJECT}</tool_call>{% endif %}`+
		`{% for m in messages %}[{{ m.role }} {{ m.content }}]{% endfor %}`)
	turn := turnOf(t, tmpl, toolLoop())
	require.NotContains(t, flat(turn.Prompt), "# Tools")
	require.Regexp(t, `(?s)\[assistant <tool_call>\n\{"name": "f", "arguments": \{"z": .*\[tool one\]\[tool two\]`, flat(turn.Prompt))
	require.Equal(t, []sdk.Call{{Name: "f", Arguments: "{}"}}, readReply(turn, `<tool_call>{"name": "f", "arguments": {}}</tool_call>`).Calls)
}

func TestEveryKnownTemplateHasAFormatOfCalls(t *testing.T) {
	eachKnownTemplate(t, func(t *testing.T, _ string, tmpl *Template) {
		require.NotNil(t, tmpl.formats.Tools)
		// A template that prints calls is not given the generic format.
		require.Equal(t, tmpl.reply(sdk.Message{Calls: []sdk.Call{{ID: "probeid01", Name: probeTool, Arguments: "{}"}}}) !=
			tmpl.reply(sdk.Message{}), tmpl.caps.printsCalls)
	})
}

// GigaChat's tokens end with line breaks.
func TestAControlTokenMaySpanMarksAndWhiteSpace(t *testing.T) {
	const token = "<|run|>\n"
	tmpl := compile(t, toolTemplate(token+`{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}<|ran|>`))
	turn, err := tmpl.For(sdk.Abilities{Constraints: true, CallConstraints: true}).Turn(new(toolLoop()), sdk.Constraint{}, NewControlTokens(sdk.Vocab{Control: []string{token}}))
	require.NoError(t, err)
	require.Equal(t, []string{token}, turn.Constraint.Controls)
	require.True(t, turn.NewParser().Wants(token))
}
