package responses

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/sdk"
)

// tools holds a request's tools. Each becomes a plain function, the only kind of tool that chat templates know.
type tools struct {
	wire.Tools
	// declared maps the name that the model sees to the client's declaration.
	declared map[string]declaration
}

// declaration is a tool as its client knows it.
type declaration struct {
	namespace, name string
	custom          bool
	builtin         *builtin
}

// readList adds a list of tools, and returns their names. With replace, a tool replaces an earlier one of the same name.
func (t *tools) readList(list wire.Value, replace bool) (names []string) {
	add := func(o wire.Object, namespace, preface string) {
		tool, declared, callable := t.read(o)
		if !callable {
			return
		}
		declared.namespace, declared.name = namespace, tool.Name
		if tool.Name = wire.Qualify(namespace, tool.Name); preface != "" {
			tool.Description = strings.TrimSpace(preface + "\n\n" + tool.Description)
		}
		if replace {
			t.Remove(tool.Name)
		}
		t.Add(tool, o.Get("name"))
		t.declared[tool.Name], names = declared, append(names, tool.Name)
	}
	list.Each(wire.MaxTools, func(item wire.Value) {
		tool := item.Required().Object()
		if tool.Get("type").Text() != "namespace" {
			add(tool, "", "")
			return
		}
		namespace, description := tool.Get("name").Required().Text(), tool.Get("description").Text()
		tool.Get("tools").Each(wire.MaxTools, func(member wire.Value) {
			add(member.Required().Object(), namespace, description)
			description = "" // Only the first tool carries the namespace's description.
		})
	})
	return names
}

func (t *tools) read(o wire.Object) (tool sdk.Tool, d declaration, callable bool) {
	v := o.Get("type").Required()
	kind := v.Text()
	hosted := strings.HasPrefix(o.Get("environment").ObjectOrNone().Get("type").Text(), "container") ||
		kind == toolSearch && o.Get("execution").Text() != "client"
	switch b := builtins[kind]; {
	case kind == "function":
		return wire.ReadFunction(o, "parameters"), d, true
	case kind == "custom":
		return readCustom(o), declaration{custom: true}, true
	case b != nil && !hosted:
		tool = sdk.Tool{Name: kind, Description: cmp.Or(o.Get("description").Text(), b.description), Parameters: []byte(b.parameters)}
		if kind == toolSearch && o.Get("parameters").IsSet() {
			tool.Parameters = wire.ReadParameters(o.Get("parameters"))
		}
		return tool, declaration{builtin: b}, true
	case strings.HasPrefix(kind, "computer"):
		v.Unsupported("%.40q is not supported: declare its actions as functions", kind)
	default:
		t.LeaveOut(v)
	}
	return tool, d, false
}

// readCustom turns a tool that takes free text into a function with one string argument.
func readCustom(o wire.Object) sdk.Tool {
	description, format := o.Get("description").Text(), o.Get("format").Object()
	if grammar := format.Get("definition").Text(); grammar != "" {
		description += "\n\nThe input must match this " + format.Get("syntax").Text() + " grammar:\n" + grammar
	}
	return sdk.Tool{
		Name: o.Get("name").Required().Text(), Description: strings.TrimSpace(description),
		Parameters: []byte(`{"type":"object","properties":{"input":{"type":"string"}},"required":["input"],"additionalProperties":false}`),
	}
}

// find returns a tool's declaration. A name that the model made up counts as a plain function.
func (t *tools) find(name string) declaration {
	if d, ok := t.declared[name]; ok {
		return d
	}
	return declaration{name: name}
}

func customArguments(input string) string {
	arguments, _ := json.Marshal(map[string]string{"input": input})
	return string(arguments)
}

// customInput is the free text in a custom tool's arguments or, if they hold none, all that the model wrote.
func customInput(arguments string) string {
	if input := gjson.Get(arguments, "input"); input.Type == gjson.String {
		return input.Str
	}
	return arguments
}
