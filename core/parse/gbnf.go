package parse

import (
	"fmt"
	"strings"
)

func either(choices ...string) string { return "(" + strings.Join(choices, " | ") + ")" }

func optional(parts ...string) string { return "(" + strings.Join(parts, " ") + ")?" }

func eitherOf(literals []string) string {
	choices := make([]string, len(literals))
	for i, s := range literals {
		choices[i] = quote(s)
	}
	return either(choices...)
}

// classOf returns the inside of a character class.
func classOf(runes []rune) string {
	var class strings.Builder
	for _, c := range runes {
		switch {
		case c > ' ' && c < 0x7f && !strings.ContainsRune(`[]^-\`, c):
			class.WriteRune(c)
		case c < 0x80:
			fmt.Fprintf(&class, `\x%02x`, c)
		default:
			fmt.Fprintf(&class, `\U%08x`, c)
		}
	}
	return class.String()
}

// quoted returns the rule for a word in either kind of quotes.
func quoted(word string) string { return eitherOf([]string{quote(word), "'" + word + "'"}) }

// sequence returns the rule for a run of markers. name fills its placeholder: it is a tool's name, or the rule for a
// type's label.
func (m markers) sequence(name string) string {
	var parts []string
	for i := 0; i < len(m); i++ {
		if blank(m[i]) || i > 0 && !blank(m[i-1]) && !isPlaceholder(m[i-1]) && !isPlaceholder(m[i]) {
			parts = append(parts, "ws")
		}
		switch {
		case blank(m[i]):
		case m[i] == namePlaceholder:
			parts = append(parts, quote(name))
		case m[i] == numberedPlaceholder:
			parts = append(parts, quote(functionsPrefix+name+":"), "[0-9]{1,4}")
		case m[i] == idPlaceholder:
			parts = append(parts, idPattern)
		case m[i] == typePlaceholder:
			parts = append(parts, name)
		case m.optionalID(i):
			parts = append(parts, optional(quote(m[i]), idPattern))
			i++
		default:
			parts = append(parts, quote(m[i]))
		}
	}
	return strings.Join(parts, " ")
}

// anyPrefix returns the rule for any prefix of the markers, since a model may leave out the closing ones.
func anyPrefix(m markers) string {
	if m = m.nonBlank(); len(m) == 0 {
		return `""`
	}
	return optional(quote(m[0]), "gap", anyPrefix(m[1:]))
}
