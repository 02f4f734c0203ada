package eval

import (
	"context"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// die is a model of single letters that gives each the same probability everywhere.
type die struct {
	sdk.Backend
	letters string
	odds    []float64
	// stopsAfter, if not 0, is the number of tokens that it scores.
	stopsAfter int
}

func (d die) Info() sdk.Info {
	return sdk.Info{Vocab: sdk.Vocab{Size: len(d.letters)}, Abilities: sdk.Abilities{TokenPrompts: true, Tokenizer: true, Scorer: true}}
}

func (d die) Tokenize(_ context.Context, prompt sdk.Prompt) (ids []int32, _ error) {
	for _, letter := range prompt[0].Text {
		ids = append(ids, int32(strings.IndexRune(d.letters, letter)))
	}
	return ids, nil
}

func (d die) Detokenize(_ context.Context, ids []int32) (pieces [][]byte, _ error) {
	for _, id := range ids {
		pieces = append(pieces, []byte{d.letters[id]})
	}
	return pieces, nil
}

func (d die) Score(_ context.Context, r *sdk.Request, _ sdk.Scoring, emit func(sdk.Event) error) (sdk.Result, error) {
	var row []float32
	for _, p := range d.odds {
		row = append(row, float32(math.Log(p)))
	}
	for i, id := range r.Prompt[0].Tokens[1:] {
		if err := emit(sdk.Scored{ID: id, Logprob: float64(row[id]), Distribution: row}); err != nil || i+1 == d.stopsAfter {
			return sdk.Result{}, err
		}
	}
	return sdk.Result{}, nil
}

func compare(t *testing.T, text string, model die) ([]Figures, error) {
	return Evaluation{
		Text: text, Context: 3, Progress: func(int, int) {}, Models: []Model{{Name: "model", Backend: model}},
		Reference: &Model{Name: "reference", Backend: die{letters: "abc", odds: []float64{0.75, 0.25, 0}}},
	}.Run(t.Context())
}

func TestFigures(t *testing.T) {
	// Each c begins a window, and so is not scored.
	figures, err := compare(t, "cabcaac", die{letters: "abc", odds: []float64{0.25, 0.5, 0.25}})
	require.NoError(t, err)
	f := figures[0]
	require.Equal(t, 4, f.Tokens)
	require.InDelta(t, math.Pow(4*2*4*4, 0.25), f.Perplexity, 1e-6)
	require.InDelta(t, math.Pow(0.75*0.25*0.75*0.75, -0.25), f.ReferencePerplexity, 1e-6)
	require.InDelta(t, 0.75*math.Log(3)+0.25*math.Log(0.5), f.KLDivergence, 1e-6)
	require.Zero(t, f.Top1Agreement)
}

func TestWhatCannotBeCompared(t *testing.T) {
	even := []float64{0.3, 0.3, 0.4}
	for message, model := range map[string]die{
		"model and reference have different vocabularies: 4 tokens and 3": {letters: "abcd"},
		`different vocabularies: token 1 is "x" and "b"`:                  {letters: "axc"},
		"model: its logits are not finite":                                {letters: "abc", odds: []float64{1, math.NaN(), 0}},
		"model: the engine sent 2 log probabilities":                      {letters: "abc", odds: even[:2]},
		"model: the engine stopped before the end":                        {letters: "abc", odds: even, stopsAfter: 1},
	} {
		_, err := compare(t, "aba", model)
		require.ErrorContains(t, err, message)
	}
	_, err := compare(t, "a", die{letters: "abc", odds: even})
	require.ErrorContains(t, err, "the text is too short")
}
