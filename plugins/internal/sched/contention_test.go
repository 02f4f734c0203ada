package sched

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache/kvcachetest"
	"github.com/tacho/tacho/sdk"
)

const low, normal, high = sdk.PriorityLow, sdk.PriorityNormal, sdk.PriorityHigh

func (r *rig) startChoices(n int, request *sdk.Request) (calls []call) {
	for range n {
		calls = append(calls, r.start(request))
	}
	return calls
}

// until returns how long it takes for a condition to hold, which must be within ten minutes.
func (r *rig) until(done func() bool) time.Duration {
	began := *r.fake.clock
	for !done() {
		r.tick()
		require.Less(r.t, r.fake.clock.Sub(began), 10*time.Minute)
	}
	return r.fake.clock.Sub(began)
}

func (c call) begun() bool { return c.tokens() > 0 }

func TestQueuedChoicesShareTheirPromptAndDecodeTogether(t *testing.T) {
	for name, c := range map[string]struct{ capacity, keys, requests, prefills int }{
		"more prompts than sequences": {4096, 1, 20, 2}, "room for one prompt": {400, 1, 3, 1}, "two keys with room for one prompt": {400, 2, 2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			m := newFake(t)
			m.Capacity = c.capacity
			r := newRig(t, m, Config{Context: 400, Parallel: 4})
			first := map[*sdk.Request]call{}
			var requests []*sdk.Request
			for i := range c.requests {
				request := of(fmt.Sprint(i%c.keys), normal, greedy(string(rune('a'+i))+letters(uint64(i), 255), 20))
				requests, first[request] = append(requests, request), r.start(request)
			}
			// The server sends the further choices once the first is admitted.
			for len(requests) > 0 {
				r.tick()
				requests = slices.DeleteFunc(requests, func(request *sdk.Request) bool {
					return first[request].job.admitted && r.startChoices(3, request) != nil
				})
			}
			r.finishAll()
			require.LessOrEqual(t, m.computed, c.requests*(c.prefills*256+3+4*19))
			require.LessOrEqual(t, len(m.steps), c.requests*(c.prefills*256/fakeBatch+22))
		})
	}
}

func TestNobodyIsPreemptedForARequestThatStillWouldNotFit(t *testing.T) {
	for _, parallel := range []int{4, 5} {
		m := newFake(t)
		m.Capacity = 500
		r := newRig(t, m, Config{Context: 500, Parallel: parallel})
		choices := r.startChoices(4, of("", normal, greedy(letters(1, 300), 30)))
		r.until(choices[3].begun)
		r.start(of("", normal, greedy(letters(2, 300), 1)))
		r.ticks(30)
		for _, c := range choices {
			require.Equal(t, 30, c.tokens())
		}
	}
}

func TestALowRequestThatLacksSpaceHoldsUpNoHigherOne(t *testing.T) {
	m := newFake(t)
	m.Capacity = 3000
	r := newRig(t, m, Config{Context: 3000, Parallel: 4})
	long := func(i uint64) call { return r.start(of("a", normal, greedy(letters(i, 1200), 1000))) }
	first := long(1)
	large := r.start(of("b", low, greedy(letters(2, 2000), 1)))
	r.until(func() bool { return first.tokens() > 700 })
	require.Less(t, r.until(r.start(of("c", high, greedy("hello", 1))).begun), 100*time.Millisecond)

	for i := range uint64(40) {
		long(3 + i)
	}
	r.until(large.begun)
	require.NotEmpty(t, r.waiting, "nor does it starve")
}

func TestALargeRequestThatLacksSpaceLetsALightKeyPass(t *testing.T) {
	m := newFake(t)
	m.Capacity = 3000
	r := newRig(t, m, Config{Context: 3000, Parallel: 4})
	r.until(r.start(of("a", normal, greedy(letters(1, 2000), 500))).begun)
	large := r.start(of("b", normal, greedy(letters(2, 2900), 1)))
	r.tick()
	require.Less(t, r.until(r.start(of("c", normal, greedy("hello", 1))).begun), 100*time.Millisecond)

	for i := range uint64(200) {
		r.start(of("c", normal, greedy(letters(i, 200), 50)))
	}
	r.until(large.begun)
	require.Greater(t, len(r.waiting), 190, "but not for ever")
}

func TestNobodyWaitsForALowerPrioritysPrefill(t *testing.T) {
	r := newRig(t, newFake(t), Config{Parallel: 4})
	r.until(r.start(of("key", normal, greedy("abc", 1000))).begun)
	r.start(of("key", low, greedy(letters(1, 900), 1)))
	r.tick()
	require.Less(t, r.until(r.start(of("key", normal, greedy(letters(1, 900)+"z", 1))).begun), 2*time.Second)
}

