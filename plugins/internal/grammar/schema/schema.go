// Package schema compiles JSON Schema into expressions. Start at [Compiler.Compile]. The language may be narrower than
// the schema, as when it fixes the order of keys. For a strict schema it is never wider. For any other, keywords that
// cannot be enforced are skipped.
package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
	"github.com/tacho/tacho/sdk"
)

// Compiler holds what the schemas of one grammar share.
type Compiler struct {
	b        *expr.Builder
	patterns map[patternKey]nfa.Automaton
	regexps  map[string]nfa.Automaton
	// kept keeps alive the automata whose addresses are used in cache keys.
	kept []nfa.Automaton
	// tooCostly holds the cache keys of the patterns that exceeded their budget.
	tooCostly map[string]bool
	notations map[style]*notation
	// lax holds the compilations of non-strict rules, which Finish runs.
	lax []func()
}

// Without strict, a tool's schema and a pattern may each take this much of the budget.
const maxToolWork, maxPatternWork = 1_500_000, 300_000

// NewCompiler returns a compiler whose errors end the builder's build.
func NewCompiler(b *expr.Builder) *Compiler {
	return &Compiler{
		b: b, tooCostly: map[string]bool{},
		patterns: map[patternKey]nfa.Automaton{}, regexps: map[string]nfa.Automaton{}, notations: map[style]*notation{},
	}
}

// document is one schema as it is compiled.
type document struct {
	*notation
	title string
	// named holds the schemas with an $id or an $anchor.
	named          map[string]*value
	dynamicAnchors map[string]int
	parsed         map[*value]*node
	nodes          []*node
	root           *node
	compiled       map[string]*target
	// always admits any value, and never admits none. skippedChoice stands for a choice that was skipped.
	always, never, skippedChoice *node
	// began is what the builder had spent at the start, and skips counts the keywords that were skipped.
	began, skips int
	// patternWork is what is left of the patterns' share of the budget.
	patternWork int
	// olderDraft says that $schema names a draft before 2019-09.
	olderDraft bool
	// unevaluated says that some schema has unevaluatedItems or unevaluatedProperties.
	unevaluated bool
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
	language := c.b.Rule("")
	define := func() {
		d, t := c.compile(rule)
		if language.Define(t.Expr); rule.Strict || !rule.Arguments {
			c.b.Check(func() {
				if !t.Possible {
					d.invalid(t.culprit().at, "no value can meet it")
				}
			})
		}
	}
	if rule.Strict {
		define()
	} else {
		c.b.Otherwise(language, c.anything(rule))
		c.lax = append(c.lax, func() {
			work := expr.MaxWork
			if rule.Arguments {
				work = maxToolWork
			}
			if err := c.b.Try(work, define); err != nil && !rule.Arguments && !errors.Is(err, expr.ErrTooComplex) {
				expr.Fail(sdk.AsError(err).Kind, "%s", sdk.AsError(err).Message)
			}
		})
	}
	return c.b.Sequence(language, c.b.Literal(rule.Until))
}

// Finish compiles the rules that are not strict, on what the rest of the grammar has left of the budget.
// Those that it does not reach allow any value.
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
		notation: c.notation(rule), title: "the schema", began: c.b.Spent(), patternWork: c.b.Left() / 2,
		named: map[string]*value{}, dynamicAnchors: map[string]int{}, parsed: map[*value]*node{}, compiled: map[string]*target{},
	}
	if rule.Name != "" {
		d.title += " of " + rule.Name
	}
	if len(rule.Schema) == 0 {
		rule.Schema = []byte("true")
	}
	c.b.Spend(len(rule.Schema) / 16)
	source := d.read(rule.Schema)
	if draft := source.keyword("$schema"); draft != nil {
		d.olderDraft = strings.Contains(draft.text, "json-schema.org/draft-0")
	}
	d.always, d.never, d.skippedChoice = d.derived(source, anyKind), d.derived(source, 0), d.derived(source, anyKind)
	d.root = d.node(source)
	for _, n := range d.nodes {
		d.checkProgress(n)
		d.unevaluated = d.unevaluated || n.hasUnevaluated()
	}
	return d, d.compile(d.with(nil, d.root), rule.Until)
}

func (d *document) invalid(at *value, format string, args ...any) {
	expr.Fail(sdk.Invalid, "%s is invalid at %s: %s", d.title, at.pointer(), fmt.Sprintf(format, args...))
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

// identify returns a key that is equal for conjunctions with the same language. It leaves out the schemas that only
// refer to others, or each reference would make a copy for the matcher to follow. It keeps them if the document has an
// unevaluated keyword, which depends on them.
func (d *document) identify(c conjunction) string {
	var key []byte
	for _, n := range c {
		if !n.isEmpty() || n == d.root || d.unevaluated {
			key = binary.AppendUvarint(key, uint64(n.id))
		}
	}
	return string(key)
}

// allowed returns the kinds that no schema rules out.
func (c conjunction) allowed() kinds {
	allowed := anyKind
	for _, n := range c {
		allowed &= n.kinds
	}
	return allowed
}

// written returns the kinds of value that are generated. With no type keyword, those are the kinds that the other
// keywords apply to. Without strict only properties implies a type, and not in a tool call, where the model has seen
// the schema.
func (d *document) written(c conjunction, until string) kinds {
	allowed, constrainedKinds := c.allowed(), kinds(0)
	if until != "" {
		return allowed & text
	}
	for _, n := range c {
		if !n.derived && (d.strict || n.properties != nil && !d.arguments) {
			constrainedKinds |= n.constrainedKinds
		}
	}
	if allowed == anyKind && constrainedKinds != 0 {
		return constrainedKinds
	}
	return allowed
}

// values is the language of a conjunction that has no choice left.
func (d *document) values(t *target, c conjunction, until string) *expr.Expr {
	d.b.Spend(len(c))
	allowed := d.written(c, until)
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
	c = d.withUnevaluated(c)
	var choices []*expr.Expr
	add := func(kind kinds, build func() *expr.Expr) {
		if allowed&kind != 0 {
			choices = append(choices, build())
		}
	}
	add(null, func() *expr.Expr { return d.word("null") })
	add(boolean, func() *expr.Expr { return d.b.Choice(d.word("true"), d.word("false")) })
	add(number, func() *expr.Expr { return d.numbers(c, allowed&number) })
	add(text, func() *expr.Expr { return d.strings(c, until) })
	add(array, func() *expr.Expr { return d.arrays(t, c) })
	add(object, func() *expr.Expr { return d.objects(t, c) })
	return d.b.Choice(choices...)
}
