package sched

import (
	"context"
	"errors"
	"sync"

	"github.com/tacho/tacho/sdk"
)

// outbox carries a job's events out of the loop, which must never wait for a reader.
type outbox struct {
	ready chan struct{}

	mu     sync.Mutex
	events []sdk.Event
	ended  bool
	result sdk.Result
	err    error
}

func (o *outbox) put(e sdk.Event) error {
	o.update(func() { o.events = append(o.events, e) })
	return nil
}

func (o *outbox) end(result sdk.Result, err error) {
	o.update(func() { o.ended, o.result, o.err = true, result, err })
}

// errPaused ends a drain when the job has left the loop unfinished. The reader must submit it again.
var errPaused = errors.New("the job waits for its reader")

func (o *outbox) pause() { o.end(sdk.Result{}, errPaused) }

func (o *outbox) update(change func()) {
	o.mu.Lock()
	change()
	o.mu.Unlock()
	select {
	case o.ready <- struct{}{}:
	default:
	}
}

// drain emits events until the job ends or pauses, emit fails, or the scheduler is no longer alive.
func (o *outbox) drain(alive context.Context, emit func(sdk.Event) error) (sdk.Result, error) {
	for {
		select {
		case <-o.ready:
		case <-alive.Done():
		}
		lost := context.Cause(alive)
		o.mu.Lock()
		events, ended := o.events, o.ended
		o.events, o.ended = nil, false
		o.mu.Unlock()
		for _, e := range events {
			if err := emit(e); err != nil {
				return sdk.Result{}, err
			}
		}
		if ended {
			return o.result, o.err
		} else if lost != nil {
			return sdk.Result{}, lost
		}
	}
}
