package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// Value is a JSON value in a request, with its path. Null is the same as absent. Reading it as the wrong type gives
// the zero value and records an error that names the path, so that a dialect checks for errors once.
type Value struct {
	json     gjson.Result
	path     string
	firstErr *error
}

// Object is a JSON object in a request. An absent object reads as an empty one.
type Object struct {
	keys     map[string]gjson.Result
	prefix   string
	firstErr *error
	// asked holds the keys that Get has found. It is nil except in the body's top level.
	asked map[string]bool
}

// Err is the first error recorded anywhere in the request.
func (o Object) Err() error { return *o.firstErr }

// Get returns the first of these keys that is set.
func (o Object) Get(spellings ...string) Value {
	if o.asked != nil {
		for _, key := range spellings {
			if _, present := o.keys[key]; present {
				o.asked[key] = true
			}
		}
	}
	return o.Peek(spellings...)
}

// Peek is like Get, but does not mark the key as read, so [Object.Unread] still returns it.
func (o Object) Peek(spellings ...string) Value {
	for _, key := range spellings {
		if value := o.keys[key]; value.Type != gjson.Null {
			return Value{value, o.prefix + key, o.firstErr}
		}
	}
	return Value{path: o.prefix + spellings[0], firstErr: o.firstErr}
}

// Lift copies the keys of the object under key into o, replacing any of the same name. It skips the keys in except.
func (o Object) Lift(key string, except ...string) {
	for name, value := range o.Get(key).Object().keys {
		if value.Type != gjson.Null && !slices.Contains(except, name) {
			o.keys[name] = value
		}
	}
}

// Unread returns the body's keys that are set, and that nothing has looked for.
func (o Object) Unread() sdk.Extra {
	unread := sdk.Extra{}
	for key, value := range o.keys {
		if !o.asked[key] && value.Type != gjson.Null {
			unread[strings.ToValidUTF8(key, "")] = json.RawMessage(value.Raw)
		}
	}
	return unread
}

// Fail records that the value is wrong. The message follows its path.
func (v Value) Fail(format string, args ...any) { v.fail(sdk.Invalid, format, args...) }

// Unsupported records that the value asks for something that the server cannot do.
func (v Value) Unsupported(format string, args ...any) { v.fail(sdk.Unsupported, format, args...) }

// Abort records an error that has its own wording or status.
func (v Value) Abort(err error) { *v.firstErr = cmp.Or(*v.firstErr, err) }

// Holding returns a value with v's path and other JSON, so that errors in that JSON are reported at v.
func (v Value) Holding(raw string) Value { return Value{gjson.Parse(raw), v.path, v.firstErr} }

// clientKeyMark marks where a path goes on with a key that the client chose, which the history must not keep.
const clientKeyMark = "\x00"

func (v Value) fail(kind sdk.ErrorKind, format string, args ...any) {
	if *v.firstErr == nil {
		own, clients, _ := strings.Cut(v.path, clientKeyMark)
		location := []any{report.Own(cmp.Or(own, "the request body"))}
		if format = " " + format; clients != "" {
			location, format = append(location, clients), "%s"+format
		}
		refusal := report.Refuse(kind, "", "%s"+format, append(location, args...)...)
		refusal.Cause.Param, *v.firstErr = own+clients, refusal
	}
}

// IsSet reports that the value is neither absent nor null.
func (v Value) IsSet() bool { return v.json.Type != gjson.Null }

// IsString reports that the value is a string.
func (v Value) IsString() bool { return v.json.Type == gjson.String }

// IsNumber reports that the value is a number.
func (v Value) IsNumber() bool { return v.json.Type == gjson.Number }

// IsList reports that the value is an array.
func (v Value) IsList() bool { return v.json.IsArray() }

// IsEmpty reports that the value asks for nothing: it is absent, false, or an empty string, array or object.
func (v Value) IsEmpty() bool {
	if v.json.Type != gjson.JSON {
		return !v.IsSet() || v.json.Type == gjson.False || v.json.Raw == `""`
	}
	empty := true
	v.json.ForEach(func(_, _ gjson.Result) bool { empty = false; return false })
	return empty
}

// IsBlank reports that the value is absent, an empty string or an empty array. Unlike for [Value.IsEmpty], false and {} are values.
func (v Value) IsBlank() bool { return !v.IsSet() || v.IsEmpty() && (v.IsString() || v.IsList()) }

