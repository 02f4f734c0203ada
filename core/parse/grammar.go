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
	idPattern   = `[a-zA-Z0-9]{9}`
	answerRule  = "response-format"
)

// unmarkedHeads are the ways in which a model begins a call that has no mark.
var unmarkedHeads = []string{`{"name": "`, `{"type": "function", "name": "`}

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
		g.schemas = append(g.schemas, sdk.SchemaRule{Name: g.shared[key], Schema: json.RawMessage(schema), Strict: strict, Until: until})
	}
	return g.shared[key]
}

func answer(format sdk.Constraint) sdk.SchemaRule {
	return sdk.SchemaRule{Name: answerRule, Schema: json.RawMessage(format.Source), Strict: format.Strict}
}

func either(choices ...string) string { return "(" + strings.Join(choices, " | ") + ")" }

func eitherOf(literals []string) string {
	choices := make([]string, len(literals))
	for i, s := range literals {
		choices[i] = quote(s)
	}
	return either(choices...)
}

// triggered reports that the reply is free until it begins a call.
func (g *grammar) triggered() bool { return !g.forced() && !g.formatted() }

func (g *grammar) build() error {
	g.shared = map[sharedRule]string{}
	var tools []string
	for i, tool := range g.reply.Offered {
		if only := g.reply.Choice.Name; g.forced() && only != "" && tool.Name != only {
			continue
		}
		body, err := g.tool(tool)
		if err != nil {
			return refuse(sdk.Invalid, "tools", "tool %q: %v", tool.Name, err)
		}
		tools = append(tools, fmt.Sprint("tool-", i))
		g.define(tools[len(tools)-1], body...)
	}
	if len(tools) == 0 {
		return refuse(sdk.Invalid, "tool_choice", "no tool is named %q", g.reply.Choice.Name)
	}
	g.define("tool", either(tools...))

	if g.formatted() {
		g.schemas = append(g.schemas, answer(g.reply.Format))
	}
	if g.format == harmonyTools {
		g.channels()
	} else {
		g.calls()
	}
	return nil
}

func (g *grammar) calls() {
	f := g.format
	open, begin := quote(f.open.String()), quote(f.begin.String())
	if g.triggered() || f.unmarked {
		open += "?"
	}
	if g.triggered() {
		g.triggers = f.openers()
	}
	switch {
	case f.unmarked && g.triggered():
		begin, g.triggers = eitherOf(unmarkedHeads), slices.Clone(f.open)
		for _, tool := range g.reply.Offered {
			for _, head := range unmarkedHeads {
				g.triggers = append(g.triggers, head+tool.Name+`"`)
			}
		}
	case f.objectKey != "":
		begin = quote(unmarkedHeads[0])
	}
	g.define("call", begin, "tool", quote(f.end.String()))

	more := ""
	if !f.single && !g.reply.Choice.Single {
		more = "(" + quote(f.separator()) + " call)*"
	}
	g.define("calls", open, "call", more, quote(f.close.String()))
	switch {
	case g.triggered():
		g.define("root", "calls")
	case g.forced():
		g.define("root", `"\n"{0,2} calls`)
	default:
		g.define("root", `"\n"{0,2} calls |`, answerRule)
	}
}

// tool returns the part of a call that runs from the name to the end of the arguments.
func (g *grammar) tool(tool sdk.Tool) ([]string, error) {
	f := g.format
	if tool.Name == "" || slices.ContainsFunc([]byte(tool.Name), func(c byte) bool { return !isNameByte(c) }) {
		return nil, errors.New("a call cannot be enforced for a name with white space, brackets, quotes or a backslash in it")
	}
	if kind := gjson.GetBytes(tool.Parameters, "type"); g.exact(tool) && kind.Type != gjson.Null && kind.Str != "object" {
		return nil, fmt.Errorf("its parameters are of type %s, not an object", kind.Raw)
	}
	name, middle, id := quote(tool.Name), quote(f.middle.String()), ""
	switch {
	case f.tags != nil:
		parameters, err := g.parameters(tool)
		return []string{name, middle, parameters}, err
	case f.objectKey != "":
		if f.idMark != "" {
			id = fmt.Sprintf(`(%s %s "\"")?`, quote(f.idMark), idPattern)
		}
		return []string{name, quote(`", "` + f.objectKey + `": `), g.arguments(tool), id, `"}"`}, nil
	case f == harmonyTools:
		middle = "header"
	case f.numbered:
		name = quote(functions+tool.Name+":") + " [0-9]{1,4}"
	case f.idMark != "":
		id = fmt.Sprintf("(%s %s)?", quote(f.idMark), idPattern)
	}
	return []string{name, id, middle, g.arguments(tool)}, nil
}

func (g *grammar) arguments(tool sdk.Tool) string {
	schema := gjson.ParseBytes(bytes.TrimSpace(tool.Parameters))
	switch {
	case !g.exact(tool) || schema.IsObject() && len(schema.Map()) == 0:
		return g.schema("any", anyObject, false, "")
	case !schema.IsObject():
		return g.schema("none", noArguments, false, "")
	case !schema.Get("type").Exists():
		return g.schema(tool.Name, `{"type": "object", `+schema.Raw[1:], tool.Strict, "")
	case !isSet(schema, "type"):
		null := schema.Get("type")
		return g.schema(tool.Name, schema.Raw[:null.Index]+`"object"`+schema.Raw[null.Index+len(null.Raw):], tool.Strict, "")
	}
	return g.schema(tool.Name, schema.Raw, tool.Strict, "")
}
