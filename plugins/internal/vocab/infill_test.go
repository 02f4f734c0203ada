package vocab

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// Qwen's tokenizer has these as added tokens that are not special, and so finds them in any text.
func TestTextMakesNoInfillToken(t *testing.T) {
	added := []string{"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>", "<think>"}
	var tokens []Token
	for b := range 128 {
		tokens = append(tokens, Token{Piece: string(rune(b))})
	}
	for _, spelling := range added {
		tokens = append(tokens, Token{Piece: spelling})
	}
	v := New(tokens, func(text string) (ids []int32) {
		for text != "" {
			id := int32(text[0])
			if at := slices.IndexFunc(added, func(a string) bool { return strings.HasPrefix(text, a) }); at >= 0 {
				id = int32(128 + at)
			}
			ids, text = append(ids, id), text[len(tokens[id].Piece):]
		}
		return ids
	})
	described := v.Describe()
	require.Equal(t, sdk.InfillTokens{Prefix: added[0], Suffix: added[1], Middle: added[2], File: added[3]}, described.Infill)
	require.Equal(t, added[:4], described.Control)
	require.Equal(t, []int32{131}, v.Ends())

	ids, err := v.Tokenize(t.Context(), sdk.Prompt{{Text: "<think><|fim_middle|>"}, {Control: "<|fim_middle|>"}})
	require.NoError(t, err)
	require.Equal(t, slices.Concat([]int32{132}, []rune("<|fim_middle|>"), []int32{130}), ids)
}
