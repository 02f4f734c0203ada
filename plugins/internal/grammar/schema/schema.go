// Package schema compiles JSON Schema. The language may be narrower than the schema, as when it fixes the order
// of keys, but it is never wider, except by a keyword that is skipped.
package schema

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
	"github.com/tacho/tacho/sdk"
)

// Compiler holds what the schemas of one grammar share.
type Compiler struct {
	b         *expr.Builder
	patterns  map[patternKey]nfa.Automaton
	regexps   map[string]nfa.Automaton
	notations map[style]*notation
	// lax holds the work that is left until Finish.
	lax []func()
}

const (
	// Without strict, a tool's schema and a pattern may each take this much of the budget.
	maxToolWork, maxPatternWork = 1_500_000, 300_000
)

// NewCompiler returns a compiler whose errors end the builder's build.
func NewCompiler(b *expr.Builder) *Compiler {
	return &Compiler{b: b, patterns: map[patternKey]nfa.Automaton{}, regexps: map[string]nfa.Automaton{}, notations: map[style]*notation{}}
}

// document is one schema as it is compiled.
type document struct {
	*notation
	title string
	// named holds the schemas with an $id or an $anchor.
	named    map[string]*value
	parsed   map[*value]*node
	nodes    []*node
	compiled map[string]*target
}

// target is the language of the values that meet a conjunction.
type target struct {
	*expr.Expr
	at *value
	// needs holds the parts without which there is no such value.
	needs []*target
}

// Compile returns the language of a rule. An empty schema admits any value.
func (c *Compiler) Compile(rule sdk.SchemaRule) *expr.Expr {
	if rule.Strict || !rule.Arguments {
		d, t := c.compile(rule)
		c.b.Check(func() {
			if !t.Possible {
				d.invalid(t.culprit().at, "no value can meet it")
			}
		})
		return c.b.Sequence(t.Expr, c.b.Literal(rule.Until))
	}
	language := c.b.Rule("")
	c.b.Otherwise(language, c.anything(rule))
	c.lax = append(c.lax, func() {
		// With any error, the fallback stands.
		_ = c.b.Try(maxToolWork, func() {
			_, t := c.compile(rule)
			language.Define(t.Expr)
		})
	})
	return c.b.Sequence(language, c.b.Literal(rule.Until))
}

// Finish compiles the rules that can do without their schemas, on what the rest of the grammar has left of the budget.
func (c *Compiler) Finish() {
	for _, compile := range c.lax {
		compile()
	}
}

// anything matches any value, or any object if that is the type of the rule's schema.
func (c *Compiler) anything(rule sdk.SchemaRule) *expr.Expr {
	isObject := gjson.GetBytes(rule.Schema, "type").Str == "object"
	if rule.Schema = nil; isObject && rule.Until == "" {
		rule.Schema = []byte(`{"type":"object"}`)
	}
	return c.notation(rule).once(fmt.Sprintf("anything %q %s", rule.Until, rule.Schema), func() *expr.Expr {
		_, t := c.compile(rule)
		return t.Expr
	})
}

func (c *Compiler) compile(rule sdk.SchemaRule) (*document, *target) {
	d := &document{
		notation: c.notation(rule), title: "the schema",
		named: map[string]*value{}, parsed: map[*value]*node{}, compiled: map[string]*target{},
	}
	if rule.Name != "" {
		d.title += " of " + rule.Name
	}
	if len(rule.Schema) == 0 {
		rule.Schema = []byte("true")
	}
	c.b.Spend(len(rule.Schema) / 16)
	root := d.node(d.read(rule.Schema))
	for _, n := range d.nodes {
		d.checkProgress(n)
	}
	return d, d.compile(d.with(nil, root), rule.Until)
}

func (d *document) invalid(at *value, format string, args ...any) {
	expr.Fail(sdk.Invalid, "%s is invalid at %s: %s", d.title, at.place(), fmt.Sprintf(format, args...))
}

