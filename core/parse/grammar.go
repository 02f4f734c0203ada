package parse

import (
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
	// words caches the names of the rules that [grammar.wordBesides] has written.
	words map[string]string
	// unordered is how many of a tool's required parameters are tracked in any order, in a tagged format.
	unordered int
}

type sharedRule struct {
	schema, until string
	strict        bool
}

func (g *grammar) define(name string, body ...string) {
	fmt.Fprintf(&g.source, "%s ::= %s\n", name, strings.Join(body, " "))
}

var notInRuleNames = regexp.MustCompile(`[^a-zA-Z0-9]+`)

// schema returns the name of a rule for the values of a schema. The name is built from label, because an engine's
// errors quote it.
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

// writeGrammar builds the grammar. If the result is too large, it tries again with less of the schemas enforced.
func (p *Plan) writeGrammar() (g *grammar, err error) {
	for _, attempt := range []struct {
		unordered int
		loose     bool
	}{{maxUnordered, false}, {0, false}, {0, true}} {
		g, p.loose = &grammar{Plan: p, format: p.reply.Tools, unordered: attempt.unordered}, attempt.loose
		if err = g.build(); !g.tooLarge() {
			break
		}
	}
	return g, err
}

func (g *grammar) tooLarge() bool {
	return g.format.tags != nil && g.size+g.source.Len() > maxSchemaBytes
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
		if tool.Strict {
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
