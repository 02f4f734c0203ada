package chat

import (
	"regexp"
	"strings"

	"github.com/ardanlabs/jinja"
)

// Jinja2 counts an undefined value as iterable and the interpreter does not, which changes how Hermes 3
// describes tools. Its tests cannot be replaced, but a filter of ours binds just as tightly.

var stringOrIterable = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\bis +(?:not +)?iterable\b`)

func rewriteIterable(code string) string {
	return stringOrIterable.ReplaceAllStringFunc(code, func(match string) string {
		switch {
		case match[0] != 'i':
			return match
		case strings.Contains(match, "not"):
			return "| __iterable(false)"
		}
		return "| __iterable(true)"
	})
}

func bindIterable(vars map[string]jinja.Value) {
	vars["__iterable"] = jinja.NewCallable("iterable", func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		v := args[0]
		iterable := v.IsUndefined() || v.IsString() || v.IsList() || v.IsDict()
		return jinja.NewBool(iterable == args[1].AsBool()), nil
	})
}
