package parse

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

const (
	anyObject   = `{"type": "object"}`
	noArguments = `{"type": "object", "properties": {}, "additionalProperties": false}`
	idPattern   = `[a-zA-Z0-9_-]{1,40}`
	answerRule  = "response-format"
)

// grammar writes the GBNF of a reply's calls.
type grammar struct {
	*Plan
	format   *ToolFormat
	source   strings.Builder
	schemas  []sdk.SchemaRule
	triggers []string
	// shared names the schema rules, so that equal ones are compiled once. size counts their bytes.
	shared map[sharedRule]string
	size   int
	// words names the rules of [grammar.wordBesides].
	words map[string]string
}

type sharedRule struct {
	schema, until string
	strict        bool
}

func (g *grammar) define(name string, body ...string) {
	fmt.Fprintf(&g.source, "%s ::= %s\n", name, strings.Join(body, " "))
}

var notInRuleNames = regexp.MustCompile(`[^a-zA-Z0-9]+`)

// schema returns the name of a rule for the values of a schema. An engine's errors quote it, so it is made of a label.
func (g *grammar) schema(label, schema string, strict bool, until string) string {
	key := sharedRule{schema, until, strict}
	if g.shared[key] == "" {
		g.shared[key], g.size = fmt.Sprint(notInRuleNames.ReplaceAllString(label, "-"), "-schema", len(g.schemas)), g.size+len(schema)
		g.schemas = append(g.schemas, sdk.SchemaRule{
			Name: g.shared[key], Schema: json.RawMessage(schema), Strict: strict, Until: until,
			Arguments: g.reply.CallConstraints, Quote: g.format.quote,
		})
	}
	return g.shared[key]
}

func answer(format sdk.Constraint) sdk.SchemaRule {
	return sdk.SchemaRule{Name: answerRule, Schema: json.RawMessage(format.Source), Strict: format.Strict}
}

func either(choices ...string) string { return "(" + strings.Join(choices, " | ") + ")" }

func optional(parts ...string) string { return "(" + strings.Join(parts, " ") + ")?" }

func eitherOf(literals []string) string {
	choices := make([]string, len(literals))
	for i, s := range literals {
		choices[i] = quote(s)
	}
	return either(choices...)
}

// triggered reports that the reply is free until it begins a call.
func (g *grammar) triggered() bool { return !g.forced() && !g.formatted() }

// repeats reports that the reply is free again after its calls.
func (g *grammar) repeats() bool {
	return g.reply.CallConstraints && g.triggered() && !g.reply.Choice.Single && (!g.format.single || !g.promised)
}

func (g *grammar) build() error {
	g.shared, g.words = map[sharedRule]string{}, map[string]string{}
	var tools []sdk.Tool
	var rules []string
	for _, tool := range g.reply.Offered {
		if only := g.reply.Choice.Name; g.forced() && only != "" && tool.Name != only {
			continue
		}
		rule := fmt.Sprint("tool-", len(rules))
		if err := g.tool(rule, tool); err != nil {
			return refuse(sdk.Invalid, "tools", "tool %q: %v", tool.Name, err)
		}
		tools, rules = append(tools, tool), append(rules, rule)
	}
	if len(rules) == 0 {
		return refuse(sdk.Invalid, "tool_choice", "no tool is named %q", g.reply.Choice.Name)
	}
	g.define("tool", either(rules...))
	g.define("ws", `[ \t\r\n]{0,24}`)

	if g.formatted() {
		g.schemas = append(g.schemas, answer(g.reply.Format))
	}
	switch f := g.format; {
	case f == harmonyTools:
		g.channels()
		return nil
	case f.object != nil:
		g.objects(tools)
	case f.tags != nil:
		g.tagRules()
	}
	g.calls(tools)
	return nil
}

// sequence returns the rule for marks, with a tool's name, or the rule for a type's label, in its slots.
func (m marks) sequence(name string) string {
	var parts []string
	for i := 0; i < len(m); i++ {
		if blank(m[i]) || i > 0 && !blank(m[i-1]) && !isSlot(m[i-1]) && !isSlot(m[i]) {
			parts = append(parts, "ws")
		}
		switch {
		case blank(m[i]):
		case m[i] == nameSlot:
			parts = append(parts, quote(name))
		case m[i] == numberedSlot:
			parts = append(parts, quote(functions+name+":"), "[0-9]{1,4}")
		case m[i] == idSlot:
			parts = append(parts, idPattern)
		case m[i] == typeSlot:
			parts = append(parts, name)
		case m.optionalID(i):
			parts = append(parts, optional(quote(m[i]), idPattern))
			i++
		default:
			parts = append(parts, quote(m[i]))
		}
	}
	return strings.Join(parts, " ")
}

