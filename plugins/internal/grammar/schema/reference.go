package schema

import (
	"net/url"
	"strings"
)

// index notes what each $id and anchor names. base is the address of the schema around a value.
func (d *document) index(v *value, base *url.URL) {
	if v.parent == nil {
		d.named[base.String()] = v
	}
	if id := v.keyword("$id"); id != nil && id.kind == '"' {
		d.spendOn(base)
		if address, err := base.Parse(id.text); err == nil {
			anchor := address.Fragment
			if address.Fragment = ""; !strings.HasPrefix(id.text, "#") && id.text != "" {
				base, d.named[address.String()] = address, v
			}
			if anchor != "" {
				d.named[base.String()+"#"+anchor] = v
			}
		}
	}
	if id := v.keyword("id"); id != nil && id.kind == '"' && strings.HasPrefix(id.text, "#") && id.text != "#" {
		d.spendOn(base)
		d.named[base.String()+id.text] = v // That is draft 4's anchor.
	}
	for _, keyword := range []string{"$anchor", "$dynamicAnchor"} {
		if anchor := v.keyword(keyword); anchor != nil && anchor.kind == '"' {
			d.spendOn(base)
			if d.named[base.String()+"#"+anchor.text] = v; keyword == "$dynamicAnchor" {
				d.dynamicAnchors[anchor.text]++
			}
		}
	}
	v.base = base
	for _, child := range v.children {
		d.index(child, base)
	}
}

// spendOn accounts for a use of an address, which can be as long as the schema.
func (d *document) spendOn(address *url.URL) { d.b.Spend(10 + len(address.String())/8) }

// refer reads $ref or $dynamicRef. The second is the same as the first, unless several schemas have its anchor.
func (d *document) refer(n *node, ref *value) {
	address, fragment, _ := strings.Cut(d.expect(ref, '"').text, "#")
	if decoded, err := url.PathUnescape(fragment); err == nil {
		fragment = decoded
	}
	d.spendOn(ref.base)
	resource := ref.base.String()
	if address != "" {
		if parsed, err := ref.base.Parse(address); err == nil && d.named[parsed.String()] != nil {
			resource = parsed.String()
		} else {
			n.skipped = append(n.skipped, skipped{ref, anyKind, "it leads outside the schema, and is never fetched"})
			return
		}
	}
	target, steps := d.named[resource], strings.Split(fragment, "/")
	if steps[0] != "" {
		target, steps = d.named[resource+"#"+fragment], steps[:1]
	}
	for _, step := range steps[1:] {
		if target != nil {
			target = target.child(step)
		}
	}
	switch {
	case target == nil:
		d.invalid(ref, "%.200q leads nowhere", ref.text)
	case ref.name == "$dynamicRef" && target.keyword("$dynamicAnchor") != nil && d.dynamicAnchors[fragment] > 1:
		n.skipped = append(n.skipped, skipped{ref, anyKind, "several schemas have its anchor"})
	default:
		n.all = append(n.all, d.node(target))
	}
}

// ignoresSiblings reports whether a schema has a $ref, in a draft that ignores the keywords beside one.
// A strict schema is held to them all the same.
func (d *document) ignoresSiblings(v *value) bool {
	return !d.strict && d.olderDraft && v.keyword("$ref") != nil
}
