package serve

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRoomForGarbageFollowsItsRate(t *testing.T) {
	require.Equal(t, mostGCPercent, nextGCPercent(leastGCPercent, 0))
	require.Equal(t, 48, nextGCPercent(12, collectEvery/4))
	require.Equal(t, 50, nextGCPercent(100, 2*collectEvery))
	require.Equal(t, leastGCPercent, nextGCPercent(mostGCPercent, time.Hour))
}

func TestTheCollectorStartsTightAndLoosensWhenBusy(t *testing.T) {
	percent := func() int {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return int(sample[0].Value.Uint64())
	}
	t.Setenv("GOGC", "")
	paceGC()
	require.Equal(t, leastGCPercent, percent())
	require.Eventually(t, func() bool {
		runtime.GC()
		return percent() == mostGCPercent
	}, time.Minute, time.Millisecond)
}
