package parse

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// Package chat derives formats from Jinja templates, one of each kind, in its testdata.
// Here a function stands in for the template.

// writing returns a template that prints calls in format f, and reasoning between the two strings if they are not empty.
func writing(f *ToolFormat, open, closing string) Template {
	return Template{Prompt: func(bool) string { return "<bot>" }, Reply: func(m sdk.Message) string {
		text := "<bot>"
		if m.Reasoning != "" && open != "" {
			text += open + m.Reasoning + closing
		}
		if len(m.Calls) == 0 {
			return text + m.Content[0].Text + "<end>"
		} else if f.single {
			m.Calls = m.Calls[:1]
		}
		return text + f.Write(m.Calls, strings.Clone) + "<end>"
	}}
}

func TestNamedFormatsAreDerivedFromWhatTheyWrite(t *testing.T) {
	for _, f := range toolFormats {
		if f != harmonyTools {
			require.Equal(t, f.name, Derive(writing(f, "", "")).Tools.Name())
		}
	}
	for _, f := range reasoningFormats {
		// Harmony and Granite are recognized by a template's source.
		if f != harmonyReasoning && f.hint == "" {
			require.Equal(t, f.name, Derive(writing(Hermes, f.Open+f.Pad, f.beforeClose+f.Close+f.afterClose)).Reasoning.Name())
		}
	}
}

func TestFormatsAreRecognizedInWhatATemplateSays(t *testing.T) {
	silent := Template{Prompt: func(bool) string { return "<bot>" }, Reply: func(sdk.Message) string { return "<bot><end>" }}
	for _, test := range []struct{ source, offer, want string }{
		{"", "", "none none"},
		{"<|channel|>analysis<|message|>", "", "harmony harmony"},
		{"</think>", `Write <tool_call>{"name": …, "arguments": …}</tool_call>`, "hermes think"},
		{"<response></response>", "Write <|tool_call|> followed by a JSON list", "derived granite"},
	} {
		silent.Source, silent.ToolsPrompt = test.source, test.offer
		f := Derive(silent)
		require.Equal(t, test.want, f.Tools.Name()+" "+f.Reasoning.Name())
	}
}

// These are the kinds of format that only a template can bring, as none has a name.
func TestUnnamedFormatsAreDerivedAndReadBack(t *testing.T) {
	const arguments = `{"text": "é \"a\"\n12", "size": 3, "list": [{"a": true}], "note": null}`
	head, end := lex(`<run tool="`+namePlaceholder+`">`), lex("</run>")
	for name, f := range map[string]*ToolFormat{
		"keys of its own": {head: lex("<run>"), object: &object{name: "tool", arguments: "input"}, end: end},
		"name as the key": {open: markers{"<run>", "["}, head: lex(`{"` + namePlaceholder + `": `), end: lex("}"), between: lex(", "), close: markers{"]", "</run>"}},
		"quote token":     {head: lex("<run>" + namePlaceholder), quote: "<q>", end: end},
		"python":          hintedFormats[1].format,
		"typed tags": {head: head, end: end, tags: &tags{
			key: `<set key="`, middle: lex(`" type="` + typePlaceholder + `">`), end: "</set>",
			labels: map[types]string{
				stringType: "string", numberType: "number", booleanType: "boolean", nullType: "null", arrayType: "array", objectType: "object",
			},
		}},
		"nested tags": {
			open: lex("]<]x[>[<runs>\n"), between: lex("\n"), close: lex("\n]<]x[>[</runs>"),
			head: lex(`]<]x[>[<run tool="` + namePlaceholder + `">`), end: lex("]<]x[>[</run>"),
			tags: &tags{key: "]<]x[>[<", middle: lex(">"), end: "]<]x[>[</" + keyPlaceholder + ">", item: "item"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			formats := Derive(writing(f, "<plan>", "</plan>"))
			require.Equal(t, "derived derived", formats.Tools.Name()+" "+formats.Reasoning.Name())

			p := plan(t, Reply{Formats: formats, Offered: testTools})
			text := "<plan>Hm.</plan>" + f.Write([]sdk.Call{{Name: "find", Arguments: arguments}, {Name: "now", Arguments: "{}"}}, strings.Clone)
			got := read(p, bytewise(text)...)
			require.Equal(t, got, read(p, text))
			found, _ := strings.CutPrefix(strings.TrimSuffix(got, "|⟦now⟧{}|"), "«Hm.»⟦find⟧")
			require.JSONEq(t, arguments, found, got)

			c := plan(t, Reply{Formats: formats, Offered: testTools}.but(callConstraints).but(required)).Constraint
			require.Contains(t, c.Source, "find")
			for _, rule := range c.Rules {
				require.True(t, json.Valid(rule.Schema), "%s", rule.Schema)
			}
		})
	}
}
