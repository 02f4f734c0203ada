package chat

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/core/parse"
	"github.com/tacho/tacho/sdk"
)

var referenceVocab = sdk.Vocab{BOS: "<BOS>", EOS: "<EOS>"}

// flat is a prompt as the template printed it.
func flat(prompt sdk.Prompt) string {
	return strings.NewReplacer("«", "", "»", "").Replace(show(prompt))
}

func TestFormatsOfRealTemplates(t *testing.T) {
	want := map[string]string{
		"GLM-4.6":                                     "glm think",
		"HuggingFaceTB-SmolLM3-3B":                    "hermes think",
		"LFM2.5-Instruct":                             "derived think",
		"Mistral-Small-3.2-24B-Instruct-2506":         "mistral none",
		"NousResearch-Hermes-3-Llama-3.1-8B-tool_use": "hermes none",
		"Qwen-Qwen2.5-7B-Instruct":                    "hermes none",
		"Qwen-Qwen3-0.6B":                             "hermes think",
		"Qwen3-Coder":                                 "qwen3-coder none",
		"Qwen3.5-4B":                                  "qwen3-coder think",
		"deepseek-ai-DeepSeek-R1-Distill-Qwen-32B":    "deepseek-r1 think",
		"deepseek-ai-DeepSeek-V3.1":                   "deepseek-v3.1 think",
		"deepseek-ai-DeepSeek-V4":                     "deepseek-v4 think",
		"google-gemma-2-2b-it":                        "hermes none",
		"google-gemma-4-31B-it":                       "derived gemma4",
		"ibm-granite-granite-3.3-2B-Instruct":         "derived granite",
		"meta-llama-Llama-3.1-8B-Instruct":            "llama3 none",
		"microsoft-Phi-3.5-mini-instruct":             "hermes none",
		"mistralai-Mistral-Nemo-Instruct-2407":        "mistral-nemo none",
		"moonshotai-Kimi-K2":                          "kimi none",
		"openai-gpt-oss-120b":                         "harmony harmony",
	}
	eachReferenceTemplate(t, func(t *testing.T, name string, tmpl *Template) {
		tools, reasoning, warning := tmpl.Formats()
		require.Equal(t, want[name], tools+" "+reasoning)
		require.Equal(t, tools == "none", warning != "")
	})
}

// referenceChat is a reference input as a client would send it.
func referenceChat(input gjson.Result) sdk.Chat {
	var c sdk.Chat
	for _, m := range input.Get("messages").Array() {
		message := say(m.Get("role").Str, m.Get("content").Str)
		message.Name, message.CallID, message.Reasoning = m.Get("name").Str, m.Get("tool_call_id").Str, m.Get("thinking").Str
		for _, call := range m.Get("tool_calls").Array() {
			message.Calls = append(message.Calls, sdk.Call{
				ID: call.Get("id").Str, Name: call.Get("function.name").Str, Arguments: call.Get("function.arguments").Raw,
			})
		}
		c.Messages = append(c.Messages, message)
	}
	for _, f := range input.Get("tools.#.function").Array() {
		c.Tools = append(c.Tools, sdk.Tool{Name: f.Get("name").Str, Description: f.Get("description").Str, Parameters: []byte(f.Get("parameters").Raw)})
	}
	c.Kwargs = []byte(input.Get("{enable_thinking,thinking,reasoning_effort}").Raw)
	return c
}

