package parse

import (
	"cmp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

var testTools = []sdk.Tool{{Name: "now"}, {Name: "find", Parameters: []byte(`{"type": "object", "properties": {
	"text": {"type": "string"}, "size": {"type": "integer"}, "all": {"$ref": "#/$defs/flag"}, "list": {"type": "array"},
	"note": {"type": ["string", "null"]}, "tag": {"anyOf": [{"type": "string"}, {"type": "integer"}]}, "loop": {"$ref": "#/$defs/loop"}},
	"$defs": {"flag": {"type": "boolean"}, "loop": {"anyOf": [{"$ref": "#/$defs/loop"}, {"$ref": "#/$defs/loop"}]}}}`)}}

// offer returns a reply in the named formats, with the test's tools.
func offer(tools, reasoning string) Reply {
	return Reply{Formats: Formats{}.With(tools, reasoning), Offered: testTools}
}

func (r Reply) but(change func(*Reply)) Reply {
	change(&r)
	return r
}

func begun(r *Reply)     { r.Start = InReasoning }
func noTools(r *Reply)   { r.Offered = nil }
func required(r *Reply)  { r.Choice.Mode = sdk.ToolsRequired }
func single(r *Reply)    { r.Choice.Single = true }
func withRegex(r *Reply) { r.Format = sdk.Constraint{Kind: sdk.Regex, Source: ".*"} }
func withJSON(r *Reply)  { r.Format = sdk.Constraint{Kind: sdk.JSONSchema, Source: "{}", Strict: true} }

func plan(t testing.TB, r Reply) *Plan {
	t.Helper()
	p, err := r.Plan()
	require.NoError(t, err)
	return p
}

var joiner = strings.NewReplacer("»«", "", "›‹", "", "‹", "", "›", "|")

// show writes pieces with reasoning in «», a call's name in ⟦⟧, and a bar after its arguments.
func show(pieces []Piece) string {
	var out strings.Builder
	for _, p := range pieces {
		switch {
		case p.Reasoning != "":
			out.WriteString("«" + p.Reasoning + "»")
		case p.Call.Name != "":
			out.WriteString("⟦" + p.Call.Name + "⟧")
		case p.Call.Arguments != "":
			out.WriteString("‹" + p.Call.Arguments + "›")
		default:
			out.WriteString(p.Text)
		}
	}
	return joiner.Replace(out.String())
}

func read(p *Plan, chunks ...string) string {
	parser := p.NewParser()
	var pieces []Piece
	for _, chunk := range chunks {
		pieces = append(pieces, parser.Feed(chunk)...)
	}
	return show(append(pieces, parser.End(false)...))
}

func bytewise(s string) []string {
	chunks := make([]string, len(s))
	for i := range chunks {
		chunks[i] = s[i : i+1]
	}
	return chunks
}

func qwen(parameters ...string) string {
	text := "<tool_call>\n<function=find>\n"
	for i := 0; i < len(parameters); i += 2 {
		text += "<parameter=" + parameters[i] + ">\n" + parameters[i+1] + "\n</parameter>\n"
	}
	return text + "</function>\n</tool_call>"
}

var (
	thinker, hermes, coder = offer("", "think"), offer("hermes", "think"), offer("qwen3-coder", "")
	llama, harmony         = offer("llama3", ""), offer("harmony", "")
)

const nowCall = "<tool_call>\n{\"name\": \"now\", \"arguments\": {}}\n</tool_call>"

// An empty want means that the whole reply is text. This stands for a reply that gives no pieces.
const nothing = "(nothing)"

var replies = []struct {
	name       string
	reply      Reply
	text, want string
}{
	{"plain", thinker, " \nHello <b> \n", ""},
	{"opened by the model", thinker, "\n<think>\na <b>\n\nc\n</think>\n\nHi \n", "«a <b>\n\nc»Hi \n"},
	{"opened by the prompt", thinker.but(begun), "a\n</think>\nHi", "«a»Hi"},
	{"opened by both", thinker.but(begun), "<think>a</think>Hi", "«a»Hi"},
	{"closed by the prompt", thinker.but(func(r *Reply) { r.Start = InAnswer }), "<think>a</think>", ""},
	{"continued", thinker.but(begun).but(func(r *Reply) { r.Continued = true }), " so</think> Hi", "« so»Hi"},
	{"thinks only at the start", thinker, "a <think>b</think>", ""},
	{"nearly a marker", thinker, " <thinker>", ""},
	{"reasoning cut short", thinker, "<think>a </thi", "«a </thi»"},
	{"mistral reasoning", offer("", "mistral"), "[THINK]a[/THINK]Hi", "«a»Hi"},
	{"gemma reasoning", offer("", "gemma4"), "<|channel>thought\na\n<channel|>Hi", "«a»Hi"},
	{"granite reasoning", offer("", "granite"), "<think>a</think><response>Hi</response>", "«a»Hi"},

	{"text around calls", hermes, "So:\n" + nowCall + "\n" + nowCall + "\nDone.", "So:⟦now⟧{}|⟦now⟧{}|\n\nDone."},
	{"closed without being opened", thinker, "</think>Hi", "Hi"},
	{"call ends the reasoning", hermes, "<think>Use <tool_call>.\n" + nowCall + "\n" + nowCall + "\n", "«Use <tool_call>.»⟦now⟧{}|⟦now⟧{}|"},
	{"tagged call ends the reasoning", offer("qwen3-coder", "think").but(begun), "So.\n" + qwen("size", "1"), `«So.»⟦find⟧{"size": 1}|`},
	{"example in reasoning", hermes, "<think>" + nowCall + " would do.", "«" + nowCall + " would do.»"},
	{"example ends closed reasoning", hermes, "<think>" + nowCall + "</think>", "«" + nowCall + "»"},
	{"unknown tool in reasoning", hermes.but(begun), `<tool_call>{"name": "x", "arguments": {}}`, `«<tool_call>{"name": "x", "arguments": {}}»`},
	{"open string in reasoning", hermes.but(begun), `<tool_call>{"name": "now", "arguments": {"</think>Hi`, `«<tool_call>{"name": "now", "arguments": {"»Hi`},
	{"two in reasoning, one allowed", hermes.but(begun).but(single), nowCall + nowCall, "«" + nowCall + nowCall + "»"},
	{"bare object", hermes, ` {"name": "find", "arguments": {"all": True}}` + "\n", `⟦find⟧{"all": true}|`},
	{"fenced object", coder, "```json\n{\"name\": \"now\"}\n```", "⟦now⟧{}|"},
	{"bare object, format unknown", offer("none", "think"), `<think>a</think>{"name": "now", "parameters": {}}`, "«a»⟦now⟧{}|"},
	{"bare object in harmony", harmony, `<|channel|>final<|message|>{"name": "now", "arguments": {}}`, "⟦now⟧{}|"},
	{"object and more", hermes, `{"name": "now", "arguments": {}} is the call.`, ""},
	{"object after text", hermes, `Like {"name": "now", "arguments": {}}`, ""},
	{"object of another name", hermes, "```json\n{\"name\": \"Ann\"}\n```", ""},
	{"object that describes a tool", hermes, `{"name": "now", "description": "The time."}`, ""},
	{"object with more than a call", hermes, `{"name": "now", "parameters": {}, "description": "The time."}`, ""},
	{"another fence", hermes, "```tool_code\n{\"name\": \"now\"}\n```", "⟦now⟧{}|"},
	{"bare object in wrappers", offer("hermes", "granite"), `<response>{"name": "now"}</response>`, "⟦now⟧{}|"},
	{"other object in wrappers", offer("hermes", "granite"), `<response>{"name": "now", "id": 1, "a"}</response>`, `{"name": "now", "id": 1, "a"}`},
	{"bare object ends a message", harmony, `<|channel|>final<|message|>{"name": "now"}<|return|>`, "⟦now⟧{}|"},
	{"bare and strict", hermes.but(onlyTool(`{"required": ["a"]}`)), `{"name": "f", "arguments": {"a": 1}}`, `⟦f⟧{"a": 1}|`},
	{"bare, but not strict enough", hermes.but(onlyTool(`{"required": ["a"]}`)), `{"name": "f", "arguments": {"b": 1}}`, ""},
	{"Python's object", hermes, `<tool_call>{'name': 'find', 'arguments': {'text': 'it\'s "so"', 'note': None, size: 1,},}</tool_call>`,
		`⟦find⟧{"text": "it's \"so\"", "note": null, "size": 1}|`},
	{"raw characters", hermes, "<tool_call>{\"name\": \"find\", \"arguments\": {\"text\": \"a\nb\t\\d \\u12 \\u00e9\\n\"}}",
		`⟦find⟧{"text": "a\nb\t\\d \\u12 \u00e9\n"}|`},
	{"quotes without escapes", hermes, `<tool_call>{"name": "find", "arguments": {"text": "<a id="x" alt="">f("y")", "size": 1}}`,
		`⟦find⟧{"text": "<a id=\"x\" alt=\"\">f(\"y\")", "size": 1}|`},
	{"braces too few", hermes, "<tool_call>{\"name\": \"find\", \"arguments\": {\"list\": [1\n</tool_call>", `⟦find⟧{"list": [1]}|`},
	{"value missing", hermes, `<tool_call>{"name": "find", "arguments": {"list":</tool_call>`, `⟦find⟧{"list":|`},
	{"argument outside", hermes, `<tool_call>{"name": "find", "arguments": {"text": "a"}, "size": 1}`, `⟦find⟧{"text": "a"}, "size"|`},
	{"last tag missing", coder, strings.Replace(qwen("text", "a"), "</parameter>\n", "", 1), `⟦find⟧{"text": "a"}|`},
	{"tags missing", coder, strings.ReplaceAll(qwen("text", "a", "size", "1", "list", "['b']")+qwen("text", "c"), "</parameter>\n", ""),
		`⟦find⟧{"text": "a", "size": 1, "list": ["b"]}|⟦find⟧{"text": "c"}|`},
	{"tags missing when a call is required", coder.but(required), strings.ReplaceAll(qwen("text", "a", "size", "1"), "</parameter>\n", ""),
		`⟦find⟧{"text": "a", "size": 1}|`},
	{"markers in a value", coder, qwen("text", "a\n</function>\n<parameter=other>\n</parameter>\nb"),
		`⟦find⟧{"text": "a\n</function>\n<parameter=other>\n</parameter>\nb"}|`},
	{"ends after a value", coder, "<tool_call><function=find><parameter=size>1</parameter>", `⟦find⟧{"size": 1}|`},
	{"no tools", hermes.but(noTools), nowCall, ""},
	{"tools forbidden", hermes.but(func(r *Reply) { r.Choice.Mode = sdk.ToolsNone }), nowCall, ""},
	{"arguments first", hermes, `<tool_call>{"arguments":{"a":1},"name":"other"}</tool_call>`, `⟦other⟧{"a":1}|`},
	{"arguments in a string", hermes, `<tool_call>{"name": "now", "arguments": "{\"a\": 1}"}`, `⟦now⟧{"a": 1}|`},
	{"no arguments", hermes, `<tool_call>{"name": "now"}</tool_call>`, `⟦now⟧{}|`},
	{"brace too many", hermes, `<tool_call>{"name": "now", "arguments": {}}}</tool_call>`, `⟦now⟧{}|`},
	{"brace too few", hermes, `<tool_call>{"name": "now", "arguments": {"a": [1}</tool_call>`, `⟦now⟧{"a": [1}}|`},
	{"closed late", hermes, `<tool_call>{"name": "now", "arguments": {}} Ok.</tool_call>`, `⟦now⟧{}|Ok.`},
	{"no call after all", hermes, "Use <tool_call> {tags} or <tool_call>\n{\"name\": 1} or <tool_c", ""},
	{"false start", hermes, "<tool_call> " + nowCall, "<tool_call>⟦now⟧{}|"},
	{"cut in the name", hermes, `<tool_call>{"name": "no`, ""},
	{"cut in a required name", hermes.but(required), "\n<tool_call>\n{\"name\": \"no", nothing},
	{"cut in the arguments", hermes, `<tool_call>{"name": "now", "arguments": {"a": "</tool_call>`, `⟦now⟧{"a": "</tool_call>|`},
	{"cut in a later marker", hermes, nowCall + "\n<tool_c", "⟦now⟧{}|"},

	{"typed by the schema", coder, qwen("text", "12", "size", "12", "all", "True", "list", `[1, "</parameter>"]`, "loop", "{}"),
		`⟦find⟧{"text": "12", "size": 12, "all": true, "list": [1, "</parameter>"], "loop": {}}|`},
	{"several types", coder, qwen("note", "None", "note", "nullify", "note", "5", "tag", "5", "tag", "5a", "new", "[x]"),
		`⟦find⟧{"note": null, "note": "nullify", "note": "5", "tag": 5, "tag": "5a", "new": "[x]"}|`},
	{"wrong type", coder, qwen("size", "many"), `⟦find⟧{"size": "many"}|`},
	{"escapes", coder, qwen("text", "\n\"a\"\\\t\x01é \n", "text", ""), `⟦find⟧{"text": "\n\"a\"\\\t\u0001é \n", "text": ""}|`},
	{"tag in a value", coder, qwen("text", "a</parameter> b</parameter>"), `⟦find⟧{"text": "a</parameter> b</parameter>"}|`},
	{"on one line, unwrapped", coder, "<function=find><parameter=text>a</parameter></function></tool_call>", `⟦find⟧{"text": "a"}|`},
	{"unwrapped unknown tool", coder, "<function=other></function>", ""},
	{"cut in a value", coder, "<tool_call><function=find><parameter=text>\na\n</param", `⟦find⟧{"text": "a|`},
	{"held to the schema", coder.but(strictTools), qwen("text", "</parameter>\n", "note", "None", "tag", `"5"`),
		`⟦find⟧{"text": "</parameter>\n", "note": "None", "tag": "5"}|`},
	{"held to any object", coder.but(single), qwen("size", "", "list", "[oops"), `⟦find⟧{"size": "", "list": "[oops"}|`},
	{"glm on one line", offer("glm", ""), "<tool_call>find<arg_key>size</arg_key><arg_value>1</arg_value></tool_call>", `⟦find⟧{"size": 1}|`},
	{"glm prose", offer("glm", ""), "Use <tool_call> tags here, as in <tool_call>...</tool_call>", ""},

	{"mistral ids", offer("mistral", ""), `[TOOL_CALLS]now[CALL_ID]abcdefghi[ARGS]{}[TOOL_CALLS]now[ARGS]{} [1]`, "⟦now⟧{}|⟦now⟧{}|[1]"},
	{"nemo ids", offer("mistral-nemo", ""), `[TOOL_CALLS] [{"name": "now", "arguments": {}, "id": "a"},{"name":"now"}]`, "⟦now⟧{}|⟦now⟧{}|"},
	{"llama", llama, `<|python_tag|>{"type": "function", "name": "now", "parameters": {}}; {"name": "now", "parameters": {}}`, "⟦now⟧{}|⟦now⟧{}|"},
	{"llama's other JSON", llama, `{"name": "Ann", "parameters": {}} {"name": "now"} { x }`, ""},
	{"llama past the triggers", llama.but(single), `So { "name": "now", "parameters": {}}`, ""},

	{"harmony answer", harmony, "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Hi.<|return|>", "«Hm.»Hi."},
	{"recipient first", harmony, " to=functions.now<|channel|>commentary json<|message|>{}<|call|>", "⟦now⟧{}|"},
	{"preamble, recipient last", harmony, "<|channel|>commentary<|message|>Wait.<|end|>" +
		"<|start|>assistant<|channel|>commentary to=functions.now <|constrain|>json<|message|>{}", "Wait.⟦now⟧{}|"},
	{"another's tool", harmony, "<|channel|>analysis to=python code<|message|>1+1", "«1+1»"},
	{"harmony without tools", harmony.but(noTools), "<|channel|>commentary to=functions.now<|message|>{}", "{}"},
	{"no header", harmony, "Hello there", ""},
	{"cut in a header", harmony, "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|chan", "«Hm.»"},
	{"harmony continued", harmony.but(func(r *Reply) { r.Start, r.Continued = InAnswer, true }), " on.<|return|>", " on."},
	{"harmony format", harmony.but(noTools).but(withJSON), "Hm.<|end|>" + toFinal + `"<|end|>"`, `«Hm.»"<|end|>"`},
	{"harmony past the triggers", harmony.but(strictTools), "<|end|><|channel|>final to=functions.now<|message|>{}", "{}"},

	{"format", thinker.but(withRegex), " \n<thin </think> \n", ""},
	{"format after reasoning", thinker.but(withRegex), "<think>a</think>\n\n<think> ", "«a»<think> "},
	{"format that begins blank", thinker.but(withRegex), "<think>a</think>\n\n\n b", "«a»\n b"},
	{"harmony before the format", harmony.but(noTools).but(withRegex), "Hm.<|end|>" + commentary + harmonyMessage + "So.<|end|>" + toFinal + " 1",
		"«Hm.<|end|>" + commentary + harmonyMessage + "So.» 1"},
	{"format, not a call", hermes.but(withJSON), `"` + nowCall, ""},
	{"call, not the format", hermes.but(withJSON), "\n" + nowCall, "⟦now⟧{}|"},
}

func TestReplies(t *testing.T) {
	for _, test := range replies {
		t.Run(test.name, func(t *testing.T) {
			p, want := plan(t, test.reply), strings.TrimPrefix(cmp.Or(test.want, test.text), nothing)
			require.Equal(t, want, read(p, bytewise(test.text)...))
			for i := range len(test.text) {
				require.Equal(t, want, read(p, test.text[:i], test.text[i:]), "cut at %d", i)
			}
		})
	}
}

func TestEachFormatReadsWhatItWrites(t *testing.T) {
	const arguments = `{"text": "é \"<b>\"\n", "size": 3, "list": [{"a": null}]}`
	for _, f := range toolFormats {
		calls, want := []sdk.Call{{Name: "find", Arguments: arguments}}, "⟦find⟧"+arguments+"|"
		if !f.single {
			calls, want = append(calls, sdk.Call{Name: "now", Arguments: "{}"}), want+"⟦now⟧{}|"
		}
		unchanged := func(s string) string { return s }
		require.Equal(t, want, read(plan(t, offer(f.name, "")), bytewise(f.Write(calls, unchanged))...), f.name)
	}
}

func TestACallThatALimitCutsIsNotWhole(t *testing.T) {
	const value = "<tool_call><function=find><parameter=size>1</parameter>"
	for _, test := range []struct {
		reply      Reply
		text, want string
	}{
		{coder, value, `⟦find⟧{"size": 1|`},
		{coder, value + "\n</fun", `⟦find⟧{"size": 1|`},
		{hermes.but(begun), nowCall, "«" + nowCall + "»"},
		{hermes, `{"name": "now"}`, `{"name": "now"}`},
	} {
		p := plan(t, test.reply).NewParser()
		require.Equal(t, test.want, show(append(p.Feed(test.text), p.End(true)...)))
	}
}

func TestMender(t *testing.T) {
	for text, want := range map[string]string{
		"{\n \"a\" : [1e3, \"\\u00e9\"]\n}": "", `{"a": "b`: "", `{"a": 1} x`: `{"a": 1}x`, `[1]`: "",
		"{'a': \"b\nc\", 'd': [True,]} }": `{"a": "b\nc", "d": [true]}`, `"{\"a\": None}"`: `{"a": null}`, "null": "{}",
	} {
		p, pieces := NewRepairer(), []Piece(nil)
		for _, chunk := range bytewise(text) {
			pieces = append(pieces, p.Feed(chunk)...)
		}
		require.Equal(t, cmp.Or(want, text)+"|", show(append(pieces, p.End(false)...)))
	}
}

func TestPiecesComeAsSoonAsTheyAreCertain(t *testing.T) {
	for _, steps := range [][]string{
		{"hermes", "<think>a ", "«a»", "b</think>Hi <", "« b»Hi", `tool_call>{"name": "find", "arguments": {"te`, `⟦find⟧{"te|`},
		{"qwen3-coder", "<tool_call>\n<function=find>\n<parameter=text>\nab", `⟦find⟧{"text": "ab|`, "c\n</parameter><parameter=list>[1,", `c", "list": [1|`},
	} {
		p := plan(t, offer(steps[0], "think")).NewParser()
		for i := 1; i < len(steps); i += 2 {
			require.Equal(t, steps[i+1], show(p.Feed(steps[i])))
		}
	}
}

func TestThinking(t *testing.T) {
	require.True(t, plan(t, thinker.but(begun)).NewParser().Thinking())
	p := plan(t, thinker).NewParser()
	var seen []bool
	for _, text := range []string{"<thi", "nk>", "a</think", ">"} {
		p.Feed(text)
		seen = append(seen, p.Thinking())
	}
	require.Equal(t, []bool{false, true, true, false}, seen)
}

func TestWants(t *testing.T) {
	r := offer("deepseek-v4", "think")
	with, without := plan(t, r).NewParser(), plan(t, r.but(noTools)).NewParser()
	require.True(t, with.Wants("｜DSML｜") && without.Wants("</think>"))
	require.False(t, without.Wants("｜DSML｜") || with.Wants("<｜User｜>"))
}

// Quadratic work on any of these would outlast the test's time limit.
func TestLongReplies(t *testing.T) {
	const n = 100_000
	for _, test := range []struct {
		reply      Reply
		head, unit string
	}{
		{hermes, "a", "          "},
		{hermes, "", "<tool_call>"},
		{hermes, `<tool_call>{"arguments": `, `[[[[["<<<<"`},
		{coder, "<function=find><parameter=tag>1", "</parameter>x"},
		{offer("qwen3-coder", "think").but(begun), "", "<function=find><parameter=text>"},
		{hermes, `<tool_call>{"name": "now", "arguments": {"a": "x"`, "          "},
	} {
		parser, size := plan(t, test.reply).NewParser(), 0
		parser.Feed(test.head)
		for range n {
			size += len(show(parser.Feed(test.unit)))
		}
		require.GreaterOrEqual(t, size+len(show(parser.End(false))), n*len(test.unit))
	}
}

func TestAbandonedParsersAreFreed(t *testing.T) {
	const n = 100
	before := runtime.NumGoroutine()
	for range n {
		plan(t, hermes).NewParser().Feed("<tool_call>")
	}
	require.Eventually(t, func() bool {
		runtime.GC()
		return runtime.NumGoroutine() < before+n/2
	}, time.Minute, time.Millisecond)
}
