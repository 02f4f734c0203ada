package schema

import (
	"fmt"
	"slices"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
)

// texts returns those that meet every pattern and format, and the range of their lengths.
func (d *document) texts(c conjunction) (nfa.Automaton, span) {
	texts := nfa.AtLeast(d.b, 0)
	for _, n := range c {
		for _, pattern := range n.patterns {
			texts = texts.And(d.b, pattern.texts)
		}
	}
	return texts, c.length()
}

func (c conjunction) length() span {
	length := anyCount
	for _, n := range c {
		length = length.and(n.length)
	}
	return length
}

func (d *document) strings(c conjunction, until string) (language *expr.Expr) {
	length, patterns := c.length(), []pattern(nil)
	for _, n := range c {
		patterns = append(patterns, n.patterns...)
	}
	// Patterns that are cheap alone can cost too much together. Without strict, only a format is then kept.
	if build := func() { language = d.matching(patterns, length, until) }; d.strict || patterns == nil {
		build()
	} else if d.try(d.stringKey(patterns, length, until), build) != nil {
		patterns = slices.DeleteFunc(patterns, func(p pattern) bool { return p.format == nil })
		build()
	}
	return language
}

// try runs the work for a pattern, unless it costs too much. That is found out once, however many tools share the
// pattern. No pattern takes more than a third of what is left of the patterns' budget, so that many costly ones leave
// enough for the rest of the schema.
func (d *document) try(key string, work func()) error {
	if d.tooCostly[key] {
		return expr.ErrTooComplex
	}
	allowed, before := min(maxPatternWork, d.patternWork/3), d.b.Spent()
	err := d.b.Try(allowed, work)
	d.patternWork -= d.b.Spent() - before
	d.tooCostly[key] = err != nil && allowed > maxPatternWork/2
	return err
}

func (c *Compiler) stringKey(patterns []pattern, length span, until string) string {
	key := fmt.Appendf(nil, "string %v %q", length, until)
	for _, p := range patterns {
		// An address identifies an automaton only while it is kept alive.
		key, c.kept = fmt.Appendf(key, " %p", p.texts), append(c.kept, p.texts)
	}
	return string(key)
}

func (d *document) matching(patterns []pattern, length span, until string) *expr.Expr {
	return d.once(d.stringKey(patterns, length, until), func() *expr.Expr {
		if q := d.quotings[0]; patterns == nil && until == "" && !d.arguments && q.escapes {
			return d.b.Sequence(d.b.Literal(q.mark), d.b.Repeat(d.char(q, expr.AllRunes), length.least, length.most), d.b.Literal(q.mark))
		}
		texts, _ := d.texts(conjunction{{patterns: patterns}})
		if texts = texts.And(d.b, nfa.AtLeast(d.b, length.least)); until != "" {
			return texts.And(d.b, nfa.Before(d.b, until)).Expr(d.b, length.most, d.b.Char)
		}
		return d.quoted(texts, length.most, patterns == nil && !d.strict)
	})
}
