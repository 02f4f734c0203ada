package nfa

import (
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

// And returns the texts that are in both sets.
func (a Automaton) And(b *expr.Builder, other Automaton) Automaton {
	if len(a) == 0 || len(other) == 0 {
		return nil
	}
	return build(b, [2]int{}, func(from [2]int, link func(expr.Runes, [2]int)) bool {
		x, y := a[from[0]], other[from[1]]
		for _, e := range x.edges {
			for _, f := range y.edges {
				b.Spend((len(e.on) + len(f.on)) / 16)
				link(e.on.And(f.on), [2]int{e.to, f.to})
			}
		}
		return x.toEnd == 0 && y.toEnd == 0
	})
}

// Not returns the other texts.
func (a Automaton) Not(b *expr.Builder) Automaton { return a.subsets(b, false) }

// Deterministic returns the same set, with one way to read each text. That is the least work for a matcher.
func (a Automaton) Deterministic(b *expr.Builder) Automaton {
	for _, s := range a {
		for i, e := range s.edges {
			b.Spend(i * (1 + len(e.on)/16))
			if slices.ContainsFunc(s.edges[:i], func(f edge) bool { return len(e.on.And(f.on)) > 0 }) {
				return a.subsets(b, true)
			}
		}
	}
	return a
}

// subsets is the subset construction. The result holds the same texts if same is set, and otherwise their complement.
func (a Automaton) subsets(b *expr.Builder, same bool) Automaton {
	subsets := map[string][]int{}
	name := func(states []int) string {
		var key []byte
		for _, s := range states {
			key = binary.AppendUvarint(key, uint64(s))
		}
		subsets[string(key)] = states
		return string(key)
	}
	return build(b, name(a.start()), func(from string, link func(expr.Runes, string)) bool {
		states, cuts := subsets[from], []rune{0, utf8.MaxRune + 1}
		for _, s := range states {
			for _, e := range a[s].edges {
				b.Spend(len(e.on))
				for r := range slices.Chunk(e.on, 2) {
					cuts = append(cuts, r[0], r[1]+1)
				}
			}
		}
		slices.Sort(cuts)
		cuts = slices.Compact(cuts)
		for i, lo := range cuts[:len(cuts)-1] {
			link(expr.AllRunes.And(expr.Runes{lo, cuts[i+1] - 1}), name(a.after(b, states, lo)))
		}
		return a.anyEnds(states) == same
	})
}

// Texts is the set of exactly these.
func Texts(b *expr.Builder, texts []string) Automaton {
	texts = slices.Compact(slices.Sorted(slices.Values(texts)))
	// A state is the run of texts that share their first bytes.
	type run struct{ from, to, shared int }
	return build(b, run{0, len(texts), 0}, func(r run, link func(expr.Runes, run)) (ends bool) {
		b.Spend(r.to - r.from)
		for i := r.from; i < r.to; {
			c, size := utf8.DecodeRuneInString(texts[i][r.shared:])
			next := run{i, i + 1, r.shared + size}
			if size == 0 {
				ends = true
			} else {
				for next.to < r.to && strings.HasPrefix(texts[next.to][r.shared:], string(c)) {
					next.to++
				}
				link(expr.Runes{c, c}, next)
			}
			i = next.to
		}
		return ends
	})
}

// AtLeast is the set of texts with that many characters or more.
func AtLeast(b *expr.Builder, length int) Automaton {
	return build(b, 0, func(n int, link func(expr.Runes, int)) bool {
		link(expr.AllRunes, min(n+1, length))
		return n == length
	})
}

// Before is the set of texts that can be ended by the marker: with it appended, that is its first occurrence.
func Before(b *expr.Builder, mark string) Automaton {
	var bounds []rune
	for _, c := range mark {
		bounds = append(bounds, c, c)
	}
	others := expr.NewRunes(bounds...).Not()
	// A state is the prefix of the marker that the text ends with.
	return build(b, "", func(held string, link func(expr.Runes, string)) bool {
		link(others, "")
		for _, c := range mark {
			next := held + string(c)
			for b.Spend(len(next) / 8); !strings.HasPrefix(mark, next); {
				next = next[1:]
			}
			if next != mark {
				link(expr.Runes{c, c}, next)
			}
		}
		return strings.Index(held+mark, mark) == len(held)
	})
}

// Machine is the set of texts in an alphabet that lead from start, by steps that succeed, to a state that ends.
func Machine[S comparable](b *expr.Builder, alphabet string, start S, step func(S, rune) (S, bool), ends func(S) bool) Automaton {
	return build(b, start, func(from S, link func(expr.Runes, S)) bool {
		// Neighbours that lead to the same state are linked as one range.
		var run expr.Runes
		var target S
		for _, c := range alphabet {
			to, ok := step(from, c)
			if ok && run != nil && to == target && c == run[1]+1 {
				run[1] = c
			} else if ok {
				link(run, target)
				run, target = expr.Runes{c, c}, to
			}
		}
		link(run, target)
		return ends(from)
	})
}
