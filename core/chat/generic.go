package chat

import (
	"cmp"
	"strings"

	"github.com/tacho/tacho/core/parse"
	"github.com/tacho/tacho/sdk"
)

// What a template does not print of tools is written into its messages here.

// taught is the format that the model is shown.
func (r *rendering) taught() *parse.ToolFormat { return cmp.Or(r.formats.Tools, parse.Hermes) }

// describe returns system text that offers the tools.
func (r *rendering) describe() string {
	var text strings.Builder
	text.WriteString("# Tools\n\nYou can call these functions:\n")
	for _, tool := range r.tools {
		text.WriteString(toJSON(tool.AsDict().Data["function"]) + "\n")
	}
	example := sdk.Call{Name: "function_name", Arguments: `{"parameter_name": "value"}`}
	text.WriteString("\nTo call one, write this with its name and arguments, then wait for the result:\n")
	text.WriteString(r.taught().Write([]sdk.Call{example}, unchanged))
	return text.String()
}

// makePlain writes calls into their message's text, and turns a tool's result into a user's turn
// unless the template has a place for it.
func (r *rendering) makePlain(m *message, calls []sdk.Call) {
	if m.role == roleTool && (!r.habits.printsTools || !r.habits.printsResults) {
		*m = message{role: roleUser, content: "<tool_response>\n" + m.content + "\n</tool_response>"}
	}
	if len(calls) == 0 {
		return
	}
	mended := make([]sdk.Call, len(calls))
	for i, c := range calls {
		mended[i] = sdk.Call{Name: c.Name, Arguments: unmask(toJSON(r.arguments(c.Arguments)))}
	}
	if m.content != "" {
		m.content += "\n"
	}
	m.content += r.taught().Write(mended, r.mask)
}
