package draft

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func text(guesses []guess) string {
	var runes []rune
	for _, g := range guesses {
		runes = append(runes, g.token)
	}
	return string(runes)
}

func TestLookup(t *testing.T) {
	for history, want := range map[string]string{
		"abcdef":              "",
		"the cat; a cut; the": " cat;",
		"xab1 ab2 xab":        "1 ab2",
		"ab1 ab2 ab":          "2 ab2",
		"hahah":               "ahaha",
	} {
		require.Equal(t, want, text(NewLookup(nil, nil).propose([]rune(history), 5)), history)
	}
	prompt := []rune("say:")
	require.Equal(t, "hi", text(NewLookup(prompt, []rune("hi")).propose(prompt, 5)))
}

func TestCopyResumesAfterAnEdit(t *testing.T) {
	l, history := NewLookup(nil, nil), []rune("total = old(1); other(2) | total")
	guesses := l.propose(history, 6)
	require.Equal(t, " = old", text(guesses))
	judged, right := judge(guesses, []rune(" = N"))
	require.Equal(t, [2]int{4, 3}, [2]int{judged, right})
	require.Equal(t, "1)", text(l.propose(append(history, []rune(" = NEW(")...), 2)), "not the later 2)")
}

func TestAWrongGuessIsNotRepeated(t *testing.T) {
	l := NewLookup(nil, nil)
	guesses := l.propose([]rune("aaaaa.-aa"), 1)
	require.Equal(t, ".", text(guesses))
	judge(guesses, []rune("a"))
	require.Equal(t, "a", text(l.propose([]rune("aaaaa.-aaa"), 1)))
}

func TestPlanFollowsMeasuredCosts(t *testing.T) {
	guesses := func(chance float64) []guess { return slices.Repeat([]guess{{chance: chance}}, 15) }
	c := newCosts(64, 4)
	plan := func(maxRows int, runs ...[]guess) []int {
		counts, _ := c.plan(runs, maxRows, 0)
		return counts
	}
	require.Equal(t, []int{0}, plan(64, guesses(1)), "nothing is known yet")
	for rows, seconds := range []float64{1: 1, 2: 1.8, 3: 2.6, 4: 2} {
		if rows > 0 {
			c.observe(rows, seconds)
		}
	}
	c.observe(8, 3.6)
	c.observe(16, 7)
	require.InDelta(t, 5.3*untried, c.seconds(12), 0.01)
	c.observe(12, 5.3)
	require.Equal(t, []int{0}, plan(64, guesses(0.5)))
	require.Equal(t, []int{3}, plan(64, guesses(0.7)))
	require.Equal(t, []int{15}, plan(64, guesses(1)))
	require.Equal(t, []int{7}, plan(10, guesses(1)))
	require.Equal(t, []int{0, 2}, plan(64, guesses(0.1), guesses(0.7)))
}

func TestStallsDoNotEndDrafting(t *testing.T) {
	c := newCosts(3, 1)
	c.observe(1, 1)
	for range 10 {
		c.observe(2, 5)
		c.observe(3, 9)
		c.observe(1, 1)
	}
	for chance, want := range map[float64]int{0.95: 1, 0.8: 0} {
		counts, _ := c.plan([][]guess{{{chance: chance}, {chance: chance}}}, 3, 0)
		require.Equal(t, []int{want}, counts, chance)
	}
}

func TestLookupStopsAtAnImage(t *testing.T) {
	history := []int32{1, 2, 3, -1, -1, 4, 1, 2}
	guesses := NewLookup(history, nil).propose(history, 5)
	require.Len(t, guesses, 1)
	require.EqualValues(t, 3, guesses[0].token)
}
