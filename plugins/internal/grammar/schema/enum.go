package schema

import (
	"fmt"
	"math/big"
	"slices"
	"unicode/utf8"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

// listed returns the values that meet a conjunction, if it has an enum or a const.
func (d *document) listed(c conjunction) ([]*value, bool) {
	i := slices.IndexFunc(c, (*node).isEnum)
	if i < 0 {
		return nil, false
	}
	return slices.DeleteFunc(slices.Clone(c[i].enum), func(v *value) bool { return !d.meetsEach(v, c) }), true
}

func (d *document) constants(values []*value, until string) *expr.Expr {
	var texts, numerals []string
	var choices []*expr.Expr
	for _, v := range values {
		switch d.b.Spend(len(v.text) / 16); {
		case v.kind == '"':
			texts = append(texts, v.text)
		case until != "":
		case v.kind == '0':
			numerals = append(numerals, d.spellings(v)...)
		case v.kind == '[' || v.kind == '{':
			choices = append(choices, d.structure(v))
		default:
			choices = append(choices, d.word(v.text))
		}
	}
	if until != "" {
		return d.b.Literals(slices.DeleteFunc(texts, func(text string) bool { return !quoting{mark: until}.holds(text) }))
	}
	if texts != nil {
		choices = append(choices, d.quotedConstants(texts))
	}
	if numerals != nil {
		choices = append(choices, d.b.Literals(numerals))
	}
	return d.b.Choice(choices...)
}

// structure matches one array or object.
func (d *document) structure(v *value) *expr.Expr {
	if v.kind == '{' && d.arguments {
		var fields []field
		for _, child := range v.children {
			fields = append(fields, field{child.name, d.constants([]*value{child}, ""), true})
		}
		return d.unordered(fields, d.b.Choice(), anyCount)
	}
	parts, last := []*expr.Expr{d.b.Literal(v.text)}, d.space
	for i, child := range v.children {
		parts, last = append(parts, d.separator(i)), d.last
		if v.kind == '{' {
			parts = append(parts, d.quotedConstants([]string{child.name}), d.colon)
		}
		parts = append(parts, d.constants([]*value{child}, ""))
	}
	return d.b.Sequence(append(parts, last, d.b.Literal(map[string]string{"[": "]", "{": "}"}[v.text]))...)
}

// meets validates one of the schema's own values.
func (d *document) meets(v *value, nodes ...*node) bool { return d.meetsEach(v, d.with(nil, nodes...)) }

func (d *document) meetsEach(v *value, c conjunction) bool {
	return !slices.ContainsFunc(c, func(n *node) bool { return !d.meetsKeywords(v, n) })
}

func (d *document) meetsKeywords(v *value, n *node) bool {
	d.b.Spend(1)
	kind := d.kindOf(v)
	if n.kinds&kind == 0 || n.listed != nil && !n.listed[d.identity(v)] {
		return false
	}
	for _, s := range n.skipped {
		if s.on&kind != 0 {
			d.skip(s)
		}
	}
	// A skipped keyword might have failed, so a result that depends on one gives the value the benefit of the doubt.
	skips := d.skips
	switch {
	case n.not != nil:
		return !d.meets(v, n.not) || d.skips > skips
	case n.branches != nil:
		met := 0
		for _, branch := range n.branches {
			if d.meets(v, branch) {
				met++
			}
		}
		return met == 1 || met > 1 && (!n.exclusive || d.skips > skips)
	case kind&number != 0:
		x := d.number(v)
		return n.lower.admits(x, above) && n.upper.admits(x, below) && (n.multipleOf == nil || new(big.Rat).Quo(x, n.multipleOf).IsInt())
	case kind == text:
		d.b.Spend(len(v.text) / 64)
		return n.length.has(utf8.RuneCountInString(v.text)) &&
			!slices.ContainsFunc(n.patterns, func(p pattern) bool { return !d.matches(v.text, p) })
	case kind == array:
		return d.meetsArray(v, n)
	case kind == object:
		d.skipUnevaluated(n.unevaluatedProperties)
		for _, member := range v.children {
			if !d.meets(member, d.property(n, member.name)...) {
				return false
			}
		}
		return n.propertyCount.has(len(v.children)) && !d.anyRequired(n, func(name string) bool { return v.byName[name] == nil })
	}
	return true
}

// matches reports whether a text meets a pattern. It counts the keyword as skipped for a text that a strict format
// leaves out, but that may be valid.
func (d *document) matches(text string, p pattern) bool {
	if p.texts.Matches(d.b, text) {
		return true
	}
	if p.format != nil && d.strict && d.regexp(formats[p.format.text].valid).Matches(d.b, text) {
		d.skip(skipped{keyword: p.format, why: fmt.Sprintf("validators disagree on the constant %.40q", text)})
	}
	return false
}

func (d *document) meetsArray(v *value, n *node) bool {
	d.skipUnevaluated(n.unevaluatedItems)
	contained, seen, skips := 0, map[string]bool{}, d.skips
	for i, item := range v.children {
		if !d.meets(item, n.item(i)) {
			return false
		}
		if n.unique != nil {
			seen[d.identity(item)] = true
		}
		if n.contains != nil && i >= n.contains.from && d.meets(item, n.contains.schema) {
			contained++
		}
	}
	return n.itemCount.has(len(v.children)) && (n.unique == nil || len(seen) == len(v.children)) &&
		(n.contains == nil || n.contains.count.has(contained) || d.skips > skips)
}

func (d *document) skipUnevaluated(schema *node) {
	if schema != nil {
		d.skip(skipped{keyword: schema.at, why: "it is not checked on constants"})
	}
}
