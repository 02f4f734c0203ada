package wire

import (
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// ReadFormat takes an object whose type is text, json_object or json_schema, as each API has one.
// strict is what holds where the object does not say.
func ReadFormat(r *infer.Request, v Value, strict bool) {
	format := v.Object()
	kind := format.Get("type")
	format = within(format, "json_schema")
	schema, c := format.Get("schema"), sdk.Constraint{Kind: sdk.JSONSchema, Strict: format.Get("strict").BoolOr(strict)}
	switch kind.Text() {
	case "", "text":
		return
	case "json_object":
		if c.Source = `{"type":"object"}`; !schema.IsEmpty() {
			c.Source = string(readSchema(schema))
		}
	case "json_schema":
		c.Source = string(readSchema(schema.Required()))
	default:
		kind.Unsupported("%.40q is not supported: choose text, json_object or json_schema", kind.Text())
	}
	setFormat(r, v, c)
}

// readGrammars takes llama-server's and tabbyAPI's own keys, which SillyTavern sends empty.
func readGrammars(r *infer.Request, body Object) {
	if v := body.Get("json_schema"); !v.IsEmpty() {
		setFormat(r, v, sdk.Constraint{Kind: sdk.JSONSchema, Source: string(readSchema(v))})
	}
	if v := body.Get("regex_pattern"); !v.IsEmpty() {
		setFormat(r, v, sdk.Constraint{Kind: sdk.Regex, Source: v.Text()})
	}
	for _, key := range []string{"grammar", "grammar_string"} {
		if v := body.Get(key); !v.IsEmpty() {
			setFormat(r, v, sdk.Constraint{Kind: sdk.GBNF, Source: v.Text()})
		}
	}
}

func setFormat(r *infer.Request, v Value, c sdk.Constraint) {
	switch {
	case len(c.Source) > maxSchemaBytes:
		v.Fail("may be at most %d MiB", maxSchemaBytes>>20)
	case r.FormatKey != "" && (r.Format.Kind != c.Kind || r.Format.Source != c.Source):
		v.Fail("cannot go with %s: a reply has one format", r.FormatKey)
	}
	r.Format, r.FormatKey = c, v.path
}
