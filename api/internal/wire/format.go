package wire

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// anyObject is the schema of JSON mode.
const anyObject = `{"type":"object"}`

// ReadFormat takes an object whose type is text, json_object or json_schema, as each API has one.
// strict is the default for an object that has no strict key.
func ReadFormat(r *infer.Request, v Value, strict bool) {
	format := v.Object()
	kind := format.Get("type")
	format = unnest(format, "json_schema")
	schema, c := format.Get("schema"), sdk.Constraint{Kind: sdk.JSONSchema, Strict: format.Get("strict").BoolOr(strict)}
	switch kind.Text() {
	case "", "text":
		return
	case "json_object":
		if c.Source = anyObject; !schema.IsEmpty() {
			c.Source = string(readSchema(schema))
		}
	case "json_schema":
		c.Source = string(readSchema(schema.Required()))
	default:
		kind.Unsupported("%.40q is not supported: choose text, json_object or json_schema", kind.Text())
	}
	setFormat(r, v, c)
}

// formatKeys lists other servers' keys for each kind of format. keys are the top-level ones of llama-server, tabbyAPI,
// SGLang and older vLLM, and inside is the key within vLLM's structured_outputs.
var formatKeys = []struct {
	keys   []string
	inside string
	read   func(Value) sdk.Constraint
}{
	{[]string{"json_schema", "guided_json"}, "json", readBareSchema},
	{[]string{"regex_pattern", "regex", "guided_regex"}, "regex", func(v Value) sdk.Constraint { return sdk.Constraint{Kind: sdk.Regex, Source: v.Text()} }},
	{[]string{"grammar", "grammar_string", "ebnf", "guided_grammar"}, "grammar", func(v Value) sdk.Constraint { return sdk.Constraint{Kind: sdk.GBNF, Source: v.Text()} }},
	{[]string{"guided_choice"}, "choice", readTextChoices},
	{nil, "json_object", func(Value) sdk.Constraint { return sdk.Constraint{Kind: sdk.JSONSchema, Source: anyObject} }},
}

// readGrammars reads the [formatKeys]. It skips those that are empty, which SillyTavern sends.
func readGrammars(r *infer.Request, body Object) {
	outputs := readStructuredOutputs(body.Get("structured_outputs"))
	for _, format := range formatKeys {
		values := []Value{outputs.Get(format.inside)}
		for _, key := range format.keys {
			values = append(values, body.Get(key))
		}
		for _, v := range values {
			if !v.IsEmpty() {
				setFormat(r, v, format.read(v))
			}
		}
	}
	// For vLLM an empty schema still asks for JSON, and an empty choice is a mistake.
	if v := outputs.Get("json"); v.json.IsObject() && r.FormatKey == "" {
		setFormat(r, v, readBareSchema(v))
	}
	if v := outputs.Get("choice"); v.IsList() && v.IsEmpty() {
		v.Fail("is empty")
	}
	for _, v := range []Value{
		outputs.Get("structural_tag"), outputs.Get("whitespace_pattern"), outputs.Get("disable_any_whitespace"),
		outputs.Get("disable_additional_properties"), body.Get("structural_tag"), body.Get("guided_whitespace_pattern"),
	} {
		if !v.IsEmpty() {
			v.Unsupported("is not supported: leave it out")
		}
	}
}

var structuredOutputsKeys = strings.Fields(`json json_object regex grammar choice structural_tag whitespace_pattern disable_any_whitespace
	disable_additional_properties disable_fallback`)

// readStructuredOutputs refuses a key that it does not know, as a misspelt one would leave the reply unconstrained.
func readStructuredOutputs(v Value) Object {
	// OpenRouter's key of this name is a boolean, which only chooses among its providers.
	if v.json.IsBool() {
		return v.ObjectOrNone()
	}
	outputs := v.Object()
	for key := range outputs.keys {
		// Those with an underscore are vLLM's private fields, which come along when a client dumps its dataclass.
		if item := outputs.Get(key); !item.IsEmpty() && !slices.Contains(structuredOutputsKeys, key) && !strings.HasPrefix(key, "_") {
			v.Unsupported("takes json, json_object, regex, grammar or choice, not %.40q", key)
		}
	}
	return outputs
}

// readBareSchema takes a schema, or a string that holds one.
func readBareSchema(v Value) sdk.Constraint {
	if text := v.json.Str; v.IsString() && json.Valid([]byte(text)) {
		v = v.Holding(strings.TrimSpace(v.Text()))
	}
	return sdk.Constraint{Kind: sdk.JSONSchema, Source: string(readSchema(v))}
}

// readTextChoices turns a list of allowed replies into GBNF, which more upstreams take than a regular expression.
func readTextChoices(v Value) sdk.Constraint {
	var choices []string
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\x00", `\x00`)
	v.Each(maxChoiceTexts, func(item Value) { choices = append(choices, `"`+escape.Replace(item.Required().Text())+`"`) })
	return sdk.Constraint{Kind: sdk.GBNF, Source: "root ::= " + strings.Join(choices, " | ")}
}

func setFormat(r *infer.Request, v Value, c sdk.Constraint) {
	schemas := r.Format.Kind == sdk.JSONSchema && c.Kind == sdk.JSONSchema
	switch {
	case len(c.Source) > maxSchemaBytes:
		v.Fail("may be at most %d MiB", maxSchemaBytes>>20)
	// JSON mode and a schema may come together, and the schema wins.
	case schemas && c.Source == anyObject:
		return
	case schemas && r.Format.Source == anyObject:
	case r.FormatKey != "" && (r.Format.Kind != c.Kind || r.Format.Source != c.Source):
		v.Fail("cannot go with %s: a reply has one format", report.Own(r.FormatKey))
	}
	r.Format, r.FormatKey = c, v.path
}
