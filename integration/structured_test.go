package integration

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
)

// shipmentSchema bounds everything, so that even random weights come to an end. Its keys are not sorted.
const shipmentSchema = `{"type":"object","properties":{
	"to":{"type":"string","minLength":1,"maxLength":8},
	"code":{"type":"string","pattern":"^[A-Z]{2}-\\d$"},
	"sent":{"anyOf":[{"type":"string","format":"date"},{"type":"null"}]},
	"jars":{"type":"array","items":{"$ref":"#/$defs/jar"},"minItems":1,"maxItems":1}},
	"required":["to","code","sent","jars"],"additionalProperties":false,
	"$defs":{"jar":{"type":"object","properties":{"jam":{"enum":["plum","fig"]},"n":{"type":"integer","exclusiveMinimum":2,"maximum":17}},
	"required":["jam","n"],"additionalProperties":false}}}`

func strictFormat(schema string) object {
	return object{"type": "json_schema", "json_schema": object{"name": "reply", "strict": true, "schema": json.RawMessage(schema)}}
}

// requireMeetsSchema asks an independent validator, which loads nothing.
func requireMeetsSchema(t *testing.T, schema, text string) {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.AssertFormat()
	require.NoError(t, compiler.AddResource("mem:///schema", document))
	instance, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	require.NoError(t, err, text)
	require.NoError(t, compiler.MustCompile("mem:///schema").Validate(instance), text)
}

func TestStructuredRepliesValidate(t *testing.T) { onEach(t, testStructuredRepliesValidate) }

func testStructuredRepliesValidate(t *testing.T, on *setup) {
	s := on.serve(t, "context=1024") // A neighbour's prefill would leave no room for drafts.
	body := object{"messages": user("Send Ann jam."), "response_format": strictFormat(shipmentSchema), "seed": 1, "max_tokens": 600}
	check := func(a apiReply, choices int) {
		for i := range choices {
			requireMeetsSchema(t, shipmentSchema, a.content(i))
			require.Regexp(t, `(?s)"to":.*"code":.*"sent":.*"jars":`, a.content(i))
		}
		require.Equal(t, "stop", a.finish())
	}
	// A stop string would cut the JSON short, so it does not apply.
	check(s.ok(t, chatRoute, body.with(object{"n": 2, "temperature": 1.5, "stream": true, "stop": []string{","}})), 2)

	body = body.with(object{"temperature": 0, "logprobs": true, "top_logprobs": 20})
	plain := s.ok(t, chatRoute, body.with(object{"max_draft": 0}))
	check(plain, 1)
	drafted := s.ok(t, chatRoute, body.with(object{"prediction": object{"type": "content", "content": plain.content(0)}}))
	check(drafted, 1)
	require.Positive(t, drafted.count(t, "timings.draft_n_accepted"))
}

func TestAStrictToolIsHeldFromItsMark(t *testing.T) { onEach(t, testAStrictToolIsHeldFromItsMark) }

func testAStrictToolIsHeldFromItsMark(t *testing.T, on *setup) {
	const schema = `{"properties":{"jam":{"enum":["plum","fig"]},"n":{"type":"integer","minimum":3,"maximum":9}},"required":["jam","n"]}`
	s, bias := on.serve(t, "context=1024", "draft.ngram=false"), object{}
	// Falling biases and a harsh penalty make any model say these tokens in order. The grammar does the rest.
	opening := s.ok(t, "/tokenize", object{"content": "Well<tool_call>"}).last("tokens").Array()
	for i, id := range opening {
		bias[id.Raw] = 1000 - 100*i
	}
	body := object{
		"messages": user("Jam."), "tools": []object{{"function": object{"name": "send", "strict": true, "parameters": json.RawMessage(schema)}}},
		"logit_bias": bias, "repeat_penalty": 100, "repeat_last_n": len(opening), "temperature": 0, "max_tokens": 300,
		"parallel_tool_calls": false, "stop": []string{","},
	}
	whole := s.ok(t, chatRoute, body)
	arguments := whole.last("choices.0.message.tool_calls.0.function.arguments").Str
	require.Equal(t, []string{"Well", "tool_calls"}, []string{whole.content(0), whole.finish()}, whole.text)
	requireMeetsSchema(t, schema, arguments)

	// The draft runs through the marker, and then breaks the schema.
	prediction := object{"type": "content", "content": "Well" + hermesCall("send", `{"jam": "pear"}`)}
	drafted := s.ok(t, chatRoute, body.with(object{"stream": true, "logprobs": true, "prediction": prediction}))
	require.Equal(t, []string{"Well", "tool_calls"}, []string{drafted.content(0), drafted.finish()}, drafted.text)
	requireMeetsSchema(t, schema, strings.Join(drafted.strings("choices.0.delta.tool_calls.0.function.arguments"), ""))
	require.Positive(t, drafted.count(t, "timings.draft_n_accepted"))
}

