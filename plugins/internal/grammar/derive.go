package grammar

import (
	"container/heap"
	"math/bits"
	"slices"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

// step returns the state after a byte. Once the fuel has run out, a transition that is not cached leads to the dead
// state.
func (m *Matcher) step(s *state, c byte) *state {
	class := m.classes[c]
	if s.next != nil && s.next[class] != nil {
		return s.next[class]
	}
	if !s.first.Has(c) || m.fuel < 0 {
		return m.dead
	}
	var next *state
	if s.stage.phase == constrained {
		next = m.released(m.derive(s, c))
	} else {
		next = m.stepStage(s.stage, c)
		m.alike = expr.ByteSet{}
	}
	if m.fuel < 0 {
		return m.dead
	}
	if s.next == nil {
		s.next, m.cached = make([]*state, m.classes.Len()), append(m.cached, s)
		m.bytes += 8 * len(s.next)
		m.fuel -= len(s.next) / 8
	}
	s.next[class] = next
	for i, word := range m.alike {
		for ; word != 0; word &= word - 1 {
			s.next[m.classes[64*i+bits.TrailingZeros64(word)]] = next
		}
	}
	return next
}

func (m *Matcher) feed(s *state, text string) *state {
	for i := 0; i < len(text) && s != m.dead; i++ {
		s = m.step(s, text[i])
	}
	return s
}

// derive computes a state's derivative: what is left of each task that can begin with the byte. It takes outer
// expressions before their parts, so each is entered once, with the union of all that may follow it. That keeps the
// cost of ambiguity polynomial.
func (m *Matcher) derive(s *state, c byte) *state {
	m.round++
	m.agenda, m.left, m.alike = m.agenda[:0], m.left[:0], expr.AllBytes
	m.gather(s, c)
	for len(m.agenda) > 0 && m.fuel >= 0 {
		t := m.agenda.take()
		m.rests = append(m.rests[:0], t.rest)
		for len(m.agenda) > 0 && m.agenda[0].expr == t.expr && m.agenda[0].count == t.count && m.agenda[0].taken == t.taken {
			m.rests = append(m.rests, m.agenda.take().rest)
		}
		m.fuel -= len(m.rests) + len(t.expr.Parts)/8
		t.rest = m.union(m.rests)
		m.enter(t, c)
	}
	return m.union(m.left)
}

// begins reports whether the set has the byte. It also narrows m.alike, the set of bytes that would give the same
// derivative.
func (m *Matcher) begins(first *expr.ByteSet, c byte) bool {
	has := first.Has(c)
	for i, word := range first {
		if !has {
			word = ^word
		}
		m.alike[i] &= word
	}
	return has
}

// gather puts on the agenda the tasks that come first, or after others that can be empty.
func (m *Matcher) gather(s *state, c byte) {
	for ; s.seen != m.round && m.begins(&s.first, c); s = s.rest {
		s.seen = m.round
		m.fuel -= 1 + len(s.members)/8
		for _, member := range s.members {
			m.gather(member, c)
		}
		if s.expr == nil {
			return
		}
		if s.expr.Kind == expr.Literal && s.count > 0 || m.begins(&s.expr.First, c) {
			m.agenda.put(s.task)
		}
		if !s.nullable() {
			return
		}
	}
}

// enter matches the byte against the start of an expression that can begin with it.
func (m *Matcher) enter(t task, c byte) {
	e, count, rest := t.expr, t.count, t.rest
	switch e.Kind {
	case expr.Byte:
		m.left = append(m.left, rest)
	case expr.Literal:
		if count+1 < len(e.Text) {
			rest = m.push(e, count+1, rest)
		}
		m.left = append(m.left, rest)
	case expr.Pair:
		head, tail := e.Parts[0], e.Parts[1]
		if m.begins(&head.First, c) {
			m.agenda.put(task{expr: head, rest: m.push(tail, 0, rest)})
		}
		if head.Nullable && m.begins(&tail.First, c) {
			m.agenda.put(task{expr: tail, rest: rest})
		}
	case expr.Choice:
		for _, part := range e.Parts {
			if m.begins(&part.First, c) {
				m.agenda.put(task{expr: part, rest: rest})
			}
		}
	case expr.Repeat:
		if e.Max == expr.Unbounded {
			rest = m.push(e, min(count+1, e.Min), rest)
		} else if count+1 < e.Max {
			rest = m.push(e, count+1, rest)
		}
		m.agenda.put(task{expr: e.Parts[0], rest: rest})
	case expr.Walk:
		if e.Max != expr.Unbounded {
			count++
		}
		for edge := range slices.Chunk(e.Parts, 2) {
			if char, to := edge[0], edge[1]; m.begins(&char.First, c) && (e.Max == expr.Unbounded || count+to.Min <= e.Max) {
				m.agenda.put(task{expr: char, rest: m.push(to, count, rest)})
			}
		}
	case expr.Pick:
		m.pick(t, c)
	}
}

// pick follows those steps of an unordered set that are allowed after the members taken so far.
func (m *Matcher) pick(t task, c byte) {
	steps := t.expr.Steps
	progress := steps.Set.Progress(t.count, t.taken)
	m.fuel -= len(steps.Set.Members) / 32
	for i, step := range steps.List {
		if reads := t.expr.Parts[i]; m.begins(&reads.First, c) && progress.Allows(step) {
			rest := t.rest
			if step.Next != nil {
				count, taken := progress.After(step)
				rest = m.of(task{step.Next, count, rest, taken})
			}
			m.agenda.put(task{expr: reads, rest: rest})
		}
	}
}

// agenda is a heap of tasks, with the highest rank on top.
type agenda []task

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }

func (a agenda) Less(i, j int) bool {
	return a[i].expr.Rank > a[j].expr.Rank || a[i].expr == a[j].expr && a[i].count > a[j].count
}

// Push and Pop do not carry the task, as an interface value would allocate. put and take do that.
func (a *agenda) Push(any) {}

func (a *agenda) Pop() any {
	*a = (*a)[:len(*a)-1]
	return nil
}

func (a *agenda) put(t task) {
	*a = append(*a, t)
	heap.Push(a, nil)
}

func (a *agenda) take() task {
	t := (*a)[0]
	heap.Pop(a)
	return t
}
