package grammar

import (
	"math"
	"math/bits"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

// state is the set of texts that may follow: a task, a union of states, or a stage outside the constrained text. States
// are interned and their meaning never changes, so going back only takes keeping a pointer.
type state struct {
	// next caches the state after each class of byte.
	next []*state
	// first holds every byte that can come next, and perhaps more.
	first expr.ByteSet
	// complete says that the text may end here.
	complete bool

	task
	// shape is a hash that is equal for tasks which differ only in how much of their maximum counts they have used.
	shape uint64
	used  int

	members []*state
	stage   stage

	mask     Mask
	options  *options
	id, seen int
}

// task is what is left of an expression after count bytes, repetitions or characters, and then the rest.
type task struct {
	expr  *expr.Expr
	count int
	rest  *state
	// taken is the members so far, if expr is a state of an [expr.Set].
	taken expr.Taken
}

func (t task) nullable() bool {
	if t.expr.Kind == expr.Repeat {
		return t.count >= t.expr.Min
	}
	return t.expr.Nullable
}

// onlyLimited says that the count matters only for the maximum.
func (t task) onlyLimited() bool {
	return t.expr.Kind == expr.Walk || t.expr.Kind == expr.Repeat && t.count >= t.expr.Min
}

// stateBytes is about what a state takes, with its entry in a table.
const stateBytes = 288

// states creates and interns the states of one matcher.
type states struct {
	// done is the state with nothing left to match, and dead the one that nothing matches.
	done, dead *state
	tasks      map[task]*state
	unions     map[string]*state
	stages     map[stage]*state
	// cached holds the states that have a next or a mask.
	cached []*state
	// bytes is the memory taken since the last sweep.
	bytes int
	// fuel is the work that may still be done.
	fuel        int
	made, round int
	key         []byte
}

func newStates() states {
	return states{
		done: &state{complete: true}, dead: &state{},
		tasks: map[task]*state{}, unions: map[string]*state{}, stages: map[stage]*state{},
	}
}

func (ss *states) add(s state) *state {
	ss.made++
	ss.fuel -= 4
	s.id, s.shape, ss.bytes = ss.made, uint64(ss.made), ss.bytes+s.size()
	return &s
}

func (s *state) size() int { return stateBytes + 12*len(s.members) }

func (ss *states) push(e *expr.Expr, count int, rest *state) *state {
	return ss.of(task{expr: e, count: count, rest: rest})
}

func (ss *states) of(t task) *state {
	e, count, rest := t.expr, t.count, t.rest
	s, ok := ss.tasks[t]
	if !ok {
		s = ss.add(state{task: t})
		fixed := count
		if s.used = rest.used; t.onlyLimited() {
			s.used, fixed = s.used+count, math.MaxInt32
		}
		s.shape = (bits.RotateLeft64(rest.shape, 23) ^ uint64(e.Rank)<<32 ^ uint64(fixed)) * 0x9e3779b97f4a7c15
		if e.Kind == expr.Literal && count > 0 {
			s.first.Add(e.Text[count])
		} else {
			s.first = e.First
		}
		if t.nullable() {
			s.first.Merge(&rest.first)
			s.complete = rest.complete
		}
		ss.tasks[t] = s
	}
	return s
}

// sweep drops every state except those that live is made of.
func (ss *states) sweep(live *state) {
	for _, s := range ss.cached {
		s.next, s.mask = nil, nil
	}
	ss.cached, ss.bytes = nil, 0
	clear(ss.tasks)
	clear(ss.unions)
	clear(ss.stages)
	ss.round++
	for stack := []*state{live}; len(stack) > 0; {
		s := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; s == nil || s.seen == ss.round {
			continue
		}
		s.seen, ss.bytes = ss.round, ss.bytes+s.size()
		switch {
		case s.expr != nil:
			ss.tasks[s.task], stack = s, append(stack, s.rest)
		case s.members != nil:
			ss.unions[string(ss.unionKey(s.members))], stack = s, append(stack, s.members...)
		case s.stage.phase != constrained:
			ss.stages[s.stage], stack = s, append(stack, s.stage.otherwise)
		}
	}
}
