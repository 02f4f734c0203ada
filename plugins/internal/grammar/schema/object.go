package schema

import (
	"cmp"
	"slices"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
)

// shape is what a conjunction says of an object's keys.
type shape struct {
	// names are in the order in which they are written.
	names              []string
	declared, required map[string]bool
	count              span
	// open says that other keys may be written, and unmatched that they need match no pattern.
	open, unmatched bool
	// othersImplied says that the schema declares keys, and allows others only because it does not forbid them.
	othersImplied bool
}

// shape collects a conjunction's rules for keys. For a strict schema it leaves out the keys that are allowed only
// because nothing forbids them, as few authors mean to allow those.
func (d *document) shape(c conjunction) shape {
	s := shape{declared: map[string]bool{}, required: map[string]bool{}, count: anyCount}
	declare := func(names []string) {
		for _, name := range names {
			if d.b.Spend(2 + len(name)/32); !s.declared[name] {
				s.declared[name], s.names = true, append(s.names, name)
			}
		}
	}
	var described, patterned, othersAllowed bool
	for _, n := range c {
		s.count = s.count.and(n.propertyCount)
		if !n.derived {
			declare(n.declared)
			patterned = patterned || n.patternProperties != nil
			described = described || n.properties != nil || patterned
		}
		for _, others := range []*node{n.additional, n.unevaluatedProperties} {
			othersAllowed = othersAllowed || others != nil && others.kinds != 0
		}
	}
	for _, n := range c {
		declare(n.declared)
		declare(n.required)
		for _, name := range n.required {
			s.required[name] = true
		}
	}
	s.unmatched = !described || othersAllowed || !patterned && s.count.least > len(s.names)
	s.othersImplied = !s.unmatched && !patterned && len(s.names) > 0
	s.unmatched = s.unmatched || !d.strict
	s.open = s.unmatched || patterned
	for _, n := range c {
		s.open = s.open && (n.additional == nil || n.additional.kinds != 0 || n.patternProperties != nil)
	}
	return s
}

// property returns the schemas that one node gives to the value of a key. Some may be nil.
func (d *document) property(n *node, name string) (nodes []*node) {
	if d.b.Spend(len(name) / 32); !d.meets(&value{kind: '"', text: name}, n.names) {
		return []*node{d.never}
	}
	if declared := n.properties[name]; declared != nil {
		nodes = append(nodes, declared)
	}
	for _, p := range n.patternProperties {
		if p.names.Matches(d.b, name) {
			nodes = append(nodes, p.schema)
		}
	}
	if nodes == nil {
		return []*node{n.additional}
	}
	return nodes
}

func (d *document) anyRequired(n *node, is func(name string) bool) bool {
	return slices.ContainsFunc(n.required, func(name string) bool {
		d.b.Spend(1 + len(name)/32)
		return is(name)
	})
}

func (d *document) member(c conjunction, name string) conjunction {
	var nodes []*node
	for _, n := range c {
		nodes = append(nodes, d.property(n, name)...)
	}
	return d.with(nil, nodes...)
}

func (d *document) objects(t *target, c conjunction) *expr.Expr {
	s, extra := d.shape(c), d.b.Choice()
	if s.open {
		extra = d.extraMember(c, s)
	}
	// Other keys could repeat each other, so only the first is sure to add to the count.
	if s.open && s.count.least > len(s.names)+1 {
		i := slices.IndexFunc(c, func(n *node) bool { return n.propertyCount.least == s.count.least })
		d.skip(skipped{keyword: cmp.Or(c[i].at.keyword("minProperties"), c[i].at), why: "keys that are not declared could repeat"})
	}
	var fields []field
	for _, name := range s.names {
		compiled := d.compile(d.member(c, name), "")
		if fields = append(fields, field{name, compiled.Expr, s.required[name]}); s.required[name] {
			t.needs = append(t.needs, compiled)
		}
	}
	if !d.arguments {
		first := extra
		// A model that has not seen the schema would answer with only keys of its own, so an undeclared key may not
		// come first. The exception is $schema, with which a file may begin.
		if s.open && s.othersImplied && slices.Contains(c, d.root) {
			if first = d.b.Choice(); !s.declared["$schema"] {
				first = d.pair("$schema", d.compile(d.member(c, "$schema"), "").Expr)
			}
		}
		return d.ordered(fields, first, extra, s)
	}
	// A set counts all its extra members as one.
	if !d.strict && s.open {
		s.count.least = min(s.count.least, 1)
	}
	return d.unordered(fields, extra, s.count)
}

