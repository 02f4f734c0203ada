package native

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestThreadsFollowTheFreeCores(t *testing.T) {
	now, spare := time.Now(), 0.0
	th := &Threads{current: 4, most: 4, now: func() time.Time { return now }, spare: func() (float64, bool) { return spare, true }}
	var got []int
	for _, freeCores := range []float64{0, 3.9, 2.2, 8, 0.1} {
		now, spare = now.Add(time.Second), spare+freeCores
		th.StepEnded()
		got = append(got, th.Adapt())
	}
	require.Equal(t, []int{4, 4, 2, 4, 1}, got)
	now = now.Add(time.Minute)
	require.Equal(t, 4, th.Adapt(), "after a pause it starts afresh")
	require.Equal(t, 7, NewThreads(7, 2).Adapt())
}
