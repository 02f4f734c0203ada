package infer

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// keyRig is one key, whose requests a test plays by hand on a clock that only sleeping moves.
type keyRig struct {
	*testing.T
	service *Service
}

func withKey(t *testing.T, key config.Key, test func(keyRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := keyRig{t, &Service{limiters: new(sync.Map), reporter: &report.Reporter{Log: hclog.NewNullLogger(), Metrics: report.NewMetrics()}}}
		r.limit(key)
		test(r)
	})
}

func (r keyRig) limit(key config.Key) { r.service.SetLimits(map[string]config.Key{"k": key}) }

func (r keyRig) tokensLeft() int { return r.service.Quota(Caller{Key: "k"}).Tokens.Remaining }

// played is a request whose usage a test sets by hand.
type played struct {
	*reservation
	flight *report.Flight
}

// ask takes a maxTokens of −1 for none.
func (r keyRig) ask(model string, prompt, n, maxTokens int) (*played, *LimitError) {
	request := Request{Prompts: []RawPrompt{{{Tokens: make([]int32, prompt)}}}, MaxTokens: sdk.Some(maxTokens)}
	p := newReservation("", model, n, request.estimate(), nil)
	p.announcesPrefill = func() bool { return model != "upstream" }
	_, err := r.service.limiter("k").admit(r.Context(), p)
	refusal, _ := errors.AsType[*LimitError](err)
	flight := r.service.reporter.Begin(report.Record{}, new(report.ModelClock))
	flight.Reset(n)
	return &played{p, flight}, refusal
}

func (r keyRig) admitted(prompt, n, maxTokens int) *played {
	r.Helper()
	p, err := r.ask("m", prompt, n, maxTokens)
	require.Nil(r, err)
	return p
}

func (r keyRig) refused() *LimitError {
	r.Helper()
	_, err := r.ask("m", 1, 1, 1)
	require.NotNil(r, err)
	return err
}

// reach brings each choice to that many tokens, and charges for them.
func reach(p *played, prompt, completion int) {
	for i := range p.sequences {
		p.flight.Update(i, func(s *report.Sequence) {
			*s = report.Sequence{Admitted: true, Usage: sdk.Usage{Prompt: prompt, Cached: sdk.Some(prompt - 1), Completion: completion}, Repeat: i > 0}
		})
		p.charge(p.flight)
	}
}

func end(p *played) {
	p.release()
	p.settle(report.Figures{})
}

func stopped(p *played) *LimitError {
	e, _ := errors.AsType[*LimitError](context.Cause(p.ctx))
	return e
}

func TestAPromptCountsOnceAndWholeAndEveryChoiceCounts(t *testing.T) {
	withKey(t, config.Key{TokensPerMinute: 1000}, func(r keyRig) {
		p := r.admitted(80, 4, 50)
		require.Equal(r, 1000-80-4*50, r.tokensLeft(), "reserved")
		reach(p, 100, 10)
		require.Equal(r, 1000-100-4*50, r.tokensLeft(), "the true prompt replaces the estimate")
		p.settle(report.Figures{Usage: sdk.Usage{Prompt: 100, Completion: 44}})
		p.release()
		require.Equal(r, 1000-100-44, r.tokensLeft())
		time.Sleep(6 * time.Second)
		require.Equal(r, 1000-44, r.tokensLeft())
		time.Sleep(time.Hour)
		require.Equal(r, 1000, r.tokensLeft(), "no more than a minute's worth is saved up")
	})
}

func TestABurstIsRefusedBeforeAnythingIsCounted(t *testing.T) {
	withKey(t, config.Key{TokensPerMinute: 1000}, func(r keyRig) {
		for range 4 {
			r.admitted(100, 1, 200)
		}
		require.ErrorIs(r, r.refused(), report.ErrRateLimited)
	})
}

func TestAnAgentsHugeMaxTokensLeavesRoomForItsSideRequests(t *testing.T) {
	withKey(t, config.Key{TokensPerMinute: 40_000}, func(r keyRig) {
		main := r.admitted(15_000, 1, 32_000)
		r.admitted(500, 1, 32_000)
		require.Equal(r, 40_000-15_000-500-2*10_000, r.tokensLeft())
		r.admitted(500, 1, 32_000)
		require.ErrorIs(r, r.refused(), report.ErrRateLimited)
		reach(main, 90_000, 32_000)
		require.Nil(r, stopped(main), "it is within the limit, whatever it reserved")
	})
}

