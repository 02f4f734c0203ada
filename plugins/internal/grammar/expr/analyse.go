package expr

import (
	"slices"

	"github.com/tacho/tacho/sdk"
)

// analyse takes time in proportion to the grammar. It drops the choices that no text matches, so that whatever
// a matcher begins, it can finish.
func (b *Builder) analyse() {
	users := make([][]*Expr, len(b.all))
	for _, e := range b.all {
		if e.Kind != Walk {
			for _, part := range e.Parts {
				users[part.index] = append(users[part.index], e)
			}
		}
	}
	b.spread(users, func(e *Expr) *bool { return &e.Possible }, func(*Expr) bool { return true })
	b.spread(users, func(e *Expr) *bool { return &e.Nullable }, func(e *Expr) bool {
		return e.Kind != Byte && e.Text == "" && e.Min == 0
	})
	var r ranking
	for _, e := range b.all {
		r.visit(e, "")
	}
}

// spread finds the expressions that match a text with some property, given the leaves that do.
func (b *Builder) spread(users [][]*Expr, has func(*Expr) *bool, leaf func(*Expr) bool) {
	var found []*Expr
	mark := func(e *Expr, holds bool) {
		if holds && !*has(e) {
			*has(e), found = true, append(found, e)
		}
	}
	for _, e := range b.all {
		switch e.Kind {
		case Byte, Literal, Walk:
			mark(e, leaf(e))
		case Repeat:
			mark(e, e.Min == 0)
		}
	}
	for i := 0; i < len(found); i++ {
		for _, user := range users[found[i].index] {
			mark(user, user.Kind != Pair || *has(user.Parts[0]) && *has(user.Parts[1]))
		}
	}
}

// ranking counts the expressions that have a rank.
type ranking int32

const visiting = -1

func (r *ranking) visit(e *Expr, rule string) {
	if e.Kind == Choice && e.Text != "" {
		rule = e.Text
	}
	if e.Rank == visiting {
		Fail(sdk.Invalid, "rule %q is left-recursive: write it with * or +, or with the recursion last", rule)
	}
	if e.Rank != 0 {
		return
	}
	e.Rank = visiting
	for _, part := range e.leading() {
		if r.visit(part, rule); e.Possible {
			e.First.Merge(&part.First)
		}
	}
	switch {
	case e.Kind == Literal && e.Text != "":
		e.First.Add(e.Text[0])
	case e.Kind == Repeat && e.Parts[0].Nullable:
		e.Min = 0
	case e.Kind == Choice:
		e.Parts = slices.DeleteFunc(slices.Clone(e.Parts), func(part *Expr) bool { return !part.Possible })
	}
	*r++
	e.Rank = int32(*r)
}

// leading returns the parts that a match can begin with.
func (e *Expr) leading() (parts []*Expr) {
	switch {
	case e.Kind == Walk:
		for step := range slices.Chunk(e.Parts, 2) {
			parts = append(parts, step[0])
		}
		return parts
	case e.Kind == Pair && !e.Parts[0].Nullable:
		return e.Parts[:1]
	}
	return e.Parts
}
