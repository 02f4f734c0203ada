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

// runner loads one recipe, as often as it is wanted. It outlasts reloads that leave the recipe as it is.
type runner struct {
	created  time.Time
	pool     *Pool
	versions *versions
	recipe   recipe
	log      hclog.Logger
	// chosen is the engine that last took the model for its own.
	chosen atomic.Pointer[string]

	description   atomic.Pointer[Description]
	inspecting    sync.Mutex
	inspectFailed atomic.Pointer[failedInspection]

	// Only the supervisor uses these.
	lessons

	// The pool's lock guards the rest.
	seat
	// enlisted says that the pool's runners include it.
	enlisted bool
	waiters  []waiter
	// told is what the waiters' clocks were last told that they wait for.
	told report.Phase
	// life is nil while the model is unloaded.
	life *life
	// unasked wants a load that no request waits for.
	unasked bool
	// served says that a load has succeeded, and broken that none has and the recipe is to blame.
	served, broken bool
	// failures counts those in a row, and costlyFailures the loads among them that had evicted another model.
	failures, costlyFailures int
	// failure is why the model is not loaded, if something went wrong.
	failure *UnavailableError
}

// waiter is a request that waits for the model.
type waiter struct {
	granted chan grant
	clock   *report.ModelClock
}

// grant ends a request's wait.
type grant struct {
	instance *Instance
	err      error
}

func (r *runner) acquire(ctx context.Context, clock *report.ModelClock) (*Instance, error) {
	w := waiter{make(chan grant, 1), clock}
	r.ask(w)
	select {
	case g := <-w.granted:
		return g.instance, g.err
	case <-ctx.Done():
	}
	r.pool.change(func() {
		if i := slices.Index(r.waiters, w); i >= 0 {
			r.waiters = slices.Delete(r.waiters, i, i+1)
			r.queued--
		} else if g := <-w.granted; g.err == nil {
			r.running--
		}
	})
	return nil, ctx.Err()
}

func (r *runner) ask(w waiter) {
	p := r.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	r.waiters = append(r.waiters, w)
	r.queued++
	switch {
	case p.ctx.Err() != nil:
		r.answer(grant{err: r.unavailable(ErrShutdown, 0)})
	case r != r.versions.runner():
		r.answer(grant{err: errReplaced})
	case r.accepts():
		r.admit()
	case r.resting(time.Now()):
		r.answer(grant{err: r.failure})
	default:
		p.enlist(r)
		if p.settle(); r.queued > 0 {
			w.clock.Enter(r.awaited())
		}
	}
}

// awaited is what a request for the model waits for now. Only the model's own work is its load: all else is the wait
// for another model, or an earlier load of this one, to go.
func (r *runner) awaited() report.Phase {
	if r.phase == preparing || r.phase == opening || r.phase == unloaded {
		return report.Loading
	}
	return report.Swapping
}

// tell passes a change of what they wait for on to the waiters' clocks.
func (r *runner) tell() {
	if now := r.awaited(); now != r.told {
		r.told = now
		for _, w := range r.waiters {
			w.clock.Enter(now)
		}
	}
}

func (r *runner) accepts() bool {
	if r.phase != loaded || r.draining || r.dismissed {
		return false
	}
	select {
	case <-r.life.instance.process.Lost():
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

func (r *runner) resting(now time.Time) bool {
	return r.phase == unloaded && r.failure != nil && now.Before(r.failure.RetryAt)
}

// admit gives the instance to all who wait.
func (r *runner) admit() {
	r.running, r.lastUsed = r.running+r.queued, time.Now()
	r.answer(grant{instance: r.life.instance})
}

func (r *runner) answer(g grant) {
	for _, w := range r.waiters {
		w.granted <- g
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
		r.pool.settle()
	}
}

// KeepAlive replaces the model's ttl until it is unloaded, unless it is pinned. With 0 it goes as soon as it is idle, and
// with a negative time only when its room is needed. Call it before Release.
func (i *Instance) KeepAlive(d time.Duration) {
	r := i.runner
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	if r.life != nil && r.life.instance == i {
		r.keepAlive = sdk.Some(d)
	}
}

func (r *runner) forgive() {
	if r.failures, r.costlyFailures = 0, 0; r.failure != nil {
		r.failure = &UnavailableError{Cause: r.failure.Cause, Summary: r.failure.Summary}
	}
}

func (r *runner) retire() { r.retired, r.unasked, r.preloading = true, false, false }

func (r *runner) unload(ctx context.Context) error {
	var l *life
	r.pool.change(func() {
		if l = r.life; r.running > 0 {
			r.log.Info("draining, to unload", "requests", r.running)
		}
		r.dismissed, r.unasked, r.preloading = l != nil, false, false
	})
	if l == nil {
		return nil
	}
	select {
	case <-l.ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *runner) engine() string {
	if name := r.chosen.Load(); name != nil {
		return *name
	}
	return r.recipe.Engine
}

func (r *runner) remember(engine string) {
	if engine != "" {
		r.chosen.Store(&engine)
	}
}
