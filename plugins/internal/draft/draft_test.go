package draft

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPlanFollowsMeasuredCosts(t *testing.T) {
	draftOf := func(chance float64) []draftToken { return slices.Repeat([]draftToken{{chance: chance}}, 15) }
	c := newCosts(64, 4)
	plan := func(maxRows int, runs ...[]draftToken) []int {
		counts, _ := c.plan(runs, maxRows, 0)
		return counts
	}
	require.Equal(t, []int{0}, plan(64, draftOf(1)), "nothing is known yet")
	for rows, seconds := range []float64{1: 1, 2: 1.8, 3: 2.6, 4: 2} {
		if rows > 0 {
			c.observe(rows, seconds)
		}
	}
	c.observe(8, 3.6)
	c.observe(16, 7)
	require.InDelta(t, 5.3*unmeasuredDiscount, c.seconds(12), 0.01)
	c.observe(12, 5.3)
	require.Equal(t, []int{0}, plan(64, draftOf(0.5)))
	require.Equal(t, []int{3}, plan(64, draftOf(0.7)))
	require.Equal(t, []int{15}, plan(64, draftOf(1)))
	require.Equal(t, []int{7}, plan(10, draftOf(1)))
	require.Equal(t, []int{0, 2}, plan(64, draftOf(0.1), draftOf(0.7)))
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
		counts, _ := c.plan([][]draftToken{{{chance: chance}, {chance: chance}}}, 3, 0)
		require.Equal(t, []int{want}, counts, chance)
	}
}
