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
	current atomic.Pointer[runner]

	// The pool's lock guards the rest.
	config config.Model
	// previous is the last to have served before current. It takes over again if current fails its first load.
	previous *runner
	// rejected says that current is older than the config, whose recipe failed.
	rejected bool
}

func (v *versions) runner() *runner { return v.current.Load() }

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
	var err error
	if wasLoaded {
		err = next.rehearse(ctx)
	} else if _, err = next.inspect(ctx, nil); errors.Is(err, hub.ErrGGUFNotCached) || errors.Is(err, context.DeadlineExceeded) {
		err = nil // Only its load can tell.
	}
	next.pool.change(func() {
		old := v.runner()
		if ctx.Err() != nil {
			err = ctx.Err()
		} else if v.rejected = err != nil; v.rejected {
			old.configure(v.config)
		} else {
			if old.served {
				v.previous = old
			}
			// Loading at once shows the operator at once what only Open can find.
			next.unasked, next.replacing = old.accepts(), v.previous != nil
			v.switchTo(next)
		}
	})
	if err != nil {
		return fmt.Errorf("model %q: %w", next.name, err)
	}
	return nil
}

// rollBack puts the previous runner back in place of one that has failed to load, if there is one.
func (v *versions) rollBack(failed *runner) {
	if !failed.replacing || failed.retired {
		return
	}
	failed.log.Error("the model goes back to its earlier config")
	old := v.previous
	v.rejected, old.unasked = true, !old.accepts()
	v.switchTo(old)
}
