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
		first, _ := d.decode(sdk.Delta{Bytes: []byte(sent[:cut])})
		second, _ := d.decode(sdk.Delta{Bytes: []byte(sent[cut:])})
		require.Equal(t, "a🦩\uFFFDé", first+second)
	}
}

func TestControlTokensAreNotShown(t *testing.T) {
	var d textDecoder
	text, tokens := d.decode(sdk.Delta{Bytes: []byte("a<s>b"), Tokens: []sdk.Token{{Len: 1}, {Len: 3, Control: true}, {Len: 99}}})
	require.Equal(t, "ab", text)
	require.Equal(t, []byte("b"), tokens[2].Bytes)
}

func TestQueueIsBounded(t *testing.T) {
	q := newQueue()
	for range maxUnread {
		require.True(t, q.put(Text{}))
	}
	require.False(t, q.put(Text{}))
}
