package schema

import (
	"fmt"
	"slices"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

const (
	// maxTallies bounds the product of the counts that are tracked through an array.
	maxTallies = 2000
	// maxContainments bounds the conditions on one array, as each doubles the kinds of item.
	maxContainments = 3
	// maxDistinct bounds the values of an array with uniqueItems.
	maxDistinct = 300
)

// containment is how many of an array's items, from some index on, meet a schema.
type containment struct {
	keyword *value
	schema  *node
	from    int
	count   span
}

func (d *document) containment(v *value) *containment {
	c := &containment{keyword: v, schema: d.node(v), count: span{1, expr.Unbounded}}
	if least := v.parent.keyword("minContains"); least != nil {
		c.count.least = d.count(least).least
	}
	if most := v.parent.keyword("maxContains"); most != nil {
		c.count.most = d.count(most).most
	}
	return c
}

// top is the count beyond which all counts are alike to the range.
func (s span) top() int { return max(s.least, s.most) }

// containing matches the arrays of a conjunction that has contains. It returns nil if none can be enforced.
func (d *document) containing(c conjunction) *expr.Expr {
	count := c.itemCount()
	last, tallies := max(count.top(), c.prefix(), 1), 1
	var rules []*containment
	for _, n := range c {
		if r := n.contains; r != nil && r.count != anyCount {
			reach := max(last, r.from)
			if len(rules) == maxContainments || r.count.top()+1 > maxTallies/tallies/reach || d.overBudget() {
				d.skip(skipped{keyword: r.keyword, why: "there is too much to count"})
				continue
			}
			rules, last, tallies = append(rules, r), reach, tallies*(r.count.top()+1)
		}
	}
	if rules == nil {
		return nil
	}

	type tally struct {
		items int
		met   [maxContainments]int
	}
	rests := map[tally]*expr.Expr{}
	var rest func(at tally) *expr.Expr
	rest = func(at tally) *expr.Expr {
		if rests[at] != nil {
			return rests[at]
		}
		rests[at] = d.b.Rule("")
		var choices []*expr.Expr
		complete := count.has(at.items)
		for i, r := range rules {
			complete = complete && r.count.has(at.met[i])
		}
		if complete {
			choices = append(choices, d.closing(at.items))
		}
		// Each bit says whether the next item is counted for one rule.
		for counted := range 1 << len(rules) {
			next, item, ok := tally{min(at.items+1, last), at.met}, d.item(c, at.items), count.allows(at.items+1)
			for i, r := range rules {
				if counted>>i&1 != 0 {
					next.met[i]++
					item, ok = d.with(item, r.schema), ok && at.items >= r.from && next.met[i] <= r.count.top()
				} else if r.count.most != expr.Unbounded && at.items >= r.from {
					item = d.with(item, d.negation(r.schema, r.keyword))
				}
			}
			if ok {
				choices = append(choices, d.b.Sequence(d.separator(at.items), d.compile(item, "").Expr, rest(next)))
			}
		}
		rests[at].Define(d.b.Choice(choices...))
		return rests[at]
	}
	return d.b.Sequence(d.b.Literal("["), rest(tally{}))
}

// distinct matches the arrays of a conjunction that has uniqueItems, if its items come from a short list. Otherwise it returns nil.
func (d *document) distinct(c conjunction) *expr.Expr {
	i, count := slices.IndexFunc(c, func(n *node) bool { return n.unique != nil }), c.itemCount()
	if i < 0 || !count.allows(2) {
		return nil
	}
	values, listed := d.listed(d.item(c, 0))
	if !listed || len(values) > maxDistinct || c.prefix() > 0 || slices.ContainsFunc(c, func(n *node) bool { return n.contains != nil }) {
		d.skip(skipped{keyword: c[i].unique, why: fmt.Sprintf("it needs items from an enum of at most %d values", maxDistinct)})
		return nil
	}
	b, set, seen := d.b, &expr.Set{Min: count.least, Max: count.most}, map[string]bool{}
	for _, v := range values {
		if id := d.identity(v); !seen[id] {
			seen[id], set.Members = true, append(set.Members, expr.Member{Value: d.constants([]*value{v}, "")})
		}
	}
	start, first, before, after := b.Pick(set), b.Pick(set), b.Pick(set), b.Pick(set)
	start.Link(b.Sequence(b.Literal("["), d.space), expr.Step{Next: first})
	first.Link(b.Literal("]"), expr.Step{})
	after.Link(d.closing(1), expr.Step{})
	after.Link(d.comma, expr.Step{Next: before, To: len(set.Members)})
	for i, m := range set.Members {
		step := expr.Step{Next: after, From: i, To: i + 1, Takes: true}
		first.Link(m.Value, step)
		before.Link(m.Value, step)
	}
	return start
}