func TestStructuredWithADraftModel(t *testing.T) { onEach(t, testStructuredWithADraftModel) }

func testStructuredWithADraftModel(t *testing.T, on *setup) {
	const pattern = `(yes, and so on; ){4}`
	s := on.serve(t, "context=256", "draft.ngram=false", "draft.source="+on.source(t))
	a := s.ok(t, completionsRoute, object{"prompt": "No.", "regex_pattern": pattern, "max_tokens": 200, "temperature": 0})
	require.Regexp(t, "^"+pattern+"$", a.content(0))
	require.Positive(t, a.count(t, "timings.draft_n_accepted"))
}

func TestStructuredNotations(t *testing.T) { onEach(t, testStructuredNotations) }

func testStructuredNotations(t *testing.T, on *setup) {
	s, body := on.shared(t), object{"prompt": "Once upon a time", "max_tokens": 40, "seed": 1}
	for want, keys := range map[string]object{
		`^\d{3}-[日本]é$`:         {"regex_pattern": `\d{3}-[日本]é`},
		`^(- (plum|fig)\n){2}$`: {"grammar": "root ::= item{2} # a list\nitem ::= \"- \" (\"plum\" | \"fig\") \"\\n\"", "ignore_eos": true},
		`^(true|false)$`:        {"json_schema": object{"type": "boolean"}, "min_tokens": 30},
	} {
		a := s.ok(t, completionsRoute, body.with(keys))
		require.Regexp(t, want, a.content(0))
		require.Equal(t, "stop", a.finish())
	}
	// Left free, this bias would have the model write } for ever.
	bias := object{}
	for text, by := range map[string]int{"}": 100, "{": 50} {
		bias[s.ok(t, "/tokenize", object{"content": text}).last("tokens.0").Raw] = by
	}
	a := s.ok(t, chatRoute, object{"messages": user("Hi"), "response_format": object{"type": "json_object", "schema": object{}}, "logit_bias": bias, "max_tokens": 9, "temperature": 0})
	require.Equal(t, []string{"{}", "stop"}, []string{a.content(0), a.finish()})
}

func TestStructuredRefusals(t *testing.T) { onEach(t, testStructuredRefusals) }

func testStructuredRefusals(t *testing.T, on *setup) {
	s := on.shared(t)
	for _, c := range []struct {
		key   string
		value any
		want  string
	}{
		{"grammar", "root ::= " + strings.Repeat("(", 18_000) + `"a"` + strings.Repeat(")", 18_000), "nested past the limit"},
		{"grammar", "root ::= missing", `rule "missing" is not defined`},
		{"regex_pattern", "(a", "missing closing )"},
		{"response_format", strictFormat(`{"$ref":"` + s.url + `/schema.json"}`), "never fetched"},
		{"response_format", strictFormat(`{"type":"array","uniqueItems":true}`), `"uniqueItems"`},
	} {
		a := s.post(t, chatRoute, object{"messages": user("Hi"), "stream": true, c.key: c.value})
		require.Equal(t, http.StatusBadRequest, a.status, a.text)
		require.Contains(t, a.last("error.message").Str, c.want)
		require.Equal(t, c.key, a.last("error.param").Str)
	}
}
