package responses

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/api/internal/wire"
)

// builtin is a tool that the client runs, but declares only by its type. The model knows it as a function of that name.
type builtin struct {
	description, parameters string
	// key is the key of a call's item that holds the arguments.
	key string
	// encode puts what the model wrote in the shape that clients check.
	encode func(arguments gjson.Result) builtinArguments
}

const toolSearch = "tool_search"

var builtins = map[string]*builtin{
	"local_shell": {
		description: "Runs a program on the user's machine, and returns its output.",
		parameters: `{"type": "object", "properties": {
			"command": {"type": "array", "items": {"type": "string"}, "description": "The program and its arguments. No shell reads them."},
			"working_directory": {"type": "string"}, "timeout_ms": {"type": "integer"}}, "required": ["command"]}`,
		key: "action",
		encode: func(arguments gjson.Result) builtinArguments {
			return builtinArguments{Action: localShellAction{
				Type: "exec", Command: texts(arguments.Get("command")),
				WorkingDirectory: arguments.Get("working_directory").Str, TimeoutMS: max(arguments.Get("timeout_ms").Int(), 0),
			}}
		},
	},
	"shell": {
		description: "Runs shell commands on the user's machine, one after another, and returns their output.",
		parameters: `{"type": "object", "properties": {
			"commands": {"type": "array", "items": {"type": "string"}}, "timeout_ms": {"type": "integer"}}, "required": ["commands"]}`,
		key: "action",
		encode: func(arguments gjson.Result) builtinArguments {
			timeout := wire.NilIfZero(max(arguments.Get("timeout_ms").Int(), 0))
			return builtinArguments{Action: shellAction{Commands: texts(arguments.Get("commands")), TimeoutMS: timeout}}
		},
	},
	"apply_patch": {
		description: "Creates, changes or deletes one file. To create one, begin each line of the diff with +. To change one, " +
			"begin each change with a line @@, then give a few unchanged lines after a space, lines to remove after - and lines to add after +.",
		parameters: `{"type": "object", "properties": {"type": {"type": "string", "enum": ["create_file", "update_file", "delete_file"]},
			"path": {"type": "string"}, "diff": {"type": "string", "description": "Not for delete_file."}}, "required": ["type", "path"]}`,
		key: "operation",
		encode: func(arguments gjson.Result) builtinArguments {
			operation := &patchOperation{Type: arguments.Get("type").Str, Path: arguments.Get("path").Str}
			if operation.Type != "create_file" && operation.Type != "delete_file" {
				operation.Type = "update_file"
			}
			if operation.Type != "delete_file" {
				operation.Diff = new(arguments.Get("diff").Str)
			}
			return builtinArguments{Operation: operation}
		},
	},
	// The client may replace this tool's description and parameters.
	toolSearch: {
		description: "Finds more tools, which you can then call.",
		parameters:  `{"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}`,
		key:         "arguments",
		encode: func(arguments gjson.Result) builtinArguments {
			if !arguments.IsObject() || !gjson.Valid(arguments.Raw) {
				arguments.Raw = "{}"
			}
			return builtinArguments{Arguments: json.RawMessage(arguments.Raw), Execution: "client"}
		},
	},
}

func texts(list gjson.Result) []string {
	all := []string{}
	for _, item := range list.Array() {
		all = append(all, item.String())
	}
	return all
}

// arguments is the reverse of encode: it returns a call's arguments with only the keys of the tool's schema.
func (b *builtin) arguments(item wire.Object) string {
	if b == builtins[toolSearch] {
		return wire.ReadArguments(item.Get(b.key))
	}
	var pairs []string
	given := item.Get(b.key).Required().Object()
	for key := range gjson.Get(b.parameters, "properties").ForEach {
		if v := given.Get(key.Str); v.IsSet() {
			pairs = append(pairs, key.Raw+": "+string(v.Raw()))
		}
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}

// shellOutput returns what each command printed, with a note if it failed or timed out.
func shellOutput(list wire.Value) string {
	var lines []string
	list.Each(wire.MaxParts, func(item wire.Value) {
		command := item.Required().Object()
		for _, stream := range []string{"stdout", "stderr"} {
			if text := command.Get(stream).Text(); text != "" {
				lines = append(lines, text)
			}
		}
		outcome := command.Get("outcome").Object()
		if code := outcome.Get("exit_code").Int(-1<<32, 1<<32).Or(0); code != 0 {
			lines = append(lines, fmt.Sprintf("[The exit code was %d.]", code))
		} else if outcome.Get("type").Text() == "timeout" {
			lines = append(lines, "[The command timed out.]")
		}
	})
	return strings.Join(lines, "\n")
}
