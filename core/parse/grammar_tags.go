package parse

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// maxSchemaBytes bounds the copies that parameters with references take of their schema.
const maxSchemaBytes = 2 << 20

// acrossParameters are the keywords that tie parameters together, which a rule for each one cannot enforce.
var acrossParameters = []string{
	"$ref", "allOf", "anyOf", "oneOf", "not", "if", "enum", "const", "minProperties", "maxProperties",
	"dependencies", "dependentRequired", "dependentSchemas", "patternProperties", "propertyNames",
	"unevaluatedProperties", "$dynamicRef", "$recursiveRef",
}

// unenforced returns a keyword at the top of the parameters that their rules would not follow, or nothing.
func (s schema) unenforced() string {
	for _, keyword := range acrossParameters {
		if isSet(s.object, keyword) {
			return keyword
		}
	}
	if s.place != "" {
		for _, keyword := range append([]string{"required", "additionalProperties"}, acrossParameters...) {
			if keyword != "$ref" && isSet(s.root, keyword) {
				return keyword
			}
		}
	}
	if s.isOpen() && s.object.Get("additionalProperties").IsObject() {
		return "additionalProperties"
	}
	return ""
}

// maxUnordered bounds the rules of a tool, which has some for each set of its required parameters that may be missing.
// Any further required ones come in the schema's order.
const maxUnordered = 5

// maxKeyBytes bounds the rules that tell other keys from a declared one.
const maxKeyBytes = 256

// maxRequired is the number of bits in such a set.
const maxRequired = 62

// tagRules writes the rules that all tools share.
func (g *grammar) tagRules() {
	f, t := g.format, g.format.tags
	switch {
	case t.literal:
	case g.promised || t.item != "":
		g.textWithout("text", f.terminators()...)
	default:
		g.textWithout("text", t.end+anySpace+t.key, t.end+anySpace+f.end.first())
	}
	g.define("word", "[a-zA-Z0-9_.-]{0,128}")
	if g.define("any-key", `[^<>"=/(),\r\n] [^<>"=()\r\n]{0,127}`); t.item != "" {
		before, after, _ := strings.Cut(t.end, keySlot)
		g.define("any-end", quote(before), "any-key", quote(after))
		g.define("nested", "text |", "("+quote(t.key), "any-key", t.middle.sequence(""), "nested any-end)+")
	}
}

// member is a parameter's rule, up to the end of its value.
type member struct {
	rule string
	// closed and unclosed are the ways to go on: with the closing tag, and straight to the next mark.
	closed, unclosed string
	// bit is its place among the required parameters that are tracked, or 0.
	bit int
}

// parameters writes the rules for arguments that are tags, in any order. They end with the call's first closing mark.
func (g *grammar) parameters(rule string, tool sdk.Tool) error {
	s := newSchema(tool.Parameters)
	if keyword := s.unenforced(); tool.Strict && keyword != "" {
		return fmt.Errorf("%q cannot be enforced at the top of its parameters in this model's format", keyword)
	}
	members, required, err := g.members(rule, tool, s)
	if err != nil {
		return err
	}

	// A state is the set of required parameters so far.
	unordered, all := 1<<min(required, maxUnordered)-1, 1<<required-1
	for queue, seen := []int{0}, map[int]bool{0: true}; len(queue) > 0; queue = queue[1:] {
		have := queue[0]
		var next []string
		for _, m := range members {
			if ordered := m.bit &^ unordered; have&m.bit != 0 || ordered != 0 && ordered != (have|unordered)+1 {
				continue
			}
			if !seen[have|m.bit] {
				seen[have|m.bit], queue = true, append(queue, have|m.bit)
			}
			then := fmt.Sprint(rule, "-", have|m.bit)
			ends := []string{m.closed + " " + then + "-next"}
			if m.unclosed != "" {
				ends = append(ends, m.unclosed+" "+then+"-unclosed")
			}
			next = append(next, m.rule+" "+either(ends...))
		}
		g.state(fmt.Sprint(rule, "-", have), next, have == all)
		if g.size+g.source.Len() > maxSchemaBytes {
			return fmt.Errorf("the schemas take more than %d MiB, counting a whole one for each parameter with a $ref", maxSchemaBytes>>20)
		}
	}
	return nil
}

// state writes the rules for what may follow the name, a closing tag, and a value that lacks one.
func (g *grammar) state(rule string, parameters []string, mayEnd bool) {
	f, t := g.format, g.format.tags
	var first, next, unclosed []string
	if len(parameters) > 0 {
		g.define(rule+"-one", quote(t.key), either(parameters...))
		first, next, unclosed = []string{rule + "-one"}, []string{lex(t.gap).trimLeft().sequence("") + " " + rule + "-one"}, []string{rule + "-one"}
	}
	if end := quote(f.end.first()); mayEnd {
		first, next, unclosed = append(first, end), append(next, end), append(unclosed, quote(f.end.trimLeft().String()))
		if !g.promised && !t.literal {
			// The model may end its reply here.
			next, unclosed = append(next, `""`), append(unclosed, end)
		}
	}
	g.define(rule, "ws", either(first...))
	g.define(rule+"-next", "ws", either(next...))
	g.define(rule+"-unclosed", either(unclosed...))
}

