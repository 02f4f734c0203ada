package grammar

import (
	"cmp"
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

// fewestInValue is how many possible first bytes, such as the ten digits, make an expression count as a free value.
const fewestInValue = 10

// options classifies the bytes that may come next in a state, for drafting.
type options struct {
	constrained bool
	// named holds the first bytes of the literals that may come next, in the grammar's order. closing holds those of
	// the literals that need a value to end first.
	named, closing []byte
	// spaced says that white space may come as such, and not only as a part of a value.
	spaced bool
}

func (o *options) names(c byte) bool {
	return slices.Contains(o.named, c) || slices.Contains(o.closing, c)
}

// options returns a state's options. Some bytes may be missing if the fuel ran out, which only costs draft tokens.
func (m *Matcher) options(s *state) *options {
	for s.stage.otherwise != nil {
		s = s.stage.otherwise
	}
	if s.options == nil {
		s.options = &options{constrained: s.stage.phase == constrained}
		m.round++
		m.listState(s.options, s, false)
	}
	return s.options
}

func (m *Matcher) listState(o *options, s *state, closing bool) {
	for ; s.seen != m.round && m.fuel >= 0; s = s.rest {
		s.seen = m.round
		m.fuel -= len(s.members)
		for _, member := range slices.SortedFunc(slices.Values(s.members), earlierAlternative) {
			m.listState(o, member, closing)
		}
		if s.expr == nil {
			return
		}
		if m.listTask(o, s.task, closing); !s.nullable() {
			return
		}
		closing = closing || isValue(s.expr)
	}
}

// earlierAlternative mostly restores the grammar's order: texts that begin alike rank as they were written, and other
// states were made in that order.
func earlierAlternative(a, b *state) int {
	rank := func(s *state) int32 {
		if s.expr != nil && s.expr.Kind == expr.Literal && s.count > 0 {
			return s.expr.Rank
		}
		return math.MaxInt32
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.id-b.id)
}

func isValue(e *expr.Expr) bool { return e.First.Len() >= fewestInValue }

func (m *Matcher) listTask(o *options, t task, closing bool) {
	if m.fuel--; m.fuel < 0 || !t.expr.Possible {
		return
	}
	switch e := t.expr; e.Kind {
	case expr.Byte:
		o.spaced = o.spaced || !isValue(e) && (e.First.Has(' ') && !e.First.Has('!') || e.First.Has('\n'))
	case expr.Literal:
		if e.Text != "" {
			o.add(e.Text[t.count], closing)
		}
	case expr.Pair:
		if m.listTask(o, task{expr: e.Parts[0]}, closing); e.Parts[0].Nullable {
			m.listTask(o, task{expr: e.Parts[1]}, closing || isValue(e.Parts[0]))
		}
	case expr.Choice, expr.Repeat:
		for _, part := range e.Parts {
			m.listTask(o, task{expr: part}, closing)
		}
	case expr.Pick:
		progress := e.Steps.Set.Progress(t.count, t.taken)
		for _, needed := range []bool{true, false} {
			for i, step := range e.Steps.List {
				if progress.Allows(step) && progress.Needs(step) == needed {
					m.listTask(o, task{expr: e.Parts[i]}, closing)
				}
			}
		}
	case expr.Walk:
	}
}

// add leaves out escapes, which a model writes only where it must.
func (o *options) add(c byte, closing bool) {
	list := &o.named
	if closing {
		list = &o.closing
	}
	if o.spaced = o.spaced || isSpace(c); !isSpace(c) && c != '\\' && !slices.Contains(*list, c) {
		*list = append(*list, c)
	}
}
