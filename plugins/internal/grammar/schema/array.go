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

// separator comes before an item or a member, given how many came before it.
func (c *Compiler) separator(before int) *expr.Expr {
	if before == 0 {
		return c.space
	}
	return c.comma
}

// run matches more items, after some that came before, to a total in the range.
func (c *Compiler) run(item *expr.Expr, before int, total span) *expr.Expr {
	if !total.allows(before) {
		return c.b.Choice()
	}
	if before > 0 || total.most == 0 {
		left := total.after(before)
		return c.b.Repeat(c.b.Sequence(c.comma, item), left.least, left.most)
	}
	some := c.b.Sequence(c.space, item, c.run(item, 1, total))
	if total.least == 0 {
		return c.b.Optional(some)
	}
	return some
}

func (d *document) arrays(t *target, c conjunction) *expr.Expr {
	count, prefix := c.itemCount(), 0
	for _, n := range c {
		prefix = max(prefix, len(n.prefix))
	}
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
	items := d.run(item(prefix), prefix, count)
	for i := prefix - 1; i >= 0; i-- {
		if items = d.b.Sequence(d.separator(i), item(i), items); i >= count.least {
			items = d.b.Optional(items)
		}
	}
	return d.b.Sequence(d.b.Literal("["), items, d.space, d.b.Literal("]"))
}
