package grammar

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/parse"
	"github.com/tacho/tacho/sdk"
)

// FuzzStrictCalls joins the server's grammar for a tool to its parser: whatever the matcher lets through must be
// read as calls that meet the tool's schema. Only here can the two meet without a model.
func FuzzStrictCalls(f *testing.F) {
	for seed := range 5 * len(parse.ToolFormats) {
		f.Add(uint8(seed), uint64(seed))
	}
	f.Fuzz(func(t *testing.T, which uint8, seed uint64) {
		v := generator{rand.New(rand.NewPCG(seed, 3))}
		parameter := func() any { return v.oneOf(v.schema(1, true), v.schema(2, true), object{"type": "string"}) }
		schema := marshal(t, object{
			"type": "object", "properties": object{v.name(): parameter(), v.name(): parameter()}, "required": []string{v.name()},
		})
		plan, err := parse.Reply{
			Formats: parse.Formats{}.With(parse.ToolFormats[int(which)%len(parse.ToolFormats)], ""), NoThinking: true, CallConstraints: seed%4 != 0,
			Offered: []sdk.Tool{{Name: "f", Parameters: []byte(schema), Strict: true}}, Choice: sdk.ToolChoice{Mode: sdk.ToolsRequired},
		}.Plan()
		if err != nil {
			require.Regexp(t, "is not known|cannot write the parameter", err.Error(), schema)
			return
		}
		m, start, err := New(t.Context(), plan.Constraint, plan.Reasoning, small)
		if err != nil {
			require.Regexp(t, "no value can meet|cannot be enforced|too complex", err.Error(), schema)
			return
		}
		validate, err := validator(schema)
		require.NoError(t, err)

		// A model writes whole markers, where they belong or not, which a random walk would never do.
		words := []string{"null", "None", "\n"}
		for _, mark := range plan.Markers {
			words = append(words, mark, "\n"+mark)
		}
		text, ended := reply{m, t, start}.randomWalk(v.Rand, 400, words...)
		if !ended {
			return
		}
		parser, calls := plan.NewParser(), []string(nil)
		for _, piece := range append(parser.Feed(text), parser.End(false)...) {
			require.Empty(t, piece.Text+piece.Reasoning, text)
			if piece.Call.Name != "" {
				calls = append(calls, "")
			}
			calls[len(calls)-1] += piece.Call.Arguments
		}
		require.NotEmpty(t, calls, text)
		for _, arguments := range calls {
			require.NoError(t, validate(arguments), "%s\n%q\n%s", schema, text, arguments)
		}
	})
}