// members returns a tool's parameters, and how many of them must be there.
func (g *grammar) members(rule string, tool sdk.Tool, s schema) (members []member, required int, err error) {
	t := g.format.tags
	for _, key := range s.keys {
		if len(key) > maxKeyBytes || strings.Contains(key, t.middle[0]) || t.literal && (key != trim(key) || strings.HasPrefix(key, ")")) {
			return nil, 0, fmt.Errorf("this model's format cannot write the parameter %.200q", key)
		}
	}
	if s.isOpen() || !g.followsSchema(tool) {
		return []member{g.anyMember("any-key")}, 0, nil
	}
	// Refusing a key that the model made up would put its value under another.
	if !tool.Strict && g.reply.CallConstraints && s.object.Get("additionalProperties").Type != gjson.False {
		members = []member{g.anyMember(g.wordBesides(slices.Sorted(slices.Values(append([]string{""}, s.keys...)))))}
	}
	for i, key := range s.keys {
		if s.typesOf(key) == 0 && !s.required[key] {
			continue
		}
		m, value, err := g.member(tool, s, key)
		if err != nil {
			return nil, 0, err
		}
		m.rule = fmt.Sprint(rule, "-value", i)
		g.define(m.rule, quote(key), value)
		// Making a model add a parameter takes knowing where each string ends, which free text leaves in doubt.
		if s.required[key] && (g.exact(tool) || t.literal) {
			if m.bit, required = 1<<required, required+1; required > maxRequired {
				return nil, 0, fmt.Errorf("this model's format cannot enforce more than %d required parameters", maxRequired)
			}
		}
		members = append(members, m)
	}
	return members, required, nil
}

// middle returns the rule from a key to a value of those types.
func (g *grammar) middle(kinds types) string {
	t := g.format.tags
	return t.middle.sequence(eitherOf(t.labelsOf(kinds)))
}

// textMember returns a member whose value is text.
func (g *grammar) textMember(key string) member {
	t := g.format.tags
	switch {
	case t.item != "":
		return member{closed: quote(t.closing(key))}
	case g.promised:
		return member{closed: quote(t.pad + t.end), unclosed: quote(t.lineBreak())}
	}
	return member{closed: optional(quote(t.pad)) + " " + quote(t.end), unclosed: optional(quote(t.lineBreak()))}
}

// anyMember returns a member with any value.
func (g *grammar) anyMember(key string) member {
	t := g.format.tags
	key += " " + g.middle(anyType)
	switch {
	case t.literal:
		return member{rule: key + " ws " + g.schema("any", "{}", false, "")}
	case t.item != "":
		return member{rule: key + " nested", closed: "any-end"}
	}
	m := g.textMember("")
	m.rule = key + " " + g.pad() + " text"
	return m
}

// pad is the white space before a text, which the parser drops if it is there.
func (g *grammar) pad() string {
	if g.promised {
		return quote(g.format.tags.pad)
	}
	return optional(quote(g.format.tags.pad))
}

// member returns the rule from a parameter's key to the end of its value, as [reader.value] reads it.
func (g *grammar) member(tool sdk.Tool, s schema, key string) (m member, value string, err error) {
	t, allowed, exact := g.format.tags, s.typesOf(key), g.exact(tool)
	rule := func(until string) string { return g.schema(tool.Name+"-"+key, s.alone(key), tool.Strict, until) }
	text, choices := g.middle(stringType)+" "+g.pad(), s.choices(key)
	switch {
	case t.literal:
		return member{}, g.middle(allowed) + " ws " + rule(""), nil
	case t.item != "" && (allowed&(arrayType|objectType) != 0 || allowed&stringType != 0 && !allowed.bare()):
		if tool.Strict {
			return m, "", fmt.Errorf("this model's format cannot enforce the parameter %q, which may be an array, an object or of several types", key)
		}
		return g.textMember(key), g.middle(allowed) + " nested", nil
	case allowed&stringType == 0 || exact && !allowed.bare():
		m = member{closed: "ws " + quote(t.closing(key)), unclosed: quote(t.lineBreak())}
		if t.item != "" {
			m.unclosed = ""
		}
		return m, g.middle(anyType&^stringType) + " ws " + rule(""), nil
	case exact && !s.isSimple(key):
		if value = text + " " + rule(t.pad+t.closing(key)); allowed&nullType != 0 {
			value = either(value, g.middle(nullType)+" "+quote(t.pad+"null"+t.pad+t.closing(key)))
		}
		return member{}, value, nil
	case choices != nil:
		value = text + " " + eitherOf(choices)
	case t.labels != nil && !allowed.bare():
		value = g.middle(allowed) + " " + g.pad() + " text"
	default:
		value = text + " text"
	}
	if t.labels != nil && allowed.bare() && allowed&nullType != 0 {
		value = either(value, g.middle(nullType)+" "+g.pad()+` ("null" | "None")`)
	}
	return g.textMember(key), value, nil
}
