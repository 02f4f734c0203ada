package parse

import (
	"fmt"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// maxSchemaBytes bounds the copies that parameters with references take of their schema.
const maxSchemaBytes = 2 << 20

// acrossParameters are the keywords that tie parameters together, which a rule for each one cannot enforce.
var acrossParameters = []string{
	"$ref", "allOf", "anyOf", "oneOf", "not", "if", "enum", "const", "minProperties", "maxProperties",
	"dependencies", "dependentRequired", "dependentSchemas", "patternProperties", "propertyNames",
	"unevaluatedProperties", "$dynamicRef", "$recursiveRef",
}

// unenforced returns a keyword at the top of the parameters that their rules would not follow, or nothing.
func (s schema) unenforced() string {
	for _, keyword := range acrossParameters {
		if isSet(s.object, keyword) {
			return keyword
		}
	}
	if s.place != "" {
		for _, keyword := range append([]string{"required", "additionalProperties"}, acrossParameters...) {
			if keyword != "$ref" && isSet(s.root, keyword) {
				return keyword
			}
		}
	}
	if s.isOpen() && s.object.Get("additionalProperties").IsObject() {
		return "additionalProperties"
	}
	return ""
}

// parameters returns the rule for arguments that are written as tags, in the schema's order.
func (g *grammar) parameters(tool sdk.Tool) (string, error) {
	t, s := g.format.tags, newSchema(tool.Parameters)
	if keyword := s.unenforced(); tool.Strict && keyword != "" {
		return "", fmt.Errorf("%q cannot be enforced at the top of its parameters in this model's format", keyword)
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
		if s.typesOf(key) == 0 && !required[key] {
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
	t := g.format.tags
	allowed, end := s.typesOf(key), t.pad+t.end
	rule := func(until string) string { return g.schema(tool.Name+"-"+key, s.alone(key), tool.Strict, until) }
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
