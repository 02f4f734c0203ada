package main

import (
	_ "embed"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
)

// The prompts and the calls that answer them are model-labelled.
//
//go:embed data/tool_prompts.json
var toolPromptsJSON []byte

// toolReplyLimit is several times the tokens that any right reply needs.
const toolReplyLimit = 300

type toolCall struct {
	Name      string
	Arguments json.RawMessage
}

type toolPrompt struct {
	Text  string
	Calls []toolCall

	kind  string
	tools []json.RawMessage
}

func toolPrompts() (prompts []toolPrompt) {
	var groups []struct {
		Kind    string
		Tools   []json.RawMessage
		Prompts []toolPrompt
	}
	check(json.Unmarshal(toolPromptsJSON, &groups))
	for _, group := range groups {
		for _, p := range group.Prompts {
			p.kind, p.tools = group.Kind, group.Tools
			prompts = append(prompts, p)
		}
	}
	return prompts
}

func (p toolPrompt) request() object {
	var tools []object
	for _, tool := range p.tools {
		tools = append(tools, object{"type": "function", "function": tool})
	}
	return object{"messages": user(p.Text), "tools": tools, "parallel_tool_calls": true, "temperature": 0, "max_tokens": toolReplyLimit}
}

// verdict grades a reply. docs/internals/benchmarks.md defines each.
type verdict string

const (
	replyBroken    verdict = "broken"
	replyOffSchema verdict = "off schema"
	replyCutShort  verdict = "cut short"
	replyWrong     verdict = "wrong"
	replyRight     verdict = "right"
)

func (v verdict) invalid() bool { return v == replyBroken || v == replyOffSchema }

func (p toolPrompt) judge(reply gjson.Result) verdict {
	var calls []toolCall
	for _, call := range reply.Get("choices.0.message.tool_calls.#.function").Array() {
		calls = append(calls, toolCall{call.Get("name").Str, []byte(call.Get("arguments").Str)})
	}
	switch finish := reply.Get("choices.0.finish_reason").Str; {
	case finish == "length" && len(p.Calls)+len(calls) > 0:
		return replyCutShort
	case finish == "", strings.Contains(reply.Get("choices.0.message.content").Str, "tool_call>"), len(calls) > 0 && finish != "tool_calls":
		return replyBroken
	}
	for _, call := range calls {
		i := slices.IndexFunc(p.tools, func(tool json.RawMessage) bool { return gjson.GetBytes(tool, "name").Str == call.Name })
		if i < 0 || !json.Valid(call.Arguments) {
			return replyBroken
		}
		if !meetsSchema(gjson.GetBytes(p.tools[i], "parameters"), gjson.ParseBytes(call.Arguments)) {
			return replyOffSchema
		}
	}
	for _, want := range p.Calls {
		i := slices.IndexFunc(calls, func(call toolCall) bool {
			return call.Name == want.Name && holdsValue(gjson.ParseBytes(call.Arguments), gjson.ParseBytes(want.Arguments))
		})
		if i < 0 {
			return replyWrong
		}
		calls = slices.Delete(calls, i, i+1)
	}
	if len(calls) > 0 {
		return replyWrong
	}
	return replyRight
}

func meetsSchema(schema, value gjson.Result) bool {
	compiler := jsonschema.NewCompiler()
	check(compiler.AddResource("schema.json", schema.Value()))
	return must(compiler.Compile("schema.json")).Validate(value.Value()) == nil
}

// holdsValue allows further keys, and space around a string. {"$matches": PATTERN} stands for any string that matches.
func holdsValue(got, want gjson.Result) bool {
	switch pattern := want.Map()["$matches"]; {
	case pattern.Exists():
		return got.Type == gjson.String && regexp.MustCompile(pattern.Str).MatchString(got.Str)
	case want.IsArray():
		return got.IsArray() && slices.EqualFunc(got.Array(), want.Array(), holdsValue)
	case want.IsObject():
		for key, value := range want.Map() {
			if !holdsValue(got.Map()[key], value) {
				return false
			}
		}
		return got.IsObject()
	}
	return got.Type == want.Type && got.Num == want.Num && strings.TrimSpace(got.Str) == want.Str
}
