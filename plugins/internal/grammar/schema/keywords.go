package schema

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
	"github.com/tacho/tacho/plugins/internal/grammar/nfa"
	"github.com/tacho/tacho/sdk"
)

// readKeyword reads one keyword into a node. It takes an unknown one for an annotation, as the standard does.
func (d *document) readKeyword(n *node, v *value) {
	switch v.name {
	case "$ref", "$dynamicRef":
		d.refer(n, v)
	case "$recursiveRef":
		n.skipped = append(n.skipped, skipped{keyword: v, on: anyKind})
	case "if":
		n.all = append(n.all, d.conditional(v))
	case "dependencies", "dependentRequired", "dependentSchemas":
		for _, dependency := range d.expect(v, '{').children {
			n.all = append(n.all, d.dependency(v, dependency))
		}
	case "allOf":
		n.all = append(n.all, d.list(v)...)
	case "anyOf", "oneOf":
		choice := d.newNode(v)
		if choice.branches, choice.exclusive = d.list(v), v.name == "oneOf"; len(choice.branches) == 0 {
			d.invalid(v, "it must list at least one schema")
		}
		n.all = append(n.all, choice)
	case "not":
		n.all = append(n.all, d.negation(d.node(v), v))
	case "type":
		n.kinds = d.types(v)
	case "enum":
		n.all = append(n.all, d.enum(v, d.expect(v, '[').children))
	case "const":
		n.all = append(n.all, d.enum(v, []*value{v}))
	default:
		for kind, read := range []bool{d.readNumberKeyword(n, v), d.readStringKeyword(n, v), d.readArrayKeyword(n, v), d.readObjectKeyword(n, v)} {
			if read {
				n.constrainedKinds |= []kinds{number, text, array, object}[kind]
			}
		}
	}
}

func (d *document) readNumberKeyword(n *node, v *value) bool {
	isTrue := func(name string) bool { return v.parent.byName[name] != nil && v.parent.byName[name].kind == 't' }
	switch v.name {
	case "minimum":
		n.lower = n.lower.tighter(bound{d.number(v), isTrue("exclusiveMinimum")}, above)
	case "maximum":
		n.upper = n.upper.tighter(bound{d.number(v), isTrue("exclusiveMaximum")}, below)
	case "exclusiveMinimum":
		if d.kindOf(v) != boolean {
			n.lower = n.lower.tighter(bound{d.number(v), true}, above)
		}
	case "exclusiveMaximum":
		if d.kindOf(v) != boolean {
			n.upper = n.upper.tighter(bound{d.number(v), true}, below)
		}
	case "multipleOf":
		step := d.number(v)
		if step.Sign() <= 0 {
			d.invalid(v, "it must be above 0")
		}
		if _, _, ok := modulus(step); ok {
			n.multipleOf = step
		} else {
			n.skipped = append(n.skipped, skipped{v, number, "it has too many digits"})
		}
	default:
		return false
	}
	return true
}

func (d *document) readStringKeyword(n *node, v *value) bool {
	switch v.name {
	case "minLength", "maxLength":
		n.length = n.length.and(d.count(v))
	case "pattern":
		if texts, ok := d.pattern(n, v, d.expect(v, '"').text, text); ok {
			n.patterns = append(n.patterns, pattern{texts: texts, narrowed: d.strict && nfa.Narrowed(v.text)})
		}
	case "format":
		f, known := formats[d.expect(v, '"').text]
		if !known {
			n.skipped = append(n.skipped, skipped{v, text, fmt.Sprintf("%.40q is not a known format", v.text)})
			return false
		}
		sources := []string{f.valid}
		if d.strict {
			sources = f.usual
		}
		for _, source := range sources {
			n.patterns = append(n.patterns, pattern{texts: d.regexp(source), format: v})
		}
		n.length = n.length.and(span{0, f.longest})
	default:
		return false
	}
	return true
}

func (d *document) readArrayKeyword(n *node, v *value) bool {
	switch {
	case v.name == "minItems" || v.name == "maxItems":
		n.itemCount = n.itemCount.and(d.count(v))
	case v.name == "prefixItems" || v.name == "items" && v.kind == '[':
		n.prefix = d.list(v)
	case v.name == "items" || v.name == "additionalItems" && v.parent.byName["items"] != nil && v.parent.byName["items"].kind == '[':
		n.items = d.node(v)
	case v.name == "uniqueItems" && v.kind != 'f':
		n.unique = v
	case v.name == "contains":
		n.contains = d.containment(v)
	case v.name == "unevaluatedItems":
		n.unevaluatedItems = d.node(v)
	default:
		return false
	}
	return true
}

