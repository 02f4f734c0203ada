package bounded

import (
	"regexp"
	"strings"

	"github.com/ardanlabs/jinja"
)

// stringOrBuiltin also matches string literals, so that the text inside them is skipped.
var stringOrBuiltin = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\bis +(?:not +)?iterable\b|\|\s*tojson\s*\(`)

// redirectBuiltins rewrites the test "is iterable", and each tojson that has arguments, to filters of ours.
// A filter binds as tightly as a test does.
func redirectBuiltins(code string) string {
	return stringOrBuiltin.ReplaceAllStringFunc(code, func(match string) string {
		switch {
		case match[0] == '|':
			return "| __tojson" + strings.Repeat("\n", strings.Count(match, "\n")) + "("
		case match[0] != 'i':
			return match
		case strings.Contains(match, "not"):
			return "| __iterable(false)"
		}
		return "| __iterable(true)"
	})
}

// iterable counts an undefined value as iterable, as Jinja2 does and the library does not.
// The difference changes how Hermes 3's template describes tools.
var iterable = jinja.NewCallable("iterable", func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	v, want := args[0], args[1].AsBool()
	return jinja.NewBool(want == (v.IsUndefined() || v.IsString() || v.IsList() || v.IsDict())), nil
})
