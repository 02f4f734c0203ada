package sdk

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWaitsStayWithinTheirPhases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGeneration(&Request{}, func(Event) error { return nil })
		time.Sleep(1 * time.Nanosecond)
		g.Prepared()
		time.Sleep(10 * time.Nanosecond)
		g.WaitedForPrefix(3)
		g.Preempted(4) // It has not begun, so that is the queue's.
		g.Restored(TierRAM, 2)
		g.Admit(10, Some(5), 0)
		g.Begin()
		time.Sleep(20 * time.Nanosecond)
		g.WaitedForOthers(time.Hour)
		g.AddText("a")
		time.Sleep(30 * time.Nanosecond)
		g.WaitedForOthers(7)
		g.Preempted(8)
		g.Decoded(3, 10, 0)
		g.Decoded(4, 10, 6)
		g.AddText("b")
		time.Sleep(40 * time.Nanosecond)
		g.Preempted(40) // It is cancelled in a pause.
		result, err := g.Result()
		require.NoError(t, err)
		require.NoError(t, result.Check())
		ns := Some[time.Duration]
		require.Equal(t, Timings{
			Queue: ns(11), Prepare: ns(1), Busy: ns(5), Prefix: ns(3), Restore: ns(2), Prefill: ns(20), PrefillWait: ns(20),
			Decode: ns(70), OthersPrefill: ns(7), Preempted: ns(48), BatchSize: Some(3.5), BandwidthShare: Some(0.6), DecodeTokens: 1,
		}, result.Timings)
	})
}

func TestAnEngineThatTellsOfNoWaitsHasNone(t *testing.T) {
	_, result := generate(t, &Request{}, "a", "b", "$")
	got := result.Timings
	require.Equal(t, Timings{Queue: got.Queue, Prefill: got.Prefill, Decode: got.Decode, DecodeTokens: 2}, got)
}

func TestImpossibleWaits(t *testing.T) {
	one, two := Some(time.Second), Some(2*time.Second)
	for _, timings := range []Timings{
		{Busy: one},
		{Queue: two, Prepare: one, Busy: one, Prefix: one},
		{Queue: two, Prefix: Some(-time.Second)},
		{Prefill: one, PrefillWait: two},
		{Decode: two, Recompute: one, Preempted: one, OthersPrefill: one},
		{BatchSize: Some(0.5)},
		{BatchSize: Some(math.NaN())},
		{BandwidthShare: Some(-0.1)},
		{BandwidthShare: Some(math.Inf(1))},
	} {
		require.Error(t, Result{Timings: timings}.Check(), "%+v", timings)
	}
}
