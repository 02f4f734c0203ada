package wire

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/tacho/tacho/sdk"
)

// toolName excludes the characters that would end a name in some model's format for tool calls.
var toolName = regexp.MustCompile(`^[\pL\pN_.:/-]+$`)

// Tools gathers a request's tools.
type Tools struct {
	list        []sdk.Tool
	schemaBytes int
	// hosted is the first tool that was passed to [Tools.LeaveOut], if any.
	hosted Value
}

// LeaveOut skips a tool that only its provider's servers can run, such as web search. kind is its type or its name.
func (t *Tools) LeaveOut(kind Value) { t.hosted = t.hosted.Else(kind) }

// refuseHostedAlone fails a request whose tools were all left out. The client would take what the model makes up for
// the tool's results.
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

// ReadFunction reads a function's declaration, whose schema is under schemaKey.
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

// Add checks a tool's name and the limits, and adds the tool. Errors refer to name.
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

// readChoice takes tool_choice in any dialect's spelling. With allowed_tools, it removes the other tools.
func (t *Tools) readChoice(body Object) sdk.ToolChoice {
	v := body.Get("tool_choice")
	mode, detail := v, v.ObjectOrNone()
	if !v.IsString() {
		mode = v.Object().Get("type")
	}
	choice := sdk.ToolChoice{Single: !body.Get("parallel_tool_calls").BoolOr(true) || detail.Get("disable_parallel_tool_use").Bool()}
	if mode.Text() == "allowed_tools" {
		detail = unnest(detail, "allowed_tools")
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

// readName returns the name of the tool that a reference points to, which must be among the tools.
func (t *Tools) readName(reference Object) string {
	reference = unnest(reference, "function")
	v := reference.Get("name").Required()
	name := Qualify(reference.Get("namespace").Text(), v.Text())
	if !t.has(name) {
		v.Fail("is %.80q, which is not among the tools", name)
	}
	return name
}

// keepOnly removes the tools that are not referred to. A function is referred to by its name, and a built-in tool by its type.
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

// unnest returns the object under a key or, without that key, o itself. Chat Completions nests what the other APIs write flat.
func unnest(o Object, key string) Object {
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

// ReadCalls reads a message's tool_calls, in the form that OpenAI and Ollama share.
func ReadCalls(list Value) (calls []sdk.Call) {
	list.Each(MaxParts, func(item Value) {
		call := item.Required().Object()
		function := call.Get("function").Required().Object()
		calls = append(calls, sdk.Call{
			ID: call.Get("id").Text(), Name: function.Get("name").Required().Text(), Arguments: ReadArguments(function.Get("arguments")),
		})
	})
	return calls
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