// pair matches a member with that key.
func (n *notation) pair(name string, value *expr.Expr) *expr.Expr {
	return n.b.Sequence(n.quotedConstants([]string{name}), n.colon, value)
}

// ordered matches an object whose fields come in their order. Extra members follow the last that is required, so that
// a model which does not know the schema is led to those first. Only those that match first may begin the object.
func (d *document) ordered(fields []field, first, extra *expr.Expr, s shape) *expr.Expr {
	// Members are counted only as far as it matters: to the maximum, the minimum, or the first comma.
	count := s.count
	counted := min(max(count.top(), 1), len(fields))
	// rests[n] matches the members from some field on, after n others.
	rests := make([]*expr.Expr, counted+1)
	for n := range rests {
		switch {
		case d.strict && n+1 < count.least:
			rests[n] = d.b.Choice()
		case n == 0:
			rests[n] = d.run(first, n, count)
		default:
			rests[n] = d.run(extra, n, count)
		}
	}
	between := s.open && !d.strict && count == anyCount
	extras := d.run(extra, 1, anyCount)
	for _, f := range slices.Backward(fields) {
		member, later := d.pair(f.name, f.value), slices.Clone(rests)
		for n := range rests {
			var choices []*expr.Expr
			if count.allows(n + 1) {
				choices = append(choices, d.b.Sequence(d.separator(n), member, later[min(n+1, counted)]))
			}
			if !f.required {
				choices = append(choices, later[n])
			}
			rests[n] = d.b.Choice(choices...)
		}
		if between = between && !f.required; between {
			rests[1] = d.b.Sequence(extras, rests[1])
			rests[0] = d.b.Choice(rests[0], d.b.Sequence(d.space, first, rests[1]))
		}
	}
	return d.b.Sequence(d.b.Literal("{"), rests[0], d.space, d.b.Literal("}"))
}

// keyClass is a set of keys whose values meet the same schemas.
type keyClass struct {
	names   nfa.Automaton
	schemas []*node
	// matchedIn is the latest node that has a pattern for these keys.
	matchedIn *node
}

// extraMember matches a member whose key is not declared.
func (d *document) extraMember(c conjunction, s shape) *expr.Expr {
	names, length := d.keys(c)
	classes := []keyClass{{names: names.And(d.b, nfa.Texts(d.b, s.names).Not(d.b))}}
	for _, n := range c {
		for _, p := range n.patternProperties {
			others := p.names.Not(d.b)
			var split []keyClass
			for _, k := range classes {
				split = append(split,
					keyClass{k.names.And(d.b, p.names), append(slices.Clip(k.schemas), p.schema), n},
					keyClass{k.names.And(d.b, others), k.schemas, k.matchedIn})
			}
			classes = slices.DeleteFunc(split, func(k keyClass) bool { return len(k.names) == 0 })
		}
		for i, k := range classes {
			if d.b.Spend(1 + len(k.schemas)/8); k.matchedIn != n && n.additional != nil {
				classes[i].schemas = append(slices.Clip(k.schemas), n.additional)
			}
		}
	}
	var members []*expr.Expr
	for _, k := range classes {
		if k.matchedIn != nil || s.unmatched {
			key := d.key(k.names, length.most)
			members = append(members, d.b.Sequence(key, d.colon, d.compile(d.with(nil, k.schemas...), "").Expr))
		}
	}
	return d.b.Choice(members...)
}

// keys returns those that propertyNames admits.
func (d *document) keys(c conjunction) (nfa.Automaton, span) {
	var all conjunction
	for _, n := range c {
		names := d.with(nil, n.names)
		for _, part := range names {
			if part.branches != nil || part.not != nil || part.skipped != nil {
				d.skip(skipped{keyword: n.names.at, why: "it may hold only lengths, patterns, formats and lists of names"})
			}
		}
		all = append(all, names...)
	}
	if values, listed := d.listed(all); listed {
		var names []string
		for _, v := range values {
			if v.kind == '"' {
				names = append(names, v.text)
			}
		}
		return nfa.Texts(d.b, names), anyCount
	}
	if slices.ContainsFunc(all, func(n *node) bool { return n.kinds&text == 0 }) {
		return nil, anyCount
	}
	texts, length := d.texts(all)
	return texts.And(d.b, nfa.AtLeast(d.b, length.least)), length
}
