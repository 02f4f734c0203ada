package infer

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestTextIsTheSameWhereverItIsCut(t *testing.T) {
	const sent = "a🦩\xffé\xe9\xac"
	for cut := range len(sent) {
		var d textDecoder
		first := d.decode([]byte(sent[:cut]))
		second := d.decode([]byte(sent[cut:]))
		require.Equal(t, "a🦩\uFFFDé", first+second)
	}
}

func TestControlTokensAreNotShown(t *testing.T) {
	tr := replyBuilder{emit: func(Text) {}}
	tr.addDelta(sdk.Delta{Bytes: []byte("a<s>b"), Tokens: []sdk.Token{{Len: 1}, {Len: 3, Control: true}, {Len: 99}}})
	require.Equal(t, "ab", tr.allBlocks()[0].Text)
	require.Equal(t, []byte("b"), tr.allBlocks()[0].Tokens[2].Bytes)
}
