package schema

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
)

// field is a declared key and its value.
type field struct {
	name     string
	value    *expr.Expr
	required bool
}

// unordered matches an object of a call, whose fields come in any order among any extra members.
func (n *notation) unordered(fields []field, extra *expr.Expr, count span) *expr.Expr {
	// The keys that a step can lead to are a range, so those that may go bare come first.
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	var bare, others []field
	for _, f := range fields {
		if n.mark != "" && n.bareKeys().Matches(n.b, f.name) {
			bare = append(bare, f)
		} else {
			others = append(others, f)
		}
	}
	b, set := n.b, &expr.Set{Min: count.least, Max: count.most}
	var names []string
	for _, f := range slices.Concat(bare, others) {
		if !n.quotings[0].holds(f.name) {
			f.value = b.Choice()
		}
		names, set.Members = append(names, f.name), append(set.Members, expr.Member{Value: b.Sequence(n.colon, f.value), Required: f.required})
	}
	set.Members = append(set.Members, expr.Member{Value: extra, Repeats: true})

	start, before, after := b.Pick(set), b.Pick(set), b.Pick(set)
	start.Link(b.Sequence(b.Literal("{"), n.space), expr.Step{Next: before})
	before.Link(b.Literal("}"), expr.Step{})
	before.Link(extra, expr.Step{Next: after, From: len(names), To: len(names) + 1, Takes: true})
	after.Link(n.comma, expr.Step{Next: before})
	after.Link(b.Sequence(n.space, b.Literal("}")), expr.Step{})

	// Keys share their prefixes, so that a long list is as quick as a short one.
	var keys func(at *expr.Expr, q quoting, opening string, from, to, read int)
	keys = func(at *expr.Expr, q quoting, opening string, from, to, read int) {
		for branch := range b.Branches(names[from:to], read) {
			step := expr.Step{From: from + branch.From, To: from + branch.To}
			reads := b.Sequence(b.Literal(opening), n.spell(q, names[step.From][read:branch.Shared]))
			if step.Takes = step.To == step.From+1; step.Takes {
				reads, step.Next = b.Sequence(reads, b.Literal(q.mark), set.Members[step.From].Value), after
			} else {
				step.Next = b.Pick(set)
				keys(step.Next, q, "", step.From, step.To, branch.Shared)
			}
			at.Link(reads, step)
		}
	}
	keys(before, quoting{}, "", 0, len(bare), 0)
	for _, q := range n.quotings {
		keys(before, q, q.mark, 0, len(bare), 0)
		keys(before, q, q.mark, len(bare), len(names), 0)
	}
	return start
}

// bareKeys holds the keys that may go without the rule's Quote. They end at a colon, and have no space at either end.
func (n *notation) bareKeys() nfa.Automaton {
	mark, _ := utf8.DecodeRuneInString(n.mark)
	never := fmt.Sprintf(`\x00-\x1F:,{}"\x{%X}`, mark)
	return n.regexp(`[^ '\[\]` + never + `]([^` + never + `]*[^ ` + never + `])?`)
}

// key matches the keys of at most that many characters.
func (n *notation) key(names nfa.Automaton, most int) *expr.Expr {
	if n.mark == "" {
		return n.quoted(names, most, false)
	}
	return n.b.Choice(n.quoted(names, most, false), names.And(n.b, n.bareKeys()).Expr(n.b, most, n.b.Char))
}
