package schema

import "github.com/tacho/tacho/plugins/internal/grammar/expr"

// item returns the schema of an array's item, or nil.
func (n *node) item(i int) *node {
	if i < len(n.prefix) {
		return n.prefix[i]
	}
	return n.items
}

func (d *document) item(c conjunction, i int) conjunction {
	var nodes []*node
	for _, n := range c {
		nodes = append(nodes, n.item(i))
	}
	return d.with(nil, nodes...)
}

func (c conjunction) itemCount() span {
	count := anyCount
	for _, n := range c {
		count = count.and(n.itemCount)
	}
	return count
}

// run matches more items, after some that came before, to a total in the range.
func (n *notation) run(item *expr.Expr, before int, total span) *expr.Expr {
	if !total.allows(before) {
		return n.b.Choice()
	}
	if before > 0 || total.most == 0 {
		left := total.after(before)
		return n.b.Repeat(n.b.Sequence(n.comma, item), left.least, left.most)
	}
	some := n.b.Sequence(n.space, item, n.run(item, 1, total))
	if total.least == 0 {
		return n.b.Optional(some)
	}
	return some
}

// prefix is the number of items that have schemas of their own.
func (c conjunction) prefix() (longest int) {
	for _, n := range c {
		longest = max(longest, len(n.prefix))
	}
	return longest
}

// closing ends an array, given how many items it has.
func (n *notation) closing(items int) *expr.Expr {
	if items == 0 {
		return n.b.Sequence(n.space, n.b.Literal("]"))
	}
	return n.b.Sequence(n.last, n.b.Literal("]"))
}

func (d *document) arrays(t *target, c conjunction) *expr.Expr {
	if distinct := d.distinct(c); distinct != nil {
		return distinct
	}
	if containing := d.containing(c); containing != nil {
		return containing
	}
	count, prefix := c.itemCount(), c.prefix()
	if !count.allows(prefix) {
		prefix = count.most
	}
	item := func(i int) *expr.Expr {
		compiled := d.compile(d.item(c, i), "")
		if i < count.least {
			t.needs = append(t.needs, compiled)
		}
		return compiled.Expr
	}
	var choices []*expr.Expr
	if count.has(0) {
		choices = append(choices, d.closing(0))
	}
	if count.allows(1) {
		prefix = max(prefix, 1)
		items := d.run(item(prefix), prefix, count)
		for i := prefix - 1; i >= 0; i-- {
			if items = d.b.Sequence(d.separator(i), item(i), items); i >= max(count.least, 1) {
				items = d.b.Optional(items)
			}
		}
		choices = append(choices, d.b.Sequence(items, d.closing(1)))
	}
	return d.b.Sequence(d.b.Literal("["), d.b.Choice(choices...))
}