func (d *document) readObjectKeyword(n *node, v *value) bool {
	switch v.name {
	case "minProperties", "maxProperties":
		n.propertyCount = n.propertyCount.and(d.count(v))
	case "properties":
		n.properties = map[string]*node{}
		for _, property := range d.expect(v, '{').children {
			n.declared, n.properties[property.name] = append(n.declared, property.name), d.node(property)
		}
	case "patternProperties":
		for _, property := range d.expect(v, '{').children {
			if names, ok := d.pattern(n, v, property.name, object); ok {
				n.patternProperties = append(n.patternProperties, patternProperty{names, d.node(property)})
			} else {
				// Any key might be one that it matches.
				n.patternProperties = append(n.patternProperties, patternProperty{nfa.AtLeast(d.b, 0), d.always})
			}
		}
	case "additionalProperties":
		n.additional = d.node(v)
	case "unevaluatedProperties":
		n.unevaluatedProperties = d.node(v)
	case "propertyNames":
		n.names = d.node(v)
	case "required":
		for _, name := range d.expect(v, '[').children {
			n.required = append(n.required, d.expect(name, '"').text)
		}
	default:
		return false
	}
	return true
}

func (d *document) expect(v *value, kind jsontext.Kind) *value {
	if v.kind != kind {
		d.invalid(v, "it must be %s", map[jsontext.Kind]string{'"': "a string", '0': "a number", '[': "an array", '{': "an object"}[kind])
	}
	return v
}

func (d *document) list(v *value) (nodes []*node) {
	for _, item := range d.expect(v, '[').children {
		nodes = append(nodes, d.node(item))
	}
	return nodes
}

func (d *document) enum(keyword *value, values []*value) *node {
	n := d.newNode(keyword)
	n.enum, n.listed, n.kinds = values, map[string]bool{}, 0
	for _, v := range values {
		n.listed[d.identity(v)] = true
		n.kinds |= d.kindOf(v)
	}
	return n
}

func (d *document) types(v *value) (all kinds) {
	names := []*value{v}
	if v.kind == '[' {
		names = v.children
	}
	for _, name := range names {
		if typeNames[d.expect(name, '"').text] == 0 {
			d.invalid(name, "%.40q is not a type", name.text)
		}
		all |= typeNames[name.text]
	}
	return all
}

// maxDigits bounds a number's length and its exponent. It admits every float64.
const maxDigits = 400

func (d *document) number(v *value) *big.Rat {
	_, exponent, _ := strings.Cut(strings.ToLower(d.expect(v, '0').text), "e")
	shift, _ := strconv.Atoi(exponent) // It gives 0 for none, and the largest int for too many digits.
	if len(v.text) > maxDigits || shift > maxDigits || shift < -maxDigits {
		d.invalid(v, "a number's digits and exponent are limited to %d", maxDigits)
	}
	d.b.Spend(4 + (len(v.text)+max(shift, -shift))/8)
	r, _ := new(big.Rat).SetString(v.text)
	return r
}

// count reads a keyword that begins with min or max.
func (d *document) count(v *value) span {
	r := d.number(v)
	n, _ := r.Float64()
	switch {
	case !r.IsInt() || n < 0:
		d.invalid(v, "it must be a whole number, 0 or more")
	case strings.HasPrefix(v.name, "max"):
		return span{0, int(min(n, math.MaxInt32))}
	case n > expr.MaxCount:
		d.invalid(v, "it passes the limit of %d", expr.MaxCount)
	}
	return span{int(n), expr.Unbounded}
}

// malformed holds the errors that make a pattern wrong in any dialect. Others are of features that Go lacks.
var malformed = []syntax.ErrorCode{syntax.ErrMissingParen, syntax.ErrUnexpectedParen, syntax.ErrMissingBracket, syntax.ErrMissingRepeatArgument, syntax.ErrTrailingBackslash}

// patternKey is a pattern as a strict schema reads it, or as another does.
type patternKey struct {
	source string
	strict bool
}

func (d *document) pattern(n *node, keyword *value, source string, on kinds) (nfa.Automaton, bool) {
	key := patternKey{source, d.strict}
	texts, ok := d.patterns[key]
	if ok {
		return texts, true
	}
	var err error
	if d.strict {
		texts, err = nfa.Pattern(d.b, source, true)
	} else if costly := d.try("pattern "+source, func() {
		// A pattern that can read a text in many ways could use up the reply's work.
		texts, err = nfa.Pattern(d.b, source, false)
		texts = texts.Deterministic(d.b)
	}); costly != nil {
		err = costly
	}
	if e, ok := errors.AsType[*syntax.Error](err); ok && slices.Contains(malformed, e.Code) {
		d.invalid(keyword, "%v", err)
	} else if err != nil {
		n.skipped = append(n.skipped, skipped{keyword, on, err.Error()})
		return nil, false
	}
	d.patterns[key] = texts
	return texts, true
}

// skip passes over a keyword, if the schema is not strict.
func (d *document) skip(s skipped) {
	if d.skips++; !d.strict {
		return
	}
	if s.why != "" {
		s.why = ": " + s.why
	}
	expr.Fail(sdk.Unsupported, "%s is strict, and its keyword %q at %s cannot be enforced%.200s", d.title, s.keyword.name, s.keyword.parent.pointer(), s.why)
}
