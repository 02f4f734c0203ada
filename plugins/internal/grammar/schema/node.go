package schema

import (
	"math/big"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
)

// node is a schema whose keywords have been read.
type node struct {
	id int
	at *value
	// all holds the schemas that the same value must meet too.
	all []*node
	// A node with branches is a choice among them, and one with not is the negation of that schema. Neither has other
	// keywords.
	branches  []*node
	exclusive bool
	not       *node
	// negation caches the node whose not is this one.
	negation *node
	// derived says that the node was made from a condition or a negation. Its keys do not count as declared properties.
	derived bool

	kinds kinds
	// constrainedKinds holds the kinds of value that the keywords apply to.
	constrainedKinds kinds
	// enum is nil if any value will do. listed holds the identities of its values.
	enum   []*value
	listed map[string]bool

	lower, upper bound
	multipleOf   *big.Rat

	length   span
	patterns []pattern

	prefix    []*node
	items     *node
	itemCount span
	contains  *containment
	// unique is the keyword uniqueItems, if it is true.
	unique *value

	declared          []string
	properties        map[string]*node
	patternProperties []patternProperty
	additional, names *node
	required          []string
	propertyCount     span

	unevaluatedItems, unevaluatedProperties *node

	skipped []skipped
	// visit is the node's state in the search for cycles.
	visit int
}

// isEmpty reports whether the node has no keywords of its own, and only refers to those in all.
func (n *node) isEmpty() bool {
	return n.kinds == anyKind && n.constrainedKinds == 0 && n.branches == nil && n.not == nil && n.listed == nil && n.skipped == nil
}

func (n *node) isNegation() bool { return n.not != nil }

func (n *node) isEnum() bool { return n.listed != nil }

func (n *node) hasUnevaluated() bool {
	return n.unevaluatedItems != nil || n.unevaluatedProperties != nil
}

// pattern is the texts that a pattern or a format admits.
type pattern struct {
	texts nfa.Automaton
	// format is the keyword, if it is one.
	format *value
	// narrowed says that some dialect of regular expressions admits more.
	narrowed bool
}

type patternProperty struct {
	names  nfa.Automaton
	schema *node
}

// skipped is a keyword that cannot be enforced on values of some kinds.
type skipped struct {
	keyword *value
	on      kinds
	why     string
}

// span is a range of counts.
type span struct{ least, most int }

var anyCount = span{0, expr.Unbounded}

func (s span) and(t span) span {
	if s.most == expr.Unbounded || t.most != expr.Unbounded && t.most < s.most {
		s.most = t.most
	}
	return span{max(s.least, t.least), s.most}
}

func (s span) has(n int) bool { return n >= s.least && s.allows(n) }

func (s span) allows(n int) bool { return s.most == expr.Unbounded || n <= s.most }

// after is the range that is left once n are counted.
func (s span) after(n int) span {
	if s.most != expr.Unbounded {
		s.most -= n
	}
	return span{max(s.least-n, 0), s.most}
}

func (d *document) newNode(at *value) *node {
	d.b.Spend(20)
	n := &node{id: len(d.nodes), at: at, kinds: anyKind, length: anyCount, itemCount: anyCount, propertyCount: anyCount}
	d.nodes = append(d.nodes, n)
	return n
}

// node reads a schema, and those that it leads to.
func (d *document) node(v *value) *node {
	if n := d.parsed[v]; n != nil {
		return n
	}
	n := d.newNode(v)
	d.parsed[v] = n
	switch v.kind {
	case 't':
	case 'f':
		n.kinds = 0
	case '{':
		if nullable := v.byName["nullable"]; nullable != nil && nullable.kind == 't' {
			n.branches = []*node{d.newNode(v), d.newNode(v)}
			n.branches[1].kinds, n = null, n.branches[0]
		}
		for _, keyword := range v.children {
			if v.keyword(keyword.name) != nil && (keyword.name == "$ref" || !d.ignoresSiblings(v)) {
				d.readKeyword(n, keyword)
			}
		}
	default:
		d.invalid(v, "a schema must be an object or a boolean")
	}
	return d.parsed[v]
}

// checkProgress refuses a schema that leads back to itself for the same value.
func (d *document) checkProgress(n *node) {
	const entered, left = 1, 2
	if n == nil || n.visit == left {
		return
	}
	if n.visit == entered {
		d.invalid(n.at, "it refers to itself, with no array or object between")
	}
	n.visit = entered
	for _, others := range [][]*node{n.all, n.branches, {n.not}} {
		for _, other := range others {
			d.checkProgress(other)
		}
	}
	n.visit = left
}
