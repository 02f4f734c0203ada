package sched

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func scoresOf(events []sdk.Event) (scores []sdk.Scored) {
	for _, event := range events {
		if scored, ok := event.(sdk.Scored); ok {
			scores = append(scores, scored)
		}
	}
	return scores
}

func requireScores(t *testing.T, prompt string, scoring sdk.Scoring, scores []sdk.Scored) {
	ids := fakeVocab().Encode(prompt)
	require.Len(t, scores, len(ids)-1)
	for i, scored := range scores {
		logits, total := fakeLogits(ids[:i+1], 0, 0), 0.0
		for _, logit := range logits {
			total += math.Exp(float64(logit))
		}
		logprob := func(id int32) float64 { return float64(logits[id]) - math.Log(total) }
		require.Equal(t, ids[i+1], scored.ID)
		require.InDelta(t, logprob(scored.ID), scored.Logprob, 1e-5)
		require.Len(t, scored.Top, scoring.Top)
		for _, c := range scored.Top {
			require.InDelta(t, logprob(c.ID), c.Logprob, 1e-5)
		}
		require.Equal(t, scoring.Distribution, len(scored.Distribution) == fakeVocabSize)
		for id, got := range scored.Distribution {
			require.InDelta(t, logprob(int32(id)), got, 1e-5)
		}
	}
}

func TestNothingChangesAScore(t *testing.T) {
	for _, rewinds := range []bool{true, false} {
		for _, capacity := range []int{4096, 100} {
			t.Run(fmt.Sprint("rewinds ", rewinds, ", ", capacity, " cells"), func(t *testing.T) {
				m := newFake(t)
				m.Capacity, m.CanTruncate = capacity, rewinds
				r, random := newRig(t, m, Config{Context: 100, Parallel: 4}), rand.New(rand.NewPCG(3, 0))
				r.maxRows = 7
				calls, scorings := map[*sdk.Request]call{}, []*sdk.Scoring{nil, {Top: 2}, {Distribution: true}}
				var order []call
				// resume resubmits the paused jobs, as their readers would. Some of the readers are slow.
				resume := func() (unfinished bool) {
					for _, c := range order {
						out := c.job.out
						if errors.Is(out.err, errPaused) && random.IntN(4) == 0 {
							out.ended, out.err = false, nil
							r.enqueue(c.job)
						}
						unfinished = unfinished || !out.ended || errors.Is(out.err, errPaused)
					}
					return unfinished
				}
				for i := range 45 {
					request := greedy(letters(random.Uint64N(2), 1+random.IntN(50)), random.IntN(50))
					calls[request] = r.startScoring(request, scorings[i%3])
					order = append(order, calls[request])
					for range random.IntN(12) {
						resume()
						r.tick()
					}
				}
				for ticks := 0; resume(); ticks++ {
					require.Less(t, ticks, 100_000, "the scheduler is stuck")
					r.tick()
				}
				for request, c := range calls {
					got := c.reply(t)
					require.Equal(t, alone(t, 0, *request).trace, got.trace)
					if c.job.output.Scoring != nil {
						requireScores(t, request.Prompt[0].Text, *c.job.output.Scoring, scoresOf(c.job.out.events))
						require.Equal(t, sdk.Some(0), got.Usage.Cached)
					}
				}
				for _, step := range m.steps {
					rows := 0
					for _, span := range step {
						if len(span.Tokens) > 1 {
							rows += span.Rows
						}
					}
					require.LessOrEqual(t, rows, r.maxRows)
				}
			})
		}
	}
}

func TestASlowReaderOfDistributionsHoldsUpNobody(t *testing.T) {
	m, prompt, scoring := newFake(t), letters(1, 200), sdk.Scoring{Distribution: true}
	s := New(m, fakeVocab(), Config{Context: 1024, Parallel: 1})
	defer s.Close()
	var events []sdk.Event
	result, err := s.Score(t.Context(), greedy(prompt, 0), scoring, func(e sdk.Event) error {
		if events = append(events, e); len(events) == 3 {
			// This reader blocks until another request has had the only slot.
			other, err := s.Generate(t.Context(), greedy("z", 20), func(sdk.Event) error { return nil })
			require.NoError(t, err)
			require.Equal(t, 20, other.Usage.Completion)
			require.Equal(t, fakeBatch+20, m.computed, "one step's rows wait, and no more")
		}
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, sdk.FinishLength, result.Finish.Reason)
	require.Equal(t, 200+20, m.computed, "nothing is computed twice")
	requireScores(t, prompt, scoring, scoresOf(events))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result, err = s.Score(ctx, greedy(prompt, 0), scoring, func(sdk.Event) error { cancel(); return nil })
	require.NoError(t, err)
	require.Equal(t, sdk.FinishCancelled, result.Finish.Reason)
}

func TestScoringReportsTheEndToken(t *testing.T) {
	r, request := newRig(t, newFake(t), Config{Parallel: 1}), greedy("abc", 5)
	request.IgnoreEOS, request.Stop, request.Sampling.LogitBias = false, []string{"end"}, map[int32]float64{fakeEnd: 100}
	require.Empty(t, r.ask(request).trace)
	c := r.startScoring(request, &sdk.Scoring{})
	r.finishAll()
	got := c.reply(t)
	require.Equal(t, "<end>", got.text)
	require.Equal(t, sdk.FinishEOS, got.Finish.Reason)
	require.Equal(t, 1, got.Usage.Completion)
}
