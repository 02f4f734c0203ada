package grammar

import (
	"encoding/binary"
	"slices"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

// state is the set of texts that may follow: a task, a union of states, or a stage outside the language.
// Equal states are one value, and its meaning never changes, so going back is keeping a pointer.
type state struct {
	// next caches the state after each class of byte.
	next []*state
	// first holds every byte that can come next, and perhaps more.
	first expr.ByteSet
	// complete says that the text may end here.
	complete bool

	task
	members []*state
	stage   stage

	mask     Mask
	id, seen int
}

// task is what is left of an expression after count bytes, repetitions or characters, and then the rest.
type task struct {
	expr  *expr.Expr
	count int
	rest  *state
}

func (t task) nullable() bool {
	if t.expr.Kind == expr.Repeat {
		return t.count >= t.expr.Min
	}
	return t.expr.Nullable
}

// stateBytes is about what a state takes, with its entry in a table.
const stateBytes = 256

// states makes the states of one matcher.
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
	s.id, ss.bytes = ss.made, ss.bytes+s.size()
	return &s
}

func (s *state) size() int { return stateBytes + 12*len(s.members) }

func (ss *states) push(e *expr.Expr, count int, rest *state) *state {
	t := task{e, count, rest}
	s, ok := ss.tasks[t]
	if !ok {
		s = ss.add(state{task: t})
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

// union is flat, and has each member once.
func (ss *states) union(parts []*state) *state {
	if len(parts) == 1 {
		return parts[0]
	}
	var members []*state
	ss.round++
	for i, part := range parts {
		inner := part.members
		if inner == nil {
			inner = parts[i : i+1]
		}
		ss.fuel -= 1 + len(inner)/8
		for _, member := range inner {
			if member.seen != ss.round {
				member.seen, members = ss.round, append(members, member)
			}
		}
	}
	switch len(members) {
	case 0:
		return ss.dead
	case 1:
		return members[0]
	}
	ss.fuel -= len(members) / 2
	slices.SortFunc(members, func(a, b *state) int { return a.id - b.id })
	s, ok := ss.unions[string(ss.unionKey(members))]
	if !ok {
		s = ss.add(state{members: members})
		for _, member := range members {
			s.first.Merge(&member.first)
			s.complete = s.complete || member.complete
		}
		ss.unions[string(ss.key)] = s
	}
	return s
}

func (ss *states) unionKey(members []*state) []byte {
	ss.key = ss.key[:0]
	for _, member := range members {
		ss.key = binary.AppendUvarint(ss.key, uint64(member.id))
	}
	return ss.key
}

// sweep forgets all but the states that live is made of.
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
