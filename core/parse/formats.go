package parse

import "slices"

// none is the name of no format, which a nil pointer stands for.
const none = "none"

// ToolFormat is how one family of models writes calls. The parser, the grammar and [ToolFormat.Write] all follow it.
type ToolFormat struct {
	name string
	// open and close surround a reply's calls or, with wrapsEach, every one. between parts two calls.
	open, between, close marks
	wrapsEach            bool
	// single says that a reply holds one call.
	single bool

	// A call is a JSON object with a name, and its arguments under objectKey.
	objectKey string
	// unmarked says that open may be missing, so that only a tool's name tells a call from other JSON.
	unmarked bool

	// Without objectKey a call is begin, its name, middle, its arguments and end.
	begin, middle, end marks
	// numbered says that the name is written as functions.NAME:0.
	numbered bool
	// tags is nil where the arguments are a JSON object.
	tags *tags

	// idMark may introduce an id of the model's own, after the name or, in an object, after the arguments.
	idMark string
}

// tags is how arguments are written one by one: key, the name, afterKey, pad, the value, pad, end and gap.
type tags struct {
	key      string
	afterKey marks
	// isString and isJSON, if there are any, follow afterKey. Otherwise only the schema tells a value's type.
	isString, isJSON string
	pad, end, gap    string
}

var (
	// Hermes is also the format that is taught to a model whose template has none.
	Hermes = &ToolFormat{
		name: "hermes", objectKey: "arguments",
		open: marks{"<tool_call>", "\n"}, between: marks{"\n"}, close: marks{"\n", "</tool_call>"}, wrapsEach: true,
	}

	// toolFormats is in the order of trial.
	toolFormats = []*ToolFormat{
		Hermes,
		{
			name: "qwen3-coder",
			open: marks{"<tool_call>", "\n"}, between: marks{"\n"}, close: marks{"\n", "</tool_call>"}, wrapsEach: true,
			begin: marks{"<function="}, middle: marks{">", "\n"}, end: marks{"</function>"},
			tags: &tags{key: "<parameter=", afterKey: marks{">"}, pad: "\n", end: "</parameter>", gap: "\n"},
		},
		{
			name: "glm", between: marks{"\n"},
			begin: marks{"<tool_call>"}, middle: marks{"\n"}, end: marks{"</tool_call>"},
			tags: &tags{key: "<arg_key>", afterKey: marks{"</arg_key>", "\n", "<arg_value>"}, end: "</arg_value>", gap: "\n"},
		},
		{name: "mistral", begin: marks{"[TOOL_CALLS]"}, idMark: "[CALL_ID]", middle: marks{"[ARGS]"}},
		{
			name: "mistral-nemo", objectKey: "arguments", idMark: `, "id": "`,
			open: marks{"[TOOL_CALLS]", "["}, between: marks{",", " "}, close: marks{"]"},
		},
		{
			name: "deepseek-r1",
			open: marks{"<｜tool▁calls▁begin｜>"}, between: marks{"\n"}, close: marks{"<｜tool▁calls▁end｜>"},
			begin:  marks{"<｜tool▁call▁begin｜>", "function", "<｜tool▁sep｜>"},
			middle: marks{"\n", "```json", "\n"}, end: marks{"\n", "```", "<｜tool▁call▁end｜>"},
		},
		{
			name: "deepseek-v3.1",
			open: marks{"<｜tool▁calls▁begin｜>"}, close: marks{"<｜tool▁calls▁end｜>"},
			begin: marks{"<｜tool▁call▁begin｜>"}, middle: marks{"<｜tool▁sep｜>"}, end: marks{"<｜tool▁call▁end｜>"},
		},
		{
			name: "deepseek-v4",
			open: marks{"<｜DSML｜tool_calls>", "\n"}, between: marks{"\n"}, close: marks{"\n", "</｜DSML｜tool_calls>"},
			begin: marks{`<｜DSML｜invoke name="`}, middle: marks{`">`, "\n"}, end: marks{"</｜DSML｜invoke>"},
			tags: &tags{
				key: `<｜DSML｜parameter name="`, afterKey: marks{`"`, " ", `string="`}, isString: `true">`, isJSON: `false">`,
				end: "</｜DSML｜parameter>", gap: "\n",
			},
		},
		{
			name: "kimi", numbered: true,
			open: marks{"<|tool_calls_section_begin|>"}, close: marks{"<|tool_calls_section_end|>"},
			begin: marks{"<|tool_call_begin|>"}, middle: marks{"<|tool_call_argument_begin|>"}, end: marks{"<|tool_call_end|>"},
		},
		harmonyTools,
		{name: "llama3", objectKey: "parameters", open: marks{"<|python_tag|>"}, unmarked: true, between: marks{";", " "}, single: true},
	}
)

// ReasoningFormat is how one family of models marks its thinking.
type ReasoningFormat struct {
	name string
	// Open and Close are the marks, and Pad is the white space that usually follows Open.
	Open, Pad, Close string
	// wrappers are marks around the answer.
	wrappers []string
	// efforts translates levels that the model was not trained on.
	efforts map[string]string
}

// reasoningFormats is in the order of trial.
var reasoningFormats = []*ReasoningFormat{
	harmonyReasoning,
	{name: "gemma4", Open: "<|channel>thought", Pad: "\n", Close: "<channel|>"},
	{name: "mistral", Open: "[THINK]", Close: "[/THINK]"},
	{name: "granite", Open: "<think>", Close: "</think>", wrappers: []string{"<response>", "</response>"}},
	{name: "think", Open: "<think>", Pad: "\n", Close: "</think>"},
}

// The names that an operator may choose.
var (
	ToolFormats      = names(toolFormats)
	ReasoningFormats = names(reasoningFormats)
)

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

// Name is one of [ToolFormats].
func (f *ToolFormat) Name() string {
	if f == nil {
		return none
	}
	return f.name
}

// Name is one of [ReasoningFormats].
func (f *ReasoningFormat) Name() string {
	if f == nil {
		return none
	}
	return f.name
}

// Numbered reports that the model expects a call's id to be functions.NAME:0.
func (f *ToolFormat) Numbered() bool { return f != nil && f.numbered }

// Effort returns the model's own word for a level of effort.
func (f *ReasoningFormat) Effort(level string) string {
	if f != nil && f.efforts[level] != "" {
		return f.efforts[level]
	}
	return level
}

func (f *ToolFormat) marks() []string {
	all := slices.Concat(f.open, f.close, f.begin, f.middle, f.end, marks{f.idMark})
	if t := f.tags; t != nil {
		all = slices.Concat(all, t.afterKey, marks{t.key, t.end})
	}
	return all
}
