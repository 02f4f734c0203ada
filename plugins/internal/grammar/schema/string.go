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
		if key == nil && until == "" {
			return d.quoted(d.b.Repeat(d.char(expr.AllRunes), length.least, length.most))
		}
		texts, _ := d.texts(c)
		if texts = texts.And(d.b, nfa.AtLeast(d.b, length.least)); until != "" {
			return texts.And(d.b, nfa.Before(d.b, until)).Expr(d.b, length.most, d.b.Char)
		}
		return d.quoted(texts.Expr(d.b, length.most, d.char))
	})
}

func (c *Compiler) quoted(content *expr.Expr) *expr.Expr {
	return c.b.Sequence(c.b.Literal(`"`), content, c.b.Literal(`"`))
}

var mustEscape = expr.Runes{0, 0x1F, '"', '"', '\\', '\\'}

// char matches a character of the set inside a string. Where any will do, so will any way of writing it.
// Otherwise there is only the shortest way, or a cornered model would write digits as escapes.
func (c *Compiler) char(set expr.Runes) *expr.Expr {
	return c.once("char "+string(set), func() *expr.Expr {
		plain := c.b.Char(set.And(mustEscape.Not()))
		if slices.Equal(set, expr.AllRunes) {
			return c.b.Choice(plain, c.anyEscape())
		}
		var escapes []string
		for r := range slices.Chunk(set.And(mustEscape), 2) {
			for char := r[0]; char <= r[1]; char++ {
				quoted := quote(string(char))
				escapes = append(escapes, quoted[1:len(quoted)-1])
			}
		}
		return c.b.Choice(plain, c.b.Literals(escapes))
	})
}

// anyEscape admits surrogates only in pairs.
func (c *Compiler) anyEscape() *expr.Expr {
	b := c.b
	hex, d := b.AnyOf("0123456789abcdefABCDEF"), b.AnyOf("dD")
	code := b.Choice(
		b.Sequence(b.AnyOf("0123456789abcefABCEF"), hex, hex, hex),
		b.Sequence(d, b.AnyOf("01234567"), hex, hex),
		b.Sequence(d, b.AnyOf("89abAB"), hex, hex, b.Literal(`\u`), d, b.AnyOf("cdefCDEF"), hex, hex),
	)
	return b.Sequence(b.Literal(`\`), b.Choice(b.AnyOf(`"\/bfnrt`), b.Sequence(b.Literal("u"), code)))
}
