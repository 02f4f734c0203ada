package parse

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// functionsPrefix is the namespace in which some formats put the client's tools.
const functionsPrefix = "functions."

// calls reads the calls that begin at an opener. If what follows is not a call, it is emitted as text.
func (r *reader) calls() {
	f := r.reply.Tools
	i := slices.IndexFunc(r.openings, func(e opening) bool { return r.at(e.opener()) != "" })
	head, marked := r.openings[i].markers, i == 0 && r.openings[0].tagged
	r.inMarkup = r.inMarkup || r.guaranteed
	for r.record(); r.call(head, marked); head = f.head {
		r.record()
		if len(f.open) == 0 && blank(f.between.String()) || !r.expect(f.between...) || !r.atCall() {
			r.expect(f.close...)
			r.stopRecording()
			return
		}
	}
	// Markup that the end of the reply cuts short is dropped. But a grammar lets a model end here only if it was
	// mentioning the marker in prose, so that is text.
	if text := r.stopRecording(); !r.inMarkup || !r.atEnd() || r.constrained && !r.forced() && !r.truncated {
		r.writeText(text)
	}
}

func (r *reader) atCall() bool {
	r.space()
	first := cmp.Or(r.reply.Tools.head.first(), "{")
	if isName(first) {
		return !r.atEnd() && isNameByte(r.rest[0])
	}
	return r.at(first) != ""
}

// call reads one call, and reports whether there was one. Unless it is marked by a distinctive tag, its name must be
// that of a tool.
func (r *reader) call(head markers, marked bool) bool {
	f := r.reply.Tools
	name, ok := r.head(head, marked)
	switch {
	case !ok:
		return false
	case f.object != nil:
		if !r.object(f.object, marked) {
			return false
		}
	case f.tags != nil:
		if r.space(); !f.tags.literal && r.at(r.afterParameter()...) == "" {
			return false
		}
		r.beginCall(name)
		r.parameters(r.tools[name])
	default:
		// Where no marker follows the name, only the opening brace shows that this is a call.
		if r.space(); (!marked || isPlaceholder(head[len(head)-1])) && r.at("{") == "" {
			return false
		}
		r.beginCall(name)
		r.jsonArguments()
		// Models sometimes write one closing brace too many.
		r.expect("}")
	}
	r.expect(f.end...)
	return true
}

// head reads the markers before a call's arguments, and returns the tool's name from among them.
func (r *reader) head(m markers, marked bool) (name string, ok bool) {
	for i := 0; i < len(m); i++ {
		switch {
		case isName(m[i]):
			r.space()
			if name = r.name(m[i], m[i+1:].first()); !r.callable(name, marked) {
				return "", false
			}
		case m[i] == idPlaceholder:
			r.span(isNameByte)
		case m.optionalID(i):
			if i++; r.expect(m[i-1]) {
				r.span(isNameByte)
			}
		case !r.expect(m[i]):
			return "", false
		}
	}
	return name, true
}

func (r *reader) name(placeholder, next string) string {
	name := r.span(func(c byte) bool { return isNameByte(c) && (next == "" || c != next[0] || isWordByte(c)) })
	if placeholder == numberedPlaceholder {
		name = strings.TrimPrefix(name, functionsPrefix)
		if colon := strings.LastIndexByte(name, ':'); colon >= 0 {
			name = name[:colon]
		}
	}
	return name
}

// object reads a call that is one JSON object.
func (r *reader) object(o *object, marked bool) bool {
	if !r.expect("{") {
		return false
	}
	var name, early string
	for more := true; more; more = r.expect(",") {
		key := r.memberKey(o.keys())
		switch r.space(); {
		case key == "":
			return false
		case key == o.name || key == "name":
			if name = gjson.Parse(r.wholeValue(r.notation)).Str; !r.callable(name, marked) {
				return false
			}
		case key != o.arguments && key != "arguments" && key != "parameters":
			r.literal(discard, r.notation)
		case name == "":
			early = r.wholeValue(r.notation)
		default:
			r.beginCall(name)
			r.jsonArguments()
			r.finishObject(o, name)
			return true
		}
	}
	if name == "" || early == "" && !marked && !r.trial || !r.expect("}") {
		return false
	}
	r.beginCall(name)
	r.out.arguments(asArguments(early))
	return true
}

// memberKey reads one of the keys and its colon, and returns the key, or "" if none of them comes next.
func (r *reader) memberKey(keys []string) string {
	r.space()
	for _, key := range keys {
		if r.accept(`"`+key+`"`, "'"+key+"'") {
			if r.expect(":") {
				return key
			}
			break
		}
	}
	return ""
}

// finishObject skips the members after the arguments, and one brace too many.
func (r *reader) finishObject(o *object, name string) {
	for r.expect(",") {
		r.space()
		key := r.wholeValue(r.notation)
		// Either the arguments were closed too early, or an object without markers holds more than a call. Appending
		// the key makes the arguments invalid, so that the call is not taken for complete.
		if k := gjson.Parse(key).Str; !slices.Contains(o.keys(), k) && (r.trial || newSchema(r.tools[name].Parameters).names(k)) {
			r.out.arguments(", " + key)
		}
		if r.expect(":") {
			r.space()
			r.literal(discard, r.notation)
		}
	}
	if r.expect("}") {
		r.expect("}")
	}
}

// keys returns the format's own keys, and those that any model may write.
func (o *object) keys() []string {
	return slices.Concat(o.others, []string{o.name, o.arguments, "name", "arguments", "parameters", "type", "id"})
}

// callable reports whether a call to name is accepted. Under a grammar, only what the grammar allows is. Without one, a
// marked call may name a tool that the request does not have.
func (r *reader) callable(name string, marked bool) bool {
	if r.called && r.reply.Choice.Single {
		return false
	}
	_, known := r.tools[name]
	return known || marked && !r.trial && !r.constrained && strings.ContainsFunc(name, unicode.IsLetter)
}

func (r *reader) beginCall(name string) {
	r.stopRecording()
	r.text.atMarker()
	r.out.call(name)
	r.called, r.inMarkup = true, true
}

func (r *reader) jsonArguments() {
	if r.at("{") != "" {
		r.literal(r.out.arguments, r.notation)
	} else if !r.atEnd() {
		r.out.arguments(asArguments(r.wholeValue(r.notation)))
	}
}

// asArguments repairs arguments that are missing, or were written inside a string.
func asArguments(value string) string {
	if strings.HasPrefix(value, `"`) {
		value = gjson.Parse(value).Str
		if repaired, ok := repair(value); ok {
			value = repaired
		}
	}
	if value == "" || value == "null" {
		return "{}"
	}
	return value
}

// isNameByte reports whether c can be part of a name. It is false for any byte that ends a name in some format.
func isNameByte(c byte) bool { return c > ' ' && strings.IndexByte("<>[]{}\"`\\", c) < 0 }

func isWordByte(c byte) bool {
	return c == '_' || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z'
}
