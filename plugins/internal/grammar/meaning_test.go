package grammar

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/chat"
	"github.com/tacho/tacho/core/parse"
	"github.com/tacho/tacho/sdk"
)

// calling plans a reply in a named format, for one way to ask for calls: auto, single, required or strict.
func calling(t *testing.T, format, mode string, tools ...sdk.Tool) chat.Turn {
	r := parse.Reply{Formats: parse.Formats{}.With(format, ""), CallConstraints: true, Choice: sdk.ToolChoice{Single: mode == "single"}}
	if mode == "required" {
		r.Choice.Mode = sdk.ToolsRequired
	}
	for _, tool := range tools {
		tool.Strict = mode == "strict"
		r.Offered = append(r.Offered, tool)
	}
	plan, err := r.Plan()
	require.NoError(t, err)
	return chat.Turn{Constraint: plan.Constraint, Reasoning: plan.Reasoning, NewParser: plan.NewParser}
}

func written(format, arguments string) string {
	return parse.Formats{}.With(format, "").Tools.Write([]sdk.Call{{Name: "f", Arguments: arguments}}, strings.Clone)
}

// The grammar must pass each reply, and the reader must get from it what the model meant.
func TestGrammarsKeepTheMeaning(t *testing.T) {
	const (
		coder, every, lax = "qwen3-coder", "auto single required strict", "auto single required"
		note              = `{"properties": {"a": {"type": "string"}, "b": {"anyOf": [{"type": "string"}, {"type": "null"}]}}}`
		both              = `{"a": "x", "b": "y"}`
	)
	var keys, backwards []string
	for _, key := range "abcdefgh" {
		keys, backwards = append(keys, `"`+string(key)+`"`), append([]string{`"` + string(key) + `": 1`}, backwards...)
	}
	for _, test := range []struct {
		name, format, modes, schema, arguments string
		// mistake has pairs of what the format writes, and what the model writes instead.
		mistake []string
		text    string
	}{
		{"no line breaks", coder, every, note, both, []string{">\n", ">", "\n<", "<"}, ""},
		{"no closing tags", coder, every, note, both, []string{"</parameter>\n", ""}, ""},
		{"no inner end", coder, every, note, both, []string{"</function>\n", ""}, ""},
		{"no end", "glm", every, note, both, []string{"\n</tool_call>", ""}, ""},
		{"prose after a mistake", coder, "auto single", note, both, []string{"</parameter>\n", "", "</tool_call>", "</tool_call>\nDone."}, "Done."},
		{"brace too many", "kimi", every, note, both, []string{"}", "}}"}, ""},
		{"brace too many in a message", "harmony", "auto", note, both, []string{"}", "}}", " to=", "<|start|>assistant to="}, ""},
		{"a call's end in a value", "glm", every, note, `{"a": "x\n</tool_call>\nand", "b": "y"}`, nil, ""},
		{"a closing tag in a value", "glm", "auto single", note, `{"a": "x</arg_value>y"}`, nil, ""},
		{"a key of its own", coder, lax, note, `{"$top": "x", "名": "y"}`, nil, ""},
		{"several types", coder, lax, `{"properties": {"a": {"type": ["string", "array"]}, "b": {}}}`, both, nil, ""},
		{"unknown types", coder, lax, `{"properties": {"a": {"type": "str"}, "b": {"type": "STRING"}}}`, `{"a": "x", "b": "1"}`, nil, ""},
		{"types in a branch", coder, lax, `{"anyOf": [{"properties": {"a": {"type": "string"}}}]}`, `{"a": "12"}`, nil, ""},
		{"a key that no tag can hold", coder, lax, `{"properties": {"a": {"type": "string"}, "b>": {}}}`, `{"a": "x"}`, nil, ""},
		{"many required", coder, lax, `{"required": [` + strings.Join(keys, ",") + `]}`, "{" + strings.Join(backwards, ",") + "}", nil, ""},
	} {
		for _, mode := range strings.Fields(test.modes) {
			t.Run(test.name+" "+mode, func(t *testing.T) {
				turn := calling(t, test.format, mode, sdk.Tool{Name: "f", Parameters: []byte(test.schema)})
				text := strings.NewReplacer(test.mistake...).Replace(written(test.format, test.arguments))
				require.NotEmpty(t, turn.Constraint.Source)
				require.True(t, begin(t, turn.Constraint, turn.Reasoning).accepts(text), text)
				got := readBack(turn, text)
				require.Len(t, got.Calls, 1, text)
				require.JSONEq(t, test.arguments, got.Calls[0].Arguments, text)
				require.Equal(t, test.text, got.Content[0].Text)
			})
		}
	}
}

