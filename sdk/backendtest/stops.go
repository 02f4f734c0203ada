package backendtest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tacho/tacho/sdk"
)

const (
	neverWritten  = "\x01never\x01"
	errCannotTell = skip("the greedy replies were too short, or did not repeat")
)

// checkStops takes its stop strings from a greedy reply, and asks for that reply again. It may not come out the same,
// so only a stop string in the text fails at once. Any other fault is a doubt, which fails only if it recurs and the
// trial never passes.
func (s *session) checkStops(ctx context.Context) error {
	trials := []func(context.Context, *reply) (doubt, err error){s.stopInsideAToken, s.stopAcrossTokens, s.stopThatNeverEnds}
	doubts, passed := make([][]error, len(trials)), map[int]bool{}
	for _, opening := range openings {
		free, err := s.generate(ctx, s.longRequest(opening, 10))
		if err != nil {
			return err
		}
		for i, trial := range trials {
			if passed[i] {
				continue
			}
			switch doubt, err := trial(ctx, free); {
			case err != nil:
				return err
			case doubt == nil:
				passed[i] = true
			case !errors.Is(doubt, errCannotTell):
				doubts[i] = append(doubts[i], doubt)
			}
		}
		if len(passed) == len(trials) {
			return nil
		}
	}
	for i := range trials {
		if !passed[i] && len(doubts[i]) > 1 {
			return doubts[i][0]
		}
	}
	return errCannotTell
}

// boundaries are the offsets at which a reply's tokens, or else its deltas, end.
func (r *reply) boundaries() (offsets []int) {
	end := 0
	for _, d := range r.deltas {
		at := end
		for _, t := range d.Tokens[:max(len(d.Tokens)-1, 0)] {
			at += t.Len
			offsets = append(offsets, at)
		}
		end += len(d.Bytes)
		offsets = append(offsets, end)
	}
	return offsets
}

// findStop returns a stop string that first occurs, after some text, at one of those distances around a boundary.
func (r *reply) findStop(spans ...[2]int) string {
	for _, span := range spans {
		for _, boundary := range r.boundaries() {
			from, to := boundary+span[0], boundary+span[1]
			if from < 1 || to > len(r.text) {
				continue
			}
			if stop := r.text[from:to]; utf8.ValidString(stop) && strings.TrimSpace(stop) == stop && strings.Index(r.text, stop) == from {
				return stop
			}
		}
	}
	return ""
}

func (s *session) stopInsideAToken(ctx context.Context, free *reply) (doubt, err error) {
	return s.stopAt(ctx, free, free.findStop([2]int{-2, -1}, [2]int{-3, -1}, [2]int{-1, 0}))
}

func (s *session) stopAcrossTokens(ctx context.Context, free *reply) (doubt, err error) {
	return s.stopAt(ctx, free, free.findStop([2]int{-2, 2}, [2]int{-3, 3}, [2]int{-1, 1}))
}

func (s *session) again(ctx context.Context, free *reply, stops ...string) (*reply, error) {
	request := *free.request
	request.Stop = stops
	return s.generate(ctx, &request)
}

// sameText lets a server trim its replies.
func sameText(a, b string) bool { return strings.TrimSpace(a) == strings.TrimSpace(b) }

func (s *session) stopAt(ctx context.Context, free *reply, stop string) (doubt, err error) {
	if stop == "" {
		return errCannotTell, nil
	}
	r, err := s.again(ctx, free, neverWritten, stop)
	if err != nil {
		return nil, err
	}
	want, _, _ := strings.Cut(free.text, stop)
	// A proxy is not always told which of the two ended a reply.
	ended := r.Finish == sdk.Finish{Reason: sdk.FinishStop, Stop: stop} || r.Finish.Reason == sdk.FinishEOS && s.info.Abilities.Chat
	switch {
	case strings.Contains(r.text, stop):
		return nil, fmt.Errorf("%v holds the stop string %q. End the reply before it, even if it spans tokens", r, stop)
	case sameText(r.text, want) && ended:
		return nil, nil
	case sameText(r.text, want):
		return fmt.Errorf("%v ended at the stop string %q, so its Finish should be FinishStop with that string, not %q", r, stop, r.Finish.Stop), nil
	case strings.HasPrefix(free.text, r.text) && ended:
		return fmt.Errorf("%v should be %q, which is all that comes before the stop string %q. Hold back text that may begin one", r, want, stop), nil
	}
	return errCannotTell, nil
}

func (s *session) stopThatNeverEnds(ctx context.Context, free *reply) (doubt, err error) {
	last := strings.LastIndexFunc(free.text, func(c rune) bool { return !unicode.IsSpace(c) })
	if last < 0 || !utf8.ValidString(free.text[last:]) {
		return errCannotTell, nil
	}
	stop := free.text[last:] + neverWritten
	switch r, err := s.again(ctx, free, stop); {
	case err != nil:
		return nil, err
	case sameText(r.text, free.text):
		return nil, nil
	case strings.HasPrefix(free.text, r.text):
		return fmt.Errorf("%v lacks the end of %q, which began the stop string %q. Send what is held back when the reply ends", r, free.text, stop), nil
	}
	return errCannotTell, nil
}
