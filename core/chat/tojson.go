package chat

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

var encoder = sync.OnceValue(func() *jinja.Template {
	program, err := jinja.Compile(`{{ value | tojson(indent=indent, separators=separators) }}`)
	if err != nil {
		panic(err)
	}
	return program
})

func encode(value, indent, separators jinja.Value) (string, error) {
	return encoder().RenderValues(map[string]jinja.Value{"value": value, "indent": indent, "separators": separators})
}

// toJSON writes a value that came from JSON, and so cannot fail.
func toJSON(value jinja.Value) string {
	text, _ := encode(value, jinja.None(), jinja.None())
	return text
}

// toJSONFilter stands in for tojson where a template passes it arguments. The library's own would sort keys by
// their masked spelling and, with ensure_ascii, write the mask characters out as escapes.
func toJSONFilter(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
	argument := func(position int, name string) jinja.Value {
		if position < len(args) {
			return args[position]
		} else if value, given := kwargs[name]; given {
			return value
		}
		return jinja.None()
	}
	value := args[0]
	if argument(4, "sort_keys").IsTruthy() {
		// Encoding first refuses a value that holds itself.
		if _, err := encode(value, jinja.None(), jinja.None()); err != nil {
			return jinja.Value{}, err
		}
		value = sortKeys(value)
	}
	text, err := encode(value, argument(2, "indent"), argument(3, "separators"))
	if argument(1, "ensure_ascii").IsTruthy() {
		text = escapeNonASCII(text)
	}
	return jinja.NewString(text), err
}

func sortKeys(v jinja.Value) jinja.Value {
	switch {
	case v.IsList():
		items := slices.Clone(v.AsList().Items)
		for i := range items {
			items[i] = sortKeys(items[i])
		}
		return jinja.NewList(items)
	case v.IsDict():
		keys, sorted := slices.Clone(v.AsDict().Keys), jinja.NewDict()
		slices.SortFunc(keys, func(a, b string) int { return strings.Compare(unmask(a), unmask(b)) })
		for _, key := range keys {
			sorted.AsDict().Set(key, sortKeys(v.AsDict().Data[key]))
		}
		return sorted
	}
	return v
}

// escapeNonASCII leaves masked ASCII and our own sentinels as they are, and escapes any other masked character as itself.
func escapeNonASCII(s string) string {
	var out strings.Builder
	var hidden []byte
	for _, r := range s {
		if b := byte(r - maskBase); r < 0x7F || isMask(r) && (b < utf8.RuneSelf || r >= firstSentinel) {
			out.WriteRune(r)
			continue
		} else if isMask(r) {
			if hidden = append(hidden, b); !utf8.FullRune(hidden) {
				continue
			}
			r, _ = utf8.DecodeRune(hidden)
			hidden = hidden[:0]
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
