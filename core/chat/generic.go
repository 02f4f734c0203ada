package chat

import (
	"cmp"
	"strings"

	"github.com/tacho/tacho/core/parse"
	"github.com/tacho/tacho/sdk"
)

// This file is the generic fallback for tools: what a template does not print of tools, calls and results is written
// into the text of its messages.

// genericFormat returns the format in which calls are described and written for the model.
func (r *rendering) genericFormat() *parse.ToolFormat { return cmp.Or(r.formats.Tools, parse.Hermes) }

// describeTools returns system text that lists the tools and shows how to call one.
func (r *rendering) describeTools() string {
	var text strings.Builder
	text.WriteString("# Tools\n\nYou can call these functions:\n")
	for _, tool := range r.tools {
		text.WriteString(toJSON(tool.AsDict().Data["function"]) + "\n")
	}
	example := sdk.Call{Name: "function_name", Arguments: `{"parameter_name": "value"}`}
	text.WriteString("\nTo call one, write this with its name and arguments, then wait for the result:\n")
	text.WriteString(r.genericFormat().Write([]sdk.Call{example}, unchanged))
	return text.String()
}

// inlineToolUse writes calls into their message's text, and turns a tool's result into a user message unless the
// template prints results.
func (r *rendering) inlineToolUse(m *message, calls []sdk.Call) {
	if m.role == roleTool && (!r.caps.printsTools || !r.caps.printsResults) {
		*m = message{role: roleUser, content: "<tool_response>\n" + m.content + "\n</tool_response>"}
	}
	if len(calls) == 0 {
		return
	}
	repaired := make([]sdk.Call, len(calls))
	for i, c := range calls {
		repaired[i] = sdk.Call{Name: c.Name, Arguments: unmask(toJSON(r.arguments(c.Arguments)))}
	}
	if m.content != "" {
		m.content += "\n"
	}
	m.content += r.genericFormat().Write(repaired, r.mask)
}
