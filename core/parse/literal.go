package parse

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// pythonWords is how some templates print these values, and so how their models do.
var pythonWords = map[string]string{"True": "true", "False": "false", "None": "null"}

// notation is what sets one format's JSON apart.
type notation struct {
	// quote, if set, surrounds strings that have no escapes.
	quote string
	// closers are the marks that show a value to be over, although it lacks its last brackets.
	closers []string
}

// literal passes on one value as JSON. Valid JSON stays as it is, and slips that have one reading are mended.
// Any other stays broken, and ends where a mark begins outside a string.
func (in *input) literal(emit func(string), n notation) {
	// due has the brackets that are yet to come. held is white space and a comma, which a bracket may make needless.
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
	} else if mended, ok := pythonWords[word]; ok {
		return mended
	}
	return word
}

func (in *input) rawString(emit func(string), mark string) {
	in.accept(mark)
	if emit(`"`); in.until(escaping(emit), mark) {
		in.accept(mark)
		emit(`"`)
	}
}

var escapeSequence = regexp.MustCompile(`^(["\\/bfnrt]|u[0-9a-fA-F]{4})`)

// escapedString returns the white space that it read after the string.
func (in *input) escapedString(emit func(string), n notation, isKey bool) string {
	mark := in.take(1)
	for emit(`"`); in.until(escaping(emit), mark, `\`); {
		if in.take(1) == mark {
			space := in.space()
			if isKey || in.endsString(n, space != "") {
				emit(`"`)
				return space
			}
			emit(escape(mark + space))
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

// endsString looks past a quote and any white space. If nothing that may follow a string does, the model forgot to escape it.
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

// mend returns the JSON of a text that is one value.
func mend(text string) (value string, ok bool) {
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
