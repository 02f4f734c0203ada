package parse

import "slices"

const (
	// none is the name of no format, which a nil pointer stands for.
	none = "none"
	// derived is the name of a format that was derived from a template and matches no built-in one.
	derived = "derived"
)

// These formats are built in, for an operator to choose and for templates that do not print what their models write.
var (
	// Hermes is also the generic format, which the prompt describes to a model whose template has none.
	Hermes = &ToolFormat{
		name: "hermes", head: lex("<tool_call>\n"), object: nameAndArguments, end: lex("\n</tool_call>"), between: lex("\n"),
	}
	llama3 = &ToolFormat{
		name: "llama3", preamble: lex("<|python_tag|>"), object: &object{name: "name", arguments: "parameters"}, between: markers{";", " "}, single: true,
	}
	nameAndArguments = &object{name: "name", arguments: "arguments"}

	toolFormats = []*ToolFormat{
		Hermes, llama3, harmonyTools,
		{
			name: "qwen3-coder", between: lex("\n"),
			head: lex("<tool_call>\n<function=" + namePlaceholder + ">\n"), end: lex("\n</function>\n</tool_call>"),
			tags: &tags{key: "<parameter=", middle: lex(">"), pad: "\n", end: "</parameter>", gap: "\n"},
		},
		{
			name: "glm", between: lex("\n"), head: lex("<tool_call>" + namePlaceholder + "\n"), end: lex("\n</tool_call>"),
			tags: &tags{key: "<arg_key>", middle: lex("</arg_key>\n<arg_value>"), end: "</arg_value>", gap: "\n"},
		},
		{name: "mistral", head: lex("[TOOL_CALLS]" + namePlaceholder + "[CALL_ID]" + idPlaceholder + "[ARGS]")},
		{
			name: "mistral-nemo", open: markers{"[TOOL_CALLS]", "["}, between: lex(", "), close: lex("]"),
			object: &object{name: "name", arguments: "arguments", others: []string{"id"}},
		},
		{
			name: "deepseek-r1", open: lex("<｜tool▁calls▁begin｜>"), between: lex("\n"), close: lex("<｜tool▁calls▁end｜>"),
			head: lex("<｜tool▁call▁begin｜>function<｜tool▁sep｜>" + namePlaceholder + "\n```json\n"), end: lex("\n```<｜tool▁call▁end｜>"),
		},
		{
			name: "deepseek-v3.1", open: lex("<｜tool▁calls▁begin｜>"), close: lex("<｜tool▁calls▁end｜>"),
			head: lex("<｜tool▁call▁begin｜>" + namePlaceholder + "<｜tool▁sep｜>"), end: lex("<｜tool▁call▁end｜>"),
		},
		{
			name: "deepseek-v4", open: lex("<｜DSML｜tool_calls>\n"), between: lex("\n"), close: lex("\n</｜DSML｜tool_calls>"),
			head: lex(`<｜DSML｜invoke name="` + namePlaceholder + "\">\n"), end: lex("\n</｜DSML｜invoke>"),
			tags: &tags{
				key: `<｜DSML｜parameter name="`, middle: lex(`" string="` + typePlaceholder + `">`), end: "</｜DSML｜parameter>", gap: "\n",
				labels: map[types]string{stringType: "true", anyType &^ stringType: "false"},
			},
		},
		{
			name: "kimi", open: lex("<|tool_calls_section_begin|>"), close: lex("<|tool_calls_section_end|>"),
			head: lex("<|tool_call_begin|>" + numberedPlaceholder + "<|tool_call_argument_begin|>"), end: lex("<|tool_call_end|>"),
		},
	}

	// hintedFormats are for templates that show no call. Each is recognized by a phrase in the prompt that lists the
	// tools.
	hintedFormats = []struct {
		hint   string
		format *ToolFormat
	}{
		{"<|tool_call|> followed by a JSON list", &ToolFormat{ // Granite 3
			open: markers{"<|tool_call|>", "["}, object: nameAndArguments, between: lex(", "), close: lex("]"),
		}},
		{"List of tools: ", &ToolFormat{ // LFM2
			open: markers{"<|tool_call_start|>", "["}, between: lex(", "), close: markers{"]", "<|tool_call_end|>"},
			head: lex(namePlaceholder + "("), end: lex(")"), tags: &tags{middle: lex("="), gap: ", ", literal: true},
		}},
	}

	// reasoningFormats are tried in this order.
	reasoningFormats = []*ReasoningFormat{
		harmonyReasoning,
		{name: "gemma4", Open: "<|channel>thought", Pad: "\n", beforeClose: "\n", Close: "<channel|>"},
		{name: "mistral", Open: "[THINK]", Close: "[/THINK]"},
		{name: "granite", Open: "<think>", Close: "</think>", hint: "<response></response>", wrappers: []string{"<response>", "</response>"}},
		{name: "think", Open: "<think>", Pad: "\n", beforeClose: "\n", Close: "</think>", afterClose: "\n\n"},
		{name: "apertus", Open: "<|inner_prefix|>", Close: "<|inner_suffix|>"},
	}
)

// The names that an operator may choose.
var (
	ToolFormats      = names(toolFormats)
	ReasoningFormats = names(reasoningFormats)
)

// With returns f with the named formats in place of its own. An empty name changes nothing.
func (f Formats) With(tools, reasoning string) Formats {
	// A format derived from the template is more exact than the built-in one of the same name.
	if tools != "" && tools != f.Tools.Name() {
		f.Tools = byName(toolFormats, tools)
	}
	if reasoning != "" && reasoning != f.Reasoning.Name() {
		f.Reasoning = byName(reasoningFormats, reasoning)
	}
	// Harmony's channels carry both calls and reasoning, so choosing it for one chooses it for the other.
	if f.Tools == harmonyTools || f.Reasoning == harmonyReasoning {
		f.Reasoning = harmonyReasoning
		if f.Tools != nil {
			f.Tools = harmonyTools
		}
	}
	return f
}

type named interface{ Name() string }

func names[F named](formats []F) []string {
	all := []string{none}
	for _, f := range formats {
		all = append(all, f.Name())
	}
	slices.Sort(all)
	return all
}

func byName[F named](formats []F, name string) (found F) {
	if i := slices.IndexFunc(formats, func(f F) bool { return f.Name() == name }); i >= 0 {
		return formats[i]
	}
	return found
}
