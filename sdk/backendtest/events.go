package backendtest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tacho/tacho/sdk"
)

func (s *session) inEachReply(rule func(*reply) error) error {
	for _, r := range s.replies {
		if err := rule(r); err != nil {
			return fmt.Errorf("in %v, %w", r, err)
		}
	}
	return nil
}

func (s *session) checkEvents(context.Context) error {
	return s.inEachReply(func(r *reply) error {
		if err := r.checkOrder(); err != nil {
			return err
		}
		switch reason := r.Finish.Reason; {
		case reason < sdk.FinishEOS || reason > sdk.FinishCancelled:
			return errors.New("the Result needs a reason for the ending")
		case reason == sdk.FinishCancelled && !r.cancelled:
			return errors.New("nothing was cancelled. If the model ended its reply, say FinishEOS")
		case reason == sdk.FinishStop && !slices.Contains(r.request.Stop, r.Finish.Stop):
			return fmt.Errorf("Finish.Stop is %q, which is not a stop string of the request", r.Finish.Stop)
		}
		return nil
	})
}

func (r *reply) checkOrder() error {
	if len(r.events) == 0 && !r.cancelled {
		return errors.New("there was no event. Emit Started first")
	}
	replying, processed := false, 0
	for i, event := range r.events {
		if _, started := event.(sdk.Started); started != (i == 0) {
			return fmt.Errorf("event %d is %T. Emit Started once, before any other", i+1, event)
		}
		switch e := event.(type) {
		case sdk.Progress:
			if replying || e.Processed < processed {
				return fmt.Errorf("a Progress of %d tokens comes after a Delta, or after a greater one", e.Processed)
			}
			processed = e.Processed
		case sdk.Scored:
			return errors.New("there is a Scored event, which only Score sends")
		case sdk.Delta:
			if replying = true; r.request.Chat == nil && (e.Reasoning != "" || len(e.Calls) > 0) {
				return errors.New("a Delta has Reasoning or Calls, which answer only a Chat")
			}
			size := 0
			for _, t := range e.Tokens {
				size += t.Len
			}
			if len(e.Tokens) > 0 && size != len(e.Bytes) {
				return fmt.Errorf("a Delta has %d bytes, but its tokens' Len adds up to %d", len(e.Bytes), size)
			}
		}
	}
	return nil
}
