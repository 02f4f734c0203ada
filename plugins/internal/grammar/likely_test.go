package grammar

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

func guideOf(t *testing.T, v *Vocabulary, c sdk.Constraint, r sdk.Reasoning) *Guide {
	g, err := NewGuide(t.Context(), &sdk.Request{Constraint: c, Reasoning: r}, TextLimits{}, v, sample.New(sample.Settings{}, 0))
	require.NoError(t, err)
	return g
}

// offer makes the model favour a token.
func offer(g *Guide, id int32) (int32, error) {
	logits := make([]float32, len(g.matcher.vocab.tokens))
	logits[id] = 100
	return g.Next(&sample.Row{Logits: logits}, nil)
}

func say(t *testing.T, g *Guide, text string) *Guide {
	for text != "" {
		id, _ := g.matcher.vocab.longest(text)
		got, err := offer(g, id)
		require.NoError(t, err)
		require.Equal(t, id, got, text)
		text = text[len(g.matcher.vocab.tokens[id].Piece):]
	}
	return g
}

// likely returns the texts of the likely tokens, which must all be allowed, and their greatest uncertainty.
func likely(t *testing.T, g *Guide) (spellings []string, uncertainty Uncertainty) {
	a, ok := g.Lookahead()
	require.True(t, ok)
	for _, l := range a.Likely() {
		a, ok = a.After(l.Token)
		require.True(t, ok)
		spellings, uncertainty = append(spellings, g.matcher.vocab.tokens[l.Token].Piece), max(uncertainty, l.Uncertainty)
	}
	return spellings, uncertainty
}

func TestLikelyText(t *testing.T) {
	person := jsonSchema(`{"properties": {"name": {"type": "string"}, "age": {"type": "integer"},
		"home": {"properties": {"city": {"type": "string"}}, "required": ["city"]}}, "required": ["name", "age", "home"]}`)
	optional := jsonSchema(`{"properties": {"x": {"type": "integer"}, "zone": {"type": "string"}, "area": {"type": "string"}}, "required": ["x"]}`)
	call := bnf(`root ::= "<call>" ws "{" ws "\"args\"" ws ":" ws f ws ("," ws "\"id\"")? "}" ws "<other>"`+"\n"+`ws ::= [ \n]{0,4}`, sdk.SchemaRule{
		Name: "f", Arguments: true, Schema: []byte(`{"type": "object", "properties": {"path": {"type": "string"}, "mode": {"type": "string"}}, "required": ["path"]}`),
	})
	call.Triggers, call.Controls = []string{"<call>"}, []string{"<call>", "<other>"}
	for _, c := range []struct {
		constraint      sdk.Constraint
		generated, want string
		uncertainty     Uncertainty
	}{
		{person, `{`, "\n  \"name\": \"", Branch},
		{person, `{"na`, `me": "`, Usual},
		{person, `{"name": "Al`, `", "age": `, Closing},
		{person, `{"name":"Al",`, ` "age":`, Usual},
		{person, `{"name":"Al","age":7`, `,"home":{"city":"`, Closing},
		{person, "{\n\t\"name\": \"Al\",\n\t\"age\": 7,", "\n\t\"home\": {\n\t\t\"city\": \"", Branch},
		{person, "{\n \"name\": \"Al\",\n \"age\": 7,\n \"home\": {\n  \"city\": \"Rio\"", "\n }\n}", Usual},
		{person, `{"name": "Al", "age": `, "", Forced},
		{optional, `{"x": 1,`, ` "zone": "`, Branch},
		{jsonSchema(`{"items": {"type": "string"}}`), `[`, "\n  \"", Branch},
		{call, `Well`, "", Forced},
		{call, `<call>`, "\n{\"args\": {\"path\": \"", Branch},
		{call, `<call>{"args": {"path": "p`, `", "mode": "`, Closing},
		{call, `<call> {"args": {"mode": "m", "path": "p`, "\"}} <other>", Closing},
		{regex(`(yes|no), said [a-z]+`), `y`, `es, said `, Forced},
		{bnf(`root ::= "x" <other> "y"`), `x`, `<other>y`, Forced},
	} {
		got, uncertainty := likely(t, say(t, guideOf(t, small, c.constraint, sdk.Reasoning{}), c.generated))
		require.Equal(t, c.want, strings.Join(got, ""), c.generated)
		require.Equal(t, c.uncertainty, uncertainty, c.generated)
	}
}

