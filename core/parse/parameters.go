package parse

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// parameter is one argument that is being read.
type parameter struct {
	key     string
	allowed types
	// schema is the tool's, and seen has the keys so far.
	schema schema
	seen   map[string]bool
	// exact says that the grammar enforced the value's schema. Otherwise, text says that the grammar allowed any text.
	exact, text bool
	// unclosed says that an earlier value lacked its closing tag, so that the grammar has read what follows as more of
	// that value.
	unclosed bool
}

// parameters reads tagged arguments, and emits them as a JSON object. If a limit truncates them, the object is left
// unclosed, so that it cannot be taken for complete.
func (r *reader) parameters(tool sdk.Tool) {
	t := r.reply.Tools.tags
	p := &parameter{schema: newSchema(tool.Parameters), seen: map[string]bool{}}
	r.out.arguments("{")
	for comma := ""; r.atParameter(); comma = ", " {
		var ok bool
		if p.key, ok = r.key(); !ok {
			return
		}
		if p.allowed, ok = r.middle(p.schema.typesOf(p.key)); !ok {
			return
		}
		p.seen[p.key], p.exact = true, r.constrained && r.exactValue(tool, p.schema.typesOf(p.key)) && p.schema.names(p.key)
		p.text = r.constrained && (p.unclosed || !r.followsSchema(tool) || !p.schema.names(p.key) || p.schema.typesOf(p.key)&stringType != 0)
		if r.out.arguments(comma + quote(p.key) + ": "); !r.value(p) {
			return
		}
		r.expect(lex(t.gap)...)
	}
	if !r.atEnd() || !r.truncated {
		r.out.arguments("}")
	}
}

func (r *reader) atParameter() bool {
	f := r.reply.Tools
	r.space()
	return r.at(slices.Concat(f.end.nonBlank(), r.afterCall)...) == "" && !r.atEnd() && (f.tags.key == "" || r.at(f.tags.key) != "")
}

func (r *reader) key() (key string, ok bool) {
	t := r.reply.Tools.tags
	r.accept(t.key)
	key = collect(func(emit func(string)) { ok = r.until(emit, t.middle[0]) })
	if t.literal {
		key = trim(key)
	}
	return key, ok
}

// middle reads from a key to its value, and returns the types that the value may then have.
func (r *reader) middle(allowed types) (types, bool) {
	t := r.reply.Tools.tags
	for _, marker := range t.middle {
		if marker != typePlaceholder {
			if !r.expect(marker) {
				return 0, false
			}
		} else if allowed = anyType &^ stringType; r.span(isWordByte) == t.labels[stringType] {
			allowed = stringType
		}
	}
	r.accept(t.pad)
	return allowed, true
}

// value reads one argument and its closing tag, and reports whether it is whole.
func (r *reader) value(p *parameter) bool {
	t := r.reply.Tools.tags
	switch {
	case t.item != "":
		return r.nested(p.schema, p.schema.member(p.schema.object, p.key), p.key, 0)
	case t.literal, p.exact && !p.allowed.unquoted():
		r.space()
		return r.typed(p)
	case p.allowed&stringType == 0:
		if p.text {
			break
		}
		if r.space(); r.constrained || r.at("{", "[") != "" {
			return r.typed(p)
		}
	case r.at(p.allowed.beginnings()...) == "":
		r.out.arguments(`"`)
		closed := r.unquoted(p, escaping(r.out.arguments))
		if closed {
			r.out.arguments(`"`)
		}
		return closed
	}
	var closed bool
	text := collect(func(emit func(string)) { closed = r.unquoted(p, emit) })
	r.out.arguments(asValue(text, p.allowed, p.exact))
	return closed
}

// typed reads a value in JSON or Python syntax, whose end is known without a tag.
func (r *reader) typed(p *parameter) bool {
	t := r.reply.Tools.tags
	r.literal(r.out.arguments, notation{closers: []string{t.closing(p.key), r.reply.Tools.end.first()}})
	if t.literal || r.expect(t.closing(p.key)) || r.at(r.afterParameter()...) != "" {
		return true
	}
	// Any other text is appended, which makes the value invalid.
	return r.unquoted(p, r.out.arguments)
}

// asValue returns the JSON of a value that has no quotes. It is a string unless it spells another of the types.
func asValue(text string, allowed types, exact bool) string {
	value, ok := repair(text)
	if !ok || allowed&stringType != 0 && (typeOf(gjson.Parse(value))&allowed&^stringType == 0 || exact && value != text) {
		return quote(text)
	}
	return value
}

func (r *reader) afterParameter() []string {
	return append(r.reply.Tools.closers(), r.reply.Tools.tags.key)
}
