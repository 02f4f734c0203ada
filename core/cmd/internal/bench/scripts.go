package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// resume begins a chat, restarts the server, and times the chat's next turn.
func (t target) resume(ctx context.Context, requests []request) (r run, err error) {
	next := turn(0)
	err = t.withServer(ctx, func() error {
		got, err := t.complete(ctx, requests[0])
		next.history = requests[0].answered(got)
		return err
	})
	if err != nil {
		return run{}, fmt.Errorf("before the restart: %w", err)
	}
	err = t.withServer(ctx, func() (err error) {
		r, err = t.load(ctx, []request{next})
		return err
	})
	return r, err
}

// settledChunks is how much text each stream has had when the long prompt is sent.
const settledChunks = 8

var (
	errStreamNotNeeded = errors.New("the stream is no longer needed")
	errOnePiece        = errors.New("a reply came in one piece, so it shows no decoding speed")
)

// interrupt sends the last request while the others decode. They are dropped at their first text after its reply, so
// every server has as many streams beside the whole prompt, however many steps it takes over it.
func (t target) interrupt(ctx context.Context, requests []request) (r run, err error) {
	streams, long := requests[:len(requests)-1], requests[len(requests)-1:]
	var sent, answered atomic.Bool
	settled := make(chan struct{}, len(streams))
	pauses := make([]time.Duration, len(streams))

	listen := func(ctx context.Context, i int) error {
		stream, chunks, last := streams[i], 0, time.Now()
		stream.onText = func() error {
			if sent.Load() {
				pauses[i] = max(pauses[i], time.Since(last))
			}
			if chunks, last = chunks+1, time.Now(); chunks == settledChunks {
				settled <- struct{}{}
			}
			if answered.Load() {
				return errStreamNotNeeded
			}
			return nil
		}
		_, err := t.complete(ctx, stream)
		if errors.Is(err, errStreamNotNeeded) {
			return nil
		}
		early := fmt.Errorf("it ended before the long prompt was answered: check that the server runs %d requests at once", len(requests))
		return fmt.Errorf("stream %d: %w", i+1, cmp.Or(err, early))
	}

	err = t.withServer(ctx, func() error {
		group, ctx := errgroup.WithContext(ctx)
		for i := range streams {
			group.Go(func() error { return listen(ctx, i) })
		}
		group.Go(func() (err error) {
			for range streams {
				select {
				case <-settled:
				case <-ctx.Done():
					return context.Cause(ctx)
				}
			}
			sent.Store(true)
			r, err = t.load(ctx, long)
			answered.Store(true)
			return err
		})
		return group.Wait()
	})
	r.pause = slices.Max(pauses)
	return r, err
}

// decodeBesideIdle times the first request on an empty cache, and the second once the rest have been cached. The run's
// replies are those to the rest when sent again, which show whether the server did keep them.
func (t target) decodeBesideIdle(ctx context.Context, requests []request) (r run, err error) {
	// The second stream must not be drafted from the first's reply.
	first, chats := requests[0], requests[2:]
	first.salt = "empty"
	err = t.withServer(ctx, func() error {
		got, err := t.converse(ctx, inSequence(slices.Concat([]request{first}, chats, requests[1:2], chats)))
		if err != nil {
			return err
		}
		empty, idle := got[0], got[len(chats)+1]
		if empty.decode == 0 || idle.decode == 0 {
			return errOnePiece
		}
		r = run{replies: got[len(chats)+2:], emptyRate: empty.decodeRate(), idleRate: idle.decodeRate()}
		return nil
	})
	return r, err
}

// inSequence chains unrelated requests, so that each is sent when the one before has been answered.
func inSequence(requests []request) request {
	first := requests[0]
	for _, r := range requests[1:] {
		r.aside = true
		first.later = append(first.later, r)
	}
	return first
}
