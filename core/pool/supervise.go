package pool

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	maxBackoff = time.Minute
	// steadyAfter is how long an engine must have run for its crash to count as a first one.
	steadyAfter = time.Minute
	// closeTimeout lets an engine write its prompt cache to disk.
	closeTimeout = 9 * time.Second
)

var (
	errShutdown = errors.New("the server is shutting down")
	errCrashed  = errors.New("its engine crashed")
)

// backoff is the wait after that many failures in a row: none, then 1 s, doubling.
func backoff(failures int) time.Duration {
	if failures <= 1 {
		return 0
	}
	return min(time.Second<<min(failures-2, 10), maxBackoff)
}

// life is one attempt to load a model, and what becomes of it.
type life struct {
	// end takes what a plan gives as the cause.
	end context.CancelCauseFunc
	// room is closed when the model may open, and ended when its engine is gone.
	room, ended chan struct{}
	// maxKV is the most KV tokens that the room holds, or 0 for no limit.
	maxKV    int
	instance *Instance
	// scrapes are reading the instance's figures. They hold off its closing, and are no use of the model.
	scrapes sync.WaitGroup
}

// start begins a life. The caller holds the pool's lock.
func (r *runner) start() {
	ctx, end := context.WithCancelCause(r.pool.ctx)
	l := &life{end: end, room: make(chan struct{}), ended: make(chan struct{})}
	r.life, r.phase, r.unasked = l, preparing, false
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
	r.pool.metrics.Loaded(r.name, true)
	r.pool.change(func() {
		if r.phase == opening {
			l.instance, r.phase, r.failure, r.preloading = instance, loaded, nil, false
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
	l.scrapes.Wait()
}

func (r *runner) close(ctx context.Context, instance *Instance) {
	bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if err := instance.Backend.Close(bounded); err != nil {
		r.log.Warn("the engine did not close its model", "engine", r.Engine(), "error", err)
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
	instance, welcome := r.life.instance, !r.retired && !r.dismissed
	r.life, r.phase, r.held, r.gpuRoom = nil, unloaded, footprint{}, 0
	r.placed, r.dismissed, r.draining, r.preloading = false, false, false, false
	_, planned := errors.AsType[reason](cause)
	_, noRoom := errors.AsType[noRoomError](cause)
	if planned || instance != nil && time.Since(instance.Loaded) > steadyAfter {
		r.failures = 0
	}
	wait := time.Second
	switch {
	case r.pool.ctx.Err() != nil:
		r.answer(grant{err: r.unavailable(errShutdown, 0)})
		return
	case planned:
		return
	case errors.Is(cause, errPutOff):
		r.log.Warn("the model is not loaded", "reason", cause)
		r.failure = r.unavailable(cause, 0)
		return
	case instance != nil && errors.Is(cause, errCrashed):
		r.failures, r.unasked = r.failures+1, welcome
		if wait = backoff(r.failures); wait == 0 {
			return
		}
	case !noRoom:
		r.failures, r.unasked = r.failures+1, welcome && r.preload
		wait = max(wait, backoff(r.failures))
		fallthrough
	default:
		r.log.Error("the model failed to load", "engine", r.Engine(), "error", cause)
		r.pool.metrics.Loaded(r.name, false)
	}
	r.failure = r.unavailable(cause, wait)
	r.answer(grant{err: r.failure})
}
