package sched

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// likeAGPU has cheap rows, and pays for a change of size in the two steps after it.
func likeAGPU(t *testing.T, repeatBias float32) *fakeModel {
	m, last, run := newFake(t), 0, 0
	m.repeatBias, m.rebuilds = repeatBias, true
	m.cost = func(tokens int) time.Duration {
		if run++; tokens != last {
			last, run = tokens, 0
		}
		return time.Duration(20+tokens+[]int{20, 25, 0}[min(run, 2)]) * time.Microsecond
	}
	return m
}

func TestDraftsPayForChangesOfSize(t *testing.T) {
	for name, c := range map[string]struct {
		repeatBias float32
		wrongEvery int
		least      float64
	}{
		"n-grams that hit now and then": {repeatBias: 2.5, least: 0.98},
		"n-grams that often hit":        {repeatBias: 3.5, least: 1.5},
		"n-grams that hit":              {repeatBias: 100, least: 6},
		"a good head":                   {wrongEvery: 5, least: 2},
		"a good head beside n-grams":    {repeatBias: 2.5, wrongEvery: 5, least: 2},
		"a useless head":                {wrongEvery: 1, least: 0.96},
	} {
		t.Run(name, func(t *testing.T) {
			plain, m, request := likeAGPU(t, c.repeatBias), likeAGPU(t, c.repeatBias), greedy("abcdefgab", 900)
			newRig(t, plain, Config{Parallel: 1}).ask(request)
			config := Config{Parallel: 1, NGram: true}
			if c.wrongEvery > 0 {
				config.Head = newFakeHead(m, c.wrongEvery)
			}
			got := newRig(t, m, config).ask(request)
			whole := plain.clock.Sub(time.Time{})
			require.Greater(t, whole.Seconds()/m.clock.Sub(time.Time{}).Seconds(), c.least)
			require.InDelta(t, plain.clock.Sub(*m.clock), got.Timings.DraftSaved.Or(0), 0.02*float64(whole))
		})
	}
}
