package pool

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/internal/hub"
)

// errReplaced sends a request on to the runner that now serves its model.
var errReplaced = errors.New("the model has been replaced")

// versions holds a model's runners across reloads, so that the model stays in service if a change to its config is bad.
type versions struct {
	// current is the runner that takes requests, which is either configured or earlier.
	current atomic.Pointer[runner]

	// The pool's lock guards the rest.
	config config.Model
	// configured has the latest settings whose check has ended. Until it has loaded, earlier is the runner to fall back
	// to.
	configured, earlier *runner
	// checking is the runner whose settings are being checked.
	checking *runner
}

func (v *versions) runner() *runner { return v.current.Load() }

// setConfigured makes next the configured runner. The current runner becomes the fallback, unless it is misconfigured,
// or has never loaded and there is a fallback already.
func (v *versions) setConfigured(next *runner) {
	if old := v.runner(); old != nil && !old.misconfigured && (v.earlier == nil || old.hasLoaded) {
		v.earlier = old
	}
	v.configured, next.replacing = next, v.earlier != nil
}

// switchTo sends the model's new and waiting requests to next. Running requests finish on the old runner.
func (v *versions) switchTo(next *runner) {
	if old := v.current.Swap(next); old != nil {
		old.retire()
		old.wakeWaiters(acquisition{err: errReplaced})
	}
	next.retired = false
	next.pool.track(next)
	next.configure(v.config)
}

// replace checks next while the current runner goes on serving, and switches to it if it passes.
func (v *versions) replace(ctx context.Context, next *runner, wasLoaded bool) error {
	check := next.checkHeaders
	if wasLoaded {
		check = next.dryRun
	}
	err := check(ctx)
	next.pool.change(func() {
		if ctx.Err() != nil {
			err = ctx.Err()
			return
		} else if v.checking != next {
			err = nil // A rescan has replaced or removed the model.
			return
		}
		old := v.runner()
		if v.setConfigured(next); err == nil {
			// Load at once, so that the operator sees now any error that only Open can find.
			next.backgroundLoad = old.accepts()
			v.switchTo(next)
		} else {
			v.earlier, next.replacing, next.failures = old, true, 1
			old.configure(v.config)
		}
	})
	if err != nil {
		return fmt.Errorf("model %q: %w", next.name, err)
	}
	return nil
}

// checkHeaders inspects a model without downloading weights. If that is not possible in time, the load does the
// checking.
func (r *runner) checkHeaders(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	_, err := r.inspect(ctx, nil)
	if draft := r.settings.Draft.Source; err == nil && draft != "" {
		if _, err = r.peek(ctx, r.pool.hub.OrDrafts(), draft); err != nil {
			err = fmt.Errorf("the draft model: %w", err)
		}
	}
	if errors.Is(err, hub.ErrGGUFNotCached) || errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}

// fallBack switches to the other runner, if there is one, after the current one has failed to load. The two alternate
// while both fail, since the operator may fix either.
func (v *versions) fallBack(failed *runner) {
	if failed.retired || v.earlier == nil {
		return
	}
	other := v.configured
	if failed == v.configured {
		failed.log.Error("the model goes back to its earlier config")
		other = v.earlier
	}
	if other.failures > 0 {
		// Fail the waiting requests, or they could alternate between the runners for ever.
		failed.wakeWaiters(acquisition{err: failed.failure})
	}
	v.switchTo(other)
	other.backgroundLoad, other.preloading = (other.failures == 0 || other.preload) && !other.accepts(), false
}