func TestTextThatMentionsMarkersIsNoCall(t *testing.T) {
	for _, format := range []string{"hermes", "glm", "qwen3-coder"} {
		for _, mode := range []string{"auto", "single", "strict"} {
			turn := calling(t, format, mode, sdk.Tool{Name: "f", Parameters: []byte(`{"properties": {"a": {"type": "integer"}, "b": {"type": "string"}}}`)})
			grammar, call := begin(t, turn.Constraint, turn.Reasoning), written(format, `{"a": 1}`)
			broken := strings.Replace(call, "1", "x", 1)
			for _, talk := range []string{
				"The tag is <tool_call>.", "Within <tool_call></tool_call> tags.", "Use <tool_call> tags, or **<tool_call>** or <tool_call>...</tool_call>",
			} {
				require.True(t, grammar.accepts(talk), "%s %s: %s", format, mode, talk)
				require.Equal(t, sdk.Message{Content: []sdk.Part{{Text: talk}}}, readBack(turn, talk), "%s %s", format, mode)
				// A call after such text must still follow the grammar.
				grammar.check([]string{talk + "\n" + call}, []string{talk + "\n" + broken})
			}
			require.False(t, grammar.accepts(written(format, `{"b": "x"}`)+"\nThen:\n"+broken), "%s %s", format, mode)
		}
	}
}

func TestManyToolsKeepAGrammar(t *testing.T) {
	const schema = `{"required": ["a", "b", "c", "d", "e"], "additionalProperties": {"type": "integer"}}`
	const arguments = `{"a": 1, "b": 2, "c": 3, "d": 4, "e": 5}`
	for mode, n := range map[string]int{"strict": 300, "required": 1024} {
		tools := []sdk.Tool{{Name: "f", Parameters: []byte(schema)}}
		for i := 1; i < n; i++ {
			tools = append(tools, sdk.Tool{Name: fmt.Sprint("f", i), Parameters: []byte(schema)})
		}
		turn, text := calling(t, "qwen3-coder", mode, tools...), written("qwen3-coder", arguments)
		begin(t, turn.Constraint, turn.Reasoning).check([]string{text}, []string{"Hi <tool_call>g"})
		require.JSONEq(t, arguments, readBack(turn, text).Calls[0].Arguments)
	}
}

// A reply may go on after its calls, and no jumble of markers may then bring a call that has escaped the grammar.
func TestJumbledRepliesHoldOnlyValidCalls(t *testing.T) {
	const schema = `{"type": "object", "required": ["a"], "additionalProperties": false, "properties": {"a": {"type": "string"}, "b": {"type": "integer"}}}`
	validate, err := validator(schema)
	require.NoError(t, err)
	seen := map[string]bool{}
	eachTemplate(t, func(t *testing.T, tmpl *chat.Template) {
		for _, mode := range []string{"auto", "single", "strict", "required"} {
			c := sdk.Chat{Effort: "high", Tools: []sdk.Tool{{Name: "f", Parameters: []byte(schema), Strict: mode == "strict"}}}
			if c.ToolChoice.Single = mode == "single"; mode == "required" {
				c.ToolChoice.Mode = sdk.ToolsRequired
			}
			call := sdk.Call{ID: "a", Name: "f", Arguments: `{"a": "Q", "b": 1}`}
			turn, whole, err := ownReply(t, tmpl, c, sdk.Message{Role: "assistant", Reasoning: "Hm.", Calls: []sdk.Call{call, call}})
			require.NoError(t, err)
			if seen[mode+turn.Constraint.Source] {
				continue
			}
			seen[mode+turn.Constraint.Source] = true
			grammar, random := begin(t, turn.Constraint, turn.Reasoning), rand.New(rand.NewPCG(1, 2))
			for range 5 * *walks {
				text := jumble(random, whole, strings.Index(whole, "Q"))
				if !grammar.accepts(text) {
					continue
				}
				calls := readBack(turn, text).Calls
				// Where no tag opens a call, one that is spaced in another way is read, but triggers no grammar.
				if mode == "auto" && countOf(text, turn.Constraint.Triggers) < len(calls) {
					continue
				}
				require.False(t, mode == "single" && len(calls) > 1, "%q", text)
				for _, call := range calls {
					require.True(t, parse.IsArguments(call.Arguments), "%s: %q\n%s", mode, text, call.Arguments)
					if mode == "strict" || mode == "required" {
						require.NoError(t, validate(call.Arguments), "%s: %q\n%s", mode, text, call.Arguments)
					}
				}
			}
		}
	})
}

func countOf(text string, words []string) (n int) {
	for _, word := range words {
		n += strings.Count(text, word)
	}
	return n
}

// jumble drops, repeats and interrupts the markers of a text from that byte on.
func jumble(random *rand.Rand, text string, from int) string {
	parts := markOrByte.FindAllString(text[from:], -1)
	for range 1 + random.IntN(3) {
		switch at := random.IntN(len(parts)); random.IntN(4) {
		case 0:
			parts[at] = ""
		case 1:
			parts[at] += parts[random.IntN(len(parts))]
		case 2:
			parts[at] += []string{" ", "\n", "x", " so "}[random.IntN(4)]
		default:
			parts = parts[:at+1]
		}
	}
	return text[:from] + strings.Join(parts, "")
}

var markOrByte = regexp.MustCompile(`(?s)(\]<\]minimax\[>\[)?<[^<>]+>|\[[A-Z_]+\]|"\w+"|\w+|.`)
