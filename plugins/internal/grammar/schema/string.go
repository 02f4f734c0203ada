package schema

import (
	"fmt"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
)

// texts returns those that meet every pattern and format, and the range of their lengths.
func (d *document) texts(c conjunction) (nfa.Automaton, span) {
	texts := nfa.AtLeast(d.b, 0)
	for _, n := range c {
		for _, pattern := range n.patterns {
			texts = texts.And(d.b, pattern)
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

func (d *document) strings(c conjunction, until string) *expr.Expr {
	length, key := c.length(), []byte(nil)
	for _, n := range c {
		for _, pattern := range n.patterns {
			key = fmt.Appendf(key, "%p ", pattern)
		}
	}
	return d.once(fmt.Sprintf("string %s %v %s", key, length, until), func() *expr.Expr {
		if q := d.quotings[0]; key == nil && until == "" && !d.arguments {
			return d.b.Sequence(d.b.Literal(q.mark), d.b.Repeat(d.char(q, expr.AllRunes), length.least, length.most), d.b.Literal(q.mark))
		}
		texts, _ := d.texts(c)
		if texts = texts.And(d.b, nfa.AtLeast(d.b, length.least)); until != "" {
			return texts.And(d.b, nfa.Before(d.b, until)).Expr(d.b, length.most, d.b.Char)
		}
		return d.quoted(texts, length.most)
	})
}
