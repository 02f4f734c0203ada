package pool

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tacho/tacho/sdk"
)

const (
	// steadyAfter is how long an engine must have run for its crash to count as a first one.
	steadyAfter = time.Minute
	// closeTimeout lets an engine write its prompt cache to disk.
	closeTimeout = 9 * time.Second
)

// life is one attempt to load a model, and what becomes of it.
type life struct {
	// end takes what a plan gives as the cause.
	end context.CancelCauseFunc
	// room is closed when the model may open, and ended when its engine is gone.
	room, ended chan struct{}
	// maxKV is the most KV tokens that the room holds, or 0 for no limit.
	maxKV    int
	instance *Instance
	// evicted says that other models were unloaded or drained for it.
	evicted bool
	// cache is set if the pool sizes the instance's prompt cache. The pool's limiting guards cacheLimit.
	cache      sdk.CacheLimiter
	cacheLimit sdk.Opt[int64]
	// calls are the pool's own to the instance. They hold off its closing, and are no use of the model.
	calls sync.WaitGroup
}

// start begins a life. The caller holds the pool's lock.
func (r *runner) start() {
	ctx, end := context.WithCancelCause(r.pool.ctx)
	l := &life{end: end, room: make(chan struct{}), ended: make(chan struct{})}
	r.life, r.phase, r.unasked, r.keepAlive = l, preparing, false, sdk.Opt[time.Duration]{}
	r.addMetrics()
	r.pool.supervisors.Go(func() {
		defer end(nil)
		instance, err := r.load(ctx, l)
		if err == nil {
			err = r.serve(ctx, l, instance)
		} else if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		r.pool.change(func() { r.conclude(err) })
		close(l.ended)
	})
}

// awaitRoom returns once a plan lets the model open.
func (r *runner) awaitRoom(ctx context.Context, l *life) error {
	r.pool.change(func() {
		if r.phase == preparing {
			r.phase, r.waitingSince = waiting, time.Now()
		}
	})
	select {
	case <-l.room:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// serve offers the instance to requests until its life is ended or its engine crashes, and says which.
func (r *runner) serve(ctx context.Context, l *life, instance *Instance) error {
	r.measure(ctx, instance)
	r.pool.limitCaches()
	r.pool.metrics.Loaded(r.name, true)
	r.pool.change(func() {
		if r.phase == opening {
			l.instance, r.phase, r.failure, r.preloading = instance, loaded, nil, false
			if r.served, r.broken, r.replacing, r.costlyFailures = true, false, false, 0; r == r.versions.configured {
				r.versions.earlier = nil
			}
			// Whatever is planned for the model, those who waited for this load are served by it.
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
			r.withdraw(l)
			r.close(ctx, instance)
			return context.Cause(ctx)
		case <-instance.process.Lost():
			r.withdraw(l)
			instance.process.Crashed()
			r.pool.metrics.Restarted(r.name)
			return errCrashed
		}
	}
}

func (r *runner) withdraw(l *life) {
	r.pool.change(func() { r.phase = closing })
	l.calls.Wait()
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

// conclude ends a life. A crashed model is restarted, and a preloaded one that failed is tried again; any other
// waits for its next request.
func (r *runner) conclude(cause error) {
	l, welcome := r.life, !r.retired && !r.dismissed
	r.life, r.phase, r.held, r.gpuRoom = nil, unloaded, footprint{}, 0
	r.placed, r.dismissed, r.draining, r.preloading = false, false, false, false
	_, planned := errors.AsType[reason](cause)
	if planned || l.instance != nil && time.Since(l.instance.Loaded) > steadyAfter {
		r.failures = 0
	}
	switch {
	case r.pool.ctx.Err() != nil:
		r.answer(grant{err: r.unavailable(ErrShutdown, 0)})
	case planned:
	case errors.Is(cause, errPutOff):
		r.log.Warn("the model is not loaded", "reason", cause)
		r.failure = r.unavailable(cause, 0)
	case errors.Is(cause, errAbandoned):
		r.log.Warn("the model is not loaded", "reason", cause)
		if r.unasked = welcome && r.preload; l.evicted {
			// The first time may have been a user who changed their mind.
			r.costlyFailures++
			r.rest(cause, doubled(firstCostlyBackoff, r.costlyFailures-1, maxCostlyBackoff))
		}
	case l.instance != nil && errors.Is(cause, errCrashed):
		r.failures, r.unasked = r.failures+1, welcome
		r.rest(cause, backoff(r.failures))
	default:
		r.failLoad(cause, l.evicted, welcome)
	}
}

func (r *runner) failLoad(cause error, evicted, welcome bool) {
	r.log.Error("the model failed to load", "engine", r.engine(), "error", cause)
	r.pool.metrics.Loaded(r.name, false)
	wait := time.Second
	_, noRoom := errors.AsType[noRoomError](cause)
	if !noRoom {
		r.failures, r.broken, r.unasked = r.failures+1, !r.served, welcome && r.preload
		wait = max(wait, backoff(r.failures))
	}
	if evicted {
		r.costlyFailures++
		wait = max(wait, doubled(firstCostlyBackoff, r.costlyFailures, maxCostlyBackoff))
	}
	r.failure = r.unavailable(cause, wait)
	if r.replacing || !noRoom {
		r.versions.alternate(r)
	}
	r.answer(grant{err: r.failure})
}

// rest refuses the model's requests for a while, those that wait included.
func (r *runner) rest(cause error, wait time.Duration) {
	if wait > 0 {
		r.failure = r.unavailable(cause, wait)
		r.answer(grant{err: r.failure})
	}
}
