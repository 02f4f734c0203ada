package pool_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/pool/pooltest"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// rig is a pool with three fake engines, named a, b and c.
type rig struct {
	*pooltest.Fixture
	t       *testing.T
	a, b, c *pooltest.Engine
}

// run runs a test on a simulated clock, so a sleep takes no time. It also fails the test if any goroutine outlives
// the pool.
func run(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &rig{t: t, a: pooltest.NewEngine(), b: pooltest.NewEngine(), c: pooltest.NewEngine()})
	})
}

func (r *rig) start(hcl string) {
	r.Fixture = pooltest.New(r.t, hcl, pooltest.Engines{"a": r.a, "b": r.b, "c": r.c})
}

// block declares a model on the engine of the same name.
func block(name, keys string) string {
	return fmt.Sprintf("model %q {\nengine = %[1]q\n%s\n}\n", name, keys)
}

func (r *rig) model(name string) *pool.Model { return r.Pool.Catalog().Find(name) }

func (r *rig) acquire(name string) *pool.Instance {
	r.t.Helper()
	instance, err := r.model(name).Acquire(r.t.Context())
	require.NoError(r.t, err)
	return instance
}

func (r *rig) refused(name string) *pool.UnavailableError {
	r.t.Helper()
	_, err := r.model(name).Acquire(r.t.Context())
	var unavailable *pool.UnavailableError
	require.ErrorAs(r.t, err, &unavailable)
	return unavailable
}

type acquired struct {
	*pool.Instance
	err error
}

// acquireLater returns once the request has its answer or is waiting for it.
func (r *rig) acquireLater(ctx context.Context, name string) <-chan acquired {
	result, m := make(chan acquired, 1), r.model(name)
	go func() {
		instance, err := m.Acquire(ctx)
		result <- acquired{instance, err}
	}()
	synctest.Wait()
	return result
}

// loaded names the loaded models, once the pool has nothing more to do.
func (r *rig) loaded() (names string) {
	synctest.Wait()
	for _, m := range r.Pool.Models() {
		if m.State() == "loaded" {
			names += m.Name
		}
	}
	return names
}

func (r *rig) reload(hcl string) error {
	_, checked := r.Pool.Reload(r.LoadConfig(hcl))
	return <-checked
}

func generate(ctx context.Context, instance *pool.Instance) error {
	_, err := instance.Backend.Generate(ctx, &sdk.Request{Prompt: sdk.Prompt{{Text: "Hi"}}}, func(sdk.Event) error { return nil })
	return err
}

// holdLoads makes the engine's Open wait at a gate.
func holdLoads(e *pooltest.Engine) *pooltest.Gate {
	gate := pooltest.NewGate()
	e.OnOpen = func(ctx context.Context, _ sdk.OpenRequest) error { return gate.Wait(ctx) }
	return gate
}

func TestConcurrentRequestsShareOneLoad(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		gate := holdLoads(r.a)
		r.start(block("a", ""))
		impatient, leave := context.WithCancel(t.Context())
		first := r.acquireLater(impatient, "a")
		var others []<-chan acquired
		for range 20 {
			others = append(others, r.acquireLater(t.Context(), "a"))
		}
		leave()
		require.ErrorIs(t, (<-first).err, context.Canceled)
		states, _ := r.Pool.Snapshot(r.model("a"))
		require.Equal(t, pool.Status{State: "loading", Requests: 20}, states[0])

		gate.Open()
		instance := r.acquire("a")
		for _, other := range others {
			require.Same(t, instance, (<-other).Instance)
		}
		require.Equal(t, 1, r.a.Loads())
	})
}

func TestTheLeastRecentlyUsedModelIsEvicted(t *testing.T) {
	for _, limit := range []string{"max_loaded = 2\n", "memory { ram = \"250MB\" }\n"} {
		run(t, func(t *testing.T, r *rig) {
			for _, e := range []*pooltest.Engine{r.a, r.b, r.c} {
				e.Info.RAM = sdk.Some[int64](100e6)
			}
			r.start(limit + block("a", "") + block("b", "") + block("c", ""))
			for _, name := range []string{"a", "b", "a", "c"} {
				r.acquire(name).Release()
				time.Sleep(time.Second)
			}
			require.Equal(t, "ac", r.loaded(), limit)
			require.Empty(t, r.b.Running())
		})
	}
}