func TestLikelyTokensAreTheTokenizers(t *testing.T) {
	var tokens []Token
	for _, spelling := range []string{"x", "y", "z", "a", " ", "\n", "xy", "yz", " a", " x"} {
		tokens = append(tokens, Token{Piece: spelling})
	}
	// The longest tokens would be xy and z. The second tokenizer puts a space before a text.
	for _, encoded := range []map[string][]int32{{"xyz a": {0, 7, 8}}, {"xyz a": {9, 7, 8}, "\nxyz a": {4, 5, 0, 7, 8}}} {
		v := NewVocabulary(tokens)
		v.Encode = func(text string) []int32 { return encoded[text] }
		got, _ := likely(t, say(t, guideOf(t, v, regex(`axyz [a-z]+`), sdk.Reasoning{}), "a"))
		require.Equal(t, []string{"x", "yz"}, got, "the space is left to the word after it")
	}
}

func TestTheEndOfABudgetIsLikely(t *testing.T) {
	g := guideOf(t, small, regex(`ok`), sdk.Reasoning{Close: "</think>", BeforeClose: "\n", AfterClose: "\n\n", Begun: true, Budget: sdk.Some(2)})
	got, _ := likely(t, say(t, g, "h"))
	require.Empty(t, got)
	got, uncertainty := likely(t, say(t, g, "m"))
	require.Equal(t, []string{"\n", "</think>", "\n\n"}, got)
	require.Equal(t, Forced, uncertainty)
}

func TestAStyleCarriesOver(t *testing.T) {
	c := jsonSchema(`{"properties": {"k": {"const": 1}, "l": {"const": 2}}, "required": ["k", "l"]}`)
	first, second := say(t, guideOf(t, small, c, sdk.Reasoning{}), `{"k":1,"l"`), guideOf(t, small, c, sdk.Reasoning{})
	likely(t, first)
	second.ExpectStyle(first.Style())
	got, _ := likely(t, say(t, second, "{"))
	require.Equal(t, `"k":1,"l":2}`, strings.Join(got, ""))
}

// A reply is the same, and fails at the same token, however much is drafted beside it.
func TestDraftingTakesNothingFromAReply(t *testing.T) {
	constraints := []sdk.Constraint{bnf(`root ::= "a" root root root | ""`)}
	for _, c := range schemaCases(t) {
		constraints = append(constraints, jsonSchema(c.source))
	}
	for n, c := range constraints {
		if refusal(t, c) != nil {
			continue
		}
		plain, drafted, random := guideOf(t, small, c, sdk.Reasoning{}), guideOf(t, small, c, sdk.Reasoning{}), rand.New(rand.NewPCG(1, uint64(n)))
		var err error
		for step, id := 0, int32(0); err == nil && !small.tokens[id].End && (n == 0 || step < 30); step++ {
			wanted := random.Int32N(int32(len(small.tokens)))
			if a, ok := drafted.Lookahead(); ok {
				if tokens := a.Likely(); len(tokens) > 0 && step%4 > 0 {
					wanted = tokens[0].Token
				}
				_, _, err := drafted.PickDraft(&sample.Row{Logits: make([]float32, len(small.tokens))}, nil, []int32{'a', 'a'}[:step%3])
				require.NoError(t, err)
			}
			if n == 0 {
				wanted = 'a'
			}
			id, err = offer(plain, wanted)
			got, gotErr := offer(drafted, wanted)
			require.Equal(t, []any{id, err, plain.matcher.fuel, plain.matcher.bytes}, []any{got, gotErr, drafted.matcher.fuel, drafted.matcher.bytes}, c.Source)
		}
		if n == 0 {
			require.ErrorIs(t, err, errTooAmbiguous)
			_, ok := drafted.Lookahead()
			require.False(t, ok, "drafting has given up")
		}
	}
}
