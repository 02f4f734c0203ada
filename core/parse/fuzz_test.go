package parse

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func chunks(text string, size uint8) (all []string) {
	for chunk := range slices.Chunk([]byte(text), 1+int(size)) {
		all = append(all, string(chunk))
	}
	return all
}

// everyPlan returns the plans of the example replies, and then one for each tool-call format.
func everyPlan(t testing.TB) (plans []*Plan) {
	for _, test := range replies {
		plans = append(plans, plan(t, test.reply))
	}
	for _, format := range toolFormats {
		plans = append(plans, plan(t, offer(format.name, "think")))
	}
	return plans
}

func checkCuts(t *testing.T, p *Plan, text string, size uint8) {
	whole := read(p, text)
	require.Equal(t, whole, read(p, chunks(text, size)...), "%q", text)
	if p.reply.Reasoning == nil && !p.constrained && len(p.wrappers) == 0 && !strings.Contains(whole, "⟦") {
		require.Equal(t, show([]Piece{{Text: text}}), whole, "text was lost")
	}
}

func FuzzCutsChangeNothing(f *testing.F) {
	plans := everyPlan(f)
	for i, test := range replies {
		f.Add(uint8(i), test.text, uint8(3))
	}
	for i, format := range toolFormats {
		f.Add(uint8(len(replies)+i), format.Write([]sdk.Call{{Name: "find", Arguments: `{"text": "a", "size": 1}`}}, strings.Clone), uint8(2))
	}
	f.Fuzz(func(t *testing.T, which uint8, text string, size uint8) {
		// These are show's own markers, which it would join differently.
		if !strings.ContainsAny(text, "«»‹›⟦") {
			checkCuts(t, plans[int(which)%len(plans)], text, size)
		}
	})
}

// A change of random bytes seldom makes a marker, so these replies are whole markers and parts of them, in any order.
func FuzzJumbledMarks(f *testing.F) {
	plans, random := everyPlan(f), rand.New(rand.NewPCG(1, 1))
	for i := range 3 * len(plans) {
		picks := make([]byte, 24)
		for k := range picks {
			picks[k] = byte(random.Uint32())
		}
		f.Add(uint8(i%len(plans)), picks, uint8(i%5))
	}
	others := []string{
		" ", "\n", "a", "1", "null", "{", "}", "[", "]", ",", `"`, `\`, "now", "find", "text", "size", "note",
		`{"name": "find", "arguments": `, " to=functions.", "analysis", "final",
	}
	f.Fuzz(func(t *testing.T, which uint8, picks []byte, size uint8) {
		p, text := plans[int(which)%len(plans)], ""
		words := slices.Concat(p.wanted, p.openers, others)
		for _, pick := range picks[:min(len(picks), 200)] {
			word := words[int(pick)%len(words)]
			if pick > 230 {
				word = word[:len(word)/2]
			}
			text += word
		}
		checkCuts(t, p, text, size)
	})
}

// FuzzRepliesReadBack writes reasoning, text and calls in a format, and must get each back.
func FuzzRepliesReadBack(f *testing.F) {
	for i := range toolFormats {
		for k, value := range []string{"", " a\n", "\n\n", "null", "12", `é "<b>" \`, "</tool_call>", "}]```", "<|end|>\x00"} {
			f.Add(uint8(i), "Hm </b>\n\nso", "Let me see.", value, uint8(k))
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, thought, text, value string, size uint8) {
		format := toolFormats[int(which)%len(toolFormats)]
		p := plan(t, offer(format.name, "think"))
		thought, text = strings.Trim(thought, blanks), strings.Trim(text, blanks)
		before := "<think>\n" + thought + "\n</think>\n\n" + text + "\n"
		if format == harmonyTools {
			p = plan(t, harmony)
			before = harmonyReasoning.Open + thought + harmonyEnd + nextHeader + commentary + harmonyMessage + text + harmonyEnd + nextHeader
		}
		has := func(s string, markers ...string) bool {
			return slices.ContainsFunc(markers, func(marker string) bool { return strings.Contains(s, marker) })
		}
		// No format can escape its own markers, except inside JSON.
		if has(thought, p.Reasoning.Close) || has(text, slices.Concat(p.openers, messageStops)...) ||
			format.tags != nil && has(value, format.tags.end, format.tags.key, format.end.first()) || !utf8.ValidString(value) {
			return
		}
		arguments := `{"text": ` + quote(value) + `, "list": [{` + quote(value) + `: -1.5}], "all": true}`
		calls := []sdk.Call{{Name: "find", Arguments: arguments}}
		if !format.single {
			calls = append(calls, sdk.Call{Name: "now", Arguments: "{}"})
		}

		var got struct {
			thought, text string
			calls         []sdk.Call
		}
		parser, pieces := p.NewParser(), []Piece(nil)
		for _, chunk := range chunks(before+format.Write(calls, strings.Clone), size) {
			pieces = append(pieces, parser.Feed(chunk)...)
		}
		for _, piece := range append(pieces, parser.End(false)...) {
			got.thought, got.text = got.thought+piece.Reasoning, got.text+piece.Text
			if piece.Call.Name != "" {
				got.calls = append(got.calls, sdk.Call{Name: piece.Call.Name})
			} else if piece.Call.Arguments != "" {
				got.calls[len(got.calls)-1].Arguments += piece.Call.Arguments
			}
		}
		require.Equal(t, []any{thought, text, calls}, []any{got.thought, got.text, got.calls})
	})
}

// FuzzToolSchema checks that any parameters are refused as the client's fault, or give an engine valid JSON.
func FuzzToolSchema(f *testing.F) {
	for i := range toolFormats {
		for _, schema := range []string{
			string(testTools[1].Parameters), ` { } `, `{"type": null, "required": ["a"], "additionalProperties": {"$ref": "#"}}`,
			`{"$ref": "#/a~1b", "a/b": {"properties": {"a": {"oneOf": [{"const": null}, {"not": {}}, {"allOf": [{"enum": [1]}]}]}}}}`,
		} {
			f.Add(uint8(i), schema, i%2 == 0)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, schema string, strict bool) {
		if !json.Valid([]byte(schema)) {
			return
		}
		r := offer(toolFormats[int(which)%len(toolFormats)].name, "").but(required).but(onlyTool(schema))
		r.Offered[0].Strict = strict
		p, err := r.Plan()
		if err != nil {
			require.Equal(t, sdk.Invalid, sdk.AsError(err).Kind, err)
			return
		}
		for _, rule := range p.Constraint.Rules {
			require.True(t, json.Valid(rule.Schema), "%s", rule.Schema)
		}
	})
}