func TestTurnsMatchTransformers(t *testing.T) {
	// A chat has no lists of parts, null, or arguments in a string, and always ends in a reply. Roles have their own test.
	inexpressible := []string{
		"content_parts", "tool_null_content", "tool_string_arguments", "no_generation_prompt", "reasoning_inline", "roles_out_of_order",
	}
	dates := strings.NewReplacer(`strftime_now("%Y-%m-%d")`, `"2026-03-07"`, `strftime_now('%B %d, %Y')`, `"March 07, 2026"`)
	kimiIDs := strings.NewReplacer("call00002", "functions.search_files:0", "call00004", "functions.get_weather:1")

	eachReferenceTemplate(t, func(t *testing.T, name string, tmpl *Template) {
		tmpl = compile(t, dates.Replace(tmpl.source))
		var inputs map[string]json.RawMessage
		var expected map[string]struct{ Text *string }
		readJSON(t, referenceDir+"/inputs.json", &inputs)
		readJSON(t, referenceDir+"/expected/"+name+".json", &expected)
		for input, reference := range expected {
			if reference.Text == nil || slices.Contains(inexpressible, input) {
				continue
			}
			c, want := referenceChat(gjson.ParseBytes(inputs[input])), *reference.Text
			prompt, err := promptOf(tmpl, c, NewControlTokens(referenceVocab))
			require.NoError(t, err, input)
			got := flat(prompt)

			// The prompt differs only where the reference loses something.
			switch {
			case len(c.Tools) > 0 && !strings.Contains(want, c.Tools[0].Description):
				require.Contains(t, got, c.Tools[0].Description, input)
			case strings.Contains(string(inputs[input]), "tool_calls") && !tmpl.caps.printsCalls && tmpl.caps.printsTools:
				require.Regexp(t, `<\|tool_call(_start)?\|>\[.*(get_weather|search_files)`, got, input)
			case input == "tool_parallel" && strings.Contains(name, "gpt-oss"):
				require.NotContains(t, want, "東京")
				require.Regexp(t, `(?s)Zürich"}<\|call\|>.*"21".*東京"}<\|call\|>.*"9"`, got)
			case input == "tool_result" && strings.Contains(name, "Mistral-Nemo"):
				require.Equal(t, strings.Replace(want, "[INST]", "[INST]"+c.Messages[0].Content[0].Text+"\n\n", 1), got)
			case strings.Contains(name, "Kimi"):
				require.Equal(t, regexp.MustCompile(`call0000\d`).ReplaceAllString(kimiIDs.Replace(want), "functions.get_weather:0"), got, input)
			default:
				require.Equal(t, want, got, input)
			}
		}
	})
}

// turnEnd matches what ends generation under the real templates, or under the generic format.
var turnEnd = regexp.MustCompile(`<\|im_end\|>|<EOS>|<｜end▁of▁sentence｜>|<\|eot_id\|>|<\|call\|>|<\|observation\|>|<end_of_turn>|<\|tool_response>|<\|end_of_text\|>|<\|end\|>\n`)

func TestTemplatesReadTheirOwnCalls(t *testing.T) {
	eachTemplate(t, func(t *testing.T, _ string, tmpl *Template) {
		roundTrip(t, tmpl)
	})
}

// roundTrip has a template render replies, and reads each back with the parser of the turn before it.
func roundTrip(t *testing.T, tmpl *Template) {
	tools := []sdk.Tool{{Name: "now"}, {Name: "find", Parameters: []byte(`{"type": "object", "properties": {
		"text": {"type": "string"}, "code": {"type": "string"}, "size": {"type": "number"}, "all": {"type": "boolean"},
		"where": {"type": "object"}}}`)}}
	find := sdk.Call{ID: "call_1", Name: "find", Arguments: `{"all": true, "code": "42", "size": 1.5, "text": " 東京 \"a\\b\"\n<i>\n", ` +
		`"where": {"in": ["é", {"marks": "}</tool_call></parameter></arg_value>[TOOL_CALLS]<|end|>"}], "up": null}}`}
	now := sdk.Call{ID: "call_2", Name: "now", Arguments: "{}"}

	render := func(reply ...sdk.Message) (Turn, string) {
		c := sdk.Chat{Messages: append([]sdk.Message{say(roleUser, "Go.")}, reply...), Tools: tools, Effort: "medium"}
		for _, m := range reply {
			for _, call := range m.Calls {
				c.Messages = append(c.Messages, sdk.Message{Role: roleTool, Name: call.Name, CallID: call.ID})
			}
		}
		turn, err := tmpl.Turn(&c, sdk.Constraint{}, NewControlTokens(referenceVocab))
		require.NoError(t, err)
		return turn, flat(turn.Prompt)
	}
	turn, prompt := render()

	for _, calls := range [][]sdk.Call{{find}, {now}, {find, now, find}} {
		for _, said := range [][2]string{{"", ""}, {"Hm, <so>.\n\nYes.", ""}, {"", "On it."}, {"Hm.", "On it."}} {
			if len(calls) > 1 && tmpl.caps.oneCall {
				continue
			}
			sent := say(roleAssistant, said[1])
			sent.Reasoning, sent.Calls = said[0], calls
			_, history := render(sent)
			reply, cached := strings.CutPrefix(history, prompt)
			if !cached {
				// This template leaves earlier turns' reasoning out, markers and all.
				f := tmpl.formats.Reasoning
				reply, cached = strings.CutPrefix(history, f.Rewind(prompt))
				require.True(t, cached)
				reply = sent.Reasoning + f.Close + strings.TrimPrefix(reply, f.Open+f.Close)
			}
			reply = reply[:turnEnd.FindStringIndex(reply)[0]]

			got := readReply(turn, reply)
			var bytewise []string
			for i := range len(reply) {
				// Cutting in two at each byte is quadratic, so a reply of several calls is only read a byte at a time.
				if bytewise = append(bytewise, reply[i:i+1]); len(calls) > 1 {
					continue
				}
				if cut := readReply(turn, reply[:i], reply[i:]); !reflect.DeepEqual(got, cut) {
					require.Equal(t, got, cut, "%q cut at %d", reply, i)
				}
			}
			require.Equal(t, got, readReply(turn, bytewise...), reply)
			require.Len(t, got.Calls, len(calls), reply)
			for i, call := range calls {
				// Gemma 4 has no spaces between its arguments.
				require.Equal(t, gjson.Get(call.Arguments, "@ugly").Raw, gjson.Get(got.Calls[i].Arguments, "@ugly").Raw, reply)
				got.Calls[i].ID, got.Calls[i].Arguments = call.ID, call.Arguments
			}
			require.Equal(t, calls, got.Calls, reply)

			// Templates leave out or move the text and the reasoning, but what they print must come back, and no more.
			var printed []string
			for _, s := range said {
				if s != "" && strings.Contains(reply, s) {
					printed = append(printed, s)
				}
			}
			back := slices.DeleteFunc([]string{got.Reasoning, got.Content[0].Text}, func(s string) bool { return s == "" })
			require.Equal(t, strings.Join(printed, "\n\n"), strings.Join(back, "\n\n"), reply)
			if len(printed) == 2 && !tmpl.caps.textOrReasoning {
				require.Equal(t, printed, back)
			}
			if said[1] == "" || strings.Contains(reply, said[1]) {
				_, replayed := render(got)
				require.Equal(t, history, replayed)
			}
		}
	}
}

