package host

import (
	"context"
	"sync"
	"time"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/launch"
)

const (
	// cancelWait is how long the caller of a cancelled request waits for the last counts.
	cancelWait = 5 * time.Second
	// cancelLimit is how long the engine has to report those counts. It ends before the SDK abandons the stream.
	cancelLimit = launch.CancelGrace - time.Second
)

type emitter = func(sdk.Event) error

func (b *backend) Generate(ctx context.Context, r *sdk.Request, emit emitter) (sdk.Result, error) {
	return b.withSlot(ctx, r, nil, emit, func(emit emitter) (sdk.Result, error) {
		return b.fullBackend.Generate(ctx, r, emit)
	})
}

func (b *backend) Score(ctx context.Context, r *sdk.Request, s sdk.Scoring, emit emitter) (sdk.Result, error) {
	return b.withSlot(ctx, r, &s, emit, func(emit emitter) (sdk.Result, error) {
		return b.fullBackend.Score(ctx, r, s, emit)
	})
}

// withSlot waits for a free slot, and only then starts the guard's clocks, since the engine is not the cause of that
// wait.
func (b *backend) withSlot(
	ctx context.Context, r *sdk.Request, scoring *sdk.Scoring, emit emitter, call func(emitter) (sdk.Result, error),
) (sdk.Result, error) {
	guarded := func(emit emitter) (sdk.Result, error) { return b.generate(ctx, r, b.newReply(r, scoring), emit, call) }
	if b.gate == nil {
		return guarded(emit)
	}
	return b.gate.Generate(ctx, r, emit, guarded)
}

// generate runs the call in a goroutine, so that it can return after a cancellation even if the engine does not.
func (b *backend) generate(
	ctx context.Context, r *sdk.Request, reply *reply, emit emitter, call func(emitter) (sdk.Result, error),
) (sdk.Result, error) {
	w := b.guard.watch(ctx, "id", r.ID)
	defer w.stop()
	var (
		mu       sync.Mutex // Guards reply and returned.
		returned bool
		refused  error
		result   sdk.Result
		err      error
		done     = make(chan struct{})
	)
	receive := func(event sdk.Event) error {
		mu.Lock()
		defer mu.Unlock()
		// Started is not progress, since an engine that is stuck may still admit requests.
		if _, admitted := event.(sdk.Started); !admitted && ctx.Err() == nil {
			w.noteProgress()
		}
		event, err := reply.check(event)
		if event == nil || returned {
			return err
		}
		w.reading.Store(true)
		defer w.reading.Store(false)
		refused = emit(event)
		return refused
	}
	go func() {
		defer close(done)
		result, err = call(receive)
	}()
	select {
	case <-done:
	case <-ctx.Done():
		if progress := b.guard.progress.Load(); !closedWithin(done, cancelWait) {
			go b.guard.awaitCancel(done, progress, r.ID)
			mu.Lock()
			defer mu.Unlock()
			returned, reply.soFar.Finish.Reason = true, sdk.FinishCancelled
			return reply.soFar, nil
		}
	}
	if refused != nil {
		return reply.soFar, refused
	}
	if ctx.Err() == nil {
		b.guard.recordOutcome(err)
	}
	if err == nil {
		if ctx.Err() == nil {
			w.noteProgress()
		}
		if err = reply.finish(&result, ctx.Err() != nil); err == nil {
			return result, nil
		}
	}
	if !reply.answered {
		err = b.guard.unanswered(err)
	}
	return reply.soFar, b.guard.logFault(err, "id", r.ID)
}

// awaitCancel waits for an engine that is slow to stop a cancelled request. It kills the engine if that neither stops
// the request nor serves any other.
func (g *guard) awaitCancel(done <-chan struct{}, progress uint64, id string) {
	g.warn("the engine is slow to stop a cancelled request", "id", id)
	if closedWithin(done, cancelLimit-cancelWait) {
		return
	}
	if g.progress.Load() == progress {
		g.hung("it ignores a cancellation, and serves no other request", "id", id)
	} else {
		g.warn("the engine ignores a cancellation", "id", id)
	}
}

func closedWithin(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
