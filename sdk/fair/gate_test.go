package fair_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/fair"
)

type gateEmitter = func(sdk.Event) error

// gated is a model behind a gate. It adds up the time for which each tenant has held slots.
type gated struct {
	fair.Gate
	sync.WaitGroup
	mu   sync.Mutex
	held map[string]time.Duration
}

func newGated(slots int) *gated {
	g := &gated{held: map[string]time.Duration{}}
	g.Resize(slots)
	return g
}

// ask takes that long once it has a slot, and returns how long it waited.
func (g *gated) ask(ctx context.Context, r sdk.Request, takes time.Duration) time.Duration {
	result, _ := g.Generate(ctx, &r, nil, func(gateEmitter) (sdk.Result, error) {
		time.Sleep(takes)
		g.mu.Lock()
		defer g.mu.Unlock()
		g.held[r.Tenant] += takes
		return sdk.Result{}, nil
	})
	return result.Timings.Busy.Or(0)
}

// flood keeps that many requests at the gate until ctx ends.
func (g *gated) flood(ctx context.Context, requests int, r sdk.Request, takes time.Duration) {
	for i := range requests {
		g.Go(func() {
			for own, n := r, 0; ctx.Err() == nil; n++ {
				if r.ID == "" {
					own.ID = fmt.Sprint(i, "-", n)
				}
				g.ask(ctx, own, takes)
			}
		})
	}
	synctest.Wait()
}

func TestGateServesANewcomerNext(t *testing.T) {
	for name, c := range map[string]struct{ flood, newcomer sdk.Request }{
		"another tenant":      {sdk.Request{Tenant: "a"}, sdk.Request{Tenant: "b"}},
		"a higher priority":   {sdk.Request{Priority: sdk.PriorityLow}, sdk.Request{}},
		"beside many choices": {sdk.Request{ID: "many"}, sdk.Request{ID: "one"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			g := newGated(4)
			defer g.Wait()
			defer cancel()
			g.flood(ctx, 100, c.flood, time.Second)
			time.Sleep(2300 * time.Millisecond)
			require.Equal(t, 700*time.Millisecond, g.ask(ctx, c.newcomer, time.Second), name)
		})
	}
}

func TestGateSharesTimeAndLeavesNoSlotIdle(t *testing.T) {
	const length = 10 * time.Minute
	for _, slots := range []int{1, 4} {
		for priority, share := range map[sdk.Priority][2]float64{sdk.PriorityNormal: {0.48, 0.52}, sdk.PriorityLow: {0.03, 0.08}} {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), length)
				defer cancel()
				g := newGated(slots)
				g.flood(ctx, 50, sdk.Request{Tenant: "long", Priority: priority}, 3*time.Second)
				g.flood(ctx, 8, sdk.Request{Tenant: "short"}, 170*time.Millisecond)
				g.Wait()
				total := g.held["long"] + g.held["short"]
				require.GreaterOrEqual(t, total, time.Duration(slots)*length)
				require.InDelta(t, (share[0]+share[1])/2, float64(g.held["long"])/float64(total), (share[1]-share[0])/2, "%d slots, %v", slots, priority)
			})
		}
	}
}

func TestGateResizes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, waits := newGated(1), make(chan time.Duration, 5)
		for range cap(waits) {
			g.Go(func() { waits <- g.ask(t.Context(), sdk.Request{}, time.Minute) })
		}
		for _, slots := range []int{3, 2, 0} {
			time.Sleep(time.Second)
			g.Resize(slots)
		}
		for _, seconds := range []time.Duration{0, 1, 1, 3, 3} {
			require.Equal(t, seconds*time.Second, <-waits)
		}
	})
}

func TestGateFlushesOnlyThoseThatWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, waits := newGated(1), make(chan time.Duration, 3)
		for range cap(waits) {
			g.Go(func() { waits <- g.ask(t.Context(), sdk.Request{}, time.Minute) })
		}
		time.Sleep(time.Second)
		g.Flush()
		require.Equal(t, time.Minute, g.ask(t.Context(), sdk.Request{}, 0))
		require.Equal(t, []time.Duration{0, time.Second, time.Second}, []time.Duration{<-waits, <-waits, <-waits})
	})
}

func TestGateReportsItsWait(t *testing.T) {
	seconds := func(n time.Duration) sdk.Opt[time.Duration] { return sdk.Some(n * time.Second) }
	for _, c := range []struct{ told, want sdk.Timings }{
		{sdk.Timings{}, sdk.Timings{Queue: seconds(5), Busy: seconds(5)}},
		{sdk.Timings{Queue: seconds(2), Busy: seconds(1)}, sdk.Timings{Queue: seconds(7), Busy: seconds(6)}},
		{sdk.Timings{Prefill: seconds(1), Outside: true}, sdk.Timings{Queue: seconds(5), Busy: seconds(5), Prefill: seconds(1), Outside: true}},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := newGated(1)
			ask := func(ctx context.Context) (delta sdk.Timings, result sdk.Result) {
				result, err := g.Generate(ctx, &sdk.Request{},
					func(e sdk.Event) error { delta = e.(sdk.Delta).Timings; return nil },
					func(emit gateEmitter) (sdk.Result, error) {
						return sdk.Result{Timings: c.told}, emit(sdk.Delta{Timings: c.told})
					})
				require.NoError(t, err)
				return delta, result
			}
			delta, result := ask(t.Context())
			require.Equal(t, [2]sdk.Timings{c.told, c.told}, [2]sdk.Timings{delta, result.Timings}, "a free slot changes nothing")

			g.Go(func() { g.ask(t.Context(), sdk.Request{}, 7*time.Second) })
			synctest.Wait()
			impatient, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			delta, result = ask(impatient)
			require.Zero(t, delta, "the model never saw it")
			require.Equal(t, sdk.Result{Finish: sdk.Finish{Reason: sdk.FinishCancelled}, Timings: sdk.Timings{Queue: seconds(2), Busy: seconds(2)}}, result)

			delta, result = ask(t.Context())
			require.Equal(t, [2]sdk.Timings{c.want, c.want}, [2]sdk.Timings{delta, result.Timings})
		})
	}
}
