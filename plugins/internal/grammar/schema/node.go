package schema

import (
	"math/big"
	"net/url"
	"strings"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
)

// node is a schema whose keywords have been read.
type node struct {
	id int
	at *value
	// all holds the schemas that the same value must meet too.
	all []*node
	// A node with branches is a choice of them, and one with not is its opposite. Neither says anything else.
	branches  []*node
	exclusive bool
	not       *node

	kinds kinds
	// spokenOf holds the kinds that the keywords are about.
	spokenOf kinds
	// enum is nil if any value will do. listed holds the identities of its values.
	enum   []*value
	listed map[string]bool

	lower, upper bound
	multipleOf   *big.Rat

	length   span
	patterns []nfa.Automaton

	prefix    []*node
	items     *node
	itemCount span

	declared          []string
	properties        map[string]*node
	patternProperties []patternProperty
	additional, names *node
	required          []string
	propertyCount     span

	skipped []skipped
	// visit is how far the search for cycles has come.
	visit int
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
			// Typed clients write null for a keyword that they leave unset.
			if keyword.kind != 'n' || keyword.name == "const" {
				d.readKeyword(n, keyword)
			}
		}
	default:
		d.invalid(v, "a schema must be an object or a boolean")
	}
	return d.parsed[v]
}

// resolve finds what a $ref names, inside the document.
func (d *document) resolve(ref *value) *value {
	address, fragment, _ := strings.Cut(d.expect(ref, '"').text, "#")
	target := d.named[address]
	if address == "" {
		target = ref.parent
		for target.parent != nil && !isResource(target) {
			target = target.parent
		}
	} else if target == nil {
		d.invalid(ref, "%.200q is outside the schema, and is never fetched", ref.text)
	}
	if decoded, err := url.PathUnescape(fragment); err == nil {
		fragment = decoded
	}
	steps := strings.Split(fragment, "/")
	if steps[0] != "" {
		target, steps = d.named["#"+fragment], steps[:1]
	}
	for _, step := range steps[1:] {
		if target != nil {
			target = target.child(step)
		}
	}
	if target == nil {
		d.invalid(ref, "%.200q leads nowhere", ref.text)
	}
	return target
}

// isResource reports whether the references inside a schema start from it.
func isResource(v *value) bool {
	id := v.byName["$id"]
	return id != nil && id.kind == '"' && id.text != "" && id.text[0] != '#'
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
