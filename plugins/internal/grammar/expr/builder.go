package expr

import (
	"context"
	"fmt"

	"github.com/tacho/tacho/sdk"
)

// The limits that apply to every kind of constraint.
const (
	// MaxNesting bounds parentheses, and the arrays and objects of a schema.
	MaxNesting = 200
	// MaxCount bounds a number of repetitions.
	MaxCount = 100_000

	// MaxWork bounds the work of a build, in units of about 100 ns and 20 bytes.
	MaxWork  = 5_000_000
	exprCost = 8
)

// Builder makes the expressions of one grammar, within a budget of work.
type Builder struct {
	ctx context.Context
	// limit is the most that may be spent, which is lower inside [Builder.Try].
	spent, limit int
	all          []*Expr
	literals     map[string]*Expr
	chars        map[string]*Expr
	ranges       map[[2]byte]*Expr
	checks       []func()
	// fallbacks holds pairs of a rule and its fallback. See [Builder.Otherwise].
	fallbacks [][2]*Expr
}

// ErrTooComplex is the error of a build that has spent its budget.
var ErrTooComplex error = &sdk.Error{
	Kind: sdk.Invalid, Param: sdk.ParamConstraint,
	Message: fmt.Sprintf("the constraint is too complex: compiling it passes the limit of %d steps", MaxWork),
}

// failure unwinds a compiler's recursion to [Build].
type failure struct{ error }

// Build calls define, and then completes the expressions that it made. The error is that of [Fail], or of ctx.
func Build(ctx context.Context, define func(*Builder)) (classes Classes, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			panic(r)
		}
	}()
	b := &Builder{ctx: ctx, limit: MaxWork, literals: map[string]*Expr{}, chars: map[string]*Expr{}, ranges: map[[2]byte]*Expr{}}
	define(b)
	b.analyse()
	for _, check := range b.checks {
		check()
	}
	return b.classes(), nil
}

// Fail ends the [Build] that is running with an error. It does not return.
func Fail(kind sdk.ErrorKind, format string, args ...any) {
	panic(failure{&sdk.Error{Kind: kind, Param: sdk.ParamConstraint, Message: fmt.Sprintf(format, args...)}})
}

// Try runs a part of the build that may fail, on at most that much of the work that is left. What a failed part has
// made stays in the grammar, unused.
func (b *Builder) Try(work int, part func()) (err error) {
	defer func(limit int) {
		b.limit = limit
		if r := recover(); r != nil {
			f, ok := r.(failure)
			if err = f.error; !ok || b.ctx.Err() != nil {
				panic(r)
			}
		}
	}(b.limit)
	b.limit = min(b.limit, b.spent+work)
	part()
	return nil
}

// Check registers a function to call once the expressions are complete.
func (b *Builder) Check(check func()) { b.checks = append(b.checks, check) }

// Spend accounts for work, and fails the build if there is too much or the context has ended.
func (b *Builder) Spend(work int) {
	const between = 1 << 12
	if (b.spent+work)/between != b.spent/between && b.ctx.Err() != nil {
		panic(failure{b.ctx.Err()})
	}
	if b.spent += work; b.spent > b.limit {
		b.spent = b.limit
		panic(failure{ErrTooComplex})
	}
}

// Spent is the work so far.
func (b *Builder) Spent() int { return b.spent }

// Left is the work that may still be done.
func (b *Builder) Left() int { return b.limit - b.spent }

func (b *Builder) add(e Expr) *Expr {
	b.Spend(exprCost + len(e.Parts))
	e.index = int32(len(b.all))
	b.all = append(b.all, &e)
	return &e
}
