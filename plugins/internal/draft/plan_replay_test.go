package draft

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPlanWeighsReplays(t *testing.T) {
	run := func(n int, chance float64) []draftToken { return slices.Repeat([]draftToken{{chance: chance}}, n) }
	for name, c := range map[string]struct {
		undo, maxRows int
		runs          [][]draftToken
		want          []int
	}{
		"a doubtful token would be replayed": {0, 64, [][]draftToken{run(8, 0.4)}, []int{0}},
		"unless it can be undone":            {3, 64, [][]draftToken{run(8, 0.4)}, []int{2}},
		"a likely run stays within the undo": {3, 64, [][]draftToken{run(15, 0.8)}, []int{3}},
		"a sure run goes past it":            {3, 64, [][]draftToken{run(15, 0.99)}, []int{15}},
		"drafts have one length":             {3, 64, [][]draftToken{run(15, 1), run(11, 1)}, []int{11, 11}},
		"and keep to the rows":               {3, 13, [][]draftToken{run(15, 1), run(11, 1)}, []int{5, 5}},
		"a long run is worth its own pass":   {3, 64, [][]draftToken{run(1, 0.5), run(15, 1), nil}, []int{0, 15, 0}},
		"a short one is not":                 {3, 64, [][]draftToken{run(2, 0.95), nil, nil}, []int{0, 0, 0}},
	} {
		costs := NewPlanner(Target{Batch: 64, Align: 1, Replays: true, Undo: c.undo}).costsOf(len(c.runs))
		for rows := 1; rows <= 64; rows++ {
			costs.observe(rows, 0.9+0.1*float64(rows))
		}
		counts, _ := costs.plan(c.runs, c.maxRows, 0)
		require.Equal(t, c.want, counts, name)
	}
}
