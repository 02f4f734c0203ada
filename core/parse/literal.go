package parse

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// pythonWords are Python's constants. Some templates print them, so their models write them.
var pythonWords = map[string]string{"True": "true", "False": "false", "None": "null"}

// notation is how one format's JSON differs from the standard.
type notation struct {
	// quote, if set, surrounds strings that have no escapes.
	quote string
	// closers are the markers that end a value even if it lacks its last brackets.
	closers []string
}

// literal reads one value and emits it as JSON. Valid JSON is unchanged, and malformed JSON with only one sensible
// reading is repaired. Anything else stays invalid, and ends where a marker begins outside a string.
func (in *input) literal(emit func(string), n notation) {
	// due holds the closing brackets that are yet to come. held holds white space and a comma, which is dropped if a
	// closing bracket follows it.
	var due []byte
	held, last := "", byte(0)
	for first := true; (first || len(due) > 0) && !in.atEnd(); first = false {
		c, isKey := in.rest[0], len(due) > 0 && due[len(due)-1] == '}' && (last == '{' || last == ',')
		switch quoted := n.quote != "" && in.at(n.quote) != ""; {
		case in.rest == "", len(due) == 0 && (isBlank(c) || strings.IndexByte(",:}]", c) >= 0):
			return
		case isBlank(c):
			held += in.space()
			continue
		case c == ',' && last != ',':
			held, last = held+in.take(1), c
			continue
		case c == '}' || c == ']':
			emit(strings.Replace(held, ",", "", 1) + in.take(1))
			due = due[:len(due)-1]
		case c == '{' || c == '[':
			emit(held + in.take(1))
			due = append(due, c+2) // In ASCII, each closing bracket is two places on.
		case c == ',' || c == ':':
			emit(held + in.take(1))
		case quoted:
			emit(held)
			in.rawString(emit, n.quote)
		case c == '"' || c == '\'':
			emit(held)
			held, last = in.escapedString(emit, n, isKey), c
			continue
		case isKey && n.quote != "" && c != n.quote[0]:
			emit(held + quote(trim(in.span(func(c byte) bool { return c != ':' }))))
		case c == '<' || c == '`' || c == ')':
			if strings.IndexByte(",:{[", last) < 0 && in.at(n.closers...) != "" {
				for i := range due {
					emit(string(due[len(due)-1-i]))
				}
			}
			return
		default:
			emit(held + in.word(isKey))
		}
		held, last = "", c
	}
	if len(due) > 0 {
		emit(held)
	}
}

// word reads a number, a constant or a key without quotes.
func (in *input) word(isKey bool) string {
	word := in.span(func(c byte) bool { return !isBlank(c) && strings.IndexByte(",:{}[])\"'<`", c) < 0 })
	if isKey && in.at(":") != "" {
		return quote(word)
	} else if repaired, ok := pythonWords[word]; ok {
		return repaired
	}
	return word
}

func (in *input) rawString(emit func(string), marker string) {
	in.accept(marker)
	if emit(`"`); in.until(escaping(emit), marker) {
		in.accept(marker)
		emit(`"`)
	}
}

var escapeSequence = regexp.MustCompile(`^(["\\/bfnrt]|u[0-9a-fA-F]{4})`)

// escapedString emits a string that is in single or double quotes. It returns the white space that it read after the
// string.
func (in *input) escapedString(emit func(string), n notation, isKey bool) string {
	marker := in.take(1)
	for emit(`"`); in.until(escaping(emit), marker, `\`); {
		if in.take(1) == marker {
			space := in.space()
			if isKey || in.endsString(n, space != "") {
				emit(`"`)
				return space
			}
			emit(escape(marker + space))
			continue
		}
		next := in.peek(1)
		if next == "u" {
			next = in.peek(len("u0000"))
		}
		if sequence := escapeSequence.FindString(next); sequence != "" {
			emit(`\` + in.take(len(sequence)))
		} else if in.accept("'") {
			emit("'")
		} else if next != "" {
			emit(`\\`)
		}
	}
	return ""
}

// endsString reports whether the quote just read ends the string. If what comes next cannot follow a string, the model
// forgot to escape the quote.
func (in *input) endsString(n notation, spaced bool) bool {
	next := in.peek(1)
	if next == ")" && slices.Contains(n.closers, ")") {
		defer in.unread(in.take(1) + in.space())
		return in.atEnd() || strings.ContainsAny(in.peek(1), ",]<")
	}
	return next == "" || strings.ContainsAny(next, ",:}]<`") || spaced && strings.ContainsAny(next, `"'`)
}

func (in *input) wholeValue(n notation) string {
	return collect(func(emit func(string)) { in.literal(emit, n) })
}

// repair returns text as JSON, and whether it is exactly one valid value.
func repair(text string) (value string, ok bool) {
	in := input{rest: trim(text), ended: true}
	value = in.wholeValue(notation{})
	return value, in.rest == "" && json.Valid([]byte(value))
}

// IsArguments reports whether a call's arguments are whole and valid: a JSON object.
func IsArguments(text string) bool {
	return strings.HasPrefix(trim(text), "{") && json.Valid([]byte(text))
}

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

func escaping(emit func(string)) func(string) { return func(s string) { emit(escape(s)) } }

func quote(s string) string { return `"` + escape(s) + `"` }
