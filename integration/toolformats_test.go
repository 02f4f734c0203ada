package integration

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/parse"
)

// namedFormats are the values of tool_parser. Each has a template of that name in core/chat/testdata.
var namedFormats = slices.DeleteFunc(slices.Clone(parse.ToolFormats), func(name string) bool { return name == "none" })

func ownTemplate(name string) string {
	return inRepository("core", "chat", "testdata", "templates", name+".jinja")
}

const formatSchema = `{"type": "object", "additionalProperties": false, "required": ["state", "word", "note", "tag", "at", "dim"],
	"properties": {
		"state": {"type": "string", "enum": ["on", "12", "é \"<b>\"\n"]},
		"word": {"type": "string", "minLength": 2, "maxLength": 6},
		"note": {"type": ["string", "null"], "maxLength": 4},
		"tag": {"anyOf": [{"enum": ["3", "true"]}, {"type": "integer", "minimum": 5, "maximum": 9}]},
		"at": {"$ref": "#/$defs/place"},
		"dim": {"type": "boolean"}},
	"$defs": {"place": {"type": "array", "items": {"type": "string", "maxLength": 3}, "maxItems": 2}}}`

func TestToolFormatsGiveValidArguments(t *testing.T) {
	t.Parallel()
	source := withMarkerTokens(t)
	for _, format := range namedFormats {
		t.Run(format, func(t *testing.T) { checkToolFormat(t, source, format, ownTemplate(format)) })
	}
}

// checkToolFormat serves a random model with a template, and checks its calls against their schemas. Random weights
// take paths through a grammar that no trained model would, and the parser has to follow them all.
func checkToolFormat(t *testing.T, source, format, template string) {
	base := object{
		"messages":    []object{{"role": "system", "content": "Hi."}, {"role": "user", "content": "Lamp on."}},
		"temperature": 1, "seed": 1, "max_tokens": 600, "reasoning_effort": "medium", "thinking_budget_tokens": 3,
	}
	calling := base.with(object{"parallel_tool_calls": false, "tools": []object{
		{"type": "function", "function": object{"name": "now", "strict": true}},
		{"type": "function", "function": object{"name": "set_lamp", "strict": true, "parameters": json.RawMessage(formatSchema)}},
	}})
	answerFormat := object{"response_format": object{
		"type": "json_schema", "json_schema": object{"name": "lamp", "strict": true, "schema": json.RawMessage(formatSchema)},
	}}

	const firstCall = "choices.0.message.tool_calls.0.function"
	s := onEXL3.serveSource(t, source, "context=2048", "chat_template="+template)

	forced := s.ok(t, chatRoute, calling.with(object{"tool_choice": object{"type": "function", "function": object{"name": "set_lamp"}}}))
	require.Equal(t, "tool_calls", forced.finish(), forced.text)
	require.Empty(t, forced.content(0))
	require.Equal(t, `["set_lamp"]`, forced.last("choices.0.message.tool_calls.#.function.name").Raw)
	requireMeetsSchema(t, formatSchema, forced.last(firstCall+".arguments").Str)

	if format == "qwen3-coder" || format == "glm" {
		// With no way to end, calls follow one another until the limit cuts one short. Token 6 is now <|end|>.
		several := s.ok(t, chatRoute, calling.with(object{
			"tool_choice":         object{"type": "function", "function": object{"name": "now"}},
			"parallel_tool_calls": true, "max_tokens": 150, "logit_bias": object{"0": -100, "2": -100, "6": -100},
		}))
		require.Empty(t, several.content(0))
		require.JSONEq(t, "{}", several.last(firstCall+".arguments").Str)
		require.Equal(t, "now", several.last("choices.0.message.tool_calls.1.function.name").Str, several.text)
	}

	// This checks the triggers: the engine refuses a grammar that cannot begin with each of them.
	s.ok(t, chatRoute, calling.with(object{"max_tokens": 1, "parallel_tool_calls": true}))

	if format != "hermes" && format != "mistral-nemo" && format != "harmony" {
		return
	}
	switch either := s.ok(t, chatRoute, calling.with(answerFormat)); either.last(firstCall + ".name").Str {
	case "":
		requireMeetsSchema(t, formatSchema, either.content(0))
	case "now":
		require.JSONEq(t, "{}", either.last(firstCall+".arguments").Str)
	default:
		requireMeetsSchema(t, formatSchema, either.last(firstCall+".arguments").Str)
	}
	if format != "mistral-nemo" {
		requireMeetsSchema(t, formatSchema, s.ok(t, chatRoute, base.with(answerFormat)).content(0))
		require.Regexp(t, `^\d{3}$`, s.ok(t, chatRoute, base.with(object{"grammar": `root ::= [0-9]{3}`})).content(0))
	}
}

