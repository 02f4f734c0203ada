package host

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	pingInterval = 5 * time.Second
	// Missed pings are counted, not timed, so that a machine which wakes from sleep kills no engine.
	// A load may keep an interpreter from answering for long.
	missesLoaded, missesLoading = 4, 24
	// A working engine can be silent for many minutes during a prefill or while a request is queued.
	silentWarning, silentLimit = time.Minute, time.Hour
)

// ping ends a process that is stopped, or too stuck to answer.
func (g *guard) ping(ping func(context.Context) error, lost <-chan struct{}) {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for misses := 0; misses < missesLoading && (misses < missesLoaded || !g.loaded.Load()); {
		select {
		case <-lost:
			return
		case <-ticker.C:
		}
		ctx, cancel := context.WithTimeout(context.Background(), pingInterval)
		// Only a timeout is a miss. A process that has exited did not hang.
		if misses++; !errors.Is(ping(ctx), context.DeadlineExceeded) {
			misses = 0
		}
		cancel()
	}
	g.hung("it answers no health check")
}

func (g *guard) hung(why string, fields ...any) {
	g.log.Error("the engine hangs, and is killed", append(fields, "reason", why)...)
	g.kill()
}

// watch follows one call for silence, until it is stopped or the call is cancelled.
type watch struct {
	guard *guard
	stop  context.CancelFunc
	heard atomic.Bool
	// reading is set while the caller is handling an event, during which silence is not the engine's fault.
	reading atomic.Bool
}

// watch starts watching a call. The fields identify it in the log.
func (g *guard) watch(ctx context.Context, fields ...any) *watch {
	w := &watch{guard: g}
	ctx, w.stop = context.WithCancel(ctx)
	go w.run(ctx, fields)
	return w
}

func (w *watch) noteProgress() {
	w.heard.Store(true)
	w.guard.progress.Add(1)
}

func (w *watch) run(ctx context.Context, fields []any) {
	g, warned := w.guard, false
	progress := g.progress.Load()
	for stalled := time.Duration(0); stalled < silentLimit; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(silentWarning):
		}
		silent := !w.heard.Swap(false) && !w.reading.Load()
		if silent && !warned {
			warned = true
			g.warn("the engine has said nothing about a call for a minute", fields...)
		}
		// While the engine serves other requests, this call may just be queued.
		before := progress
		if progress, stalled = g.progress.Load(), stalled+silentWarning; !silent || progress != before {
			stalled = 0
		}
	}
	g.hung("it has said nothing at all for "+silentLimit.String(), fields...)
}
