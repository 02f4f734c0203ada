package backendtest

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/tacho/tacho/sdk"
)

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
				return fmt.Errorf("the event Started has %d prompt and %v cached tokens, but the Result has %d and %v", e.Prompt, e.Cached, u.Prompt, u.Cached)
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
		return fmt.Errorf("Usage.Completion is %d, for %d deltas that list %d tokens", n, len(r.deltas), shown)
	case exact && r.Finish.Reason == sdk.FinishEOS && n != shown+1 && !r.tokens[shown-1].Control:
		return fmt.Errorf("Usage.Completion is %d, for %d tokens and the one that ended the reply", n, shown)
	case r.Timings.Decode.IsSet() && r.Timings.DecodeTokens < n-1:
		return fmt.Errorf("Timings.DecodeTokens is %d, for a Completion of %d. All but the first token are decoded", r.Timings.DecodeTokens, n)
	}
	return nil
}