// beforeName splits marks where the tools' rules begin.
func (m marks) beforeName() (shared, rest marks) {
	if i := slices.IndexFunc(m, isName); i >= 0 {
		return m[:i], m[i:]
	}
	return m, nil
}

// start returns the rule for marks up to a call's arguments, and those.
func (g *grammar) start(m marks) string {
	shared, rest := m.trimLeft().beforeName()
	switch {
	case g.format.object != nil && len(shared) > 0:
		return shared.trimRight().sequence("") + " ws object"
	case g.format.object != nil:
		return "object"
	case len(shared) > 0 && rest[0] == nameSlot && tag.MatchString(shared[len(shared)-1]):
		return shared.sequence("") + ` " "? tool`
	}
	return shared.sequence("") + " tool"
}

// anyPrefix returns the rule for as many of the marks as a model writes. It may leave out closing ones.
func anyPrefix(m marks) string {
	if m = m.solid(); len(m) == 0 {
		return `""`
	}
	return optional(quote(m[0]), "gap", anyPrefix(m[1:]))
}

func (g *grammar) calls(tools []sdk.Tool) {
	f := g.format
	// Any white space must keep a reply that may go free inside the grammar, since the parser reads on past it.
	if g.repeats() {
		g.define("gap", `[ \t\r\n]*`)
	} else {
		g.define("gap", "ws")
	}
	end := f.end.solid()
	if f.tags != nil {
		// The parameters' rules have it.
		end = end[1:]
	}
	next := anyPrefix(f.close)
	if !f.single && !g.reply.Choice.Single {
		call := g.start(f.head) + " after-call"
		if between := f.between.solid(); len(between) > 0 {
			call = between.sequence("") + " ws " + call
		}
		next = either(call, next)
	}
	g.define("after-call", "gap", anyPrefix(end), next)

	calls, lead := g.start(g.entries[0].marks)+" after-call", "ws"
	if len(f.lead) > 0 {
		lead += " " + optional(f.lead.solid().sequence(""), "ws")
	}
	switch {
	case g.forced():
		g.define("root", lead, calls)
	case g.formatted():
		g.define("root", lead, calls, "|", answerRule)
	default:
		g.triggeredRoot(tools)
	}
}

// talkBefore are the characters after which a call's mark may be a word in a sentence.
var talkBefore = []string{" ", "`", `"`, "'", "("}

func (g *grammar) triggeredRoot(tools []sdk.Tool) {
	var choices []string
	for _, e := range g.entries {
		calls := g.start(e.marks) + " after-call"
		choices, g.openers = append(choices, calls), append(g.openers, g.triggersOf(e, tools)...)
		if !e.tagged || !g.repeats() {
			continue
		}
		// It is talk if the sentence goes on after it too.
		talk := "[`\"'.,:;)]"
		if next := e.marks[1:]; !strings.HasPrefix(next.String(), " ") && (!g.promised || !isName(next.first())) {
			talk += ` | " " [a-zA-Z]`
		}
		choices = append(choices, eitherOf(talkBefore)+" "+either(calls, quote(e.first())+" "+either(talk)))
		for _, before := range talkBefore {
			g.triggers = append(g.triggers, before+e.first())
		}
	}
	g.triggers = append(g.triggers, g.openers...)
	g.define("root", either(choices...))
}

// triggersOf returns the texts that show a call to have begun. What prose might hold needs more after it.
func (g *grammar) triggersOf(e entry, tools []sdk.Tool) (triggers []string) {
	o := g.format.object
	if e.tagged {
		return []string{e.first()}
	} else if o != nil && len(e.marks) > 0 {
		return []string{e.String() + "{"}
	}
	for _, tool := range tools {
		if o != nil {
			triggers = append(triggers, o.head()+tool.Name+`"`, `{"type": "function", `+o.head()[1:]+tool.Name+`"`)
			continue
		}
		shared, rest := e.beforeName()
		if trigger := slices.Concat(shared, rest[:min(len(rest), 2)]).fill(tool.Name, 0); len(rest) > 1 {
			triggers = append(triggers, trigger)
		} else {
			triggers = append(triggers, trigger+"{")
		}
	}
	return triggers
}

