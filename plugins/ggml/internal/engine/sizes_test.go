package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/sdk"
)

func TestSizes(t *testing.T) {
	fit := func(spec sdk.ModelSpec, room int64) (sizes, error) {
		return wantedSizes(spec, checkpoint.Header{TrainedContext: 131072}).fit(spec, 1<<20, room<<20)
	}
	for name, c := range map[string]struct {
		spec sdk.ModelSpec
		room int64
		want sizes
	}{
		"defaults":            {sdk.ModelSpec{}, 1 << 20, sizes{32768, 4, 131072}},
		"a smaller pool":      {sdk.ModelSpec{}, 100_000, sizes{32768, 4, 50_000}},
		"a smaller context":   {sdk.ModelSpec{}, 10_000, sizes{5000, 4, 5000}},
		"a set context stays": {sdk.ModelSpec{Context: 8000}, 10_000, sizes{8000, 4, 8000}},
		"a set pool":          {sdk.ModelSpec{KVTokens: 9000}, 10_000, sizes{9000, 4, 9000}},
	} {
		got, err := fit(c.spec, c.room)
		require.NoError(t, err)
		require.Equal(t, c.want, got, name)
	}
	_, err := fit(sdk.ModelSpec{Context: 20_000}, 10_000)
	require.ErrorContains(t, err, "needs 20000 MB, and 10000 MB are free")
}

func TestThreadsFollowTheFreeCores(t *testing.T) {
	now, spare := time.Now(), 0.0
	th := &threads{current: 4, most: 4, now: func() time.Time { return now }, spare: func() (float64, bool) { return spare, true }}
	var got []int
	for _, freeCores := range []float64{0, 3.9, 2.2, 8, 0.1} {
		now, spare = now.Add(time.Second), spare+freeCores
		th.stepEnded()
		got = append(got, th.adapt())
	}
	require.Equal(t, []int{4, 4, 2, 4, 1}, got)
	now = now.Add(time.Minute)
	require.Equal(t, 4, th.adapt(), "after a pause it starts afresh")
	require.Equal(t, 7, newThreads(7).adapt())
}
