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

// versions holds the runners of one model's name across reloads, so that a change which is bad leaves the model in service.
type versions struct {
	// current is configured or earlier.
	current atomic.Pointer[runner]

	// The pool's lock guards the rest.
	config config.Model
	// configured has the latest recipe that has been checked. Until it has loaded, earlier has the one before it.
	configured, earlier *runner
	// checking is the one whose check may still put it in service.
	checking *runner
}

func (v *versions) runner() *runner { return v.current.Load() }

// adopt makes next the configured runner, and keeps the best of the others to go back to.
func (v *versions) adopt(next *runner) {
	if old := v.runner(); old != nil && !old.broken && (v.earlier == nil || old.served) {
		v.earlier = old
	}
	v.configured, next.replacing = next, v.earlier != nil
}

// switchTo gives the model's requests to next, those that wait included. Running ones end where they are.
func (v *versions) switchTo(next *runner) {
	if old := v.current.Swap(next); old != nil {
		old.retire()
		old.answer(grant{err: errReplaced})
	}
	next.retired = false
	next.pool.enlist(next)
	next.configure(v.config)
}

// replace checks next while the current runner goes on serving, and switches to it if it passes.
func (v *versions) replace(ctx context.Context, next *runner, wasLoaded bool) error {
	check := next.lookFor
	if wasLoaded {
		check = next.rehearse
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
		if v.adopt(next); err == nil {
			// Loading at once shows the operator at once what only Open can find.
			next.unasked = old.accepts()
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

// lookFor checks a model's headers, and downloads no weights. What it cannot tell is left to the load.
func (r *runner) lookFor(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	_, err := r.inspect(ctx, nil)
	if draft := r.recipe.Draft.Source; err == nil && draft != "" {
		if _, err = r.peek(ctx, r.pool.hub.OrDrafts(), draft); err != nil {
			err = fmt.Errorf("the draft model: %w", err)
		}
	}
	if errors.Is(err, hub.ErrGGUFNotCached) || errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}

// alternate switches to the other runner, if there is one, once the current one has failed to load. The two take turns
// for as long as both fail, since either may be the one that is mended.
func (v *versions) alternate(failed *runner) {
	if failed.retired || v.earlier == nil {
		return
	}
	other := v.configured
	if failed == v.configured {
		failed.log.Error("the model goes back to its earlier config")
		other = v.earlier
	}
	if other.failures > 0 {
		// Otherwise those who wait could go back and forth for ever.
		failed.answer(grant{err: failed.failure})
	}
	v.switchTo(other)
	other.unasked, other.preloading = (other.failures == 0 || other.preload) && !other.accepts(), false
}
