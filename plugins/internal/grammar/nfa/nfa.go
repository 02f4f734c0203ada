// Package nfa has the finite automata over characters in which a schema's patterns, formats, lengths and ranges are
// combined. Start at [Automaton]. An automaton is made deterministic only on request, so that its size stays in
// proportion to its pattern.
package nfa

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

// Automaton is a set of texts. It starts in its first state, and every state can reach an end.
// So the empty set has no states.
type Automaton []state

type state struct {
	edges []edge
	// toEnd is the fewest characters that complete a text.
	toEnd int
	// found is the state's index before trimming, in the order in which build found the states.
	found int
}

type edge struct {
	on expr.Runes
	to int
}

const unreachable = -1

// build explores the states that start leads to. expand gives a state's edges, and says if a text may end there.
func build[S comparable](b *expr.Builder, start S, expand func(from S, link func(expr.Runes, S)) bool) Automaton {
	found, index := []S{start}, map[S]int{start: 0}
	var edges []edge
	link := func(on expr.Runes, to S) {
		if b.Spend(1 + len(on)/4); len(on) == 0 {
			return
		}
		i, ok := index[to]
		if !ok {
			b.Spend(8)
			i, index[to], found = len(found), len(found), append(found, to)
		}
		edges = append(edges, edge{on, i})
	}
	var a Automaton
	for len(a) < len(found) {
		s := state{toEnd: unreachable, found: len(a)}
		if edges = edges[:0]; expand(found[len(a)], link) {
			s.toEnd = 0
		}
		s.edges = merged(edges)
		a = append(a, s)
	}
	return a.trimmed()
}

// merged leaves one edge for each target.
func merged(edges []edge) (distinct []edge) {
	slices.SortFunc(edges, func(x, y edge) int { return x.to - y.to })
	for len(edges) > 0 {
		e, n := edges[0], 1
		for e.on = slices.Clip(e.on); n < len(edges) && edges[n].to == e.to; n++ {
			e.on = append(e.on, edges[n].on...)
		}
		if n > 1 {
			e.on = expr.NewRunes(e.on...)
		}
		distinct, edges = append(distinct, e), edges[n:]
	}
	return distinct
}

// trimmed computes each state's distance to an end, and drops the states that cannot reach one.
func (a Automaton) trimmed() (live Automaton) {
	sources := make([][]int, len(a))
	var queue []int
	for i, s := range a {
		for _, e := range s.edges {
			sources[e.to] = append(sources[e.to], i)
		}
		if s.toEnd == 0 {
			queue = append(queue, i)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, source := range sources[queue[0]] {
			if a[source].toEnd == unreachable {
				a[source].toEnd, queue = a[queue[0]].toEnd+1, append(queue, source)
			}
		}
	}
	renamed := make([]int, len(a))
	for i, s := range a {
		if s.toEnd != unreachable {
			renamed[i], live = len(live), append(live, s)
		}
	}
	for i := range live {
		s := &live[i]
		s.edges = slices.DeleteFunc(s.edges, func(e edge) bool { return a[e.to].toEnd == unreachable })
		for j := range s.edges {
			s.edges[j].to = renamed[s.edges[j].to]
		}
	}
	return live
}

// Matches reports whether the text is in the set.
func (a Automaton) Matches(b *expr.Builder, text string) bool {
	states := a.start()
	for _, r := range text {
		if states = a.after(b, states, r); len(states) == 0 {
			break
		}
	}
	return a.anyEnds(states)
}

func (a Automaton) start() []int {
	if len(a) == 0 {
		return nil
	}
	return []int{0}
}

func (a Automaton) after(b *expr.Builder, states []int, r rune) (next []int) {
	for _, s := range states {
		b.Spend(1 + len(a[s].edges)/2)
		for _, e := range a[s].edges {
			if e.on.Has(r) {
				next = append(next, e.to)
			}
		}
	}
	slices.Sort(next)
	return slices.Compact(next)
}

func (a Automaton) anyEnds(states []int) bool {
	return slices.ContainsFunc(states, func(s int) bool { return a[s].toEnd == 0 })
}

// Expr matches the texts of at most that many characters. char says how one is written.
func (a Automaton) Expr(b *expr.Builder, most int, char func(expr.Runes) *expr.Expr) *expr.Expr {
	return a.walks(b, most, func(_ state, e edge) *expr.Expr { return char(e.on) })
}

// ExprWith is like [Automaton.Expr] where the way to write a character depends on its neighbours. modes is a second
// automaton, which starts in 0, and char is told which of its steps the character takes.
func (a Automaton) ExprWith(
	b *expr.Builder, modes func(from int, link func(expr.Runes, int)) (ends bool), most int, char func(on expr.Runes, from, to int) *expr.Expr,
) *expr.Expr {
	if len(a) == 0 {
		return b.Choice()
	}
	type place struct{ state, mode int }
	var modeOf []int
	both := build(b, place{}, func(from place, link func(expr.Runes, place)) bool {
		modeOf = append(modeOf, from.mode)
		return modes(from.mode, func(on expr.Runes, mode int) {
			for _, e := range a[from.state].edges {
				link(e.on.And(on), place{e.to, mode})
			}
		}) && a[from.state].toEnd == 0
	})
	return both.walks(b, most, func(from state, e edge) *expr.Expr { return char(e.on, modeOf[from.found], modeOf[both[e.to].found]) })
}

func (a Automaton) walks(b *expr.Builder, most int, char func(state, edge) *expr.Expr) *expr.Expr {
	if len(a) == 0 || most != expr.Unbounded && a[0].toEnd > most {
		return b.Choice()
	}
	walks := make([]*expr.Expr, len(a))
	for i, s := range a {
		walks[i] = b.Walk(s.toEnd, most)
	}
	for i, s := range a {
		for _, e := range s.edges {
			walks[i].Parts = append(walks[i].Parts, char(s, e), walks[e.to])
		}
	}
	return walks[0]
}
