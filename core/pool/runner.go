package pool

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// runner loads and unloads one model with fixed [loadSettings]. It survives every reload that leaves those settings
// unchanged.
type runner struct {
	created  time.Time
	pool     *Pool
	versions *versions
	settings loadSettings
	log      hclog.Logger
	// chosen names the engine that last accepted the model.
	chosen atomic.Pointer[string]

	description   atomic.Pointer[Description]
	inspecting    sync.Mutex
	inspectFailed atomic.Pointer[failedInspection]

	// Only the supervisor goroutine uses the loadCache.
	loadCache

	// The pool's lock guards the rest.
	modelState
	// tracked is set while the runner is in [Pool.runners].
	tracked bool
	waiters []waiter
	// reportedPhase is the last phase that updateClocks gave the waiters' clocks.
	reportedPhase report.Phase
	// run is nil while the model is unloaded.
	run *engineRun
	// backgroundLoad asks for a load that no request waits for, such as a preload or a restart.
	backgroundLoad bool
	// hasLoaded is set once a load has succeeded. misconfigured is set if none has, and the settings are at fault.
	hasLoaded, misconfigured bool
	// failures counts consecutive failed loads and crashes. evictingFailures counts the failed loads that had evicted
	// another model.
	failures, evictingFailures int
	// failure is why the model is not loaded, if something went wrong.
	failure *UnavailableError
}

// waiter is a request that waits for the model.
type waiter struct {
	result chan acquisition
	clock  *report.ModelClock
}

// acquisition is the result of a request's wait.
type acquisition struct {
	instance *Instance
	err      error
}

func (r *runner) acquire(ctx context.Context, clock *report.ModelClock) (*Instance, error) {
	w := waiter{make(chan acquisition, 1), clock}
	r.enqueue(w)
	select {
	case g := <-w.result:
		return g.instance, g.err
	case <-ctx.Done():
	}
	r.pool.change(func() {
		if i := slices.Index(r.waiters, w); i >= 0 {
			r.waiters = slices.Delete(r.waiters, i, i+1)
			r.queued--
		} else if g := <-w.result; g.err == nil {
			r.running--
		}
	})
	return nil, ctx.Err()
}

// enqueue adds a waiter, and answers it at once if the model is loaded or cannot be.
func (r *runner) enqueue(w waiter) {
	p := r.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	r.waiters = append(r.waiters, w)
	r.queued++
	switch {
	case p.ctx.Err() != nil:
		r.wakeWaiters(acquisition{err: r.unavailable(ErrShutdown, 0)})
	case r != r.versions.runner():
		r.wakeWaiters(acquisition{err: errReplaced})
	case r.accepts():
		r.admit()
	case r.inBackoff(time.Now()):
		r.wakeWaiters(acquisition{err: r.failure})
	default:
		p.track(r)
		if p.reconcile(); r.queued > 0 {
			w.clock.Enter(r.waitPhase())
		}
	}
}

// waitPhase says what a request for the model is waiting for. Waiting for another model to unload, or an earlier engine
// of this one, counts as swapping.
func (r *runner) waitPhase() report.Phase {
	if r.phase == preparing || r.phase == opening || r.phase == unloaded {
		return report.Loading
	}
	return report.Swapping
}

// updateClocks tells the waiters' clocks when the waitPhase changes.
func (r *runner) updateClocks() {
	if now := r.waitPhase(); now != r.reportedPhase {
		r.reportedPhase = now
		for _, w := range r.waiters {
			w.clock.Enter(now)
		}
	}
}

// accepts reports whether a new request may use the model now.
func (r *runner) accepts() bool {
	if r.phase != loaded || r.draining || r.unloadRequested {
		return false
	}
	select {
	case <-r.run.instance.process.Lost():
		return false
	default:
		return true
	}
}

func (r *runner) drain(on bool) {
	if on && !r.draining {
		r.log.Info("draining, for a model that needs the room", "requests", r.running)
	}
	r.draining = on
}

func (r *runner) inBackoff(now time.Time) bool {
	return r.phase == unloaded && r.failure != nil && now.Before(r.failure.RetryAt)
}

// admit gives the instance to all the waiting requests.
func (r *runner) admit() {
	r.running, r.lastUsed = r.running+r.queued, time.Now()
	r.wakeWaiters(acquisition{instance: r.run.instance})
}

func (r *runner) wakeWaiters(g acquisition) {
	for _, w := range r.waiters {
		w.result <- g
	}
	r.waiters, r.queued = nil, 0
}

// Release ends one [Model.Acquire].
func (i *Instance) Release() {
	r := i.runner
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	r.lastUsed = time.Now()
	if r.running--; r.running == 0 {
		r.pool.reconcile()
	}
}

// KeepAlive overrides the ttl of a model that is not pinned, until the model is unloaded. With 0 it is unloaded as soon
// as it is idle, and with a negative duration only when it is evicted. Call it before Release.
func (i *Instance) KeepAlive(d time.Duration) {
	r := i.runner
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	if r.run != nil && r.run.instance == i {
		r.keepAlive = sdk.Some(d)
	}
}

// resetBackoff allows the next load at once. The last error stays, for the model's status.
func (r *runner) resetBackoff() {
	if r.failures, r.evictingFailures = 0, 0; r.failure != nil {
		r.failure = &UnavailableError{Cause: r.failure.Cause, Summary: r.failure.Summary}
	}
}

func (r *runner) retire() { r.retired, r.backgroundLoad, r.preloading = true, false, false }

func (r *runner) unload(ctx context.Context) error {
	var run *engineRun
	r.pool.change(func() {
		if run = r.run; r.running > 0 {
			r.log.Info("draining, to unload", "requests", r.running)
		}
		r.unloadRequested, r.backgroundLoad, r.preloading = run != nil, false, false
	})
	if run == nil {
		return nil
	}
	select {
	case <-run.ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *runner) engine() string {
	if name := r.chosen.Load(); name != nil {
		return *name
	}
	return r.settings.Engine
}

func (r *runner) recordEngine(engine string) {
	if engine != "" {
		r.chosen.Store(&engine)
	}
}
