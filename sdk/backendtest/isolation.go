package backendtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tacho/tacho/sdk"
)

// checkConcurrency tells requests apart by their prompts' lengths, their limits and their texts.
func (s *session) checkConcurrency(ctx context.Context) error {
	var alone []*reply
	for i, opening := range openings {
		r, err := s.generate(ctx, s.longRequest(opening, 3+i))
		if err != nil {
			return err
		}
		alone = append(alone, r)
	}
	together, errs := make([]*reply, 2*len(alone)), make([]error, 2*len(alone))
	var wg sync.WaitGroup
	for i := range together {
		wg.Go(func() { together[i], errs[i] = s.generate(ctx, s.longRequest(openings[i%len(alone)], 3+i%len(alone))) })
	}
	wg.Wait()
	if !slices.Contains(errs, nil) {
		return fmt.Errorf("none of %d requests at once was answered: %w", len(errs), errs[0])
	}
	swapped := 0
	for i, r := range together {
		own := alone[i%len(alone)]
		switch {
		case is(errs[i], sdk.Overloaded):
		case errs[i] != nil:
			return fmt.Errorf("requests that find no slot should wait, or get Overloaded, but among %d at once %w", len(errs), errs[i])
		case r.Usage.Prompt != own.Usage.Prompt:
			return fmt.Errorf("a prompt has %d tokens alone and %d among other requests. Keep each request's state apart", own.Usage.Prompt, r.Usage.Prompt)
		case r.Usage.Completion > max(r.request.MaxTokens.Or(0), own.Usage.Completion):
			return fmt.Errorf("%v has %d tokens among other requests. Keep each request's state apart", r, r.Usage.Completion)
		case !beginAlike(r, own) && slices.ContainsFunc(alone, func(other *reply) bool { return beginAlike(r, other) }):
			// Batching changes the logits a little, so the two copies of one request prove nothing.
			if swapped++; swapped > 2 {
				return fmt.Errorf("%v belongs to another request, as alone it was %q. Keep each request's state apart", r, own.text)
			}
		}
	}
	return nil
}

func beginAlike(a, b *reply) bool {
	n := min(len(a.text), len(b.text))
	return n > 0 && a.text[:n] == b.text[:n]
}

func (s *session) checkCacheScopes(ctx context.Context) error {
	// The cache may be older than this run, and the scope of a keyless server is empty.
	text, first, second := rand.Text()[:8]+" "+longText, rand.Text(), rand.Text()
	var cached, recalled []int
	tokens := 1
	if s.info.Abilities.Draft {
		tokens = 16
	}
	for _, scope := range []string{"", first, first, second} {
		request := s.request(text, tokens)
		request.CacheScope = scope
		r, err := s.generate(ctx, request)
		if err != nil {
			return err
		}
		cached, recalled = append(cached, r.Usage.Cached.Or(0)), append(recalled, r.Usage.AcceptedFrom.History)
	}
	switch leaked := max(cached[1], cached[3]); {
	case leaked > 0:
		return fmt.Errorf("%d tokens of a prompt were reused in a CacheScope that had never sent it. Make the scope part of the cache's key", leaked)
	case recalled[1]+recalled[3] > 0:
		return errors.New("drafts came from earlier replies in a CacheScope that had none. Keep each scope's replies apart")
	case cached[2] == 0:
		return skip("the engine reports no reuse of a repeated prompt")
	}
	return nil
}
