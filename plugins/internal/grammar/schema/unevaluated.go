package schema

import "slices"

// withUnevaluated adds the rules that unevaluatedItems and unevaluatedProperties amount to, once every choice is made.
func (d *document) withUnevaluated(c conjunction) conjunction {
	// What was skipped may have evaluated anything.
	if slices.ContainsFunc(c, func(n *node) bool {
		return n == d.skippedChoice || slices.ContainsFunc(n.skipped, func(s skipped) bool { return s.on == anyKind })
	}) {
		return c
	}
	var rules []*node
	for _, n := range c {
		if n.unevaluatedItems != nil {
			rules = append(rules, d.otherItems(n, d.applied(c, n)))
		}
		if n.unevaluatedProperties != nil {
			rules = append(rules, d.otherProperties(n, d.applied(c, n)))
		}
	}
	if rules == nil {
		return c
	}
	return d.with(c, rules...)
}

// applied returns a schema, and those of the conjunction that it applies to the same value.
func (d *document) applied(c conjunction, n *node) conjunction {
	applied := d.with(nil, n)
	for i := 0; i < len(applied); i++ {
		for _, branch := range applied[i].branches {
			// A choice has left the conjunction by now, and the branch that was taken has joined it.
			if d.b.Spend(1 + len(c)/64); slices.Contains(c, branch) {
				applied = d.with(applied, branch)
			}
		}
	}
	return applied
}

func (d *document) otherItems(n *node, applied conjunction) *node {
	allowed := []*node{n.unevaluatedItems}
	for _, part := range applied {
		if part.items != nil || part != n && part.unevaluatedItems != nil {
			return nil
		}
		if part.contains != nil {
			allowed = append(allowed, part.contains.schema)
		}
	}
	d.b.Spend(applied.prefix() / 2)
	rule := d.derived(n.at, anyKind)
	if rule.prefix, rule.items = make([]*node, applied.prefix()), allowed[0]; len(allowed) > 1 {
		rule.items = d.either(n.at, allowed...)
	}
	return rule
}

func (d *document) otherProperties(n *node, applied conjunction) *node {
	rule := d.derived(n.at, anyKind)
	rule.properties, rule.additional = map[string]*node{}, n.unevaluatedProperties
	for _, part := range applied {
		if part.additional != nil || part != n && part.unevaluatedProperties != nil {
			return nil
		}
		if part.derived {
			continue
		}
		d.b.Spend(len(part.declared) + 4*len(part.patternProperties))
		for _, name := range part.declared {
			rule.properties[name] = d.always
		}
		for _, p := range part.patternProperties {
			rule.patternProperties = append(rule.patternProperties, patternProperty{p.names, d.always})
		}
	}
	return rule
}
