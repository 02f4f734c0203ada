package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// forcedCall gets a required call from tabbyAPI, which ignores tool_choice but holds a reply to a schema.
// The reply is asked for as an object with the name and the arguments.
type forcedCall struct {
	tools []sdk.Tool
	text  strings.Builder
}

// newForcedCall returns nil unless the request needs one.
func newForcedCall(k *kind, chat *sdk.Chat) *forcedCall {
	if k != tabby || chat == nil || chat.ToolChoice.Mode != sdk.ToolsRequired {
		return nil
	}
	return &forcedCall{tools: callable(chat)}
}

var localReference = regexp.MustCompile(`("\$ref"\s*:\s*"#)([/"])`)

func (f *forcedCall) constraint() sdk.Constraint {
	var calls []string
	for i, tool := range f.tools {
		name, _ := json.Marshal(tool.Name)
		arguments := cmp.Or(string(tool.Parameters), `{"additionalProperties":false}`)
		arguments = localReference.ReplaceAllString(arguments, fmt.Sprintf("${1}/anyOf/%d/properties/arguments/allOf/0${2}", i))
		calls = append(calls, fmt.Sprintf(`{"type":"object","properties":{"name":{"const":%s},"arguments":{"type":"object","allOf":[%s]}},`+
			`"required":["name","arguments"],"additionalProperties":false}`, name, arguments))
	}
	// Unless it is lenient, tabbyAPI skips the whole schema over one keyword that it lacks.
	lenient := !slices.ContainsFunc(f.tools, func(t sdk.Tool) bool { return t.Strict })
	return sdk.Constraint{Kind: sdk.JSONSchema, Source: fmt.Sprintf(`{"x-guidance":{"lenient":%t},"anyOf":[%s]}`, lenient, strings.Join(calls, ","))}
}

// call reads the reply, which may have been cut short. It finds none where tabbyAPI has skipped the schema.
func (f *forcedCall) call() []sdk.CallDelta {
	text := strings.TrimSpace(f.text.String())
	name := gjson.Get(text, "name").Str
	if !strings.HasPrefix(text, "{") || !slices.ContainsFunc(f.tools, func(t sdk.Tool) bool { return t.Name == name }) {
		return nil
	}
	return []sdk.CallDelta{{Name: name, Arguments: valid(gjson.Get(text, "arguments").Raw)}}
}
