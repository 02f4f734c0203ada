package parse

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// maxSchemaBytes bounds the rules for parameters, including the copy of the whole schema that each parameter with a
// $ref takes. It leaves room for the other rules within an engine's limit.
const maxSchemaBytes = 2<<20 - 1<<17

var errTooLarge = errors.New("the schemas take about 2 MiB or more, counting a whole one for each parameter with a $ref")

// acrossParameters are the keywords that tie parameters together, which a rule for each one cannot enforce.
var acrossParameters = []string{
	"$ref", "allOf", "anyOf", "oneOf", "not", "if", "enum", "const", "minProperties", "maxProperties",
	"dependencies", "dependentRequired", "dependentSchemas", "patternProperties", "propertyNames",
	"unevaluatedProperties", "$dynamicRef", "$recursiveRef",
}

// unenforced returns a top-level keyword of the schema that the per-parameter rules would not enforce, or "".
func (s schema) unenforced() string {
	for _, keyword := range acrossParameters {
		if isSet(s.object, keyword) {
			return keyword
		}
	}
	if s.pointer != "" {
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

// maxUnordered is how many required parameters may come in any order. A tool needs rules for each subset of them.
// Further required parameters must come in the schema's order if the tool is strict, and are otherwise only counted.
const maxUnordered = 5

// tagRules writes the rules that all tools share.
func (g *grammar) tagRules() {
	f, t := g.format, g.format.tags
	if !t.literal {
		g.textWithout("text", f.terminators(g.anyExact)...)
	}
	// The parser drops the white space around a text if it is there.
	g.define("pad", optional(quote(t.pad)))
	g.define("text-end", "pad", quote(t.end))
	g.define("word", "[^"+classOf(g.notInWords())+"]{0,128}")
	g.define("last-closed", g.lastClosed()...)
	if g.takesProseForText() {
		g.textWithout("tagless", t.end, t.key)
		starts := classOf(nextRunes(f.afterCall())) + classOf([]rune(blanks))
		g.define("text-and-prose", g.middle(anyType), "tagless", f.end.nonBlank().sequence(""), "ws [^"+starts+"] tagless")
	}
	if g.define("any-key", `[^<>"=/(),\]\r\n] [^<>"=()\r\n]{0,127}`); t.item != "" {
		before, after, _ := strings.Cut(t.end, keyPlaceholder)
		g.define("any-end", quote(before), "any-key", quote(after))
		g.define("nested", "text |", "("+quote(t.key), "any-key", t.middle.sequence(""), "nested any-end)+")
	}
}

// lastClosed is the rule for what follows the last value's closing tag.
func (g *grammar) lastClosed() []string {
	end := quote(g.format.end.first())
	if t := g.format.tags; t.literal {
		return []string{optional(lex(t.gap).nonBlank().sequence(""), "ws"), end}
	}
	// The model may leave this marker out too.
	return []string{optional(end)}
}

// takesProseForText reports whether the grammar would read the prose after a call as more of its last string, if that
// string lacks its closing tag. The reply must still be able to end there.
func (g *grammar) takesProseForText() bool {
	return !g.anyExact && !g.format.tags.literal && g.format.tags.item == ""
}

// parameters writes the rules for arguments that are tags, in any order. They end with the call's first closing marker.
func (g *grammar) parameters(rule string, tool sdk.Tool) error {
	s := newSchema(tool.Parameters)
	if keyword := s.unenforced(); tool.Strict && keyword != "" {
		return fmt.Errorf("%q cannot be enforced at the top of its parameters in this model's format", keyword)
	}
	members, required, err := g.members(rule, tool, s)
	if err != nil {
		return err
	}

	members = g.joinOptional(rule, members)
	texts := slices.DeleteFunc(slices.Clone(s.keys), func(key string) bool { return s.typesOf(key)&stringType == 0 || s.choices(key) != nil })

	// A state is the set of required parameters that have been written.
	unordered, all := 1<<min(required, g.unordered)-1, 1<<required-1
	for queue, seen := []int{0}, map[int]bool{0: true}; len(queue) > 0; queue = queue[1:] {
		have := queue[0]
		var next []string
		for _, m := range members {
			if due := ((have | unordered) + 1) & all; m.bit > unordered && !tool.Strict {
				m.bit = due
			} else if have&m.bit != 0 || m.bit > unordered && m.bit != due {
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
		if len(texts) > 0 && g.takesProseForText() {
			next = append(next, eitherOf(texts)+" text-and-prose")
		}
		g.state(rule, have, next, have == all)
		if g.tooLarge() {
			return errTooLarge
		}
	}
	return nil
}

// joinOptional merges the optional members that end in the same way, which keeps the grammar small, as every state
// lists them all.
func (g *grammar) joinOptional(rule string, members []member) (joined []member) {
	rules := map[member][]string{}
	var endings []member
	for _, m := range members {
		if m.bit != 0 {
			joined = append(joined, m)
			continue
		}
		ending := member{closed: m.closed, unclosed: m.unclosed}
		if rules[ending] = append(rules[ending], m.rule); len(rules[ending]) == 1 {
			endings = append(endings, ending)
		}
	}
	for i, m := range endings {
		name := fmt.Sprint(rule, "-optional", i)
		g.define(name, either(rules[m]...))
		m.rule = name
		joined = append(joined, m)
	}
	return joined
}

// state writes one state's rules: for what may follow a closing tag, what may follow a value that lacks one and, in the
// first state, what may follow the tool's name.
func (g *grammar) state(tool string, have int, parameters []string, mayEnd bool) {
	f, t, rule := g.format, g.format.tags, fmt.Sprint(tool, "-", have)
	var first, next, unclosed []string
	if len(parameters) > 0 {
		g.define(rule+"-one", quote(t.key), either(parameters...))
		first, next, unclosed = []string{rule + "-one"}, []string{lex(t.gap).trimLeft().sequence("") + " " + rule + "-one"}, []string{rule + "-one"}
	}
	if mayEnd {
		end := quote(f.end.first())
		first, next, unclosed = append(first, end), append(next, "last-closed"), append(unclosed, end)
	}
	if have == 0 {
		g.define(rule, "ws", either(first...))
	}
	g.define(rule+"-next", "ws", either(next...))
	g.define(rule+"-unclosed", either(unclosed...))
}
