package parse

import (
	"strings"

	"github.com/tidwall/gjson"
)

// functions is the namespace in which some formats put the client's tools.
const functions = "functions."

// calls reads what follows an opener. If that is no call, it is given back as text.
func (r *reader) calls() {
	f := r.reply.Tools
	r.inMarkup = r.inMarkup || r.held
	r.record()
	marked := r.expect(f.open...) && !f.unmarked
	for r.call(marked) {
		r.record()
		if f.wrapsEach || !r.expect(f.between...) || !r.atCall() {
			r.expect(f.close...)
			r.stopRecording()
			return
		}
	}
	if text := r.stopRecording(); !r.inMarkup || !r.atEnd() {
		r.say(text)
	}
}

func (r *reader) atCall() bool {
	r.space()
	if begin := r.reply.Tools.begin; len(begin) > 0 {
		return r.at(begin[0]) != ""
	}
	return r.at("{") != ""
}

// call reports whether it read a call. Unless its marks vouch for it, its name must be a tool's.
func (r *reader) call(marked bool) bool {
	f := r.reply.Tools
	if f.objectKey != "" {
		return r.object(marked)
	}
	if !r.expect(f.begin...) {
		return false
	}
	r.space()
	name := r.span(isNameByte)
	if f.numbered {
		name = strings.TrimPrefix(name, functions)
		if colon := strings.LastIndexByte(name, ':'); colon >= 0 {
			name = name[:colon]
		}
	}
	if f.idMark != "" && r.expect(f.idMark) {
		r.span(isNameByte)
	}
	if !r.callable(name, marked) || !r.expect(f.middle...) {
		return false
	}
	r.space()
	if f.tags == nil {
		r.beginCall(name)
		r.jsonArguments()
	} else {
		if r.at(r.afterParameter()...) == "" {
			return false
		}
		r.beginCall(name)
		r.parameters(r.tools[name])
	}
	r.expect(f.end...)
	return true
}

// object reads a call that is one JSON object.
func (r *reader) object(marked bool) bool {
	if !r.expect("{") {
		return false
	}
	var name, early string
	for more := true; more; more = r.expect(",") {
		r.space()
		key := r.at(`"name"`, `"arguments"`, `"parameters"`, `"type"`, `"id"`)
		if key == "" || !r.expect(key, ":") {
			return false
		}
		switch r.space(); {
		case key == `"name"`:
			if name = gjson.Parse(r.wholeValue()).Str; !r.callable(name, marked) {
				return false
			}
		case key == `"type"` || key == `"id"`:
			r.jsonValue(discard)
		case name == "":
			early = r.wholeValue()
		default:
			r.beginCall(name)
			r.jsonArguments()
			r.finishObject()
			return true
		}
	}
	if name == "" || early == "" && !marked || !r.expect("}") {
		return false
	}
	r.beginCall(name)
	r.out.arguments(asArguments(early))
	return true
}

// finishObject skips the members after the arguments, and any brace too many.
func (r *reader) finishObject() {
	for r.expect(",") || r.expect(":") {
		r.space()
		r.jsonValue(discard)
	}
	for r.expect("}") {
		continue
	}
}

func (r *reader) callable(name string, marked bool) bool {
	_, known := r.tools[name]
	return known || marked && name != ""
}

func (r *reader) beginCall(name string) {
	r.stopRecording()
	r.text.mark()
	r.out.call(name)
	r.called, r.inMarkup = true, true
}

func (r *reader) jsonArguments() {
	if r.at("{") != "" {
		r.jsonValue(r.out.arguments)
	} else if !r.atEnd() {
		r.out.arguments(asArguments(r.wholeValue()))
	}
}

// asArguments mends arguments that are missing, or were written inside a string.
func asArguments(value string) string {
	if strings.HasPrefix(value, `"`) {
		value = gjson.Parse(value).Str
	}
	if value == "" || value == "null" {
		return "{}"
	}
	return value
}

// isNameByte is false for what ends a name in any format.
func isNameByte(c byte) bool { return c > ' ' && strings.IndexByte("<>[]{}\"`\\", c) < 0 }