func TestStepsThatCannotBeSharedGoByKeyAndPriority(t *testing.T) {
	for kind, apart := range map[string]func(i int) *sdk.Request{
		"adapters": func(i int) *sdk.Request { return adapted("a", 2000, sdk.Adapter{Scale: float64(1+i) / 10}) },
		"images":   func(i int) *sdk.Request { return withImage(letters(uint64(i), 3), strings.Repeat("x ", 2000), "a", 1) },
	} {
		for priority, share := range map[sdk.Priority]float64{normal: 0.5, low: 0.95} {
			t.Run(fmt.Sprint(kind, priority), func(t *testing.T) {
				m := newFake(t)
				m.adapters, m.Capacity = 1, 1<<15
				r := newRig(t, m, Config{Context: 4096, Parallel: 8})
				for i := range 7 {
					r.start(of("many", priority, apart(i)))
				}
				one := r.start(of("one", normal, greedy("b", 4000)))
				r.ticks(2000)
				require.InDelta(t, share, float64(one.tokens())/2000, 0.03)
			})
		}
	}
}

func TestCostlySamplingIsChargedToItsOwnKey(t *testing.T) {
	m := newFake(t)
	m.shortlist, m.fetchCost = 4, 5*time.Millisecond
	r := newRig(t, m, Config{Parallel: 8, Threads: func() int { return 1 }})
	var cheap []call
	for i := range uint64(200) {
		costly := greedy(letters(i, 2), 50)
		costly.Sampling = sdk.Sampling{TopK: sdk.Some(0)}
		r.start(of("costly", normal, costly))
		cheap = append(cheap, r.start(of("cheap", normal, greedy(letters(i, 2), 50))))
	}
	r.ticks(1000)
	tokens := 0
	for _, c := range cheap {
		tokens += c.tokens()
	}
	require.InDelta(t, 2.4, float64(tokens)/float64(m.fetched), 0.2, "a token takes 3.5 ms, or 8.5 with its fetch")
}

func TestNoContentionChangesAReplyOrLeavesOneUnserved(t *testing.T) {
	const repeatBias = 3.2
	for kind, set := range kvcachetest.Kinds {
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(kind, seed), func(t *testing.T) {
				random, m := rand.New(rand.NewPCG(seed, uint64(len(kind)))), newFake(t)
				set(m.Model)
				parallel := 1 + random.IntN(6)
				m.repeatBias, m.adapters, m.Capacity, m.Sequences = repeatBias, 2, 150+random.IntN(300), parallel+random.IntN(3)
				store := kvcachetest.Room(t.TempDir(), 400*random.Int64N(3), 2000*random.Int64N(2))
				r, _ := storingRig(t, m, Config{Context: 150, Parallel: parallel, NGram: seed%2 == 0 && m.MaxDraft() > 0, Store: store})
				calls := map[*sdk.Request][]call{}
				for range 40 {
					request := randomRequest(random)
					if len(request.Prompt) == 1 && random.IntN(8) == 0 {
						r.startScoring(request, &sdk.Scoring{})
					} else if choices := r.startChoices(1+random.IntN(2)*random.IntN(8), request); random.IntN(6) > 0 {
						calls[request] = choices
					} else {
						r.ticks(random.IntN(20))
						choices[0].cancel()
					}
					for range random.IntN(60) {
						r.tick()
						for _, j := range slices.Concat(r.running, r.waiting) {
							require.NotEqual(t, slices.Contains(r.waiting, j), j.Running())
						}
					}
				}
				r.finishAll()
				for request, choices := range calls {
					want := alone(t, repeatBias, *request)
					for _, c := range choices {
						require.Equal(t, want.trace, c.reply(t).trace)
						require.NoError(t, c.reply(t).Check())
					}
				}
			})
		}
	}
}

func randomRequest(random *rand.Rand) *sdk.Request {
	prompt := letters(random.Uint64N(3), random.IntN(80)) + letters(random.Uint64N(5), 1+random.IntN(8))
	request := greedy(prompt, 1+random.IntN(50))
	switch random.IntN(6) {
	case 0:
		request = withImage(prompt, "abcd efg", "hi", 1+random.IntN(40))
	case 1:
		request.Adapters = []sdk.Adapter{{ID: random.IntN(2), Scale: 1}}
	}
	return of(fmt.Sprint(random.IntN(4)), sdk.Priority(random.IntN(3)-1), request)
}
