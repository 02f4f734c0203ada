package parse

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// pythonWords is how some templates print these values, and so how their models do.
var pythonWords = map[string]string{"True": "true", "False": "false", "None": "null"}

// parameters turns arguments that are written as tags into a growing JSON object.
// One that the end of the reply cuts short stays unclosed, so that it cannot pass for whole.
func (r *reader) parameters(tool sdk.Tool) {
	t, s := r.reply.Tools.tags, newSchema(tool.Parameters)
	r.out.arguments("{")
	for comma := ""; r.expect(t.key); comma = ", " {
		key := collect(func(emit func(string)) { r.until(emit, t.afterKey[0]) })
		if !r.expect(t.afterKey...) {
			break
		}
		allowed := s.typesOf(key)
		if t.isString != "" {
			if allowed = anyType &^ stringType; r.accept(t.isString) {
				allowed = stringType
			}
			r.accept(t.isJSON)
		}
		r.accept(t.pad)
		r.out.arguments(comma + quote(key) + ": ")
		r.value(allowed, r.exact(tool) && !s.isOpen())
	}
	if !r.atEnd() {
		r.out.arguments("}")
	}
}

// value reads one argument and its closing tag. With exact, the grammar wrote it to its schema.
func (r *reader) value(allowed types, exact bool) {
	if allowed&stringType == 0 && !r.held {
		r.space()
	}
	switch {
	case exact && !allowed.bare(), !r.held && allowed&stringType == 0 && r.at("{", "[") != "":
		r.jsonValue(r.out.arguments)
		r.bare(r.out.arguments)
	case allowed&stringType != 0 && r.at(allowed.beginnings()...) == "":
		r.out.arguments(`"`)
		if r.bare(func(s string) { r.out.arguments(escape(s)) }) {
			r.out.arguments(`"`)
		}
	default:
		text := collect(func(emit func(string)) { r.bare(emit) })
		value := strings.Trim(text, blanks)
		if word, ok := pythonWords[value]; ok && !exact {
			value = word
		}
		if !json.Valid([]byte(value)) || allowed&stringType != 0 && typeOf(gjson.Parse(value))&allowed&^stringType == 0 {
			value = quote(text)
		}
		r.out.arguments(value)
	}
}

// bare passes on a value that has no quotes, and reports whether its closing tag came.
func (r *reader) bare(emit func(string)) bool {
	t := r.reply.Tools.tags
	if r.held {
		return r.until(emit, t.pad+t.end) && r.accept(t.pad+t.end)
	}
	for r.until(emit, t.pad+t.end, t.end) {
		r.record()
		r.accept(t.pad+t.end, t.end)
		r.space()
		// Nothing escapes the tag inside a value, so only what follows it tells.
		closed := r.at(r.afterParameter()...) != "" || r.atEnd()
		text := r.stopRecording()
		if closed {
			return true
		}
		if r.at(t.end) != "" {
			text = strings.TrimSuffix(text, t.pad)
		}
		emit(text)
	}
	return false
}

func (r *reader) afterParameter() []string {
	return slices.Concat([]string{r.reply.Tools.tags.key}, r.reply.Tools.closers())
}
