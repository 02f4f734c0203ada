package gbnf

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isNameByte(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || isDigit(c) || c == '-' || c == '_'
}

// span counts the leading bytes of a kind.
func (p *parser) span(is func(byte) bool) (n int) {
	for n < len(p.rest) && is(p.rest[n]) {
		n++
	}
	return n
}

// skipSpace skips white space, comments and line breaks: a rule ends only where the next begins.
func (p *parser) skipSpace() {
	for {
		if p.rest = strings.TrimLeft(p.rest, " \t\r\n"); !p.cut("#") {
			return
		}
		p.rest = p.rest[p.span(func(c byte) bool { return c != '\n' && c != '\r' }):]
	}
}

// cut consumes the text if it comes next.
func (p *parser) cut(text string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, text)
	return found
}

// take is cut, and then skips the space after the text.
func (p *parser) take(text string) bool {
	found := p.cut(text)
	p.skipSpace()
	return found
}

func (p *parser) name() string {
	name := p.rest[:p.span(isNameByte)]
	p.take(name)
	return name
}

func (p *parser) atDefinition() bool {
	ahead := *p
	return ahead.name() != "" && ahead.cut("::=")
}

func (p *parser) quoted() string {
	var text strings.Builder
	for p.cut(`"`); !p.cut(`"`); {
		text.WriteRune(p.char(`"`))
	}
	p.skipSpace()
	return text.String()
}

func (p *parser) class() expr.Runes {
	p.cut("[")
	negated := p.cut("^")
	var bounds []rune
	for !p.cut("]") {
		lo := p.char("]")
		hi := lo
		if !strings.HasPrefix(p.rest, "-]") && p.cut("-") {
			hi = p.char("]")
		}
		// A range that runs backwards holds nothing, as in llama.cpp.
		if p.b.Spend(2); lo <= hi {
			bounds = append(bounds, lo, hi)
		}
	}
	if p.skipSpace(); negated {
		return expr.NewRunes(bounds...).Not()
	}
	return expr.NewRunes(bounds...)
}

var (
	escapes   = map[rune]rune{'t': '\t', 'r': '\r', 'n': '\n', '\\': '\\', '"': '"', '[': '[', ']': ']', '-': '-', '^': '^'}
	hexDigits = map[rune]int{'x': 2, 'u': 4, 'U': 8}
)

func (p *parser) char(closer string) rune {
	escaped := p.cut(`\`)
	c, size := utf8.DecodeRuneInString(p.rest)
	if size == 0 {
		p.fail("expected %s", closer)
	}
	switch p.rest = p.rest[size:]; {
	case !escaped:
		return c
	case escapes[c] != 0:
		return escapes[c]
	case hexDigits[c] == 0:
		p.fail(`unknown escape \%c`, c)
	}
	digits := p.rest[:min(hexDigits[c], len(p.rest))]
	code, err := strconv.ParseUint(digits, 16, 32)
	if err != nil || len(digits) < hexDigits[c] || code > utf8.MaxRune || closer == `"` && !utf8.ValidRune(rune(code)) {
		p.fail(`expected a character's code, in %d hexadecimal digits, after \%c`, hexDigits[c], c)
	}
	p.cut(digits)
	return rune(code)
}
