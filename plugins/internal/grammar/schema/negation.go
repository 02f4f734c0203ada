package schema

import (
	"math/big"
	"slices"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
)

// negation returns the node of the values that do not meet a schema.
func (d *document) negation(n *node, keyword *value) *node {
	if n.negation == nil {
		n.negation = d.newNode(keyword)
		n.negation.not = n
	}
	return n.negation
}

// failures returns the ways in which a value that meets c can meet a negation: about one for each keyword of the
// negated schema.
func (d *document) failures(c conjunction, negation *node) []*node {
	f := &failures{document: d, at: negation.at}
	n := negation.not
	f.ofLogic(n)
	if n.listed != nil {
		f.ofEnum(n)
		return f.ways
	}
	if n.kinds != anyKind {
		f.add(anyKind &^ n.kinds)
	}
	for _, s := range n.skipped {
		f.add(s.on).skipped = []skipped{s}
	}
	f.ofNumber(n)
	f.ofString(n)
	f.ofArray(n)
	f.ofObject(n, d.shape(c))
	return f.ways
}

type failures struct {
	*document
	at   *value
	ways []*node
}

func (f *failures) add(of kinds) *node {
	way := f.derived(f.at, of)
	way.constrainedKinds, f.ways = of, append(f.ways, way)
	return way
}

// unknown records a keyword that values of some kinds can fail in ways that a grammar cannot express.
func (f *failures) unknown(of kinds, keyword string) {
	f.add(of).skipped = []skipped{{f.at, of, "a grammar cannot tell what fails " + keyword}}
}

func (f *failures) ofLogic(n *node) {
	if n.not != nil {
		f.ways = append(f.ways, n.not)
	}
	for _, part := range n.all {
		if part != nil {
			f.ways = append(f.ways, f.negation(part, f.at))
		}
	}
	if n.branches == nil {
		return
	}
	none := f.both(f.at)
	f.ways = append(f.ways, none)
	for i, branch := range n.branches {
		if none.all = append(none.all, f.negation(branch, f.at)); n.exclusive && i > 0 {
			f.ways = append(f.ways, f.both(f.at, branch, f.either(f.at, n.branches[:i]...)))
		}
	}
}

func (f *failures) ofEnum(n *node) {
	var texts []string
	var numbers []*big.Rat
	for _, v := range n.enum {
		switch v.kind {
		case '"':
			texts = append(texts, v.text)
		case '0':
			numbers = append(numbers, f.number(v))
		}
	}
	others := anyKind &^ n.kinds
	if numbers != nil {
		others &^= number
		slices.SortFunc(numbers, (*big.Rat).Cmp)
		var lower bound
		for _, x := range append(numbers, nil) {
			gap := f.add(number)
			gap.lower, gap.upper, lower = lower, bound{x, true}, bound{x, true}
		}
	}
	f.add(others).constrainedKinds = 0
	if texts != nil {
		f.add(text).patterns = []pattern{{texts: nfa.Texts(f.b, texts).Not(f.b)}}
	}
	if n.kinds&boolean != 0 {
		left := slices.DeleteFunc(booleans(), func(v *value) bool { return n.listed[f.identity(v)] })
		f.ways = append(f.ways, f.enum(f.at, left))
	}
	if structures := n.kinds & (array | object); structures != 0 {
		f.unknown(structures, "a constant array or object")
	}
}

func (f *failures) ofNumber(n *node) {
	if n.lower.Rat != nil {
		f.add(number).upper = bound{n.lower.Rat, !n.lower.exclusive}
	}
	if n.upper.Rat != nil {
		f.add(number).lower = bound{n.upper.Rat, !n.upper.exclusive}
	}
	if n.multipleOf != nil {
		f.unknown(number, "multipleOf")
	}
}

// outside returns the ranges of the other counts.
func (s span) outside() (others []span) {
	if s.least > 0 {
		others = append(others, span{0, s.least - 1})
	}
	if s.most != expr.Unbounded {
		others = append(others, span{s.most + 1, expr.Unbounded})
	}
	return others
}

func (f *failures) ofString(n *node) {
	for _, length := range n.length.outside() {
		f.add(text).length = length
	}
	for _, p := range n.patterns {
		if p.format != nil || p.narrowed {
			f.unknown(text, "a format, or a pattern that dialects read differently")
		} else {
			f.add(text).patterns = []pattern{{texts: p.texts.Not(f.b)}}
		}
	}
}

func (f *failures) ofArray(n *node) {
	for _, count := range n.itemCount.outside() {
		f.add(array).itemCount = count
	}
	for i, item := range n.prefix {
		if item != nil {
			way := f.add(array)
			f.b.Spend(i / 2)
			way.prefix, way.itemCount.least = append(make([]*node, i), f.negation(item, f.at)), i+1
		}
	}
	if n.items != nil {
		f.add(array).contains = &containment{f.at, f.negation(n.items, f.at), len(n.prefix), span{1, expr.Unbounded}}
	}
	if n.contains != nil {
		for _, count := range n.contains.count.outside() {
			f.add(array).contains = &containment{f.at, n.contains.schema, n.contains.from, count}
		}
	}
	if n.unique != nil || n.unevaluatedItems != nil {
		f.unknown(array, "uniqueItems or unevaluatedItems")
	}
}

// ofObject takes the shape of the generated objects, whose keys are checked against n's rules for undeclared keys.
func (f *failures) ofObject(n *node, s shape) {
	for _, count := range n.propertyCount.outside() {
		f.add(object).propertyCount = count
	}
	for _, name := range n.required {
		f.ways = append(f.ways, f.lacking(f.at, name, object))
	}
	names := slices.Concat(n.declared, n.required)
	ofOthers := n.additional != nil || n.patternProperties != nil || n.names != nil
	if ofOthers {
		names = append(names, s.names...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		for _, schema := range f.property(n, name) {
			if schema != nil {
				f.ways = append(f.ways, f.having(f.at, name, f.negation(schema, f.at)))
			}
		}
	}
	if ofOthers && s.open || n.unevaluatedProperties != nil {
		f.unknown(object, "a rule for keys that are not declared")
	}
}
