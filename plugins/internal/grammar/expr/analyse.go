package expr

import (
	"slices"

	"github.com/tacho/tacho/sdk"
)

// analyse computes Possible, Nullable, Rank and First, in time linear in the grammar's size. It drops the choices that
// no text matches, so that a matcher can finish whatever it begins.
func (b *Builder) analyse() {
	users := b.findPossible()
	var redefined bool
	for _, f := range b.fallbacks {
		if rule, body := f[0], f[1]; !rule.Possible {
			rule.Define(body)
			redefined = true
		}
	}
	if redefined {
		users = b.findPossible()
	}
	b.spread(users, func(e *Expr) *bool { return &e.Nullable }, func(e *Expr) bool {
		return e.Kind != Byte && e.Kind != Pick && e.Text == "" && e.Min == 0
	})
	var r ranking
	for _, e := range b.all {
		r.visit(e, "")
	}
}

// findPossible returns, for each expression, those that depend on it.
func (b *Builder) findPossible() [][]*Expr {
	users := make([][]*Expr, len(b.all))
	for _, e := range b.all {
		needs := e.Parts
		if e.Possible = false; e.Kind == Pick && e == e.Steps.Set.start {
			needs = e.Steps.Set.needs()
		} else if e.Kind == Pick || e.Kind == Walk {
			continue
		}
		for _, part := range needs {
			users[part.index] = append(users[part.index], e)
		}
	}
	b.spread(users, func(e *Expr) *bool { return &e.Possible }, func(e *Expr) bool {
		return e.Kind != Pick || e != e.Steps.Set.start || e.Steps.Set.possible()
	})
	return users
}

// spread marks each expression that matches some text with a property, by propagating from the leaves that do.
func (b *Builder) spread(users [][]*Expr, has func(*Expr) *bool, leaf func(*Expr) bool) {
	var found []*Expr
	mark := func(e *Expr, holds bool) {
		if holds && !*has(e) {
			*has(e), found = true, append(found, e)
		}
	}
	for _, e := range b.all {
		switch e.Kind {
		case Byte, Literal, Walk, Pick:
			mark(e, leaf(e))
		case Repeat:
			mark(e, e.Min == 0)
		}
	}
	for i := 0; i < len(found); i++ {
		for _, user := range users[found[i].index] {
			if user.Kind == Pick {
				mark(user, leaf(user))
			} else {
				mark(user, user.Kind != Pair || *has(user.Parts[0]) && *has(user.Parts[1]))
			}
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