// culprit finds the innermost part that makes a target impossible.
func (t *target) culprit() *target {
	needs := t.needs
	t.needs = nil // A schema can need itself.
	for _, need := range needs {
		if !need.Possible {
			return need.culprit()
		}
	}
	return t
}

// conjunction lists the schemas that one value must meet, with those that they bring in by $ref and allOf.
type conjunction []*node

// with returns a conjunction that has the nodes too. It ignores a nil one.
func (d *document) with(c conjunction, nodes ...*node) conjunction {
	d.b.Spend(1 + len(c)/2)
	c = slices.Clone(c)
	var add func(nodes []*node)
	add = func(nodes []*node) {
		for _, n := range nodes {
			if d.b.Spend(1 + len(c)/64); n != nil && !slices.Contains(c, n) {
				c = append(c, n)
				add(n.all)
			}
		}
	}
	add(nodes)
	return c
}

func (c conjunction) key() string {
	var key []byte
	for _, n := range c {
		key = binary.AppendUvarint(key, uint64(n.id))
	}
	return string(key)
}

func (c conjunction) firstChoice() int {
	return slices.IndexFunc(c, func(n *node) bool { return n.branches != nil })
}

// kinds returns those that are written. With no type, they are the ones that the keywords are about.
func (c conjunction) kinds() kinds {
	allowed, spokenOf := anyKind, kinds(0)
	for _, n := range c {
		allowed, spokenOf = allowed&n.kinds, spokenOf|n.spokenOf
	}
	if allowed == anyKind && spokenOf != 0 {
		return spokenOf
	}
	return allowed
}

// compile writes JSON, or with until only a bare string that does not hold it.
func (d *document) compile(c conjunction, until string) *target {
	key := fmt.Sprint(len(until), ":", c.key())
	if t := d.compiled[key]; t != nil {
		return t
	}
	t := &target{Expr: d.b.Rule(""), at: d.nodes[0].at}
	if len(c) > 0 {
		t.at = c[0].at
	}
	d.compiled[key] = t
	i := c.firstChoice()
	if i < 0 {
		t.Define(d.values(t, c, until))
		return t
	}
	choice := c[i]
	var opposites []*node
	if choice.exclusive {
		for _, branch := range choice.branches {
			opposites = append(opposites, d.opposite(branch, choice.at))
		}
	}
	var branches []*expr.Expr
	for k, branch := range choice.branches {
		chosen := d.with(slices.Concat(c[:i], c[i+1:]), branch)
		if choice.exclusive {
			chosen = slices.Concat(chosen, opposites[:k], opposites[k+1:])
		}
		branches = append(branches, d.compile(chosen, until).Expr)
	}
	t.Define(d.b.Choice(branches...))
	return t
}

// values is the language of a conjunction that has no choice left.
func (d *document) values(t *target, c conjunction, until string) *expr.Expr {
	d.b.Spend(len(c))
	allowed := c.kinds()
	if until != "" {
		allowed &= text
	}
	for _, n := range c {
		for _, s := range n.skipped {
			if s.on&allowed != 0 {
				d.skip(s)
			}
		}
	}
	if values, listed := d.listed(c); listed {
		return d.constants(values, until)
	}
	allowed = d.avoid(c, allowed)
	var choices []*expr.Expr
	add := func(kind kinds, build func() *expr.Expr) {
		if allowed&kind != 0 {
			choices = append(choices, build())
		}
	}
	add(null, func() *expr.Expr { return d.word("null") })
	add(boolean, func() *expr.Expr { return d.b.Choice(d.word("true"), d.word("false")) })
	add(number, func() *expr.Expr { return d.numbers(c, allowed&fraction != 0) })
	add(text, func() *expr.Expr { return d.strings(c, until) })
	add(array, func() *expr.Expr { return d.arrays(t, c) })
	add(object, func() *expr.Expr { return d.objects(t, c) })
	return d.b.Choice(choices...)
}
