package sched

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func TestNothingChangesAReply(t *testing.T) {
	const repeatBias = 3.2
	for name, set := range map[string]func(*fakeModel, *Config){
		"plain":          func(*fakeModel, *Config) {},
		"recurrent":      func(m *fakeModel, _ *Config) { m.CanTruncate = false },
		"sliding window": func(m *fakeModel, _ *Config) { m.Window = 5 },
		"no spare slots": func(m *fakeModel, _ *Config) { m.Sequences = 4 },
		"short rows": func(m *fakeModel, c *Config) {
			small := newFake(t)
			small.Salt, small.repeatBias, small.Model.Limits, small.cost = 1, 9, m.Model.Limits, cheap
			m.shortlist, small.shortlist, c.NGram, c.DraftModel = 4, 4, true, small
		},
		"n-grams": func(_ *fakeModel, c *Config) { c.NGram = true },
		"recurrent models with drafts": func(m *fakeModel, c *Config) {
			m.CanTruncate, m.Rollback = false, 6
			small := newFake(t)
			small.Salt, small.repeatBias, small.Model.Limits, small.cost = 1, 9, m.Model.Limits, cheap
			c.NGram, c.DraftModel = true, small
		},
		"a head": func(m *fakeModel, c *Config) { c.NGram, c.Head = true, newFakeHead(m, 4) },
		"a recurrent model with a head": func(m *fakeModel, c *Config) {
			m.CanTruncate, m.Rollback, c.NGram, c.Head = false, 3, true, newFakeHead(m, 4)
		},
		"both drafts": func(m *fakeModel, c *Config) {
			small := newFake(t)
			small.Salt, small.repeatBias, small.Model.Limits = 1, 9, m.Model.Limits
			small.cost = cheap
			c.NGram, c.DraftModel = true, small
		},
	} {
		for _, capacity := range []int{4096, 130} {
			t.Run(fmt.Sprint(name, ", ", capacity, " cells"), func(t *testing.T) {
				m, config := newFake(t), Config{Context: 130, Parallel: 4}
				m.repeatBias, m.Capacity = repeatBias, capacity
				set(m, &config)
				r, random := newRig(t, m, config), rand.New(rand.NewPCG(7, uint64(capacity)))
				calls := map[*sdk.Request]call{}
				for i := range 60 {
					prompt := letters(random.Uint64N(3), random.IntN(60)) + letters(random.Uint64N(5), 1+random.IntN(8))
					request := greedy(prompt, 1+random.IntN(60))
					if i%2 == 0 {
						request.Sampling = sdk.Sampling{Seed: sdk.Some(uint64(i)), RepeatPenalty: sdk.Some(1.05)}
					}
					if i%5 == 0 {
						request.Stop, request.IgnoreEOS = []string{"efg"}, false
					}
					calls[request] = r.start(request)
					if i%7 == 0 {
						cancelled := r.start(greedy(prompt, 50))
						r.tick()
						cancelled.cancel()
					}
					for range random.IntN(12) {
						r.tick()
					}
				}
				r.finishAll()
				drafted := 0
				for request, c := range calls {
					got, want := c.reply(t), alone(t, repeatBias, *request)
					require.Equal(t, want.trace, got.trace)
					require.Equal(t, want.Finish, got.Finish)
					require.Equal(t, want.Usage.Completion, got.Usage.Completion)
					require.Less(t, got.Usage.Cached.Or(-1), got.Usage.Prompt)
					drafted += got.Usage.Accepted
				}
				require.Equal(t, config.NGram, drafted > 0)
			})
		}
	}
}

func TestConcurrentRequestsComputeASharedPrefixOnce(t *testing.T) {
	for _, rewinds := range []bool{true, false} {
		m := newFake(t)
		m.CanTruncate = rewinds
		r := newRig(t, m, Config{Parallel: 8})
		var calls []call
		for i := range 8 {
			calls = append(calls, r.start(greedy(letters(1, 300)+strings.Repeat(string(rune('a'+i)), 5), 1)))
		}
		r.finishAll()
		require.Equal(t, 300+8*5, m.computed)
		require.Equal(t, sdk.Some(0), calls[0].reply(t).Usage.Cached)
		for _, c := range calls[1:] {
			require.Equal(t, sdk.Some(300), c.reply(t).Usage.Cached)
		}
	}
}

func TestWhatIsReused(t *testing.T) {
	r := newRig(t, newFake(t), Config{Parallel: 1})
	cached := func(prompt string, change func(*sdk.Request)) int {
		request := greedy(prompt, 4)
		if change != nil {
			change(request)
		}
		return r.ask(request).Usage.Cached.Or(-1)
	}
	chat := letters(1, 100)
	first := r.ask(greedy(chat, 4))
	require.Equal(t, 40, cached(chat[:40]+"zzzz", nil), "a common beginning")
	require.Equal(t, 103, cached(chat+first.text+"more", nil), "the next turn, which that side request left whole")
	require.Equal(t, 99, cached(chat, nil), "a repeat computes its last token")
	require.Zero(t, cached(chat, func(r *sdk.Request) { r.CacheScope = "other" }))
	require.Zero(t, cached(chat, func(r *sdk.Request) { r.Extra = sdk.Extra{"cache_prompt": []byte("false")} }))
}