// withMarkerTokens returns the random model, with its unused control tokens renamed to the markers of several formats.
func withMarkerTokens(t *testing.T) string {
	folder := patchedFolder(t, exl3Folder(t), "tokenizer.json", nil)
	path := filepath.Join(folder, "tokenizer.json")
	tokenizer := readFile(t, filepath.Join(exl3Folder(t), "tokenizer.json"))
	for spare, marker := range map[string]string{
		"<repo_name>": "<|start|>", "<reponame>": "<|channel|>", "<file_sep>": "<|message|>", "<filename>": "<|end|>",
		"<gh_stars>": "[TOOL_CALLS]", "<issue_start>": "[ARGS]", "<issue_comment>": "</think>", "<issue_closed>": "｜DSML｜",
		"<jupyter_start>": "<|tool_call_begin|>", "<jupyter_text>": "<|tool_call_end|>", "<jupyter_code>": "</arg_value>",
	} {
		require.True(t, strings.Contains(tokenizer, spare), spare)
		tokenizer = strings.ReplaceAll(tokenizer, spare, marker)
	}
	writeFile(t, path, tokenizer)
	return folder
}

// Where arguments are tags, each parameter has a rule of its own, and must still meet all that the whole schema says of it.
func TestTaggedParametersMeetTheWholeSchema(t *testing.T) {
	t.Parallel()
	s := onEXL3.serve(t, "context=1024", "tool_parser=qwen3-coder")
	// The model would write null wherever it may.
	bias := object{s.ok(t, "/tokenize", object{"content": "null"}).last("tokens.0").Raw: 100}
	for schema, want := range map[string]string{
		`{"required": ["a"], "additionalProperties": {"const": 1}}`:                                                             `{"a": 1}`,
		`{"type": null, "anyOf": null, "required": ["a"], "properties": {"a": {"type": null, "const": "x"}, "b": {"not": {}}}}`: `{"a": "x"}`,
		`{"required": ["a", "b"], "properties": {"a": {"enum": ["x", null], "not": {"const": null}},
			"b": {"oneOf": [{"enum": ["x", null]}, {"type": "null"}]}}}`: `{"a": "x", "b": "x"}`,
		`{"$id": "urn:lamp", "required": ["a/%"], "properties": {"a/%": {"$ref": "#w"}},
			"$defs": {"w": {"$anchor": "w", "$ref": "#/$defs/x"}, "x": {"const": "x"}}}`: `{"a/%": "x"}`,
		`{"$ref": "#/$defs/top", "$defs": {"top": {"required": ["a"], "properties": {"a": {"$ref": "#/$defs/x"}}}, "x": {"const": 1}}}`: `{"a": 1}`,
	} {
		a := s.ok(t, chatRoute, object{
			"messages": user("Go."), "max_tokens": 200, "logit_bias": bias, "tool_choice": "required", "parallel_tool_calls": false,
			"tools": []object{{"function": object{"name": "f", "strict": true, "parameters": json.RawMessage(schema)}}},
		})
		require.JSONEq(t, want, a.last("choices.0.message.tool_calls.0.function.arguments").Str, schema)
	}
}
