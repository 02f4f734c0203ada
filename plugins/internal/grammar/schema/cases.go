package schema

import (
	"fmt"
	"slices"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

const (
	// maxCases bounds the cases that conditions and negations add to one value, as a matcher follows all of them at
	// once.
	maxCases = 100
	// maxThoroughWork is the work after which a non-strict schema's conditions are skipped.
	maxThoroughWork = 700_000
)

// compile returns the language of a conjunction's values as JSON or, if until is set, as an unquoted string that does
// not contain until.
func (d *document) compile(c conjunction, until string) *target {
	return d.split(c, until, new(int))
}

// split divides a conjunction into cases, until each has no choice left and provably fails every schema that it
// negates.
func (d *document) split(c conjunction, until string, added *int) *target {
	key := fmt.Sprint(len(until), ":", d.identify(c))
	if t := d.compiled[key]; t != nil {
		return t
	}
	t := &target{Expr: d.b.Rule(""), at: d.nodes[0].at}
	if len(c) > 0 {
		t.at = c[0].at
	}
	d.compiled[key] = t

	i := slices.IndexFunc(c, func(n *node) bool { return n.branches != nil })
	if i < 0 {
		i = d.unproven(c, until)
	}
	if i < 0 && slices.ContainsFunc(c, (*node).isNegation) && !slices.ContainsFunc(c, (*node).isEnum) {
		// The negations are proven, so this case can share the language of the conjunction without them.
		shared := d.split(slices.DeleteFunc(slices.Clone(c), (*node).isNegation), until, added)
		t.Define(shared.Expr)
		t.needs = []*target{shared}
		return t
	}
	if i < 0 {
		t.Define(d.values(t, c, until))
		return t
	}
	n, rest := c[i], slices.Concat(c[:i], c[i+1:])
	var cases []conjunction
	if counted := n.derived || n.not != nil; counted && (*added >= maxCases || d.overBudget()) {
		d.skip(skipped{keyword: n.at, why: "it makes too many cases"})
		cases = []conjunction{d.with(slices.DeleteFunc(rest, (*node).isNegation), d.skippedChoice)}
	} else if cases = d.cases(rest, n); counted {
		*added += max(len(cases)-1, 0)
	}
	var choices []*expr.Expr
	for _, c := range cases {
		choices = append(choices, d.split(c, until, added).Expr)
	}
	t.Define(d.b.Choice(choices...))
	return t
}

func (d *document) overBudget() bool { return !d.strict && d.b.Spent()-d.began > maxThoroughWork }

// cases returns the ways in which a value that meets c can also meet n, which is a choice or a negation.
func (d *document) cases(c conjunction, n *node) (cases []conjunction) {
	branches := n.branches
	if n.not != nil {
		branches = d.failures(c, n)
	}
	annotated := slices.ContainsFunc(c, (*node).hasUnevaluated)
	for k, branch := range branches {
		if (n.derived || n.not != nil) && d.contradicts(c, branch) {
			continue
		}
		chosen := d.with(c, branch)
		if n.exclusive && !d.overBudget() {
			d.b.Spend(len(branches))
			for _, other := range slices.Concat(branches[:k], branches[k+1:]) {
				chosen = append(chosen, d.negation(other, n.at))
			}
		} else if annotated && !n.derived && n.not == nil {
			// Each branch that holds evaluates members of its own.
			for _, other := range branches[k+1:] {
				chosen = append(chosen, d.either(n.at, other, d.always))
			}
		}
		cases = append(cases, chosen)
	}
	return cases
}
