package parse

import "slices"

const (
	// none is the name of no format, which a nil pointer stands for.
	none = "none"
	// derived is the name of a format that only its template tells of.
	derived = "derived"
)

// These formats are written out for an operator to choose, and for templates that do not print what their models write.
var (
	// Hermes is also the format that is taught to a model whose template has none.
	Hermes = &ToolFormat{
		name: "hermes", head: lex("<tool_call>\n"), object: nameAndArguments, end: lex("\n</tool_call>"), between: lex("\n"),
	}
	llama3 = &ToolFormat{
		name: "llama3", lead: lex("<|python_tag|>"), object: &object{name: "name", arguments: "parameters"}, between: marks{";", " "}, single: true,
	}
	nameAndArguments = &object{name: "name", arguments: "arguments"}

	toolFormats = []*ToolFormat{
		Hermes, llama3, harmonyTools,
		{
			name: "qwen3-coder", between: lex("\n"),
			head: lex("<tool_call>\n<function=" + nameSlot + ">\n"), end: lex("\n</function>\n</tool_call>"),
			tags: &tags{key: "<parameter=", middle: lex(">"), pad: "\n", end: "</parameter>", gap: "\n"},
		},
		{
			name: "glm", between: lex("\n"), head: lex("<tool_call>" + nameSlot + "\n"), end: lex("\n</tool_call>"),
			tags: &tags{key: "<arg_key>", middle: lex("</arg_key>\n<arg_value>"), end: "</arg_value>", gap: "\n"},
		},
		{name: "mistral", head: lex("[TOOL_CALLS]" + nameSlot + "[CALL_ID]" + idSlot + "[ARGS]")},
		{
			name: "mistral-nemo", open: marks{"[TOOL_CALLS]", "["}, between: lex(", "), close: lex("]"),
			object: &object{name: "name", arguments: "arguments", others: []string{"id"}},
		},
		{
			name: "deepseek-r1", open: lex("<｜tool▁calls▁begin｜>"), between: lex("\n"), close: lex("<｜tool▁calls▁end｜>"),
			head: lex("<｜tool▁call▁begin｜>function<｜tool▁sep｜>" + nameSlot + "\n```json\n"), end: lex("\n```<｜tool▁call▁end｜>"),
		},
		{
			name: "deepseek-v3.1", open: lex("<｜tool▁calls▁begin｜>"), close: lex("<｜tool▁calls▁end｜>"),
			head: lex("<｜tool▁call▁begin｜>" + nameSlot + "<｜tool▁sep｜>"), end: lex("<｜tool▁call▁end｜>"),
		},
		{
			name: "deepseek-v4", open: lex("<｜DSML｜tool_calls>\n"), between: lex("\n"), close: lex("\n</｜DSML｜tool_calls>"),
			head: lex(`<｜DSML｜invoke name="` + nameSlot + "\">\n"), end: lex("\n</｜DSML｜invoke>"),
			tags: &tags{
				key: `<｜DSML｜parameter name="`, middle: lex(`" string="` + typeSlot + `">`), end: "</｜DSML｜parameter>", gap: "\n",
				labels: map[types]string{stringType: "true", anyType &^ stringType: "false"},
			},
		},
		{
			name: "kimi", open: lex("<|tool_calls_section_begin|>"), close: lex("<|tool_calls_section_end|>"),
			head: lex("<|tool_call_begin|>" + numberedSlot + "<|tool_call_argument_begin|>"), end: lex("<|tool_call_end|>"),
		},
	}

	// hintedFormats are found by a clue in the text that offers the tools, which shows no call.
	hintedFormats = []struct {
		clue   string
		format *ToolFormat
	}{
		{"<|tool_call|> followed by a JSON list", &ToolFormat{ // Granite 3
			open: marks{"<|tool_call|>", "["}, object: nameAndArguments, between: lex(", "), close: lex("]"),
		}},
		{"List of tools: ", &ToolFormat{ // LFM2
			open: marks{"<|tool_call_start|>", "["}, between: lex(", "), close: marks{"]", "<|tool_call_end|>"},
			head: lex(nameSlot + "("), end: lex(")"), tags: &tags{middle: lex("="), gap: ", ", literal: true},
		}},
	}

	// reasoningFormats is in the order of trial.
	reasoningFormats = []*ReasoningFormat{
		harmonyReasoning,
		{name: "gemma4", Open: "<|channel>thought", Pad: "\n", beforeClose: "\n", Close: "<channel|>"},
		{name: "mistral", Open: "[THINK]", Close: "[/THINK]"},
		{name: "granite", Open: "<think>", Close: "</think>", clue: "<response></response>", wrappers: []string{"<response>", "</response>"}},
		{name: "think", Open: "<think>", Pad: "\n", beforeClose: "\n", Close: "</think>", afterClose: "\n\n"},
		{name: "apertus", Open: "<|inner_prefix|>", Close: "<|inner_suffix|>"},
	}
)

// The names that an operator may choose.
var (
	ToolFormats      = names(toolFormats)
	ReasoningFormats = names(reasoningFormats)
)

// With returns the formats with those that are named in their place. An empty name changes nothing.
func (f Formats) With(tools, reasoning string) Formats {
	// What the template showed is more exact than the entry of the same name.
	if tools != "" && tools != f.Tools.Name() {
		f.Tools = byName(toolFormats, tools)
	}
	if reasoning != "" && reasoning != f.Reasoning.Name() {
		f.Reasoning = byName(reasoningFormats, reasoning)
	}
	// Harmony's channels carry both.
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
