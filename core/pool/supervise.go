package pool

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tacho/tacho/sdk"
)

const (
	// stableAfter is how long an engine must run for the count of its failures to be reset.
	stableAfter = time.Minute
	// closeTimeout lets an engine write its prompt cache to disk.
	closeTimeout = 9 * time.Second
)

// engineRun is one attempt to load a model. It lasts until the load fails or the engine has exited.
type engineRun struct {
	// end stops the run, with a cause from [plan.end].
	end context.CancelCauseFunc
	// reserved is closed once the model's memory is reserved, and ended once its engine has exited.
	reserved, ended chan struct{}
	// maxKV is the reservation's limit on KV cache tokens, or 0 for no limit.
	maxKV    int
	instance *Instance
	// evicted says that other models were unloaded or drained for it.
	evicted bool
	// cache is set if the pool sizes the instance's prompt cache. [Pool.cacheMu] guards cacheLimit.
	cache      sdk.CacheLimiter
	cacheLimit sdk.Opt[int64]
	// calls counts the pool's own calls to the backend. They delay its closing, but do not count as use of the model.
	calls sync.WaitGroup
}

// start begins a run, and its supervisor goroutine. The caller holds the pool's lock.
func (r *runner) start() {
	ctx, end := context.WithCancelCause(r.pool.ctx)
	run := &engineRun{end: end, reserved: make(chan struct{}), ended: make(chan struct{})}
	r.run, r.phase, r.backgroundLoad, r.keepAlive = run, preparing, false, sdk.Opt[time.Duration]{}
	r.addMetrics()
	r.pool.supervisors.Go(func() {
		defer end(nil)
		instance, err := r.load(ctx, run)
		if err == nil {
			err = r.serve(ctx, run, instance)
		} else if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		r.pool.change(func() { r.finishRun(err) })
		close(run.ended)
	})
}

// awaitReservation returns once a plan has reserved the model's memory.
func (r *runner) awaitReservation(ctx context.Context, run *engineRun) error {
	r.pool.change(func() {
		if r.phase == preparing {
			r.phase, r.waitingSince = waiting, time.Now()
		}
	})
	select {
	case <-run.reserved:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// serve makes the instance available to requests until the run is ended or the engine crashes. It returns the cause.
func (r *runner) serve(ctx context.Context, run *engineRun, instance *Instance) error {
	r.measure(ctx, instance)
	r.pool.limitCaches()
	r.pool.metrics.Loaded(r.name, true)
	r.pool.change(func() {
		if r.phase == opening {
			run.instance, r.phase, r.failure, r.preloading = instance, loaded, nil, false
			if r.hasLoaded, r.misconfigured, r.replacing, r.evictingFailures = true, false, false, 0; r == r.versions.configured {
				r.versions.earlier = nil
			}
			// The requests that waited for this load get it, even if the next plan evicts the model.
			r.admit()
		}
	})
	ticker := time.NewTicker(measureEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			r.measure(ctx, instance)
			r.pool.change(func() {})
			r.pool.limitCaches()
		case <-ctx.Done():
			r.stopAdmitting(run)
			r.close(ctx, instance)
			return context.Cause(ctx)
		case <-instance.process.Lost():
			r.stopAdmitting(run)
			instance.process.Crashed()
			r.pool.metrics.Restarted(r.name)
			return errCrashed
		}
	}
}

func (r *runner) stopAdmitting(run *engineRun) {
	r.pool.change(func() { r.phase = closing })
	run.calls.Wait()
}

func (r *runner) close(ctx context.Context, instance *Instance) {
	bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if err := instance.Backend.Close(bounded); err != nil {
		r.log.Warn("the engine did not close its model", "engine", r.engine(), "error", err)
	}
	instance.process.Kill()
	if why, ok := errors.AsType[reason](context.Cause(ctx)); ok {
		r.pool.metrics.Unloaded(r.name, string(why))
		r.log.Info("unloaded", "reason", string(why))
	}
}

// finishRun records how a run ended. A crashed model is restarted, and a failed preload is retried. Any other model
// waits for its next request.
func (r *runner) finishRun(cause error) {
	run, mayRestart := r.run, !r.retired && !r.unloadRequested
	r.run, r.phase, r.held, r.vramCapacity = nil, unloaded, footprint{}, 0
	r.allocated, r.unloadRequested, r.draining, r.preloading = false, false, false, false
	_, planned := errors.AsType[reason](cause)
	if planned || run.instance != nil && time.Since(run.instance.Loaded) > stableAfter {
		r.failures = 0
	}
	switch {
	case r.pool.ctx.Err() != nil:
		r.wakeWaiters(acquisition{err: r.unavailable(ErrShutdown, 0)})
	case planned:
	case errors.Is(cause, errDeferred):
		r.log.Warn("the model is not loaded", "reason", cause)
		r.failure = r.unavailable(cause, 0)
	case errors.Is(cause, errAbandoned):
		r.log.Warn("the model is not loaded", "reason", cause)
		if r.backgroundLoad = mayRestart && r.preload; run.evicted {
			// The first time causes no backoff, as a user may just have switched models.
			r.evictingFailures++
			r.startBackoff(cause, exponential(firstEvictingBackoff, r.evictingFailures-1, maxEvictingBackoff))
		}
	case run.instance != nil && errors.Is(cause, errCrashed):
		r.failures, r.backgroundLoad = r.failures+1, mayRestart
		r.startBackoff(cause, backoff(r.failures))
	default:
		r.failLoad(cause, run.evicted, mayRestart)
	}
}

func (r *runner) failLoad(cause error, evicted, mayRestart bool) {
	r.log.Error("the model failed to load", "engine", r.engine(), "error", cause)
	r.pool.metrics.Loaded(r.name, false)
	wait := time.Second
	_, overCapacity := errors.AsType[capacityError](cause)
	if !overCapacity {
		r.failures, r.misconfigured, r.backgroundLoad = r.failures+1, !r.hasLoaded, mayRestart && r.preload
		wait = max(wait, backoff(r.failures))
	}
	if evicted {
		r.evictingFailures++
		wait = max(wait, exponential(firstEvictingBackoff, r.evictingFailures, maxEvictingBackoff))
	}
	r.failure = r.unavailable(cause, wait)
	if r.replacing || !overCapacity {
		r.versions.fallBack(r)
	}
	r.wakeWaiters(acquisition{err: r.failure})
}

// startBackoff refuses the model's requests for that long, including those that are waiting.
func (r *runner) startBackoff(cause error, wait time.Duration) {
	if wait > 0 {
		r.failure = r.unavailable(cause, wait)
		r.wakeWaiters(acquisition{err: r.failure})
	}
}