func TestTokenizingNeedsNoBudget(t *testing.T) {
	withKey(t, config.Key{TokensPerMinute: 100}, func(r keyRig) {
		r.admitted(500, 1, 1)
		p := newReservation("", "m", 1, estimate{free: true}, nil)
		_, err := r.service.limiter("k").admit(r.Context(), p)
		require.NoError(r, err)
		require.ErrorIs(r, p.reservePrompt(10), report.ErrRateLimited, "but counting on an upstream computes the prompt")
	})
}

func TestALargePromptIsAnsweredAndPaidForAfterwards(t *testing.T) {
	withKey(t, config.Key{TokensPerMinute: 600}, func(r keyRig) {
		p := r.admitted(3000, 1, 100)
		reach(p, 3000, 100)
		require.Nil(r, stopped(p))
		end(p)
		wait := r.refused().RetryAfter
		require.InDelta(r, 250.1, wait.Seconds(), 0.001)
		time.Sleep(wait - time.Millisecond)
		require.ErrorContains(r, r.refused(), "try again in 1 s")
		time.Sleep(2 * time.Millisecond)
		r.admitted(3000, 1, 100)
	})
}

func TestAReplyLargerThanTheBudgetIsStoppedForGood(t *testing.T) {
	withKey(t, config.Key{TokensPerMinute: 1000}, func(r keyRig) {
		p := r.admitted(10, 100, 1000)
		reach(p, 10, 19)
		require.Nil(r, stopped(p))
		reach(p, 10, 20)
		require.ErrorContains(r, stopped(p), "lower max_tokens or n")
		require.Zero(r, stopped(p).RetryAfter)
	})
}

func TestAStreamWithinTheRateIsNeverStopped(t *testing.T) {
	withKey(t, config.Key{TokensPerMinute: 600}, func(r keyRig) {
		p := r.admitted(10, 1, -1)
		for second := range 600 {
			time.Sleep(time.Second)
			reach(p, 10, 10*second)
		}
		require.Nil(r, stopped(p))
	})
}

func TestAnOverdraftSparesTheOldestAndThoseWithinTheirReservation(t *testing.T) {
	withKey(t, config.Key{TokensPerMinute: 2000}, func(r keyRig) {
		oldest, open, bounded := r.admitted(10, 1, -1), r.admitted(10, 1, -1), r.admitted(10, 1, 1500)
		for tokens := range 1500 {
			for _, p := range []*played{oldest, open, bounded} {
				if p.ctx.Err() == nil {
					reach(p, 10, tokens+1)
				}
			}
		}
		require.Nil(r, stopped(oldest))
		require.Nil(r, stopped(bounded))
		require.Positive(r, stopped(open).RetryAfter)
	})
}

func TestCancellingGivesBackOnlyWhatWasNotUsed(t *testing.T) {
	withKey(t, config.Key{TokensPerMinute: 1000}, func(r keyRig) {
		cancelled := func(model string, progress func(*played)) (cost int) {
			before := r.tokensLeft()
			p, _ := r.ask(model, 100, 1, 300)
			progress(p)
			p.cancel(context.Canceled)
			end(p)
			return before - r.tokensLeft()
		}
		require.Zero(r, cancelled("m", func(*played) {}), "in a native engine's queue")
		require.Equal(r, 127, cancelled("m", func(p *played) { reach(p, 120, 7) }))
		require.Equal(r, 100, cancelled("upstream", func(*played) {}), "an upstream may have been computing it")
		require.Equal(r, 103, cancelled("upstream", func(p *played) {
			for range 3 {
				p.flight.Update(0, func(s *report.Sequence) { s.Admitted, s.Deltas = true, s.Deltas+1 })
				p.charge(p.flight)
			}
		}), "chunks without counts")
	})
}

func TestTheWaitForTokensAllowsForWhatWillBeGivenBack(t *testing.T) {
	withKey(t, config.Key{TokensPerMinute: 6000}, func(r keyRig) {
		usual := r.admitted(10, 1, 32000)
		time.Sleep(4 * time.Second)
		reach(usual, 10, 40)
		end(usual)
		time.Sleep(time.Minute)

		r.admitted(5900, 1, 32000)
		time.Sleep(time.Second)
		require.Equal(r, 3*time.Second, r.refused().RetryAfter, "not the 14 s in which the budget makes up for the reservation")
	})
}