// quoted returns the rule for a word in either kind of quotes.
func quoted(word string) string { return eitherOf([]string{quote(word), "'" + word + "'"}) }

// objects writes the rule for a call that is one JSON object.
func (g *grammar) objects(tools []sdk.Tool) {
	o := g.format.object
	ids := []string{quoted("type") + ` ws ":" ws ` + quoted("function")}
	for _, key := range slices.Compact(append([]string{"id"}, o.others...)) {
		ids = append(ids, quoted(key)+` ws ":" ws "\"" `+idPattern+` "\""`)
	}
	g.define("id", either(ids...))
	g.define("ids", `(id ws "," ws){0,2}`)
	g.define("name-key", quoted(o.name), `ws ":" ws`)
	g.define("arguments-key", either(quoted(o.arguments), quoted("arguments"), quoted("parameters")), `ws ":" ws`)

	// A closing mark may stand for the last brace, and there may be a brace too many.
	brace := `"}" (gap "}")?`
	if end := g.format.end.solid(); len(end) == 1 && strings.Contains(end[0], "<") {
		brace = either(brace, quote(end[0]))
	}
	call := `name-key tool ws ("," ws id ws){0,2} ("," ws)? ` + brace
	var loose []string
	for _, tool := range tools {
		if !g.exact(tool) {
			loose = append(loose, quoted(tool.Name))
		}
	}
	if len(loose) > 0 {
		// Before its name is known, a call has no schema.
		call = either(call, "arguments-key "+g.schema("any", anyObject, false, "")+` ws "," ws name-key `+either(loose...)+` ws "}"`)
	}
	g.define("object", `"{" ws ids`, call)
}

// tool writes the rule for the part of a call that runs from the name to the end of the arguments.
func (g *grammar) tool(rule string, tool sdk.Tool) error {
	f := g.format
	_, head := f.head.beforeName()
	if tool.Name == "" || slices.ContainsFunc([]byte(tool.Name), func(c byte) bool {
		return !isNameByte(c) || c == '\'' || f.object == nil && len(head) > 1 && c == head[1][0] && !isWordByte(c)
	}) {
		return errors.New("a call cannot be enforced for a name with white space, brackets, quotes or a backslash in it")
	}
	if kind := gjson.GetBytes(tool.Parameters, "type"); kind.Type != gjson.Null && kind.Str != "object" {
		if g.exact(tool) {
			return fmt.Errorf("its parameters are of type %s, not an object", kind.Raw)
		}
		tool.Parameters = json.RawMessage(anyObject)
	}
	switch {
	case f.tags != nil:
		g.define(rule, head.trimRight().sequence(tool.Name), rule+"-0")
		return g.parameters(rule, tool)
	case f == harmonyTools:
		g.define(rule, quote(tool.Name), "header", g.arguments(tool))
	case f.object == nil:
		g.define(rule, head.trimRight().sequence(tool.Name), "ws", g.arguments(tool))
	case g.exact(tool) || isSet(gjson.ParseBytes(tool.Parameters), "required.0"):
		g.define(rule, quoted(tool.Name), `ws "," ws ids arguments-key`, g.arguments(tool))
	default:
		g.define(rule, quoted(tool.Name), optional(`ws "," ws ids arguments-key`, g.arguments(tool)))
	}
	return nil
}

func (g *grammar) arguments(tool sdk.Tool) string {
	schema := objectSchema(tool)
	if !g.followsSchema(tool) || schema == anyObject || schema == noArguments && !g.exact(tool) {
		return g.schema("any", anyObject, false, "")
	}
	return g.schema(tool.Name, schema, tool.Strict, "")
}

// objectSchema returns a tool's parameters as a schema that only objects meet.
func objectSchema(tool sdk.Tool) string {
	schema := gjson.ParseBytes(bytes.TrimSpace(tool.Parameters))
	switch {
	case !schema.IsObject():
		return noArguments
	case len(schema.Map()) == 0:
		return anyObject
	case !schema.Get("type").Exists():
		return `{"type": "object", ` + schema.Raw[1:]
	case !isSet(schema, "type"):
		null := schema.Get("type")
		return schema.Raw[:null.Index] + `"object"` + schema.Raw[null.Index+len(null.Raw):]
	}
	return schema.Raw
}