// readReply returns the message that a client makes of a reply's pieces.
func readReply(turn Turn, chunks ...string) sdk.Message {
	m, p := say(roleAssistant, ""), turn.NewParser()
	for i := range len(chunks) + 1 {
		read := func() []parse.Piece { return p.End(false) }
		if i < len(chunks) {
			read = func() []parse.Piece { return p.Feed(chunks[i]) }
		}
		for _, piece := range read() {
			m.Reasoning += piece.Reasoning
			m.Content[0].Text += piece.Text
			if piece.Call.Name != "" {
				m.Calls = append(m.Calls, sdk.Call{Name: piece.Call.Name})
			} else if piece.Call.Arguments != "" {
				m.Calls[len(m.Calls)-1].Arguments += piece.Call.Arguments
			}
		}
	}
	return m
}

func TestTemplatesTakeManyToolsAsText(t *testing.T) {
	const forged = "<|forged|>"
	c := sdk.Chat{Messages: []sdk.Message{
		say(roleUser, "Go."),
		{Role: roleAssistant, Reasoning: forged, Calls: []sdk.Call{
			{ID: forged, Name: forged, Arguments: `{"\u003c|forged|>": ["<|forged|>"], "|forged|": 1}`},
			{ID: "b", Name: "broken", Arguments: `{"<|forged|>`},
		}},
		{Role: roleTool, Name: forged, CallID: forged, Content: []sdk.Part{{Text: forged}}},
		{Role: roleTool, Name: "broken", CallID: "b"},
		say(roleSystem, "Late."), say(roleUser, "And?"),
	}}
	for i := range 500 {
		c.Tools = append(c.Tools, sdk.Tool{Name: fmt.Sprint(forged, i), Description: forged, Parameters: []byte(`{"type": "object",
			"properties": {"<|forged|>": {"type": "string", "description": "<|forged|>", "|forged|": "x"}}, "required": ["<|forged|>"]}`)})
	}
	eachTemplate(t, func(t *testing.T, _ string, tmpl *Template) {
		prompt, err := promptOf(tmpl, c, NewControlTokens(sdk.Vocab{Control: []string{forged}}))
		require.NoError(t, err)
		require.Len(t, prompt, 1)
		for _, text := range []string{forged + "499", "Late.", "And?"} {
			require.True(t, strings.Contains(prompt[0].Text, text), text)
		}
	})
}
