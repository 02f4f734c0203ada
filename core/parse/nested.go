package parse

import (
	"strings"

	"github.com/tidwall/gjson"
)

// maxNesting bounds the reader's stack.
const maxNesting = 200

// nested reads a value and its closing tag, in a format whose arrays and objects are tags too.
// It reports whether the value is whole. node is its schema.
func (r *reader) nested(s schema, node gjson.Result, key string, depth int) bool {
	t, allowed := r.reply.Tools.tags, s.allowedTypes(node)
	// A closing tag begins with the same text as a key's tag, so it is looked for first.
	closing, _, _ := strings.Cut(t.end, keyPlaceholder)
	switch {
	case depth > maxNesting:
		return false
	case r.at(closing) != "" && allowed&stringType == 0 && allowed&arrayType != 0:
		r.out.arguments("[]")
	case r.at(closing) != "" && allowed&stringType == 0 && allowed&objectType != 0:
		r.out.arguments("{}")
	case r.at(closing) == "" && r.at(t.key) != "":
		if !r.members(s, node, closing, depth) {
			return false
		}
	case allowed == stringType:
		if r.out.arguments(`"`); !r.until(escaping(r.out.arguments), t.key) {
			return false
		}
		r.out.arguments(`"`)
	default:
		r.out.arguments(asValue(collect(func(emit func(string)) { r.until(emit, t.key) }), allowed, r.anyExact))
	}
	if r.expect(t.closing(key)) {
		return true
	}
	// The model closes another key, or goes on without closing this one. A grammar allows only the first.
	if (r.constrained || r.at(r.afterParameter()...) == t.key) && r.accept(closing) {
		return r.until(discard, t.middle[0]) && r.accept(t.middle[0])
	}
	return !r.atEnd()
}

func (r *reader) members(s schema, node gjson.Result, closing string, depth int) bool {
	t, brackets := r.reply.Tools.tags, "{}"
	if r.at(t.key+t.item+t.middle[0]) != "" && s.allowedTypes(node)&arrayType != 0 {
		brackets = "[]"
	}
	r.out.arguments(brackets[:1])
	for comma := ""; r.at(closing, t.key) == t.key; comma = ", " {
		key, ok := r.key()
		if !ok || !r.expect(t.middle...) {
			return false
		}
		child := first(s.children(node, "items"))
		if r.out.arguments(comma); brackets == "{}" {
			child = s.member(node, key)
			r.out.arguments(quote(key) + ": ")
		}
		if !r.nested(s, child, key, depth+1) {
			return false
		}
		r.space()
	}
	r.out.arguments(brackets[1:])
	return true
}