func TestASwapDrainsABusyModel(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.start("max_loaded = 1\n" + block("a", "") + block("b", ""))
		running, clock, swapped := r.acquire("a"), new(report.ModelClock), make(chan *pool.Instance, 1)
		go func() {
			instance, err := r.model("b").AcquireTimed(t.Context(), clock)
			assert.NoError(t, err)
			swapped <- instance
		}()
		time.Sleep(4 * time.Second)
		r.acquire("a").Release() // For 5 seconds a busy model still admits requests.
		time.Sleep(2 * time.Second)
		late := r.acquireLater(t.Context(), "a")
		time.Sleep(time.Hour)
		require.Empty(t, late, "a draining model admits no request")
		require.Zero(t, r.b.Loads())
		require.NoError(t, generate(t.Context(), running))

		running.Release()
		b := <-swapped
		waited, _ := clock.Read()
		require.Equal(t, report.ModelWait{Swap: time.Hour + 6*time.Second}, waited)
		require.Equal(t, "b", r.loaded())
		b.Release()
		require.NoError(t, (<-late).err)
		require.Equal(t, "a", r.loaded())
	})
}

func TestNothingIsEvictedForALoadThatCannotSucceed(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.b.OnPrepare = func(context.Context, sdk.OpenRequest) error { return errors.New("/srv/b is damaged") }
		r.c.Info.RAM = sdk.Some[int64](2e9)
		r.start("max_loaded = 1\nmemory { ram = \"1GB\" }\n" + block("a", "") + block("b", "") + block("c", ""))
		r.acquire("a").Release()
		failure := r.refused("b")
		require.ErrorContains(t, failure, "/srv/b is damaged")
		require.NotContains(t, failure.Summary, "/srv")
		require.ErrorContains(t, r.refused("c"), "it needs 2000 MB of RAM")
		require.Equal(t, "a", r.loaded())
		require.Empty(t, append(r.b.Running(), r.c.Running()...))
	})
}

func TestTTLAndKeepAlive(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.start(block("a", `ttl = "1m"`))
		requireUnloadedAfter := func(d time.Duration) {
			t.Helper()
			time.Sleep(d - time.Millisecond)
			require.Equal(t, "a", r.loaded())
			time.Sleep(time.Millisecond)
			require.Empty(t, r.loaded())
			require.Empty(t, r.a.Running())
		}
		keepAlive := func(d time.Duration) {
			instance := r.acquire("a")
			instance.KeepAlive(d)
			instance.Release()
		}
		held := r.acquire("a")
		time.Sleep(10 * time.Minute)
		held.Release()
		requireUnloadedAfter(time.Minute)

		keepAlive(5 * time.Minute)
		requireUnloadedAfter(5 * time.Minute)
		r.acquire("a").Release()
		requireUnloadedAfter(time.Minute)

		keepAlive(-1)
		time.Sleep(time.Hour)
		require.Equal(t, "a", r.loaded())
		keepAlive(0)
		require.Empty(t, r.loaded())
	})
}

func TestUnloadWaitsForRunningRequests(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.start(block("a", ""))
		running, unloaded := r.acquire("a"), make(chan error, 1)
		go func() { unloaded <- r.model("a").Unload(t.Context()) }()
		synctest.Wait()
		next := r.acquireLater(t.Context(), "a")
		require.Empty(t, unloaded)
		require.Empty(t, next)
		running.Release()
		require.NoError(t, <-unloaded)
		require.NoError(t, generate(t.Context(), (<-next).Instance))
		require.Equal(t, 2, r.a.Loads())
	})
}

func TestACrashedEngineIsRestarted(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.start(block("a", ""))
		instance := r.acquire("a")
		r.a.Reply(pooltest.Text("Hel"), pooltest.Crash())
		require.Equal(t, sdk.Crashed, sdk.AsError(generate(t.Context(), instance)).Kind)
		instance.Release()
		require.Equal(t, "a", r.loaded(), "the first restart is immediate")
		require.Equal(t, 2, r.a.Loads())

		for _, backoff := range []time.Duration{time.Second, 2 * time.Second} {
			r.a.Crash()
			require.Empty(t, r.loaded())
			require.Equal(t, backoff, time.Until(r.refused("a").RetryAt))
			time.Sleep(backoff)
			require.Equal(t, "a", r.loaded())
		}
		time.Sleep(time.Minute + time.Second)
		r.a.Crash()
		require.Equal(t, "a", r.loaded(), "a minute of running resets the backoff")
		require.Len(t, r.a.Running(), 1)
	})
}

