// Package gbnf parses GBNF, llama.cpp's grammar notation, into expressions. Start at [Parse].
package gbnf

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/sdk"
)

type parser struct {
	b            *expr.Builder
	source, rest string
	depth        int
	given, rules map[string]*expr.Expr
	uses         []use
	token        Token
}

// Token returns what matches the token of that name, such as <[42]> or <think>, or any other token if it is negated.
type Token func(name string, negated bool) (*expr.Expr, error)

// use is where a rule is first named.
type use struct{ name, rest string }

// Parse returns the rule named root. The grammar may use the given rules beside its own.
func Parse(b *expr.Builder, source string, given map[string]*expr.Expr, token Token) *expr.Expr {
	p := &parser{b: b, source: source, rest: source, given: given, rules: map[string]*expr.Expr{}, token: token}
	for p.skipSpace(); p.rest != ""; {
		if !p.atDefinition() {
			p.fail("expected a rule, as in name ::= ...")
		}
		name := p.name()
		if given[name] != nil {
			p.fail("rule %q is already defined by a schema", name)
		}
		p.take("::=")
		p.rule(name).Define(p.choice())
	}
	for _, u := range p.uses {
		if p.rules[u.name].Parts == nil {
			p.rest = u.rest
			p.fail("rule %q is not defined", u.name)
		}
	}
	if p.rules["root"] == nil {
		expr.Fail(sdk.Invalid, "the grammar has no rule named root")
	}
	return p.rules["root"]
}

func (p *parser) fail(format string, args ...any) {
	before := p.source[:len(p.source)-len(p.rest)]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	expr.Fail(sdk.Invalid, "the grammar is invalid at line %d, column %d: %s",
		1+strings.Count(before, "\n"), 1+utf8.RuneCountInString(line), fmt.Sprintf(format, args...))
}

func (p *parser) rule(name string) *expr.Expr {
	if given := p.given[name]; given != nil {
		return given
	}
	if p.rules[name] == nil {
		p.rules[name], p.uses = p.b.Rule(name), append(p.uses, use{name, p.rest})
	}
	return p.rules[name]
}

func (p *parser) choice() *expr.Expr {
	choices := []*expr.Expr{p.sequence()}
	for p.take("|") {
		choices = append(choices, p.sequence())
	}
	return p.b.Choice(choices...)
}

func (p *parser) sequence() *expr.Expr {
	var parts []*expr.Expr
	for p.rest != "" && p.rest[0] != '|' && p.rest[0] != ')' && !p.atDefinition() {
		parts = append(parts, p.repeated(p.item()))
	}
	return p.b.Sequence(parts...)
}

func (p *parser) item() *expr.Expr {
	switch c := p.rest[0]; {
	case c == '"':
		return p.b.Literal(p.quoted())
	case c == '[':
		return p.b.Char(p.class())
	case p.take("."):
		return p.b.Char(expr.AllRunes)
	case p.take("("):
		if p.depth++; p.depth > expr.MaxNesting {
			p.fail("parentheses are nested past the limit of %d", expr.MaxNesting)
		}
		group := p.choice()
		if p.depth--; !p.take(")") {
			p.fail("expected )")
		}
		return group
	case c == '<' || c == '!':
		return p.named()
	case !isNameByte(c):
		p.fail("unexpected %.1q", p.rest)
	}
	rule := p.rule(p.rest[:p.span(isNameByte)])
	p.name()
	return rule
}

func (p *parser) named() *expr.Expr {
	negated := p.cut("!")
	name := p.rest[:strings.IndexByte(p.rest, '>')+1]
	if !strings.HasPrefix(name, "<") {
		p.fail("expected a token, as in <[42]> or <think>")
	}
	e, err := p.token(name, negated)
	if err != nil {
		p.fail("%v", err)
	}
	p.take(name)
	return e
}

func (p *parser) repeated(item *expr.Expr) *expr.Expr {
	for {
		least, most := 0, expr.Unbounded
		switch {
		case p.take("*"):
		case p.take("+"):
			least = 1
		case p.take("?"):
			most = 1
		case p.take("{"):
			least, most = p.counts()
		default:
			return item
		}
		item = p.b.Repeat(item, least, most)
	}
}

func (p *parser) counts() (least, most int) {
	least = p.count()
	if most = least; p.take(",") {
		if p.take("}") {
			return least, expr.Unbounded
		}
		most = p.count()
	}
	if most < least {
		p.fail("a repetition runs from %d down to %d", least, most)
	}
	if !p.take("}") {
		p.fail("expected }")
	}
	return least, most
}

func (p *parser) count() int {
	digits := p.rest[:p.span(isDigit)]
	n, err := strconv.Atoi(digits)
	if err != nil || n > expr.MaxCount {
		p.fail("expected a number of repetitions, up to the limit of %d", expr.MaxCount)
	}
	p.take(digits)
	return n
}
