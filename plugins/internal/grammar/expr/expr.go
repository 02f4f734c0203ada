// Package expr is the form that every kind of constraint compiles to: a context-free grammar over bytes. Start at
// [Expr] and at [Build], which runs a compiler within a budget of work.
package expr

import (
	"iter"
	"slices"
	"strings"
	"unicode/utf8"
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
	// Pick is a state of a [Set]. Each of its Parts is read by one of its Steps.
	Pick
)

// Expr is a node of a grammar. Cycles pass through a rule, or from one Walk or Pick to another.
type Expr struct {
	Parts    []*Expr
	Steps    *Steps
	Text     string
	Min, Max int
	Kind     Kind

	// The remaining fields are set when the build ends.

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
func (b *Builder) Literals(texts []string) *Expr { return b.Spelled(texts, b.Literal) }

// Spelled is like [Builder.Literals], with a function that says how a piece of a text is written.
func (b *Builder) Spelled(texts []string, spell func(string) *Expr) *Expr {
	return b.spelled(slices.Compact(slices.Sorted(slices.Values(texts))), 0, spell)
}

func (b *Builder) spelled(texts []string, read int, spell func(string) *Expr) *Expr {
	var choices []*Expr
	for branch := range b.Branches(texts, read) {
		choice := spell(texts[branch.From][read:branch.Shared])
		if branch.To > branch.From+1 {
			choice = b.Sequence(choice, b.spelled(texts[branch.From:branch.To], branch.Shared, spell))
		}
		choices = append(choices, choice)
	}
	return b.Choice(choices...)
}

// Branch is a range of texts, and the number of bytes in the characters that all of them begin with.
type Branch struct{ From, To, Shared int }

// Branches groups sorted, distinct texts by their next character, after the bytes that they are known to share.
func (b *Builder) Branches(texts []string, read int) iter.Seq[Branch] {
	b.Spend(len(texts))
	return func(yield func(Branch) bool) {
		for from, to := 0, 0; from < len(texts); from = to {
			first := texts[from][read:]
			_, size := utf8.DecodeRuneInString(first)
			for to++; to < len(texts) && size > 0 && strings.HasPrefix(texts[to][read:], first[:size]); {
				to++
			}
			shared := 0
			for ; size > 0 && strings.HasPrefix(texts[to-1][read+shared:], first[shared:shared+size]); _, size = utf8.DecodeRuneInString(first[shared:]) {
				shared += size
			}
			if !yield(Branch{from, to, read + shared}) {
				return
			}
		}
	}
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

// Otherwise gives a rule a fallback, which is used if the rule stays undefined or matches no text.
func (b *Builder) Otherwise(rule, body *Expr) {
	b.fallbacks = append(b.fallbacks, [2]*Expr{rule, body})
}

// Walk is a state whose Parts the caller adds. It must be able to reach the end within its limit.
func (b *Builder) Walk(fewestLeft, most int) *Expr {
	return b.add(Expr{Kind: Walk, Min: fewestLeft, Max: most})
}
