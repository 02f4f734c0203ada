package backendtest

import (
	"context"
	"fmt"
	"strings"

	"github.com/tacho/tacho/sdk"
)

const (
	// largestContextToFill bounds the prefill that the suite costs, and largestContextToOverflow the size of a request.
	largestContextToFill     = 1024
	largestContextToOverflow = 1 << 22
	// mostWordsInAToken turns a limit in tokens into one in words, for an engine that does not count.
	mostWordsInAToken = 3
)

func (s *session) checkMaxTokens(ctx context.Context) error {
	for _, limit := range []int{0, 1, 5} {
		r, err := s.generate(ctx, s.request(openings[1], limit))
		if err != nil {
			return fmt.Errorf("with MaxTokens %d, %w", limit, err)
		}
		n := max(r.Usage.Completion, len(r.tokens))
		switch {
		case limit == 0 && (r.text != "" || r.Finish.Reason != sdk.FinishLength):
			return fmt.Errorf("%v should be empty and end with FinishLength: a MaxTokens of 0 is a limit, not the lack of one", r)
		case n > limit || len(strings.Fields(r.text)) > mostWordsInAToken*limit:
			return fmt.Errorf("%v is past its limit", r)
		case r.Finish.Reason == sdk.FinishLength && r.Usage.Known() && n < limit:
			return fmt.Errorf("%v was cut short of its limit, at %d tokens", r, n)
		}
	}
	return nil
}

// filler has at least a token for each of n words.
func filler(n int) string { return "and" + strings.Repeat(" the", n-1) }

func (s *session) checkContext(ctx context.Context) error {
	size := s.info.Context
	switch {
	case size == 0:
		return skip("the engine does not know its context")
	case size > largestContextToFill:
		return skip(fmt.Sprintf("a context of %d tokens is slow to fill. Set it to %d or less", size, largestContextToFill))
	}
	// Two prompts tell what a word of filler costs.
	const few, more, room = 10, 20, 8
	var counts []int
	for _, words := range []int{few, more} {
		r, err := s.generate(ctx, s.request(filler(words), 1))
		if err != nil {
			return err
		}
		counts = append(counts, r.Usage.Prompt)
	}
	if counts[1] <= counts[0] {
		return skip("the engine does not count the prompt")
	}
	words := few + (size-room-counts[0])*(more-few)/(counts[1]-counts[0])
	r, err := s.generate(ctx, s.longRequest(filler(max(words, 1)), 4*room))
	if err != nil {
		return fmt.Errorf("a prompt that fits must be answered even if MaxTokens does not, but %w", err)
	}
	switch used := r.Usage.Prompt + r.Usage.Completion; {
	case used > size:
		return fmt.Errorf("%v and its prompt have %d tokens, in a context of %d. End it with FinishLength where the context ends", r, used, size)
	case r.Finish.Reason == sdk.FinishLength && used < size-1 && r.Usage.Completion < 4*room:
		return fmt.Errorf("%v was cut at %d tokens of a context of %d", r, used, size)
	}
	return nil
}

func (s *session) refuseLongPrompt(ctx context.Context) error {
	r, err := s.generate(ctx, s.request(filler(s.info.Context+16), 1))
	if err := refused("a prompt longer than the context", err, sdk.ContextLength); err != nil {
		return err
	}
	if len(r.events) > 0 {
		return fmt.Errorf("a prompt longer than the context was refused after %T. Refuse it first, while the client can still get a 400", r.events[0])
	}
	if _, err := s.generate(ctx, s.request(openings[0], 1)); err != nil {
		return fmt.Errorf("after a refusal, %w", err)
	}
	return nil
}
