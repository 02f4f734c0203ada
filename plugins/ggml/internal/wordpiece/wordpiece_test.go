package wordpiece

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEncode(t *testing.T) {
	pieces := strings.Fields("? ▁cafe ▁café ▁Cafe ▁Café ▁a a ▁aa s ▁, ▁$ ▁東 ▁ᄒ ᅡ ᆫ ▁b")
	ids := map[string]int32{}
	for id, piece := range pieces {
		ids[piece] = int32(id)
	}
	for _, c := range []struct {
		lowercase, stripAccents bool
		text, want              string
	}{
		{true, true, "Cafés,$a東a", "▁cafe s ▁, ▁$ ▁a ▁東 ▁a"},
		{true, false, "Café", "▁café"},
		{false, true, "Café", "▁Cafe"},
		{false, false, "Café", "▁Café"},
		{true, true, "한", "▁ᄒ ᅡ ᆫ"},
		{true, true, "aaa aax a▁b", "▁aa a ? ?"},
		{true, true, "a\u200b\x00a\u00a0a", "▁aa ▁a"},
		// Punctuation, a mark and a control from after Unicode 8, and then characters whose category has changed.
		{true, true, "a\u2e43a a\u08d4 a\u08e2", "? ? ?"},
		{true, true, "a\u166da a\u1734 a\u1885", "▁a ? ▁a ▁a ?"},
		{true, true, strings.Repeat("a", 100), "▁aa" + strings.Repeat(" a", 98)},
		{true, true, strings.Repeat("a", 101) + " b", "? ▁b"},
	} {
		var got []string
		for _, id := range (&Tokenizer{Pieces: ids, Lowercase: c.lowercase, StripAccents: c.stripAccents}).Encode(c.text) {
			got = append(got, pieces[id])
		}
		require.Equal(t, c.want, strings.Join(got, " "), c.text)
	}
}
