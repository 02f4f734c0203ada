package vocab

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestTruncate(t *testing.T) {
	v, encoded := fakeVocab(), 0
	encode := v.encode
	v.encode = func(text string) []int32 { encoded += len(text); return encode(text) }
	bos, long := sdk.Part{Control: "<end>", AddedBOS: true}, "ab"+strings.Repeat("z", 4<<20)+"cd"
	for _, c := range []struct {
		prompt      sdk.Prompt
		left, right []int32
	}{
		{sdk.Prompt{{Text: "abc"}}, []int32{0, 1, 2}, []int32{0, 1, 2}},
		{sdk.Prompt{{Text: "ab"}, {Control: "<end>"}, {Tokens: []int32{7, 8}}}, []int32{fakeEnd, 7, 8}, []int32{0, 1, fakeEnd}},
		{sdk.Prompt{bos, {Text: "abcd"}}, []int32{fakeEnd, 2, 3}, []int32{fakeEnd, 0, 1}},
		{sdk.Prompt{bos, {Text: long}, {Text: long}, {Text: "e"}}, []int32{fakeEnd, 3, 4}, []int32{fakeEnd, 0, 1}},
	} {
		for side, want := range map[string][]int32{"left": c.left, "right": c.right} {
			cut, err := v.Truncate(t.Context(), c.prompt, Truncation{Side: side}, 3)
			require.NoError(t, err)
			ids, err := v.Tokenize(t.Context(), cut)
			require.NoError(t, err)
			require.Equal(t, want, ids, side)
		}
	}
	require.Less(t, encoded, 1<<20, "what is far from the cut is not tokenized")

	v.ReadImage = func([]byte) (Image, error) { return Image{Tokens: []int32{ImageCell, ImageCell}}, nil }
	_, err := v.Truncate(t.Context(), sdk.Prompt{{Image: []byte{1}}, {Text: "ab"}}, Truncation{Side: "left"}, 3)
	require.Equal(t, "truncate_prompt_tokens", sdk.AsError(err).Param)
}
