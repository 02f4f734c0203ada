package backendtest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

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

func (s *session) checkCounts(context.Context) error {
	if !slices.ContainsFunc(s.replies, func(r *reply) bool { return r.Usage != sdk.Usage{} }) {
		return skip("the engine does not count tokens")
	}
	return s.inEachReply(func(r *reply) error {
		if err := (sdk.Result{Usage: r.Usage, Timings: sdk.Timings{DecodeTokens: r.Timings.DecodeTokens}}).Check(); err != nil {
			return err
		}
		if !r.Usage.Known() {
			return nil
		}
		for _, other := range s.replies {
			if other.Usage.Known() && other.Usage.Prompt != r.Usage.Prompt && sameInput(r.request, other.request) {
				return fmt.Errorf("the prompt has %d tokens, and another time %d. Count all of it, cached or not", r.Usage.Prompt, other.Usage.Prompt)
			}
		}
		if err := r.checkRunningCounts(); err != nil {
			return err
		}
		return r.checkCompletion(s.info.Abilities.Chat)
	})
}

// sameInput allows for a server that writes a constraint into the prompt.
func sameInput(a, b *sdk.Request) bool {
	return reflect.DeepEqual([]any{a.Prompt, a.Chat, a.Constraint}, []any{b.Prompt, b.Chat, b.Constraint})
}

func (r *reply) checkRunningCounts() error {
	u, soFar := r.Usage, 0
	for _, event := range r.events {
		switch e := event.(type) {
		case sdk.Started:
			if e.Prompt != 0 && e.Prompt != u.Prompt || e.Cached.IsSet() && e.Cached != u.Cached {
				return fmt.Errorf("Started has %d prompt and %v cached tokens, but the Result has %d and %v", e.Prompt, e.Cached, u.Prompt, u.Cached)
			}
		case sdk.Progress:
			if e.Processed > u.Prompt {
				return fmt.Errorf("a Progress has %d tokens, of a prompt of %d", e.Processed, u.Prompt)
			}
		case sdk.Delta:
			if !e.Usage.Known() {
				continue
			}
			if n := e.Usage.Completion; n < soFar || n > u.Completion {
				return fmt.Errorf("a Delta counts %d tokens, after %d and before the Result's %d. Each has the total so far", n, soFar, u.Completion)
			}
			soFar = e.Usage.Completion
		}
	}
	return nil
}

// checkCompletion holds the count to the tokens that were shown. A proxy may not have been told of them all.
func (r *reply) checkCompletion(proxy bool) error {
	n, shown := r.Usage.Completion, len(r.tokens)
	exact := shown > 0 && !proxy
	switch {
	case r.cancelled && proxy:
	case n < shown || n == 0 && r.text != "" || exact && r.Finish.Reason == sdk.FinishLength && n != shown:
		return fmt.Errorf("Completion is %d, for %d deltas that list %d tokens", n, len(r.deltas), shown)
	case exact && r.Finish.Reason == sdk.FinishEOS && n != shown+1 && !r.tokens[shown-1].Control:
		return fmt.Errorf("Completion is %d, for %d tokens and the one that ended the reply", n, shown)
	case r.Timings.Decode.IsSet() && r.Timings.DecodeTokens < n-1:
		return fmt.Errorf("DecodeTokens is %d, for a Completion of %d. All but the first token are decoded", r.Timings.DecodeTokens, n)
	}
	return nil
}

// checkDurations rests on the engine's phases lying inside what the host saw, however slow either is.
func (s *session) checkDurations(context.Context) error {
	// Some servers round to hundredths of a second, and another machine's clock may run a little fast.
	exceeds := func(claimed, seen time.Duration) bool { return claimed > seen+seen/100+15*time.Millisecond }
	var waits, decodes []span
	timed := false
	err := s.inEachReply(func(r *reply) error {
		t := r.Timings
		if t.DecodeTokens = 0; (sdk.Result{Timings: t}).Check() != nil {
			return sdk.Result{Timings: t}.Check()
		}
		timed = timed || t.Queue.IsSet() || t.Prefill.IsSet() || t.Decode.IsSet()
		wait, decode := t.Queue.Or(0)+t.Prefill.Or(0), t.Decode.Or(0)
		switch {
		case exceeds(wait+decode, r.took):
			return fmt.Errorf("Queue %v, Prefill %v and Decode %v add up to more than the %v that the call took", t.Queue, t.Prefill, t.Decode, r.took)
		case len(r.deltas) == 0:
			return nil
		case exceeds(wait, r.arrivals[0]):
			return fmt.Errorf("Queue %v and Prefill %v should end with the first token, which had arrived after %v", t.Queue, t.Prefill, r.arrivals[0])
		}
		if t.Queue.IsSet() && t.Prefill.IsSet() {
			waits = append(waits, span{wait, r.arrivals[0]})
		}
		if t.Decode.IsSet() && len(r.deltas) >= 4 {
			decodes = append(decodes, span{decode, r.arrivals[len(r.deltas)-1] - r.arrivals[0]})
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case !timed:
		return skip("the engine reports no durations")
	case alwaysShort(waits, 50*time.Millisecond):
		return fmt.Errorf("Queue and Prefill are always too short: %v, when the first token took %v. Is the unit right?", waits[0].claimed, waits[0].seen)
	case alwaysShort(decodes, 5*time.Millisecond):
		return fmt.Errorf("Decode is always too short: %v, for tokens that arrived over %v. Is the unit right?", decodes[0].claimed, decodes[0].seen)
	}
	return nil
}

// span is a phase by the engine's clock, and by the host's.
type span struct{ claimed, seen time.Duration }

// alwaysShort needs every span to be far out, as a busy machine delays any one of them.
func alwaysShort(spans []span, transit time.Duration) bool {
	return len(spans) >= 4 && !slices.ContainsFunc(spans, func(s span) bool { return s.seen < 4*s.claimed+transit })
}
