package schema

import "slices"

// maxProofDepth is how far into members the search goes for what tells two schemas apart.
const maxProofDepth = 3

// avoid enforces not, and oneOf, which is a choice with the opposites of the other branches. It returns the
// kinds that are left. A grammar cannot subtract, so what they write must be shown to miss each excluded schema.
func (d *document) avoid(c conjunction, allowed kinds) kinds {
	positive := slices.DeleteFunc(slices.Clone(c), func(n *node) bool { return n.not != nil })
	for _, n := range c {
		if n.not != nil && n.at.name == "not" {
			allowed &^= d.admitsEvery(n.not)
		}
	}
	for _, n := range c {
		if n.not != nil && d.strict && !d.misses(positive, allowed, n.not, maxProofDepth) {
			d.skip(skipped{keyword: n.at, why: "no type, constant, range or required key tells its schemas apart"})
		}
	}
	return allowed
}

// admitsEvery returns kinds of which a schema admits every value.
func (d *document) admitsEvery(n *node) kinds {
	admitted := anyKind
	for _, part := range d.with(nil, n) {
		if part.branches != nil || part.not != nil || part.listed != nil || part.skipped != nil {
			return 0
		}
		admitted &= part.kinds &^ part.spokenOf
	}
	// Numbers are written with or without a fraction, and never only with one.
	if admitted&fraction == 0 {
		admitted &^= integer
	}
	return admitted
}

// misses reports whether it is sure that nothing of those kinds that is written for c meets the other schema.
func (d *document) misses(c conjunction, allowed kinds, other *node, depth int) bool {
	d.b.Spend(len(c))
	if values, listed := d.listed(c); listed {
		return !slices.ContainsFunc(values, func(v *value) bool { return d.meets(v, other) })
	}
	parts := d.with(nil, other)
	for kind := null; kind <= object; kind <<= 1 {
		if allowed&kind != 0 && !slices.ContainsFunc(parts, func(n *node) bool { return d.missesPart(c, kind, n, depth) }) {
			return false
		}
	}
	return true
}

func (d *document) missesPart(c conjunction, kind kinds, n *node, depth int) bool {
	switch {
	case n.kinds&kind == 0:
		return true
	case n.branches != nil:
		return !slices.ContainsFunc(n.branches, func(branch *node) bool { return !d.misses(c, kind, branch, depth) })
	case n.listed != nil:
		return !slices.ContainsFunc(n.enum, func(v *value) bool { return d.kindOf(v) == kind && d.meetsEach(v, c) })
	case n.spokenOf&kind == 0:
		return false
	case kind&number != 0:
		lower, upper := append(slices.Clip(c), n).bounds()
		return lower.Rat != nil && upper.Rat != nil && (!lower.admits(upper.Rat, above) || !upper.admits(lower.Rat, below))
	case kind == text:
		texts, length := d.texts(append(slices.Clip(c), n))
		return len(texts) == 0 || !length.allows(length.least)
	case kind == array:
		count := c.itemCount()
		both := count.and(n.itemCount)
		return !both.allows(both.least) || both.least > 0 && d.memberMisses(d.item(c, 0), []*node{n.item(0)}, depth)
	}
	s := d.shape(c)
	// In a member, a choice that is still to be made could declare more.
	closed := !s.open && depth == maxProofDepth
	if closed && d.anyRequired(n, func(name string) bool { return !s.declared[name] }) {
		return true
	}
	// A key tells them apart if it must be there for either, and its values differ.
	differs := func(name string) bool { return d.memberMisses(d.member(c, name), d.property(n, name), depth) }
	return slices.ContainsFunc(s.names, func(name string) bool { return s.required[name] && differs(name) }) ||
		d.anyRequired(n, func(name string) bool { return !s.required[name] && differs(name) })
}

func (d *document) memberMisses(member conjunction, others []*node, depth int) bool {
	allowed := anyKind
	for _, n := range member {
		allowed &= n.kinds
	}
	return allowed == 0 || depth > 0 && slices.ContainsFunc(others, func(other *node) bool {
		return other != nil && d.misses(member, allowed, other, depth-1)
	})
}
