package responses

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/sdk"
)

// tools are a request's tools, each as a plain function, which is all that models know.
type tools struct {
	wire.Tools
	// declared is by the name that the model knows.
	declared map[string]declaration
}

// declaration is a tool as its client knows it.
type declaration struct {
	namespace, name string
	custom          bool
}

func readTools(list wire.Value) *tools {
	t := &tools{declared: map[string]declaration{}}
	list.Each(wire.MaxTools, func(item wire.Value) {
		tool := item.Required().Object()
		if tool.Get("type").Text() != "namespace" {
			t.read(tool, "", "")
			return
		}
		namespace, about := tool.Get("name").Required().Text(), tool.Get("description").Text()
		tool.Get("tools").Each(wire.MaxTools, func(member wire.Value) {
			t.read(member.Required().Object(), namespace, about)
			about = "" // Once is enough.
		})
	})
	return t
}

// read leaves out the tools that only OpenAI's own servers can run, such as web search.
func (t *tools) read(o wire.Object, namespace, preface string) {
	var tool sdk.Tool
	kind := o.Get("type").Required().Text()
	switch kind {
	case "function":
		tool = wire.ReadFunction(o, "parameters")
	case "custom":
		tool = readCustom(o)
	default:
		return
	}
	declared := declaration{namespace, tool.Name, kind == "custom"}
	if tool.Name = wire.Qualify(namespace, tool.Name); preface != "" {
		tool.Description = strings.TrimSpace(preface + "\n\n" + tool.Description)
	}
	t.Add(tool, o.Get("name"))
	t.declared[tool.Name] = declared
}

// readCustom makes a function of one string from a tool that takes free text.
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

// find also answers for a name that the model made up.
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