// An engine that has lost its device refuses requests for a moment, and then exits.
func TestARequestThatMeetsALostEnginesExitIsUnavailable(t *testing.T) {
	lost := sdk.Errorf(sdk.Unavailable, "the GPU was lost")
	for name, call := range map[string]func(context.Context, *pool.Instance) error{
		"Generate": generate,
		"Tokenize": func(ctx context.Context, i *pool.Instance) error {
			_, err := i.Backend.(sdk.Tokenizer).Tokenize(ctx, nil)
			return err
		},
		"Embed": func(ctx context.Context, i *pool.Instance) error {
			_, err := i.Backend.(sdk.Embedder).Embed(ctx, &sdk.EmbedRequest{})
			return err
		},
	} {
		for _, recovers := range []bool{false, true} {
			run(t, func(t *testing.T, r *rig) {
				r.start(block("a", ""))
				instance, want := r.acquire("a"), sdk.Unavailable
				r.a.Reply(pooltest.Fail(lost))
				require.Equal(t, lost, generate(t.Context(), instance))
				if r.a.Reply(); recovers {
					require.NoError(t, generate(t.Context(), instance))
					want = sdk.Crashed
				}
				r.a.Crash()
				require.Equal(t, want, sdk.AsError(call(t.Context(), instance)).Kind, name)
			})
		}
	}
}

func TestAFailedLoadBacksOff(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		var fixed atomic.Bool
		r.a.OnOpen = func(context.Context, sdk.OpenRequest) error {
			if fixed.Load() {
				return nil
			}
			return errors.New("out of memory")
		}
		r.start(block("a", ""))
		for i, backoff := range []time.Duration{time.Second, time.Second, 2 * time.Second, 4 * time.Second} {
			require.ErrorContains(t, r.refused("a"), "out of memory")
			require.Equal(t, backoff, time.Until(r.refused("a").RetryAt))
			time.Sleep(backoff)
			require.Equal(t, i+1, r.a.Loads(), "only a request after the backoff loads again")
		}
		_ = r.refused("a")
		require.Empty(t, r.a.Running())
		fixed.Store(true)
		require.NoError(t, r.model("a").Load(t.Context()), "an admin's load ignores the backoff")
	})
}

func TestAFailedPreloadIsRetried(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		gate := pooltest.NewGate()
		r.a.OnOpen = func(ctx context.Context, _ sdk.OpenRequest) error {
			if r.a.Loads() == 1 {
				return errors.Join(gate.Wait(ctx), errors.New("not yet"))
			}
			return nil
		}
		r.start(block("a", "preload = true"))
		<-gate.Reached
		require.Equal(t, "loading", r.Pool.Health())
		gate.Open()
		synctest.Wait()
		require.Equal(t, "error", r.Pool.Health())
		time.Sleep(time.Second)
		require.Equal(t, "a", r.loaded())
		require.Equal(t, "ok", r.Pool.Health())
	})
}

func TestARelaunchIsObeyedOnceAndKept(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		relaunch := &sdk.Relaunch{Env: map[string]string{"LIBS": "/opt"}}
		r.a.OnOpen = func(context.Context, sdk.OpenRequest) error {
			if len(r.a.Running()[0]) == 0 {
				return relaunch
			}
			return nil
		}
		r.b.OnOpen = func(context.Context, sdk.OpenRequest) error { return relaunch }
		r.start(block("a", "") + block("b", ""))
		for _, loads := range []int{2, 3} {
			r.acquire("a").Release()
			require.Equal(t, [][]string{{"LIBS=/opt"}}, r.a.Running())
			require.Equal(t, loads, r.a.Loads())
			require.NoError(t, r.model("a").Unload(t.Context()))
		}
		_ = r.refused("b")
		require.Equal(t, 2, r.b.Loads())
	})
}

