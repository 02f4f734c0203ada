package bandwidth

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

const plenty = 8 << 30

// card is a fake GPU. A measurement returns its current speed, or fails if that is 0.
type card struct {
	speed    int64
	measured int
}

func (c *card) device(name string, free int64) Device {
	return GPU(name, free, plenty, func(int64) (int64, error) {
		if c.measured++; c.speed == 0 {
			return 0, errors.New("broken")
		}
		return c.speed, nil
	})
}

func TestABusyMeasurementIsNotBelievedForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, dir := &card{speed: 30}, t.TempDir()
		load := func() int64 { return c.device("a", plenty).Speed(dir, plenty) }
		require.EqualValues(t, 30, load())
		c.speed = 80
		require.EqualValues(t, 30, load(), "a swap does not measure again")
		time.Sleep(time.Minute)
		require.EqualValues(t, 80, load())

		c.speed = 50
		for range 24 * 60 {
			time.Sleep(time.Minute)
			require.EqualValues(t, 80, load())
		}
		require.Equal(t, 7, c.measured, "in a day with a load each minute")
		for range 3 {
			time.Sleep(24 * time.Hour)
			load()
		}
		require.EqualValues(t, 50, load(), "the machine has become slower")
		require.EqualValues(t, 9, (&card{speed: 9}).device("b", plenty).Speed(dir, plenty), "other hardware has its own")
	})
}

func TestMeasuringTakesOnlyMemoryThatWasSetAside(t *testing.T) {
	c, dir := &card{speed: 30}, t.TempDir()
	require.Zero(t, c.device("a", plenty).Speed(dir, gpuBytes-1))
	require.Zero(t, c.device("a", gpuBytes).Speed(dir, plenty))
	require.Contains(t, c.device("a", gpuBytes).Diagnose(dir).Text, "not measured: that needs 1024 MB free")
	require.Zero(t, c.measured)
	require.EqualValues(t, 30, c.device("a", plenty).Speed(dir, gpuBytes))
	require.EqualValues(t, 30, c.device("a", plenty).Speed(dir, 0), "a small model uses what a large one measured")
}

func TestFailuresLeaveTheSpeedUnknown(t *testing.T) {
	c, dir := &card{}, t.TempDir()
	d := c.device("a", plenty)
	require.Zero(t, d.Speed(dir, plenty)+d.Speed(dir, plenty))
	require.Equal(t, 1, c.measured)
	require.Contains(t, d.Diagnose(dir).Text, "cannot be measured now: broken")

	c.speed = 30
	for _, damage := range []string{`{"bytes_per_second": [99, `, `{"bytes_per_second": [-1], "last": "9999-01-01T00:00:00Z"}`} {
		require.NoError(t, os.WriteFile(d.path(dir), []byte(damage), 0o600))
		require.EqualValues(t, 30, d.Speed(dir, plenty))
	}
	require.EqualValues(t, 30, d.Speed(d.path(dir), plenty), "the folder cannot be made")
}

func TestDoctorShowsNowBesideTheBest(t *testing.T) {
	c, dir := &card{speed: 80e9}, t.TempDir()
	d := c.device("a", plenty)
	require.Equal(t, "a reads its memory at 80.0 GB/s", d.Diagnose(dir).Text)
	require.NoDirExists(t, dir+"/bandwidth")
	d.Speed(dir, plenty)
	c.speed = 41e9
	require.Equal(t, "a reads its memory at 41.0 GB/s; the best at recent loads was 80.0 GB/s", d.Diagnose(dir).Text)
}

func TestFastestLeavesOutTheSlowPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		passes := []time.Duration{1000, 20, 10, 25}
		speed, err := Fastest(70, func() error {
			time.Sleep(passes[0] * time.Millisecond)
			passes = passes[1:]
			return nil
		})
		require.NoError(t, err)
		require.EqualValues(t, 7000, speed)
	})
}

func TestPassesThatShareTheirCoresDoNotCount(t *testing.T) {
	before := runtime.GOMAXPROCS(0)
	_, err := MeasureRAM(64<<20, 2*runtime.NumCPU(), 1)
	require.ErrorIs(t, err, errBusy)
	require.Equal(t, before, runtime.GOMAXPROCS(0))

	// A pass this short fits in a time slice.
	speed, err := MeasureRAM(chunkBytes, 1, 20)
	require.NoError(t, err)
	require.Positive(t, speed)
}

func TestEveryChunkIsReadOnce(t *testing.T) {
	var reads [50]atomic.Int32
	eachChunk(len(reads), 3, func(start int) { reads[start/chunkBytes].Add(1) })
	for i := range reads {
		require.EqualValues(t, 1, reads[i].Load())
	}
}
