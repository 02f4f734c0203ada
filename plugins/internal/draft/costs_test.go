package draft

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASlowFirstStepIsTimedAgainOnce(t *testing.T) {
	c := newCosts(2, 1)
	checkedAfterAWhile := func() int {
		for range retryAfter {
			c.observe(1, 1)
		}
		counts, _ := c.plan([][]draftToken{{{chance: 0.6}}}, 2, 0)
		return counts[0]
	}
	require.Equal(t, 1, checkedAfterAWhile())
	c.observe(2, 5)
	require.Equal(t, 1, checkedAfterAWhile())
	c.observe(2, 5)
	require.Equal(t, 0, checkedAfterAWhile())
}
