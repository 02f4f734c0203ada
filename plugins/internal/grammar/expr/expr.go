// Package expr is the form that every notation compiles to: a context-free grammar over bytes.
package expr

import (
	"slices"
	"strings"
)

// Unbounded is the Max of a repetition that has none.
const Unbounded = -1

// Kind says what an [Expr] matches.
type Kind uint8

// The kinds of expression.
const (
	// Byte matches one of First.
	Byte Kind = iota
	// Literal matches Text.
	Literal
	// Pair matches its two Parts in order.
	Pair
	// Choice matches any of its Parts.
	Choice
	// Repeat matches its one part from Min to Max times. It is counted while matching, and never unrolled.
	Repeat
	// Walk is a state of an automaton. Parts alternate between a character and the state that it leads to.
	// Min is the fewest characters from here to the end, and Max the most from the start to the end.
	Walk
)

// Expr is a node of a grammar. Cycles pass through a rule, or from one Walk to another.
type Expr struct {
	Parts    []*Expr
	Text     string
	Min, Max int
	Kind     Kind

	// The rest holds once the grammar is built.

	// Possible says that some text matches, and Nullable that the empty text does.
	Possible, Nullable bool
	// Rank is above that of each part that a match can begin with.
	Rank int32
	// First holds the bytes that a match can begin with.
	First ByteSet

	index int32
}

// Literal matches the text.
func (b *Builder) Literal(text string) *Expr {
	b.Spend(len(text) / 16)
	e, ok := b.literals[text]
	if !ok {
		e = b.add(Expr{Kind: Literal, Text: text})
		b.literals[text] = e
	}
	return e
}

// Literals matches any of the texts. They share their prefixes, so that a long list is as quick as a short one.
func (b *Builder) Literals(texts []string) *Expr {
	return b.sortedLiterals(slices.Compact(slices.Sorted(slices.Values(texts))), 0)
}

func (b *Builder) sortedLiterals(texts []string, from int) *Expr {
	b.Spend(len(texts))
	var choices []*Expr
	for len(texts) > 0 {
		first, n := texts[0], 1
		for n < len(texts) && len(first) > from && strings.HasPrefix(texts[n][from:], first[from:from+1]) {
			n++
		}
		shared := from
		for shared < len(first) && first[shared] == texts[n-1][shared] {
			shared++
		}
		choice := b.Literal(first[from:shared])
		if n > 1 {
			choice = b.Sequence(choice, b.sortedLiterals(texts[:n], shared))
		}
		choices, texts = append(choices, choice), texts[n:]
	}
	return b.Choice(choices...)
}

// AnyOf matches one byte of the text.
func (b *Builder) AnyOf(text string) *Expr {
	var set ByteSet
	for i := range len(text) {
		set.Add(text[i])
	}
	return b.add(Expr{Kind: Byte, First: set})
}

// Sequence matches the parts in order.
func (b *Builder) Sequence(parts ...*Expr) *Expr {
	empty := b.Literal("")
	rest := empty
	for _, part := range slices.Backward(parts) {
		if rest == empty {
			rest = part
		} else if part != empty {
			rest = b.add(Expr{Kind: Pair, Parts: []*Expr{part, rest}})
		}
	}
	return rest
}

// Choice matches any of the parts. With none it matches nothing.
func (b *Builder) Choice(parts ...*Expr) *Expr {
	if len(parts) == 1 {
		return parts[0]
	}
	return b.add(Expr{Kind: Choice, Parts: parts})
}

// Repeat matches the part from least to most times.
func (b *Builder) Repeat(part *Expr, least, most int) *Expr {
	switch {
	case most == 0 && least == 0:
		return b.Literal("")
	case most != Unbounded && most < least:
		return b.Choice()
	}
	return b.add(Expr{Kind: Repeat, Parts: []*Expr{part}, Min: least, Max: most})
}

// Optional matches the part or the empty text.
func (b *Builder) Optional(part *Expr) *Expr { return b.Repeat(part, 0, 1) }

// Rule can be used before [Expr.Define] gives it a meaning. The name is for errors.
func (b *Builder) Rule(name string) *Expr { return b.add(Expr{Kind: Choice, Text: name}) }

// Define sets what a rule matches.
func (e *Expr) Define(body *Expr) { e.Parts = []*Expr{body} }

// Walk is a state whose Parts the caller adds. It must be able to reach the end within its limit.
func (b *Builder) Walk(fewestLeft, most int) *Expr {
	return b.add(Expr{Kind: Walk, Min: fewestLeft, Max: most})
}
