package wire

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/tacho/tacho/sdk"
)

// toolName leaves out what would end a name in some model's markup.
var toolName = regexp.MustCompile(`^[\pL\pN_.:/-]+$`)

// Tools gathers a request's tools.
type Tools struct {
	list        []sdk.Tool
	schemaBytes int
	// hosted names the first tool that was left out, if one was.
	hosted Value
}

// LeaveOut takes the type or name of a tool that only its provider's servers can run, such as web search.
func (t *Tools) LeaveOut(kind Value) { t.hosted = t.hosted.Else(kind) }

// refuseHostedAlone keeps a model's guess from passing for what such a tool found.
func (t *Tools) refuseHostedAlone() {
	if len(t.list) == 0 && t.hosted.IsSet() {
		t.hosted.Unsupported("%.40q is a tool that only its provider runs, and the request has no other: "+
			"offer a function that the client runs, or no tools", t.hosted.Text())
	}
}

// Remove takes a tool out, if there is one of that name.
func (t *Tools) Remove(name string) {
	if i := slices.IndexFunc(t.list, func(tool sdk.Tool) bool { return tool.Name == name }); i >= 0 {
		t.schemaBytes -= len(t.list[i].Parameters)
		t.list = slices.Delete(t.list, i, i+1)
	}
}

// ReadFunction takes a declaration whose schema is under that key.
func ReadFunction(declaration Object, schemaKey string) sdk.Tool {
	parameters := ReadParameters(declaration.Get(schemaKey))
	return sdk.Tool{
		Name: declaration.Get("name").Required().Text(), Description: declaration.Get("description").Text(),
		Parameters: parameters, Strict: declaration.Get("strict").Bool(),
	}
}

// ReadParameters takes the schema of a tool's arguments.
func ReadParameters(schema Value) json.RawMessage {
	keywords := schema.Object()
	if kind := keywords.Get("type"); kind.IsSet() && kind.Text() != "object" {
		kind.Fail(`must be "object", as a tool's arguments have names`)
	}
	keywords.Get("properties").RawObject()
	keywords.Get("required").Each(maxKeys, func(name Value) { name.Text() })
	return readSchema(schema)
}

// Add checks a tool's name, which was written at that place.
func (t *Tools) Add(tool sdk.Tool, name Value) {
	switch t.schemaBytes += len(tool.Parameters); {
	case len(tool.Name) > maxNameBytes || !toolName.MatchString(tool.Name):
		name.Fail("must be 1 to %d letters, digits and _ - . : /, not %.40q", maxNameBytes, tool.Name)
	case t.has(tool.Name):
		name.Fail("repeats %q: each tool needs its own name", tool.Name)
	case len(t.list) == MaxTools:
		name.Fail("is one tool too many: there may be at most %d", MaxTools)
	case t.schemaBytes > maxToolBytes:
		name.Fail("is one tool too many: their schemas may take at most %d MiB together", maxToolBytes>>20)
	}
	t.list = append(t.list, tool)
}

func (t *Tools) has(name string) bool {
	return slices.ContainsFunc(t.list, func(tool sdk.Tool) bool { return tool.Name == name })
}

// readChoice takes tool_choice in any dialect's spelling. It may shorten the list.
func (t *Tools) readChoice(body Object) sdk.ToolChoice {
	v := body.Get("tool_choice")
	mode, detail := v, v.ObjectOrNone()
	if !v.IsString() {
		mode = v.Object().Get("type")
	}
	choice := sdk.ToolChoice{Single: !body.Get("parallel_tool_calls").BoolOr(true) || detail.Get("disable_parallel_tool_use").Bool()}
	if mode.Text() == "allowed_tools" {
		detail = within(detail, "allowed_tools")
		t.keepOnly(detail.Get("tools").Required())
		mode = detail.Get("mode")
	}
	if mode.Text() != "none" {
		t.refuseHostedAlone()
	}
	switch mode.Text() {
	case "", "auto":
	case "none":
		choice.Mode = sdk.ToolsNone
	case "required", "any":
		if choice.Mode = sdk.ToolsRequired; len(t.list) == 0 {
			v.Fail("requires a call, but there are no tools")
		}
	case "function", "tool", "custom":
		choice.Mode, choice.Name = sdk.ToolsRequired, t.readName(detail)
	default:
		// Responses' own tools are chosen by their type, which is their name here.
		if choice.Mode, choice.Name = sdk.ToolsRequired, mode.Text(); v.IsString() || !t.has(choice.Name) {
			mode.Unsupported("%.40q is not supported: choose auto, none, required or one function", mode.Text())
		}
	}
	return choice
}

// readName takes a reference to one of the tools.
func (t *Tools) readName(reference Object) string {
	reference = within(reference, "function")
	v := reference.Get("name").Required()
	name := Qualify(reference.Get("namespace").Text(), v.Text())
	if !t.has(name) {
		v.Fail("is %.80q, which is not among the tools", name)
	}
	return name
}

// keepOnly takes references to functions by name, and to a provider's tools by type.
func (t *Tools) keepOnly(references Value) {
	allowed := map[string]bool{}
	references.Each(MaxTools, func(item Value) {
		reference := item.Required().Object()
		if kind := reference.Get("type").Required().Text(); kind == "function" || kind == "custom" {
			allowed[t.readName(reference)] = true
		} else {
			allowed[kind] = true
		}
	})
	t.list = slices.DeleteFunc(t.list, func(tool sdk.Tool) bool { return !allowed[tool.Name] })
}

// within returns the object under a key, where the chat API nests what the others write flat.
func within(o Object, key string) Object {
	if nested := o.Get(key); nested.IsSet() {
		return nested.Object()
	}
	return o
}

// Qualify is the name under which the model knows a tool of a namespace, which may be empty.
func Qualify(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "__" + name
}

// ReadArguments takes a call's arguments as a string of JSON, which may be broken, or as the object itself.
func ReadArguments(v Value) string {
	if v.IsString() {
		return v.Text()
	}
	return v.json.Raw
}

func readSchema(v Value) json.RawMessage {
	schema := v.RawObject()
	if len(schema) > maxSchemaBytes {
		v.Fail("may be at most %d MiB", maxSchemaBytes>>20)
	}
	return schema
}