func TestScopesDoNotWaitForEachOther(t *testing.T) {
	r := newRig(t, newFake(t), Config{Parallel: 2})
	other := greedy(letters(1, 200), 1)
	other.CacheScope = "other"
	r.start(greedy(letters(1, 200), 1))
	c := r.start(other)
	r.tick()
	require.True(t, c.job.admitted)
	r.finishAll()
	require.Equal(t, 400, r.fake.computed)
}

func TestPreemptedRequestKeepsItsCounts(t *testing.T) {
	m := newFake(t)
	m.Capacity = 120
	r := newRig(t, m, Config{Context: 120, Parallel: 2})
	older, newer := r.start(greedy("a"+letters(1, 19), 90)), r.start(greedy("b"+letters(2, 19), 90))
	preempted := false
	for len(r.running)+len(r.waiting) > 0 {
		r.tick()
		require.NotContains(t, r.waiting, older.job)
		preempted = preempted || newer.job.admitted && slices.Contains(r.waiting, newer.job)
	}
	require.True(t, preempted)
	again := m.computed - 2*(20+89)
	require.Positive(t, again)
	require.Equal(t, sdk.Usage{Prompt: 20, Cached: sdk.Some(0), Completion: 90, Recomputed: again}, newer.reply(t).Usage)
	require.True(t, newer.reply(t).Timings.Recompute.IsSet())
	require.NoError(t, newer.reply(t).Check())
}

func TestChoicesComputeAShortPromptOnce(t *testing.T) {
	for _, rewinds := range []bool{true, false} {
		m := newFake(t)
		m.CanTruncate = rewinds
		r := newRig(t, m, Config{Parallel: 4})
		for range 4 {
			request := greedy("abcdefgh", 1)
			request.ID = "one"
			r.start(request)
		}
		r.finishAll()
		require.Equal(t, 8+3, m.computed)
	}
}

func TestLongPromptStallsNobody(t *testing.T) {
	r := newRig(t, newFake(t), Config{Parallel: 3})
	decoding := r.start(greedy("abc", 500))
	r.tick()
	long := r.start(greedy("z"+letters(1, 900), 1))
	r.tick()
	short := r.start(greedy("hello", 1))
	for range 10 {
		r.tick()
	}
	require.True(t, short.job.out.ended)
	require.False(t, long.job.out.ended)
	require.GreaterOrEqual(t, len(decoding.job.Tokens), 3+12)
}

func TestLongPromptIsNotStarved(t *testing.T) {
	r := newRig(t, newFake(t), Config{Parallel: 4})
	long := r.start(greedy("z"+letters(1, 300), 1))
	for i := range uint64(40) {
		r.start(greedy(letters(100+i, 32), 1))
		r.tick()
	}
	require.True(t, long.job.out.ended)
}

func TestCancelInEveryPhase(t *testing.T) {
	r := newRig(t, newFake(t), Config{Parallel: 2})
	decoding := r.start(greedy("abc", 500))
	r.tick()
	prefilling, waiting := r.start(greedy("z"+letters(1, 500), 1)), r.start(greedy("hello", 1))
	r.tick()
	computed := r.fake.computed
	for _, c := range []call{decoding, prefilling, waiting} {
		c.cancel()
	}
	r.tick()
	require.Equal(t, computed, r.fake.computed)
	for c, usage := range map[*call]sdk.Usage{
		&decoding:   {Prompt: 3, Cached: sdk.Some(0), Completion: 2},
		&prefilling: {Prompt: 501, Cached: sdk.Some(0)},
		&waiting:    {},
	} {
		require.Equal(t, sdk.FinishCancelled, c.reply(t).Finish.Reason)
		require.Equal(t, usage, c.reply(t).Usage)
	}
}

func TestReplyEndsWithTheContext(t *testing.T) {
	r := newRig(t, newFake(t), Config{Context: 20, Parallel: 1})
	for prompt, room := range map[int]int{15: 5, 20: 0} {
		got := r.ask(greedy(letters(1, prompt), 100))
		require.Equal(t, sdk.FinishLength, got.Finish.Reason)
		require.Equal(t, room, got.Usage.Completion)
	}
}

func TestFailedStepEndsOnlyItsJobs(t *testing.T) {
	r := newRig(t, newFake(t), Config{Parallel: 1})
	failed, next := r.start(greedy("abc", 9)), r.start(greedy("abc", 9))
	r.tick()
	r.fake.fault = errors.New("device lost")
	r.tick()
	r.fake.fault = nil
	r.finishAll()
	require.EqualError(t, failed.job.out.err, "device lost")
	require.Equal(t, alone(t, 0, *greedy("abc", 9)).trace, next.reply(t).trace)
}

func TestSlowReaderStallsNobody(t *testing.T) {
	s := New(newFake(t), fakeVocab(), Config{Context: 200, Parallel: 2})
	stalled, release := make(chan struct{}), make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		once := sync.OnceFunc(func() { close(stalled) })
		result, err := s.Generate(t.Context(), greedy("abc", 100), func(sdk.Event) error { once(); <-release; return nil })
		assert.NoError(t, err)
		assert.Equal(t, 100, result.Usage.Completion)
	})
	<-stalled
	result, err := s.Generate(t.Context(), greedy("xyz", 150), func(sdk.Event) error { return nil })
	require.NoError(t, err)
	require.Equal(t, 150, result.Usage.Completion)
	close(release)
	wg.Wait()
	s.Close()
	_, err = s.Generate(t.Context(), greedy("abc", 1), nil)
	require.Equal(t, sdk.Unavailable, sdk.AsError(err).Kind)
}