func TestAReloadDropsNoRequest(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.start(block("a", "") + block("b", "") + block("c", ""))
		kept, changed, removed := r.acquire("a"), r.acquire("b"), r.acquire("c")
		before := r.model("b")
		require.NoError(t, r.reload(block("a", `ttl = "1h"`)+block("b", "context = 100")))
		require.Same(t, kept, r.acquire("a"), "a new ttl needs no load")
		require.Nil(t, r.model("c"))
		replacement, err := before.Acquire(t.Context())
		require.NoError(t, err)
		require.NotSame(t, changed, replacement)
		for _, instance := range []*pool.Instance{changed, removed} {
			require.NoError(t, generate(t.Context(), instance))
			instance.Release()
		}
		require.Equal(t, "ab", r.loaded())
		require.Len(t, r.b.Running(), 1)
		require.Empty(t, r.c.Running())
	})
}

func TestABadChangeLeavesTheModelInService(t *testing.T) {
	refuseContext := func(_ context.Context, request sdk.OpenRequest) error {
		if request.Model.Context != 0 {
			return errors.New("that context is too long")
		}
		return nil
	}
	for _, failing := range []string{"Prepare", "Open"} {
		run(t, func(t *testing.T, r *rig) {
			if r.a.OnOpen = refuseContext; failing == "Prepare" {
				r.a.OnPrepare = refuseContext
			}
			r.start(block("a", ""))
			r.acquire("a").Release()
			err := r.reload(block("a", "context = 100"))
			require.Equal(t, failing == "Prepare", err != nil, "only Prepare is tried before the switch")
			require.Equal(t, "a", r.loaded())
			require.NoError(t, generate(t.Context(), r.acquire("a")))
			require.True(t, r.Pool.Stale())
			require.NoError(t, r.reload(block("a", "")))
			require.False(t, r.Pool.Stale())
		})
	}
}

func TestCloseEndsLoadsAndEngines(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		holdLoads(r.b)
		r.start("max_loaded = 2\n" + block("a", "") + block("b", "") + block("c", ""))
		r.acquire("a")
		opening, waiting := r.acquireLater(t.Context(), "b"), r.acquireLater(t.Context(), "c")
		r.Pool.Close()
		for _, err := range []error{(<-opening).err, (<-waiting).err, r.refused("a")} {
			require.ErrorContains(t, err, "the server is shutting down")
		}
		for _, e := range []*pooltest.Engine{r.a, r.b, r.c} {
			require.Empty(t, e.Running())
		}
	})
}

// Requests, cancellations, unloads, listings and reloads all compete under max_loaded = 2.
func TestNoRequestLosesItsEngine(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		for _, e := range []*pooltest.Engine{r.a, r.b, r.c} {
			e.Info.RAM, e.Info.Abilities.Stats, e.Info.Abilities.CacheLimiter = sdk.Some[int64](1e6), true, true
		}
		hcl := func(context int) string {
			return "max_loaded = 2\n" + block("a", fmt.Sprint("context = ", context)) + block("b", `ttl = "1s"`) + block("c", "")
		}
		r.start(hcl(100))
		var (
			clients sync.WaitGroup
			served  atomic.Int64
		)
		for client := range uint64(8) {
			clients.Go(func() {
				random := rand.New(rand.NewPCG(client, 0))
				pause := func() time.Duration { return time.Duration(random.IntN(3)) * time.Second }
				for range 40 {
					m := r.Pool.Models()[random.IntN(3)]
					ctx, cancel := context.WithTimeout(t.Context(), 10*pause())
					if random.IntN(10) == 0 {
						pool.DescribeAll(r.Pool.Models())
						_ = m.Unload(ctx)
					} else if instance, err := m.Acquire(ctx); err != nil {
						assert.ErrorIs(t, err, context.DeadlineExceeded)
					} else {
						time.Sleep(pause())
						assert.NoError(t, generate(t.Context(), instance))
						assert.LessOrEqual(t, len(r.loadedNow()), 2)
						instance.Release()
						served.Add(1)
					}
					cancel()
				}
			})
		}
		for i := range 10 {
			time.Sleep(7 * time.Second)
			assert.NoError(t, r.reload(hcl(101+i)))
		}
		clients.Wait()
		require.Greater(t, served.Load(), int64(100))
		states, _ := r.Pool.Snapshot(r.Pool.Models()...)
		for _, s := range states {
			require.Zero(t, s.Requests)
		}
	})
}

// loadedNow returns the states of the models that are loaded at this moment.
func (r *rig) loadedNow() []pool.Status {
	states, _ := r.Pool.Snapshot(r.Pool.Models()...)
	return slices.DeleteFunc(states, func(s pool.Status) bool { return s.State != "loaded" })
}
