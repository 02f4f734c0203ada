package schema

// Conditional keywords are rewritten as the choices that they amount to.

// derived returns a node for a part of a keyword's meaning, which admits those kinds.
func (d *document) derived(keyword *value, of kinds) *node {
	n := d.newNode(keyword)
	n.derived, n.kinds = true, of
	return n
}

func (d *document) either(keyword *value, branches ...*node) *node {
	n := d.derived(keyword, anyKind)
	n.branches = branches
	return n
}

func (d *document) both(keyword *value, all ...*node) *node {
	n := d.derived(keyword, anyKind)
	n.all = all
	return n
}

// having admits the objects that have a key, with a value that meets the schema if there is one.
func (d *document) having(keyword *value, name string, schema *node) *node {
	n := d.derived(keyword, object)
	n.required, n.properties, n.constrainedKinds = []string{name}, map[string]*node{name: schema}, object
	return n
}

// lacking admits the values of those kinds that do not have a key.
func (d *document) lacking(keyword *value, name string, of kinds) *node {
	n := d.derived(keyword, of)
	n.declared, n.properties, n.constrainedKinds = []string{name}, map[string]*node{name: d.never}, object
	return n
}

// sibling returns the schema of another keyword beside one, or nil.
func (d *document) sibling(keyword *value, name string) *node {
	if v := keyword.parent.keyword(name); v != nil {
		return d.node(v)
	}
	return nil
}

func (d *document) conditional(v *value) *node {
	condition, then, otherwise := d.node(v), d.sibling(v, "then"), d.sibling(v, "else")
	if then == nil && otherwise == nil {
		return d.either(v, condition, d.always)
	}
	return d.either(v, d.both(v, condition, then), d.both(v, d.negation(condition, v), otherwise))
}

// dependency reads what the presence of one key asks for: other keys, or a schema.
func (d *document) dependency(keyword, v *value) *node {
	present := d.having(keyword, v.name, nil)
	if v.kind != '[' {
		present.all = []*node{d.node(v)}
	} else {
		for _, name := range v.children {
			present.required = append(present.required, d.expect(name, '"').text)
		}
	}
	return d.either(keyword, d.lacking(keyword, v.name, anyKind), present)
}