// Required records an error if the value is absent.
func (v Value) Required() Value {
	if !v.IsSet() {
		v.Fail("is required")
	}
	return v
}

// expect reports whether the value is set and has the right type.
func (v Value) expect(right bool, wanted string) bool {
	if v.IsSet() && !right {
		var got any = v.json.Raw
		switch {
		case v.IsString():
			got = report.Own("a string")
		case v.IsList():
			got = report.Own("an array")
		case v.json.IsObject():
			got = report.Own("an object")
		}
		v.Fail("must be %s, not %.40s", report.Own(wanted), got)
	}
	return v.IsSet() && right
}

// Text returns a string.
func (v Value) Text() (s string) {
	if v.expect(v.IsString(), "a string") {
		_ = json.Unmarshal([]byte(v.json.Raw), &s) // The body is valid JSON.
	}
	return s
}

// Bool returns a boolean.
func (v Value) Bool() bool { return v.expect(v.json.IsBool(), "true or false") && v.json.Bool() }

// BoolOr returns a boolean that has a default.
func (v Value) BoolOr(fallback bool) bool { return v.Bool() || !v.IsSet() && fallback }

// Float returns a number within the bounds.
func (v Value) Float(least, most float64) sdk.Opt[float64] {
	if !v.expect(v.IsNumber(), "a number") {
		return sdk.Opt[float64]{}
	}
	if n := v.json.Num; n >= least && n <= most {
		return sdk.Some(n)
	}
	v.Fail("must be between %s and %s, not %.40s",
		report.Own(strconv.FormatFloat(least, 'f', -1, 64)), report.Own(strconv.FormatFloat(most, 'f', -1, 64)), v.json.Raw)
	return sdk.Opt[float64]{}
}

// Int returns an integer within the bounds. 16.0 is one.
func (v Value) Int(least, most int) sdk.Opt[int] {
	if v.isInteger() {
		if n, ok := v.Float(float64(least), float64(most)).Get(); ok {
			return sdk.Some(int(n))
		}
	}
	return sdk.Opt[int]{}
}

func (v Value) isInteger() bool {
	return v.expect(v.IsNumber() && v.json.Num == math.Trunc(v.json.Num), "an integer")
}

// Object returns an object's keys.
func (v Value) Object() Object {
	o := Object{keys: map[string]gjson.Result{}, firstErr: v.firstErr}
	if v.path != "" {
		o.prefix = v.path + "."
	} else {
		o.asked = map[string]bool{}
	}
	if v.expect(v.json.IsObject(), "an object") {
		v.each(maxKeys, func(key string, item Value) { o.keys[key] = item.json })
	}
	return o
}

// ObjectOrNone is like Object, but reads any other type as absent. It is for a key whose type differs between servers.
func (v Value) ObjectOrNone() Object {
	if !v.json.IsObject() {
		v.json = gjson.Result{}
	}
	return v.Object()
}

// Path is where the value is in the request, such as messages[2].
func (v Value) Path() string { return v.path }

// Raw returns the value as it was written.
func (v Value) Raw() json.RawMessage { return json.RawMessage(v.json.Raw) }

// Else returns v, or other if v is absent.
func (v Value) Else(other Value) Value {
	if v.IsSet() {
		return v
	}
	return other
}

// RawObject returns an object as it was written, or nil.
func (v Value) RawObject() json.RawMessage {
	if !v.expect(v.json.IsObject(), "an object") {
		return nil
	}
	return v.Raw()
}

// Each visits the items of an array, and records an error if there are more than most.
func (v Value) Each(most int, visit func(Value)) {
	if v.expect(v.IsList(), "an array") {
		v.each(most, func(_ string, item Value) { visit(item) })
	}
}

func (v Value) each(most int, visit func(key string, item Value)) {
	i, list := 0, v.IsList()
	v.json.ForEach(func(key, item gjson.Result) bool {
		switch {
		case i == most:
			v.Fail("may have at most %d items", most)
		case list:
			visit("", Value{item, v.path + "[" + strconv.Itoa(i) + "]", v.firstErr})
		default:
			visit(key.Str, Value{item, fmt.Sprintf("%s.%s%.40s", v.path, clientKeyMark, key.Str), v.firstErr})
		}
		i++
		return *v.firstErr == nil
	})
}
