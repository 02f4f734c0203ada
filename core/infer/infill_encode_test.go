package infer

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// runeTokenizer has a token for each rune. Its control token, ¶, swallows the white space after it.
type runeTokenizer struct {
	// codeLlama puts a space before each text, and finds the control token in it.
	codeLlama bool
}

func (r runeTokenizer) Tokenize(_ context.Context, prompt sdk.Prompt) (ids []int32, _ error) {
	for i, part := range prompt {
		text := part.Text
		if i > 0 && prompt[i-1].Control != "" {
			text = strings.TrimSpace(text)
		}
		if r.codeLlama && text != "" {
			text = strings.ReplaceAll(" "+text, " <PRE>", "¶")
		}
		ids = append(append(ids, []rune(part.Control+text)...), part.Tokens...)
	}
	return ids, nil
}

func (runeTokenizer) Detokenize(_ context.Context, ids []int32) (pieces [][]byte, _ error) {
	for _, id := range ids {
		pieces = append(pieces, []byte(string(id)))
	}
	return pieces, nil
}

func TestEncodingKeepsEachTextAsItIs(t *testing.T) {
	for _, texts := range [][]string{{"<PRE>a <PRE> b\n", "    ret", "", "☺ <PRE>"}, {"", "\tx", "\n"}, {"", ""}} {
		for _, codeLlama := range []bool{false, true} {
			all, err := encodeApart(t.Context(), runeTokenizer{codeLlama}, "¶", texts)
			require.NoError(t, err)
			for i, want := range texts {
				if codeLlama && i == 0 && want != "" {
					want = " " + want
				}
				require.Equal(t, want, string(all[i]))
			}
		}
	}
}
