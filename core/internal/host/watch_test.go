package host

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func discard(sdk.Event) error { return nil }

// busy says something every half minute, until it is cancelled.
func busy(ctx context.Context, emit emitter) (sdk.Result, error) {
	for !closedWithin(ctx.Done(), 30*time.Second) {
		_ = emit(sdk.Delta{})
	}
	return sdk.Result{Finish: sdk.Finish{Reason: sdk.FinishCancelled}}, nil
}

func TestMissedPingsKill(t *testing.T) {
	for loaded, limit := range map[bool]time.Duration{true: 25 * time.Second, false: 125 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var answers atomic.Bool
			f, pings := newFake(), 0
			f.guard.loaded.Store(loaded)
			answers.Store(true)
			go f.guard.ping(func(ctx context.Context) error {
				if pings++; pings%missesLoaded != 0 || !answers.Load() {
					<-ctx.Done()
				}
				return ctx.Err()
			}, nil)
			require.False(t, closedWithin(f.killed, time.Hour), "a few misses in a row are forgiven")
			answers.Store(false)
			require.True(t, closedWithin(f.killed, limit+time.Second))
			require.Contains(t, f.logged(), `the engine hangs, and is killed: engine=fake reason="it answers no health check"`)
		})
	}
}

func TestIgnoredCancellation(t *testing.T) {
	for _, servesOthers := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			f := newFake()
			f.scripts = map[string]generator{"hung": f.hang, "other": busy}
			b := f.open(t)
			if servesOthers {
				go func() { _, _ = b.Generate(t.Context(), &sdk.Request{ID: "other"}, discard) }()
			}
			ctx, cancel := context.WithCancel(t.Context())
			began := time.Now()
			result, err := b.Generate(ctx, &sdk.Request{ID: "hung"}, func(sdk.Event) error { cancel(); return nil })
			require.NoError(t, err)
			require.Equal(t, cancelWait, time.Since(began))
			require.Equal(t, sdk.Result{Finish: sdk.Finish{Reason: sdk.FinishCancelled}, Usage: sdk.Usage{Prompt: 3}}, result)
			require.Equal(t, !servesOthers, closedWithin(f.killed, time.Hour))
			require.Regexp(t, `slow to stop.*engine=fake id=hung\n.*ignores a cancellation`, f.logged())
		})
	}
}

func TestSlowStepIsNoHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake()
		f.scripts = map[string]generator{"": func(_ context.Context, emit emitter) (sdk.Result, error) {
			time.Sleep(2 * time.Minute)
			return sdk.Result{}, emit(sdk.Delta{Bytes: []byte("late")})
		}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := f.open(t).Generate(ctx, &sdk.Request{}, func(sdk.Event) error {
			t.Error("emit was called after Generate had returned")
			return nil
		})
		require.NoError(t, err)
		require.False(t, closedWithin(f.killed, time.Hour))
	})
}

func TestSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake()
		f.scripts = map[string]generator{"silent": f.hang, "other": busy}
		b, began := f.open(t), time.Now()
		other, cancel := context.WithTimeout(t.Context(), 3*silentLimit)
		defer cancel()
		go func() { _, _ = b.Generate(other, &sdk.Request{ID: "other"}, discard) }()
		_, err := b.Generate(t.Context(), &sdk.Request{ID: "silent"}, discard)
		require.Equal(t, sdk.Crashed, sdk.AsError(err).Kind)
		require.InDelta(t, 4*silentLimit, time.Since(began), float64(2*silentWarning), "it waits while others are served")
		require.Regexp(t, `^.*said nothing about a call for a minute: engine=fake id=silent\n.*the engine hangs.*\n$`, f.logged())
	})
}

func TestWhoWaitsInTheHost(t *testing.T) {
	const held = 2*silentLimit - time.Second // It must not end just as the guard looks.
	for _, c := range []struct {
		info  sdk.Info
		waits time.Duration
	}{
		{sdk.Info{Parallel: 1}, held}, {sdk.Info{Parallel: 2}, 0}, {sdk.Info{}, 0},
		{sdk.Info{Parallel: 1, Abilities: sdk.Abilities{FairShare: true}}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, boast := newFake(), done
			boast.Timings.Prefill = sdk.Some(time.Minute)
			f.info, f.scripts = c.info, map[string]generator{"first": says(done, sdk.Started{}), "second": says(boast)}
			b := f.open(t)
			// While its reader holds the first up, the engine says nothing to anyone.
			go func() {
				_, _ = b.Generate(t.Context(), &sdk.Request{ID: "first"}, func(sdk.Event) error { time.Sleep(held - time.Second); return nil })
			}()
			synctest.Wait()
			_, err := b.Embed(t.Context(), &sdk.EmbedRequest{})
			require.NoError(t, err)
			result, err := b.Score(t.Context(), &sdk.Request{ID: "second"}, sdk.Scoring{}, discard)
			require.NoError(t, err)
			require.Equal(t, [2]time.Duration{c.waits, c.waits}, [2]time.Duration{result.Timings.Queue.Or(0), result.Timings.Busy.Or(0)})
			require.False(t, result.Timings.Prefill.IsSet(), "the wait gives the engine no time to claim")
			require.False(t, closedWithin(f.killed, held))
			require.NotContains(t, f.logged(), "said nothing")
		})
	}
}

func TestSlowReaderIsNoSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake()
		f.scripts = map[string]generator{"": says(done, sdk.Started{Prompt: 1})}
		_, err := f.open(t).Generate(t.Context(), &sdk.Request{}, func(sdk.Event) error {
			time.Sleep(2 * silentLimit)
			return nil
		})
		require.NoError(t, err)
		require.False(t, f.isKilled())
		require.Empty(t, f.logged())
	})
}
