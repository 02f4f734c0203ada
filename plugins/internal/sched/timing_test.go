package sched

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// metered reads its memory for 15 ms in each step.
type metered struct{ *fakeModel }

func (metered) ReadTime([]Span) time.Duration { return 15 * time.Millisecond }

// timed runs a test in which each step takes 20 ms plus 1 ms a token, on the clock that requests read.
func timed(t *testing.T, parallel int, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		m := newFake(t)
		cost := m.cost
		m.cost = func(tokens int) time.Duration {
			time.Sleep(cost(tokens))
			return cost(tokens)
		}
		r := newRig(t, m, Config{Parallel: parallel, Threads: func() int { return 1 }})
		r.model = metered{m}
		test(t, r)
	})
}

func ms(n int) sdk.Opt[time.Duration] { return sdk.Some(time.Duration(n) * time.Millisecond) }

func (c call) timings(t *testing.T) sdk.Timings {
	require.NoError(t, c.reply(t).Check())
	return c.reply(t).Timings
}

func TestALoneRequestWaitsForNothing(t *testing.T) {
	timed(t, 2, func(t *testing.T, r *rig) {
		require.Equal(t, sdk.Timings{
			Queue: ms(0), Prepare: ms(0), Busy: ms(0), Prefix: ms(0), Prefill: ms(52 + 28), PrefillWait: ms(0),
			Decode: ms(4 * 21), DecodeTokens: 4, OthersPrefill: ms(0), Preempted: ms(0), BatchSize: sdk.Some(1.0), BandwidthShare: sdk.Some(15.0 / 21),
		}, r.ask(greedy(letters(1, 40), 5)).Timings)
	})
}

func TestWaitingForASlotAndForAPrefix(t *testing.T) {
	timed(t, 2, func(t *testing.T, r *rig) {
		r.start(greedy(letters(1, 64)+"a", 3))
		follower, third := r.start(greedy(letters(1, 64)+"b", 3)), r.start(greedy("abc", 1))
		r.finishAll()
		got := follower.timings(t)
		require.Equal(t, []any{ms(2 * 52), ms(0), sdk.Some(2.0)}, []any{got.Prefix, got.Busy, got.BatchSize})
		got = third.timings(t)
		require.Equal(t, []any{ms(0), ms(2*52 + 3*22)}, []any{got.Prefix, got.Busy})
	})
}

func TestTimeLostToOthers(t *testing.T) {
	timed(t, 2, func(t *testing.T, r *rig) {
		decoding := r.start(greedy("abc", 20))
		r.ticks(5)
		prefilling := r.start(greedy("z"+letters(1, 3*31-1), 1))
		r.finishAll()
		require.Equal(t, ms(3*31), decoding.timings(t).OthersPrefill, "three steps took 52 ms, and not 21")
		require.InDelta(t, 3*52.0/32, prefilling.timings(t).PrefillWait.Or(0).Seconds()*1000, 0.01)
	})
}

func TestTimeLostToPreemption(t *testing.T) {
	timed(t, 1, func(t *testing.T, r *rig) {
		decoding := r.start(of("a", sdk.PriorityLow, greedy("abc", 20)))
		r.ticks(5)
		prefilling := r.start(of("b", sdk.PriorityNormal, greedy(letters(1, 64), 1)))
		r.tick()
		r.start(of("c", sdk.PriorityHigh, greedy("abcd", 2)))
		r.finishAll()
		require.Equal(t, ms(24+21), prefilling.timings(t).PrefillWait)
		got := decoding.timings(t)
		require.Equal(t, []any{ms(2*52 + 24 + 21), ms(0), ms(19*21 + 2*52 + 24 + 21)}, []any{got.Preempted, got.OthersPrefill, got.Decode})
	})
}