func TestTheWaitForMaxRunningFollowsTheRequestsInFlight(t *testing.T) {
	withKey(t, config.Key{MaxRunning: 1}, func(r keyRig) {
		generate := func(p *played, seconds int) {
			for tenth := range 10 * seconds {
				reach(p, 10, tenth+1)
				time.Sleep(100 * time.Millisecond)
			}
		}
		p := r.admitted(10, 1, 200)
		generate(p, 5)
		require.InDelta(r, 15, r.refused().RetryAfter.Seconds(), 0.5, "at first, by max_tokens and its speed")
		reach(p, 10, 80)
		end(p)

		p = r.admitted(10, 1, 200)
		time.Sleep(time.Second)
		require.Equal(r, 4*time.Second, r.refused().RetryAfter, "before its first token, by the usual duration")
		generate(p, 2)
		require.InDelta(r, 6, r.refused().RetryAfter.Seconds(), 0.5, "then by the usual length")
		reach(p, 10, 79)
		require.Equal(r, time.Second, r.refused().RetryAfter, "it may well outgrow that, and the client has few tries")
		p.cancel(context.Canceled)
		require.Equal(r, cancelDelay, r.refused().RetryAfter)
		end(p)
		r.admitted(10, 1, 1)
	})
}

func TestNewLimitsKeepTheCounts(t *testing.T) {
	withKey(t, config.Key{TokensPerMinute: 1000}, func(r keyRig) {
		first, second := r.admitted(300, 1, 0), r.admitted(100, 1, 0)
		reach(first, 300, 0)
		r.limit(config.Key{TokensPerMinute: 5000, MaxRunning: 1})
		require.Equal(r, 4600, r.tokensLeft())
		end(first)
		require.ErrorContains(r, r.refused(), "max_running = 1")
		end(second)
		r.limit(config.Key{TokensPerMinute: 200})
		require.ErrorContains(r, r.refused(), "200 tokens a minute")
		r.limit(config.Key{})
		r.admitted(1, 1, 1)
	})
}

func TestEachKeyHasAQueueOnEachModel(t *testing.T) {
	withKey(t, config.Key{}, func(r keyRig) {
		for range maxQueued / 128 {
			r.admitted(1, 128, 1)
		}
		full := r.refused()
		require.Equal(r, sdk.Overloaded, sdk.AsError(full).Kind)
		require.NotErrorIs(r, full, report.ErrRateLimited)
		_, refusal := r.ask("another", 1, 128, 1)
		require.Nil(r, refusal)
		_, err := r.service.limiter("other key").admit(r.Context(), newReservation("ID", "m", 128, estimate{}, nil))
		require.NoError(r, err)
	})
}

// A key that sends all it can for half an hour, and hangs up on some, gets its rate and a bounded head start.
func TestAGreedyKeyGetsItsRate(t *testing.T) {
	const limit, minutes = 5000, 30
	withKey(t, config.Key{TokensPerMinute: limit}, func(r keyRig) {
		random, used := rand.New(rand.NewPCG(1, 2)), 0 //nolint:gosec // The test is to repeat.
		type request struct{ prompt, length, done int }
		var running []*played
		requests := map[*played]*request{}
		for tick := range minutes * 600 {
			for {
				q, maxTokens := &request{prompt: 1 + random.IntN(400), length: 1 + random.IntN(3000)}, -1
				if random.IntN(2) == 0 {
					maxTokens = q.length
				}
				p, refusal := r.ask("m", q.prompt/2, 1<<random.IntN(8), maxTokens)
				if refusal != nil {
					break
				}
				running, requests[p], used = append(running, p), q, used+q.prompt
			}
			var still []*played
			for _, p := range running {
				q := requests[p]
				q.done, used = q.done+1, used+p.sequences
				if reach(p, q.prompt, q.done); q.done == q.length || p.ctx.Err() != nil || random.IntN(200) == 0 {
					end(p)
				} else {
					still = append(still, p)
				}
			}
			running = still
			require.Less(r, used, limit*tick/600+4*limit)
			time.Sleep(100 * time.Millisecond)
		}
		require.Greater(r, used, limit*minutes)
	})
}

func TestAnEstimateMissesNoPartOfAChat(t *testing.T) {
	text := strings.Repeat("x", 400)
	for _, chat := range []sdk.Chat{
		{Messages: []sdk.Message{{Content: []sdk.Part{{Text: text}}}}},
		{Messages: []sdk.Message{{Content: []sdk.Part{{Image: []byte{0}}}}}},
		{Messages: []sdk.Message{{Reasoning: text}}},
		{Messages: []sdk.Message{{Calls: []sdk.Call{{Arguments: text}}}}},
		{Tools: []sdk.Tool{{Parameters: []byte(text)}}},
	} {
		require.GreaterOrEqual(t, (&Request{Chat: &chat}).estimate().prompt, 100, "%+v", chat)
	}
}
