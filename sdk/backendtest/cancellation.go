package backendtest

import (
	"context"
	"fmt"
	"time"

	"github.com/tacho/tacho/sdk"
)

// A reply may end before its cancellation arrives. One that runs for this many more deltas, and for this long, has
// ignored it.
const (
	deltasToNotice = 16
	timeToNotice   = 500 * time.Millisecond
)

func (s *session) checkCancellation(ctx context.Context) error {
	const attempts = 3
	ignored := 0
	for range attempts {
		r, err := s.cancelAt(ctx, func(e sdk.Event) bool { _, ok := e.(sdk.Delta); return ok })
		if err != nil {
			return err
		}
		switch {
		case len(r.deltas) > deltasToNotice && r.took-r.arrivals[0] > timeToNotice:
			if ignored++; ignored == attempts {
				return fmt.Errorf("%v went on for %d deltas after it was cancelled. Stop when the context ends, and return FinishCancelled", r, len(r.deltas)-1)
			}
		case r.Finish.Reason == sdk.FinishCancelled:
			return s.checkAfterCancelling(ctx)
		case r.Finish.Reason == sdk.FinishEOS && r.request.IgnoreEOS:
			return fmt.Errorf("%v was cancelled, and had IgnoreEOS. It should end with FinishCancelled", r)
		}
	}
	return skip("the replies ended before they could be cancelled")
}

// checkAfterCancelling would hang on an engine that leaks a slot with each cancelled request.
func (s *session) checkAfterCancelling(ctx context.Context) error {
	for range min(max(s.info.Parallel, 1), 8) {
		if _, err := s.cancelAt(ctx, func(sdk.Event) bool { return true }); err != nil {
			return err
		}
	}
	if _, err := s.generate(ctx, s.request(openings[0], 1)); err != nil {
		return fmt.Errorf("after cancellations, %w", err)
	}
	return nil
}

func (s *session) cancelAt(ctx context.Context, moment func(sdk.Event) bool) (*reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r, err := observe(ctx, func(ctx context.Context, request *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
		return s.backend.Generate(ctx, request, func(e sdk.Event) error {
			if moment(e) {
				cancel()
			}
			return emit(e)
		})
	}, s.longRequest(longText, 500))
	if r.cancelled = ctx.Err() != nil; err != nil && r.cancelled {
		return nil, fmt.Errorf("a cancelled request returns its counts with FinishCancelled and no error, but %w", err)
	} else if err != nil {
		return nil, err
	}
	s.record(r)
	return r, nil
}
