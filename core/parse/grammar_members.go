package parse

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// maxKeyBytes bounds the length of a key, and so the size of the rules that match any key except the declared ones.
const maxKeyBytes = 256

// maxRequired is the number of bits in a set of required parameters.
const maxRequired = 62

// member is a parameter's rule, up to the end of its value.
type member struct {
	rule string
	// closed and unclosed are the rules for what follows the value: its closing tag, or the next marker directly.
	closed, unclosed string
	// bit is the parameter's bit in the set of required parameters, or 0 if it is not tracked.
	bit int
}

// members returns the rules of a tool's parameters, and how many of them are enforced as required.
func (g *grammar) members(rule string, tool sdk.Tool, s schema) (members []member, required int, err error) {
	t := g.format.tags
	unwritable := func(key string) bool {
		return len(key) > maxKeyBytes || strings.Contains(key, t.middle[0]) || t.literal && (key != trim(key) || strings.IndexAny(key, "),]") == 0)
	}
	if i := slices.IndexFunc(s.keys, unwritable); i >= 0 && tool.Strict {
		return nil, 0, fmt.Errorf("this model's format cannot write the parameter %.200q", s.keys[i])
	}
	s.keys = slices.DeleteFunc(slices.Clone(s.keys), unwritable)
	if s.isOpen() || !g.followsSchema(tool) {
		return []member{g.anyMember("any-key")}, 0, nil
	}
	// Undeclared keys are allowed, because refusing one would make the model put its value under a declared key.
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
		// To force a missing parameter, the grammar must know where each string ends, which it cannot in free text.
		if s.required[key] && (tool.Strict || (g.exact(tool) || t.literal) && required < maxRequired) {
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
	case g.anyExact:
		return member{closed: "text-end", unclosed: quote(t.lineBreak())}
	}
	return member{closed: "text-end", unclosed: optional(quote(t.lineBreak()))}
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
	m.rule = key + " pad text"
	return m
}

// member returns the rule from a parameter's key to the end of its value, as [reader.value] reads it.
func (g *grammar) member(tool sdk.Tool, s schema, key string) (m member, value string, err error) {
	t, allowed, exact := g.format.tags, s.typesOf(key), g.exactValue(tool, s.typesOf(key))
	rule := func(until, also string) string {
		return g.schema(tool.Name+"-"+key, s.standalone(key, also), tool.Strict, until)
	}
	text, choices := g.middle(stringType)+" pad", s.choices(key)
	switch {
	case t.literal:
		return member{}, g.middle(allowed) + " ws " + rule("", ""), nil
	case t.item != "" && (allowed&(arrayType|objectType) != 0 || allowed&stringType != 0 && !allowed.unquoted()):
		if tool.Strict {
			return m, "", fmt.Errorf("this model's format cannot enforce the parameter %q, which may be an array, an object or of several types", key)
		}
		return g.textMember(key), g.middle(allowed) + " nested", nil
	case allowed&stringType == 0 || exact && !allowed.unquoted():
		m = member{closed: "ws " + quote(t.closing(key)), unclosed: "ws " + quote(t.lineBreak())}
		if t.item != "" {
			m.unclosed = ""
		}
		return m, g.middle(anyType&^stringType) + " ws " + rule("", ""), nil
	case exact && !s.isSimple(key):
		if end := t.pad + t.closing(key); t.rawOpen == "" {
			value = rule(end, "")
		} else {
			// Outside those markers, a string must not begin as they do.
			value = either(quote(t.rawOpen)+" "+rule(t.rawClose+end, ""), rule(end, `"not": {"pattern": `+quote("^"+regexp.QuoteMeta(t.rawOpen))+"}"))
		}
		if value = g.middle(stringType) + " " + quote(t.pad) + " " + value; allowed&nullType != 0 {
			value = either(value, g.middle(nullType)+" "+quote(t.pad+"null"+t.pad+t.closing(key)))
		}
		return member{}, value, nil
	case choices != nil:
		value = text + " " + eitherOf(choices)
	case t.labels != nil && !allowed.unquoted():
		value = g.middle(allowed) + " pad text"
	default:
		value = text + " text"
	}
	if t.labels != nil && allowed.unquoted() && allowed&nullType != 0 {
		value = either(value, g.middle(nullType)+` pad ("null" | "None")`)
	}
	return g.textMember(key), value, nil
}
