package schema

import "slices"

// maxProofDepth is how deep into members the search goes for a proof that two schemas are disjoint.
const maxProofDepth = 3

// unproven returns the index of a negation whose schema some value generated for c might meet, or -1.
func (d *document) unproven(c conjunction, until string) int {
	// The values of an enum are validated one by one.
	if !slices.ContainsFunc(c, (*node).isNegation) || slices.ContainsFunc(c, (*node).isEnum) {
		return -1
	}
	positive, written := slices.DeleteFunc(slices.Clone(c), (*node).isNegation), d.written(c, until)
	return slices.IndexFunc(c, func(n *node) bool {
		return n.not != nil && (d.overBudget() || !d.misses(positive, written, n.not, maxProofDepth))
	})
}

// contradicts reports whether provably no value meets both.
func (d *document) contradicts(c conjunction, n *node) bool {
	return d.misses(c, c.allowed(), n, maxProofDepth-1)
}

// misses reports whether provably no value of those kinds that is generated for c meets the other schema.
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
	case n.not != nil:
		return slices.Contains(c, n.not)
	case n.branches != nil:
		return !slices.ContainsFunc(n.branches, func(branch *node) bool { return !d.misses(c, kind, branch, depth) })
	case n.listed != nil:
		return !slices.ContainsFunc(n.enum, func(v *value) bool { return d.kindOf(v) == kind && d.meetsEach(v, c) })
	case n.constrainedKinds&kind&^(null|boolean) == 0:
		return false
	case kind&number != 0:
		lower, upper := append(slices.Clip(c), n).bounds()
		return lower.Rat != nil && upper.Rat != nil && (!lower.admits(upper.Rat, above) || !upper.admits(lower.Rat, below))
	case kind == text:
		// A text that a strict format leaves out may still be valid.
		other := &node{length: n.length, patterns: slices.DeleteFunc(slices.Clone(n.patterns), func(p pattern) bool { return p.format != nil && d.strict })}
		texts, length := d.texts(append(slices.Clip(c), other))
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
	allowed := member.allowed()
	return allowed == 0 || depth > 0 && slices.ContainsFunc(others, func(other *node) bool {
		return other != nil && d.misses(member, allowed, other, depth-1)
	})
}
