package parse

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// What the grammars produce is tested with a real engine, in package integration.

func strictTools(r *Reply) {
	r.Offered = slices.Clone(r.Offered)
	r.Offered[1].Strict = true
}

func onlyTool(parameters string) func(*Reply) {
	return func(r *Reply) { r.Offered = []sdk.Tool{{Name: "f", Parameters: []byte(parameters), Strict: true}} }
}

func TestNothingToEnforce(t *testing.T) {
	require.Zero(t, plan(t, hermes).Constraint)
	require.Zero(t, plan(t, offer("none", "").but(single)).Constraint)
	for _, r := range []Reply{
		hermes.but(noTools).but(withJSON),
		hermes.but(strictTools).but(withRegex).but(func(r *Reply) { r.Choice.Mode = sdk.ToolsNone }),
	} {
		require.Equal(t, r.Format, plan(t, r).Constraint)
	}
}

func TestStrictToolsAreTriggered(t *testing.T) {
	c := plan(t, hermes.but(strictTools)).Constraint
	require.Equal(t, []string{"<tool_call>"}, c.Triggers)
	require.Equal(t, []sdk.SchemaRule{
		{Name: "any-schema0", Schema: []byte(anyObject)}, {Name: "find-schema1", Schema: testTools[1].Parameters, Strict: true},
	}, c.Rules)
	require.False(t, c.Repeats)
}

func callConstraints(r *Reply) { r.CallConstraints = true }

func TestCallConstraintsApplyToEveryCall(t *testing.T) {
	c := plan(t, hermes.but(callConstraints)).Constraint
	require.Contains(t, c.Triggers, "<tool_call>")
	require.Contains(t, c.Rules, sdk.SchemaRule{Name: "find-schema1", Schema: testTools[1].Parameters, Arguments: true})
	require.True(t, c.Repeats)
	require.False(t, plan(t, hermes.but(callConstraints).but(single)).Constraint.Repeats)

	// A grammar that the request does not depend on never fails it.
	require.Zero(t, plan(t, hermes.but(callConstraints).but(func(r *Reply) { r.Offered = []sdk.Tool{{Name: `a "b"`}} })).Constraint)
}

func TestNamedToolIsForced(t *testing.T) {
	c := plan(t, hermes.but(required).but(withRegex).but(func(r *Reply) { r.Choice.Name = "find" })).Constraint
	require.Empty(t, c.Triggers)
	require.NotContains(t, c.Source, "now")
	require.Equal(t, []sdk.SchemaRule{{Name: "find-schema0", Schema: testTools[1].Parameters}}, c.Rules)
}

func TestArgumentsAreAnObject(t *testing.T) {
	for _, schema := range []string{`{"required": ["a"]}`, ` {"required": ["a"], "type": null}`} {
		require.JSONEq(t, `{"type": "object", "required": ["a"]}`, string(plan(t, hermes.but(onlyTool(schema))).Constraint.Rules[0].Schema))
	}
}

func TestParametersKeepTheirDefinitions(t *testing.T) {
	rules := plan(t, coder.but(onlyTool(`{"properties": {"a": {"$ref": "#/$defs/word"}, "b": {"items": {"$ref": "#"}}},
		"$defs": {"word": {"enum": ["x"]}}}`))).Constraint.Rules
	require.Equal(t, []string{"\n</parameter>", ""}, []string{rules[0].Until, rules[1].Until})
	word := newSchema(rules[0].Schema)
	require.Equal(t, "#/$defs/word", word.object.Get("$ref").Str)
	require.JSONEq(t, `{"enum": ["x"]}`, word.root.Get("parameters.$defs.word").Raw)
}

func TestHarmonyIsConstrainedBetweenMessages(t *testing.T) {
	open := harmonyReasoning.Open
	off := func(r *Reply) { r.NoThinking = true }
	for _, test := range []struct {
		reply     Reply
		lead      string
		reasoning sdk.Reasoning
	}{
		{harmony, "", sdk.Reasoning{Open: open, Close: harmonyEnd}},
		{harmony.but(off), open + harmonyEnd, sdk.Reasoning{}},
		{harmony.but(required), open, sdk.Reasoning{Open: open, Close: harmonyEnd, Begun: true}},
		{harmony.but(noTools).but(withRegex), open, sdk.Reasoning{Open: open, Close: harmonyEnd + toFinal, Begun: true}},
		{harmony.but(noTools).but(withRegex).but(off), open + harmonyEnd + toFinal, sdk.Reasoning{}},
	} {
		p := plan(t, test.reply)
		require.Equal(t, test.lead, p.PromptSuffix)
		require.Equal(t, test.reasoning, p.Reasoning)
	}
}

func TestRefusals(t *testing.T) {
	var many []string
	for i := range 2000 {
		many = append(many, fmt.Sprintf(`"p%d": {"$ref": "#", "title": "%[1]d"}`, i))
	}
	for _, test := range []struct {
		reply       Reply
		kind        sdk.ErrorKind
		param, says string
	}{
		{offer("none", "").but(required), sdk.Unsupported, "tool_choice", "tool_parser"},
		{offer("none", "").but(strictTools), sdk.Unsupported, "tools", "tool_parser"},
		{hermes.but(withRegex), sdk.Unsupported, "tools", "regex"},
		{llama.but(withJSON), sdk.Unsupported, "tools", "response format"},
		{hermes.but(required).but(func(r *Reply) { r.Choice.Name = "x" }), sdk.Invalid, "tool_choice", `"x"`},
		{hermes.but(required).but(func(r *Reply) { r.Offered = []sdk.Tool{{Name: `a"b`}} }), sdk.Invalid, "tools", "quotes"},
		{hermes.but(onlyTool(`{"type": "array"}`)), sdk.Invalid, "tools", "not an object"},
		{coder.but(onlyTool(`{"properties": {}, "anyOf": [{}]}`)), sdk.Invalid, "tools", `"anyOf"`},
		{coder.but(onlyTool(`{"$ref": "#/a", "required": ["b"], "a": {"properties": {"b": {}}}}`)), sdk.Invalid, "tools", `"required"`},
		{coder.but(onlyTool(`{"$ref": "#a", "a": {"$anchor": "a", "required": ["b"]}}`)), sdk.Invalid, "tools", `"$ref"`},
		{coder.but(onlyTool(`{"unevaluatedProperties": false}`)), sdk.Invalid, "tools", `"unevaluatedProperties"`},
		{coder.but(onlyTool(`{"properties": {"a>": {}}}`)), sdk.Invalid, "tools", `"a>"`},
		{coder.but(onlyTool(`{"properties": {` + strings.Join(many, ",") + `}}`)), sdk.Invalid, "tools", "MiB"},
	} {
		_, err := test.reply.Plan()
		require.ErrorContains(t, err, test.says)
		require.Equal(t, test.kind, sdk.AsError(err).Kind, test.says)
		require.Equal(t, test.param, sdk.AsError(err).Param, test.says)
	}
}

func TestOneCallAtMostFailsNoRequest(t *testing.T) {
	p := plan(t, hermes.but(func(r *Reply) { r.Offered, r.Choice.Single = []sdk.Tool{{Name: "a b"}}, true }))
	require.Zero(t, p.Constraint)
	const call = `<tool_call>{"name": "a b", "arguments": {}}</tool_call>`
	require.Len(t, callsIn(p.NewParser().Feed(call+call)), 1)
}
