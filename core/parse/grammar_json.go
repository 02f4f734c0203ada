package parse

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// objects writes the rule for a call that is one JSON object.
func (g *grammar) objects(tools []sdk.Tool) {
	o := g.format.object
	ids := []string{quoted("type") + ` ws ":" ws ` + quoted("function")}
	for _, key := range slices.Compact(append([]string{"id"}, o.others...)) {
		ids = append(ids, quoted(key)+` ws ":" ws "\"" `+idPattern+` "\""`)
	}
	g.define("id", either(ids...))
	g.define("ids", `(id ws "," ws){0,2}`)
	g.define("name-key", quoted(o.name), `ws ":" ws`)
	g.define("arguments-key", either(quoted(o.arguments), quoted("arguments"), quoted("parameters")), `ws ":" ws`)

	// A closing marker may stand for the last brace, and there may be a brace too many.
	brace := `"}" (gap "}")?`
	if end := g.format.end.nonBlank(); len(end) == 1 && strings.Contains(end[0], "<") {
		brace = either(brace, quote(end[0]))
	}
	call := `name-key tool ws ("," ws id ws){0,2} ("," ws)? ` + brace
	var loose []string
	for _, tool := range tools {
		if !g.exact(tool) {
			loose = append(loose, quoted(tool.Name))
		}
	}
	if len(loose) > 0 {
		// Arguments that come before the name cannot be held to a tool's schema.
		call = either(call, "arguments-key "+g.schema("any", anyObject, false, "")+` ws "," ws name-key `+either(loose...)+` ws "}"`)
	}
	g.define("object", `"{" ws ids`, call)
}

func (g *grammar) arguments(tool sdk.Tool) string {
	schema := objectSchema(tool)
	if !g.followsSchema(tool) || schema == anyObject || schema == noArguments && !g.exact(tool) {
		return g.schema("any", anyObject, false, "")
	}
	return g.schema(tool.Name, schema, tool.Strict, "")
}

// objectSchema returns a tool's parameters as a schema that only objects meet.
func objectSchema(tool sdk.Tool) string {
	schema := gjson.ParseBytes(bytes.TrimSpace(tool.Parameters))
	switch {
	case !schema.IsObject():
		return noArguments
	case len(schema.Map()) == 0:
		return anyObject
	case !schema.Get("type").Exists():
		return `{"type": "object", ` + schema.Raw[1:]
	case !isSet(schema, "type"):
		null := schema.Get("type")
		return schema.Raw[:null.Index] + `"object"` + schema.Raw[null.Index+len(null.Raw):]
	}
	return schema.Raw
}
