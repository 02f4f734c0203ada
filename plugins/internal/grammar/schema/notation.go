package schema

import (
	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/sdk"
)

const (
	// maxIndent bounds the white space after a line break in JSON.
	maxIndent = 32
	// maxSpace bounds the white space between two tokens of a call's arguments.
	maxSpace = 100
)

// style holds a rule's settings for how its values are written.
type style struct {
	// arguments and mark are the rule's Arguments and Quote.
	arguments bool
	mark      string
	strict    bool
}

// notation holds the expressions that all the rules of one style share.
type notation struct {
	*Compiler
	style
	// space is the white space between two tokens. last may follow the last item of an array.
	space, comma, colon, last *expr.Expr
	quotings                  []quoting
	shared                    map[string]*expr.Expr
}

func (c *Compiler) notation(rule sdk.SchemaRule) *notation {
	b, s := c.b, style{rule.Arguments, rule.Quote, rule.Strict}
	if n := c.notations[s]; n != nil {
		return n
	}
	n := &notation{Compiler: c, style: s, quotings: []quoting{{`"`, true}}, shared: map[string]*expr.Expr{}}
	if s.arguments {
		n.space = b.Repeat(b.AnyOf(" \t\r\n"), 0, maxSpace)
		n.comma, n.colon = b.Sequence(n.space, b.Literal(","), n.space), b.Sequence(n.space, b.Literal(":"), n.space)
		n.last, n.quotings = b.Choice(n.space, n.comma), append(n.quotings, quoting{"'", true})
	} else {
		n.space = b.Optional(b.Choice(b.Literal(" "), b.Sequence(b.Literal("\n"), b.Repeat(b.AnyOf(" \t"), 0, maxIndent))))
		n.comma, n.colon, n.last = b.Sequence(b.Literal(","), n.space), b.Sequence(b.Literal(":"), n.space), n.space
	}
	if s.mark != "" {
		n.quotings = []quoting{{mark: s.mark}}
	}
	c.notations[s] = n
	return n
}

// once builds an expression the first time that its key is asked for.
func (n *notation) once(key string, build func() *expr.Expr) *expr.Expr {
	if n.b.Spend(1 + len(key)/16); n.shared[key] == nil {
		n.shared[key] = build()
	}
	return n.shared[key]
}

var python = map[string]string{"null": "None", "true": "True", "false": "False"}

// word matches null, true or false.
func (n *notation) word(word string) *expr.Expr {
	if !n.arguments {
		return n.b.Literal(word)
	}
	return n.once(word, func() *expr.Expr { return n.b.Literals([]string{word, python[word]}) })
}

// separator comes before an item or a member, given how many came before it.
func (n *notation) separator(before int) *expr.Expr {
	if before == 0 {
		return n.space
	}
	return n.comma
}
