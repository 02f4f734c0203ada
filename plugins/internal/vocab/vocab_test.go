package vocab

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// The fake vocabulary is the letters, then an end token and a control token.
const fakeEnd, fakeVocabSize = 26, 28

func fakeVocab() *Vocab {
	var tokens []Token
	for letter := range strings.SplitSeq("abcdefghijklmnopqrstuvwxyz", "") {
		tokens = append(tokens, Token{Piece: letter})
	}
	tokens = append(tokens, Token{Piece: "<end>", Control: true, End: true}, Token{Piece: "<trim>", Control: true, TrimRight: true})
	return New(tokens, func(text string) (ids []int32) {
		for _, b := range []byte(text) {
			ids = append(ids, int32(b-'a'))
		}
		return ids
	})
}

func TestTokenize(t *testing.T) {
	v := fakeVocab()
	ids, err := v.Tokenize(t.Context(), sdk.Prompt{{Control: "<trim>"}, {Text: " \nab"}, {Tokens: []int32{5}}, {Control: "<end>"}})
	require.NoError(t, err)
	require.Equal(t, []int32{27, 0, 1, 5, fakeEnd}, ids)
	for message, part := range map[string]sdk.Part{
		"token id 28 is outside": {Tokens: []int32{fakeVocabSize}},
		"not a control token":    {Control: "<x>"},
		"the prompt is empty":    {},
		"11 tokens > 10 maximum": {Text: "abcdefghijk"},
	} {
		_, err := v.TokenizeWithin(t.Context(), sdk.Prompt{part}, 10)
		require.ErrorContains(t, err, message)
	}
}

func TestHugePromptIsNotReadToItsEnd(t *testing.T) {
	v, read := fakeVocab(), 0
	encode := v.encode
	v.encode = func(text string) []int32 { read += len(text); return encode(text) }
	_, err := v.TokenizeWithin(t.Context(), sdk.Prompt{{Text: strings.Repeat("é", 5<<20)}}, 8192)
	require.Equal(t, sdk.ContextLength, sdk.AsError(err).Kind)
	require.ErrorContains(t, err, "the whole prompt is longer")
	require.Less(t, read, 64<<10)
}

func TestCheckDraft(t *testing.T) {
	v := fakeVocab()
	changed := func(change func([]Token) []Token) error {
		return v.CheckDraft(New(change(slices.Clone(v.tokens)), nil))
	}
	require.NoError(t, changed(func(t []Token) []Token { return append(t, make([]Token, 128)...) }))
	require.NoError(t, changed(func(t []Token) []Token { t[fakeEnd].Piece = "</s>"; return t }))
	require.ErrorContains(t, changed(func(t []Token) []Token { t[3].Piece = "D"; return t }), `token 3 is "D" there and "d"`)
	require.ErrorContains(t, changed(func(t []Token) []Token { return append(t, make([]Token, 300)...) }), "has 328 tokens")
}
