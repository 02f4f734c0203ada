package sched

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func adapted(prompt string, maxTokens int, adapters ...sdk.Adapter) *sdk.Request {
	request := greedy(prompt, maxTokens)
	request.Adapters = adapters
	return request
}

func adapterRig(t *testing.T) *rig {
	m := newFake(t)
	m.adapters = 2
	return newRig(t, m, Config{Parallel: 4})
}

func TestTheCacheKeysOnAdapters(t *testing.T) {
	r := adapterRig(t)
	cached := func(adapters ...sdk.Adapter) int { return r.ask(adapted("abcdef", 1, adapters...)).Usage.Cached.Or(-1) }
	a, b := sdk.Adapter{ID: 0, Scale: 1}, sdk.Adapter{ID: 1, Scale: 1}
	require.Equal(t, []int{0, 0, 0, 0, 0}, []int{cached(), cached(a), cached(b), cached(a, b), cached(sdk.Adapter{ID: 0, Scale: 0.5})})
	require.Equal(t, []int{5, 5, 5}, []int{cached(a), cached(b, a), cached(sdk.Adapter{ID: 1})})
}

func TestAdaptersShareTime(t *testing.T) {
	r := adapterRig(t)
	first, second := r.start(adapted("a", 900, sdk.Adapter{ID: 0, Scale: 1})), r.start(adapted("a", 900, sdk.Adapter{ID: 1, Scale: 1}))
	const steps = 360
	for range steps {
		// The base model always has a new request waiting.
		if len(r.waiting) == 0 {
			r.start(greedy("b", 1))
		}
		r.tick()
	}
	require.InDelta(t, steps/3, len(first.job.Tokens), 30)
	require.InDelta(t, steps/3, len(second.job.Tokens), 30)
	timeSlices := slices.CompactFunc(r.fake.steps, func(a, b []Span) bool { return slices.Equal(a[0].Scales, b[0].Scales) })
	require.Less(t, len(timeSlices), steps/4)
}

func TestAdaptersThatAreRefused(t *testing.T) {
	r := adapterRig(t)
	for adapter, message := range map[sdk.Adapter]string{
		{ID: 2, Scale: 1}: "no adapter 2", {Scale: -11}: "from -10 to 10", {Scale: math.NaN()}: "from -10 to 10",
	} {
		_, err := r.newJob(t.Context(), adapted("a", 1, adapter), nil)
		require.ErrorContains(t, err, message)
	}
}
