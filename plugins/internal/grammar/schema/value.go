package schema

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tacho/tacho/plugins/internal/grammar/expr"
)

// value is a JSON value that knows its location in the document, and the order of its keys.
type value struct {
	// kind is that of the first token.
	kind jsontext.Kind
	// text is a string's content, or another token as it was written.
	text     string
	children []*value
	byName   map[string]*value
	parent   *value
	name     string
	// base is the address that references start from.
	base *url.URL
}

func (d *document) read(source []byte) *value {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(source))
	root, err := d.readValue(decoder, nil, "")
	if err == nil {
		if _, err = decoder.ReadToken(); errors.Is(err, io.EOF) {
			d.index(root, &url.URL{Scheme: "schema", Path: "/"})
			return root
		} else if err == nil {
			err = errors.New("there is more after its end")
		}
	}
	d.invalid(&value{}, "%.200s", strings.TrimPrefix(err.Error(), "jsontext: "))
	return nil
}

func (d *document) readValue(decoder *jsontext.Decoder, parent *value, name string) (*value, error) {
	d.b.Spend(6)
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	v := &value{kind: token.Kind(), text: token.String(), parent: parent, name: name}
	switch {
	case decoder.StackDepth() > expr.MaxNesting:
		return nil, fmt.Errorf("it is nested past the limit of %d", expr.MaxNesting)
	case v.kind == '{':
		v.byName = map[string]*value{}
	case v.kind != '[':
		return v, nil
	}
	for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
		name := strconv.Itoa(len(v.children))
		if v.kind == '{' {
			if token, err = decoder.ReadToken(); err != nil {
				return nil, err
			}
			name = token.String()
		}
		child, err := d.readValue(decoder, v, name)
		if err != nil {
			return nil, err
		}
		if v.children = append(v.children, child); v.kind == '{' {
			v.byName[name] = child
		}
	}
	_, err = decoder.ReadToken()
	return v, err
}

var pointerEscaper, pointerUnescaper = strings.NewReplacer("~", "~0", "/", "~1"), strings.NewReplacer("~0", "~", "~1", "/")

// pointer returns the JSON pointer to the value.
func (v *value) pointer() string {
	if v.parent == nil {
		return "#"
	}
	return fmt.Sprintf("%s/%.80s", v.parent.pointer(), pointerEscaper.Replace(v.name))
}

// keyword returns a keyword of a schema, or nil. It treats null as absent, since typed clients write null for a keyword
// that they leave unset.
func (v *value) keyword(name string) *value {
	if keyword := v.byName[name]; keyword != nil && (keyword.kind != 'n' || name == "const") {
		return keyword
	}
	return nil
}

func booleans() []*value { return []*value{{kind: 't', text: "true"}, {kind: 'f', text: "false"}} }

// child follows one step of a JSON pointer. It returns nil if that leads nowhere.
func (v *value) child(step string) *value {
	if i, err := strconv.Atoi(step); v.kind == '[' && err == nil && i >= 0 && i < len(v.children) {
		return v.children[i]
	}
	return v.byName[pointerUnescaper.Replace(step)]
}

// identity returns a string that is equal for the values that JSON Schema considers equal.
func (d *document) identity(v *value) string {
	d.b.Spend(1 + len(v.text)/16)
	var parts []string
	switch v.kind {
	case '"':
		return quote(v.text)
	case '0':
		return d.number(v).RatString()
	case '[':
		for _, item := range v.children {
			parts = append(parts, d.identity(item))
		}
	case '{':
		for _, name := range slices.Sorted(maps.Keys(v.byName)) {
			parts = append(parts, quote(name)+d.identity(v.byName[name]))
		}
	}
	identity := v.text + strings.Join(parts, ",") + ";"
	d.b.Spend(len(identity) / 16)
	return identity
}

func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // The text was read from valid JSON.
	return string(quoted)
}
