package parse

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// maxSchemaBytes bounds the copies that parameters with references take of their schema.
const maxSchemaBytes = 2 << 20

// acrossParameters are the keywords that tie parameters together, which a rule for each one cannot enforce.
var acrossParameters = []string{
	"$ref", "allOf", "anyOf", "oneOf", "not", "if", "enum", "const", "minProperties", "maxProperties",
	"dependencies", "dependentRequired", "dependentSchemas", "patternProperties", "propertyNames",
}

// parameters returns the rule for arguments that are written as tags, in the schema's order.
func (g *grammar) parameters(tool sdk.Tool) (string, error) {
	t, s := g.format.tags, newSchema(tool.Parameters)
	for _, keyword := range acrossParameters {
		beside := keyword != "$ref" && s.root.Get(keyword).Exists()
		if tool.Strict && (beside || s.object.Get(keyword).Exists()) {
			return "", fmt.Errorf("%q cannot be enforced at the top of its parameters in this model's format", keyword)
		}
	}
	if tool.Strict && s.isOpen() && s.object.Get("additionalProperties").IsObject() {
		return "", errors.New(`"additionalProperties" cannot be enforced at the top of its parameters in this model's format`)
	}
	if !g.exact(tool) || s.isOpen() {
		flag := ""
		if t.isString != "" {
			flag = eitherOf([]string{t.isString, t.isJSON})
		}
		return fmt.Sprintf(`(%s [^<>"\n]{1,128} %s %s %s %s %s)*`, quote(t.key), quote(t.afterKey.String()), flag, quote(t.pad),
			g.schema("any", `{"type": "string"}`, false, t.pad+t.end), quote(t.gap)), nil
	}

	var keys, rules []string
	for key := range s.object.Get("properties").ForEach {
		keys = append(keys, key.Str)
	}
	required := map[string]bool{}
	for _, key := range s.object.Get("required").Array() {
		if _, declared := s.properties[key.Str]; !declared && !required[key.Str] {
			keys = append(keys, key.Str)
		}
		required[key.Str] = true
	}
	for _, key := range keys {
		if strings.Contains(key, t.afterKey[0]) {
			return "", fmt.Errorf("this model's format cannot write the parameter %q", key)
		}
		if s.properties[key].Type == gjson.False && !required[key] {
			continue
		}
		rule := "(" + quote(t.key+key+t.afterKey.String()) + " " + g.value(tool, s, key) + " " + quote(t.gap) + ")"
		if !required[key] {
			rule += "?"
		}
		if rules = append(rules, rule); g.size > maxSchemaBytes {
			return "", fmt.Errorf("the schemas take more than %d MiB, counting a whole one for each parameter with a $ref", maxSchemaBytes>>20)
		}
	}
	return strings.Join(rules, " "), nil
}

// value returns the rule for a parameter's value and closing tag, as [reader.value] reads them.
func (g *grammar) value(tool sdk.Tool, s schema, key string) string {
	t, part := g.format.tags, s.properties[key]
	allowed, end := s.typesOf(key), t.pad+t.end
	rule := func(until string) string { return g.schema(tool.Name+"-"+key, s.alone(part), tool.Strict, until) }
	asJSON := func(value string) string { return quote(t.isJSON+t.pad) + " " + value + " " + quote(end) }
	if !allowed.bare() {
		return asJSON(rule(""))
	}
	bare := quote(t.isString+t.pad) + " " + rule(end)
	if allowed&nullType != 0 {
		return either(bare, asJSON(`"null"`))
	}
	return bare
}
