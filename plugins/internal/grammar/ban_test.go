package grammar

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

func TestBansMatchASearchOfTheWholeText(t *testing.T) {
	banned := []string{"ABa", "bb", "aaab", "cÉ", "日本"}
	var pieces []int32
	for _, spelling := range []string{"a", "A", "b", "c", "ab", "abc", "é", "\xc3", "\xa9", "\x89", "\xe6\x97", "\xa5", "\xe6", "\x9c", "\xac", "<other>"} {
		id, _ := small.longest(spelling)
		pieces = append(pieces, id)
	}
	b, random, refused := newBans(banned, nil, small), rand.New(rand.NewPCG(1, 2)), 0
	for range 500 {
		at, text := tail{}, ""
		for range 30 {
			id, longer := pieces[random.IntN(len(pieces))], text
			if !small.tokens[id].Control {
				longer += small.tokens[id].Piece
			}
			holds := slices.ContainsFunc(banned, func(s string) bool { return strings.Contains(strings.ToLower(longer), strings.ToLower(s)) })
			next, allowed := b.after(at, id)
			require.Equal(t, []bool{!holds, !holds}, []bool{allowed, b.mask(at).has(id)}, "%q", longer)
			if allowed {
				at, text = next, longer
			} else {
				refused++
			}
		}
	}
	require.Greater(t, refused, 300)
}

func TestBansDoNotApplyToMarkersOrCalls(t *testing.T) {
	tokens := slices.Clone(small.tokens)
	tokens[small.controls["</think>"]].Control = false
	b := newBans([]string{"think"}, []string{"</think>"}, NewVocabulary(tokens))
	_, allowed := b.after(tail{}, small.controls["</think>"])
	require.True(t, allowed)

	shown, _ := parrot(t, &sdk.Request{Constraint: repeating}, TextLimits{Banned: []string{"sea"}}, "<call>{sea} se", false)
	require.Equal(t, "<call>{sea} se", shown)
}

func TestAFormatThatNeedsABannedStringIsRefused(t *testing.T) {
	sampler := sample.New(sample.Resolve(sdk.Sampling{}, sdk.Sampling{}), 1)
	guide, err := NewGuide(t.Context(), &sdk.Request{Constraint: regex(`xy`)}, TextLimits{Banned: []string{"XY"}}, small, sampler)
	require.NoError(t, err)
	row := &sample.Row{Logits: make([]float32, len(small.tokens))}
	_, err = guide.Next(row, []int32{0})
	require.NoError(t, err)
	_, err = guide.Next(row, []int32{0, 'x'})
	require.Equal(t, "banned_strings", sdk.AsError(err).Param)
}
