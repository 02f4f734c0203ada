package parse

import (
	"fmt"
	"strings"
)

// jsonValue passes on one JSON value without checking it. A broken one ends where a mark begins outside a string.
func (in *input) jsonValue(emit func(string)) {
	depth, inString, escaped := 0, false, false
	for !in.atEnd() {
		for i := range len(in.rest) {
			switch c := in.rest[i]; {
			case escaped:
				escaped = false
				continue
			case inString && c != '"':
				escaped = c == '\\'
				continue
			case c == '"':
				inString = !inString
			case c == '{' || c == '[':
				depth++
			case c == '<' || c == '`' || depth == 0 && (isBlank(c) || c == ',' || c == '}' || c == ']'):
				emit(in.take(i))
				return
			case c == '}' || c == ']':
				depth--
			default:
				continue
			}
			if depth == 0 && !inString {
				emit(in.take(i + 1))
				return
			}
		}
		emit(in.take(len(in.rest)))
	}
}

func (in *input) wholeValue() string { return collect(in.jsonValue) }

// escaper works on bytes, so that a string may be escaped a piece at a time.
var escaper = func() *strings.Replacer {
	pairs := []string{`"`, `\"`, `\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`}
	for c := range rune(' ') {
		pairs = append(pairs, string(c), fmt.Sprintf(`\u%04x`, c))
	}
	return strings.NewReplacer(pairs...)
}()

// escape returns the inside of a string, in JSON or in GBNF.
func escape(s string) string { return escaper.Replace(s) }

func quote(s string) string { return `"` + escape(s) + `"` }
