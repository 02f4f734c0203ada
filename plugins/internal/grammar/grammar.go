package grammar

import (
	"context"
	"slices"
	"unicode/utf8"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/gbnf"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
	"github.com/tacho/tacho/plugins/internal/grammar/schema"
	"github.com/tacho/tacho/sdk"
)

const (
	maxSourceBytes = 2 << 20
	maxMarkerBytes = 256
	maxTriggers    = 1 << 14
	space          = " \t\r\n"
)

// grammar is a compiled constraint, which matchers share. Its root is nil if there is only a thinking budget.
type grammar struct {
	root    *expr.Expr
	classes expr.Classes
	// namesTokens says that a token may match by its id, as well as by its spelling.
	namesTokens bool
	// work is the cost of compiling it, in the units of [expr.MaxWork].
	work int
}

func compile(ctx context.Context, c sdk.Constraint, r sdk.Reasoning, vocab *Vocabulary) (g grammar, err error) {
	g.classes, err = expr.Build(ctx, func(b *expr.Builder) {
		b.Spend(checkSizes(c, r) / 16)
		// The matcher must be able to tell apart the bytes that it looks for itself.
		b.Literals(slices.Concat(c.Triggers, []string{r.Open, r.Close, space}))
		if c.Kind == sdk.Unconstrained {
			return
		}
		g.root = language(b, c, func(name string, negated bool) (*expr.Expr, error) {
			g.namesTokens = true
			return vocab.reference(b, name, negated)
		})
		b.Check(func() {
			if g.work = b.Spent(); !g.root.Possible {
				expr.Fail(sdk.Invalid, "no text can meet the constraint")
			}
		})
	})
	return g, err
}

// checkSizes returns the number of bytes in the sources.
func checkSizes(c sdk.Constraint, r sdk.Reasoning) int {
	size, markers := len(c.Source), append([]string{r.Open, r.Close, r.BeforeClose, r.AfterClose}, c.Triggers...)
	for _, rule := range c.Rules {
		// A tool's schema that is not strict is dropped if it is too large, so it does not count.
		if markers = append(markers, rule.Until, rule.Quote); rule.Strict || !rule.Arguments {
			size += len(rule.Schema)
		}
	}
	switch {
	case size > maxSourceBytes:
		expr.Fail(sdk.Invalid, "the constraint has %d bytes, and the limit is %d", size, maxSourceBytes)
	case len(c.Triggers) > maxTriggers:
		expr.Fail(sdk.Invalid, "the constraint has %d triggers, and the limit is %d", len(c.Triggers), maxTriggers)
	case slices.Contains(c.Triggers, ""):
		expr.Fail(sdk.Invalid, "the constraint has an empty trigger")
	}
	for _, mark := range markers {
		if len(mark) > maxMarkerBytes || !utf8.ValidString(mark) {
			expr.Fail(sdk.Invalid, "the mark %.40q is not UTF-8 of at most %d bytes", mark, maxMarkerBytes)
		}
	}
	return size
}

func language(b *expr.Builder, c sdk.Constraint, token gbnf.Token) *expr.Expr {
	switch c.Kind {
	case sdk.JSONSchema:
		schemas := schema.NewCompiler(b)
		root := schemas.Compile(sdk.SchemaRule{Schema: []byte(c.Source), Strict: c.Strict})
		schemas.Finish()
		return root
	case sdk.Regex:
		texts, err := nfa.Regexp(b, c.Source)
		if err != nil {
			expr.Fail(sdk.Invalid, "the regular expression is invalid: %v", err)
		}
		return texts.Expr(b, expr.Unbounded, b.Char)
	case sdk.GBNF:
		schemas, rules := schema.NewCompiler(b), map[string]*expr.Expr{}
		for _, rule := range c.Rules {
			if rules[rule.Name] != nil {
				expr.Fail(sdk.Invalid, "two schemas define the rule %q", rule.Name)
			}
			rules[rule.Name] = schemas.Compile(rule)
		}
		root := gbnf.Parse(b, c.Source, rules, token)
		schemas.Finish()
		return root
	}
	expr.Fail(sdk.Unsupported, "this engine does not know constraints of kind %d", c.Kind)
	return nil
}
