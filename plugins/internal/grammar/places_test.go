package grammar

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

// parrot generates with a model that would write the text, in the longest tokens or in bytes, and then end.
func parrot(t *testing.T, r *sdk.Request, limits TextLimits, text string, inBytes bool) (shown string, result sdk.Result) {
	settings := sample.Resolve(sdk.Sampling{Temperature: sdk.Some(0.0)}, sdk.Sampling{})
	guide, err := NewGuide(t.Context(), r, limits, small, sample.New(settings, 1))
	require.NoError(t, err)
	g := sdk.NewGeneration(r, func(e sdk.Event) error {
		if d, ok := e.(sdk.Delta); ok {
			shown += string(d.Bytes)
		}
		return nil
	})
	g.Admit(1, sdk.Some(0), 0)
	for history := []int32{0}; !g.Done(); {
		wanted, ok := small.longest(text)
		if !ok {
			wanted = end
		} else if inBytes {
			wanted = int32(text[0])
		}
		logits := make([]float32, len(small.tokens))
		logits[wanted] = 1
		id, err := guide.Next(&sample.Row{Logits: logits}, history)
		require.NoError(t, err)
		require.Equal(t, wanted, id, "before %q", text)
		if history = append(history, id); id == end || guide.Stops(id) {
			g.End()
		} else {
			g.AddPlaced(sdk.Token{ID: id}, []byte(small.tokens[id].Piece), guide.Places())
			text = text[len(small.tokens[id].Piece):]
		}
	}
	result, err = g.Result()
	require.NoError(t, err)
	return shown, result
}

func TestStopStringsMatchOnlyOutsideTheLanguage(t *testing.T) {
	for _, c := range []struct {
		stop, text, want string
		// sampled counts the tokens of one byte each.
		sampled int
	}{
		{"end", "sea end more", "sea ", 7},
		{"end", "<call>{end} so end more", "<call>{end} so ", 18},
		{"end", "call:{end}end", "call:{end}", 13},
		{"end", "call:{}\n</call> end call:{}", "call:{}\n</call> ", 19},
		{"end", "<think>the end</think>", "<think>the ", 14},
		{"al", "call:{al} x", "call:{al} x", 12},
		{"al", "calm", "c", 4},
		{"al", "cal", "c", 4},
		{"c", "ccall:{}", "", 2},
		{"\n", "call:{}\n</call>\nx", "call:{}\n</call>", 16},
		{"\n", "call:{}\n\nx", "call:{}\n", 9},
		{"ca", "call:{}cat", "call:{}", 10},
		{"</call>", "call:{}</call>", "call:{}</call>", 15},
		{" call", "x call:{}", "x call:{}", 10},
		{"} x", "call:{} x", "call:{} x", 10},
	} {
		for _, inBytes := range []bool{false, true} {
			shown, result := parrot(t, &sdk.Request{Constraint: repeating, Reasoning: mayThink, Stop: []string{c.stop}}, TextLimits{}, c.text, inBytes)
			require.Equal(t, c.want, shown, "%+v", c)
			require.Equal(t, c.want != c.text, result.Finish == sdk.Finish{Reason: sdk.FinishStop, Stop: c.stop}, "%+v", c)
			if inBytes {
				require.Equal(t, c.sampled, result.Usage.Completion, "%+v", c)
			}
		}
	}

	shown, _ := parrot(t, &sdk.Request{Constraint: regex(`a\nb`), Reasoning: mayThink, Stop: []string{"\n", "a"}}, TextLimits{}, "a\nb", true)
	require.Equal(t, "a\nb", shown)
}

func TestStopTokensEndOnlyProse(t *testing.T) {
	limits := TextLimits{StopTokens: []int32{'z'}}
	shown, result := parrot(t, &sdk.Request{Constraint: repeating}, limits, "call:{z} a z b", true)
	require.Equal(t, []any{"call:{z} a ", 12}, []any{shown, result.Usage.Completion})
	shown, _ = parrot(t, &sdk.Request{}, limits, "az", true)
	require.Equal(t, "a", shown)
	shown, _ = parrot(t, &sdk.Request{Constraint: regex(`z+`), Reasoning: thinks}, limits, "z</think>zz", false)
	require.Equal(t, "z</think>zz", shown)
}

func TestAGrammarOfLaxCallsFailsNoRequest(t *testing.T) {
	tooLong, unspellable, ambiguous := repeating, repeating, repeating
	tooLong.Triggers = []string{strings.Repeat("x", maxMarkerBytes+1)}
	unspellable.Source = `root ::= ("<call>" | "call:") <[264]>`
	ambiguous.Source = `root ::= ("<call>" | "call:") s "!"` + "\n" + `s ::= "x" s s | "x" s "x" s s | ""`
	unspellable.Repeats = false
	text := "call:" + strings.Repeat("x", 3000)
	for _, c := range []sdk.Constraint{tooLong, unspellable, ambiguous} {
		shown, _ := parrot(t, &sdk.Request{Constraint: c}, TextLimits{}, text, true)
		require.Equal(t, text, shown)
	}
	tooLong.Strict = true
	_, err := NewGuide(t.Context(), &sdk.Request{Constraint: tooLong}, TextLimits{}, small, nil)
	require.ErrorContains(t, err, "at most 256 bytes")
}

func TestAnEndInsideThinkingClosesItWhereAnAnswerIsOwed(t *testing.T) {
	r := &sdk.Request{Constraint: regex("a"), Reasoning: sdk.Reasoning{Close: "[/]", Begun: true, BeforeClose: "\n"}}
	guide, err := NewGuide(t.Context(), r, TextLimits{}, small, sample.New(sample.Resolve(sdk.Sampling{Temperature: sdk.Some(0.0)}, sdk.Sampling{}), 1))
	require.NoError(t, err)
	logits, text := make([]float32, len(small.tokens)), ""
	logits[end], logits['a'] = 2, 1
	for range 6 {
		id, err := guide.Next(&sample.Row{Logits: logits}, nil)
		require.NoError(t, err)
		text += small.tokens[id].Piece
	}
	require.Equal(t, "\n[/]a<end>", text)
}
