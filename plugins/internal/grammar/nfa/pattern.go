package nfa

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

// Pattern is the set of texts in which a schema's pattern, in ECMAScript's syntax, finds a match.
// It may look ahead from a leading ^, as the patterns of zod and pydantic do, and from nowhere else.
// If narrow is set, it leaves out the texts on which dialects disagree.
func Pattern(b *expr.Builder, pattern string, narrow bool) (Automaton, error) {
	b.Spend(4 * len(pattern))
	pieces := translate(pattern, narrow)
	conditions := AtLeast(b, 0)
	for len(pieces) > 1 && pieces[0] == "^" && (pieces[1] == "(?=" || pieces[1] == "(?!") {
		b.Spend(len(pieces))
		end := 2 + find(pieces[2:], ")")
		if end == len(pieces) || find(pieces, "|") < len(pieces) {
			break
		}
		for i := 2; i < end; i++ {
			// A negative lookahead takes the wider meaning of \s.
			if pieces[1] == "(?!" && pieces[i] == `\s` {
				pieces[i] = `[` + wideSpace + `\s]`
			}
		}
		ahead, err := search(b, "^(?:"+strings.Join(pieces[2:end], "")+")")
		if err != nil {
			return nil, err
		}
		if pieces[1] == "(?!" {
			ahead = ahead.Not(b)
		}
		conditions, pieces = conditions.And(b, ahead), append([]string{"^"}, pieces[end+1:]...)
	}
	found, err := search(b, strings.Join(pieces, ""))
	return found.And(b, conditions), err
}

// Narrowed reports whether dialects may disagree on what a pattern matches.
func Narrowed(pattern string) bool {
	return slices.Contains(piece.FindAllString(pattern, -1), ".") || strings.Contains(pattern, `\S`) || strings.Contains(pattern, `\s`)
}

func search(b *expr.Builder, source string) (Automaton, error) {
	re, err := parse(b, source)
	if err != nil {
		return nil, err
	}
	anything := &syntax.Regexp{Op: syntax.OpStar, Sub: []*syntax.Regexp{{Op: syntax.OpAnyChar}}}
	return compile(b, &syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{anything, re, anything}})
}

// find returns the index of a piece outside any parentheses, or the length.
func find(pieces []string, wanted string) int {
	depth := 0
	for i, p := range pieces {
		switch {
		case p == wanted && depth == 0:
			return i
		case p[0] == '(':
			depth++
		case p == ")":
			depth--
		}
	}
	return len(pieces)
}

// escapes matches one escape. A surrogate pair counts as one.
const escapes = `(?s)\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\u[[:xdigit:]]{4}|\\u\{|\\.`

var (
	piece  = regexp.MustCompile(escapes + `|\[(?:\\.|[^\\\]])*\]?|\(\?[=!]|.`)
	escape = regexp.MustCompile(escapes + `|\[`)
)

// wideSpace is what ECMAScript counts as white space, and Go does not.
const wideSpace = `\v\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}`

// translate cuts a pattern into pieces of Go's syntax. Where the two differ in what a class holds, narrow
// takes the smaller, so that validators of either kind agree with the result.
func translate(pattern string, narrow bool) []string {
	pieces := piece.FindAllString(pattern, -1)
	for i, p := range pieces {
		switch {
		case p == ".":
			pieces[i] = `[^\n\r\x{2028}\x{2029}]`
		case p == `\s` && !narrow:
			pieces[i] = `[` + wideSpace + `\s]`
		case p == `\S`:
			pieces[i] = `[^\s` + wideSpace + `]`
		case p == "[^]":
			pieces[i] = `[\s\S]`
		case p == "[]":
			pieces[i] = `[^\s\S]`
		case p[0] == '[':
			pieces[i] = "[" + escape.ReplaceAllStringFunc(p[1:], func(e string) string {
				if e == `\s` && (p[1] == '^' || !narrow) {
					return wideSpace + e
				}
				return translateEscape(e)
			})
		default:
			pieces[i] = translateEscape(p)
		}
	}
	return pieces
}

func translateEscape(e string) string {
	switch {
	case e == "[":
		return `\[`
	case e == `\u{`:
		return `\x{`
	case len(e) == len(`\u0000`):
		return `\x{` + e[2:] + `}`
	case len(e) == len(`\ud800\udc00`):
		first, _ := strconv.ParseInt(e[2:6], 16, 32) // escapes has matched the digits.
		second, _ := strconv.ParseInt(e[8:], 16, 32)
		return fmt.Sprintf(`\x{%X}`, utf16.DecodeRune(rune(first), rune(second)))
	}
	return e
}
