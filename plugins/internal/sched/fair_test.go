package sched

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache/kvcachetest"
	"github.com/tacho/tacho/sdk"
)

// of assigns a request to a tenant, with the tenant's own cache scope.
func of(tenant string, priority sdk.Priority, r *sdk.Request) *sdk.Request {
	r.Tenant, r.CacheScope, r.Priority, r.ID = tenant, tenant, priority, fmt.Sprintf("%p", r)
	return r
}

func (r *rig) ticks(n int) {
	for range n {
		r.tick()
	}
}

func (c call) tokens() int { return len(c.job.Tokens) - c.job.PromptLen }

func TestANewRequestGetsTheNextStep(t *testing.T) {
	for name, latest := range map[string]*sdk.Request{
		"another key":         of("chat", sdk.PriorityNormal, greedy("hello", 5)),
		"a higher priority":   of("flood", sdk.PriorityHigh, greedy("hello", 5)),
		"the same key's next": of("flood", sdk.PriorityNormal, greedy("hello", 5)),
	} {
		for _, capacity := range []int{4096, 200} {
			t.Run(fmt.Sprint(name, ", ", capacity, " cells"), func(t *testing.T) {
				m := newFake(t)
				m.Capacity = capacity
				r := newRig(t, m, Config{Context: 200, Parallel: 4})
				calls := map[*sdk.Request]call{}
				for i := range uint64(12) {
					choice := of("flood", sdk.PriorityNormal, greedy(letters(i, 25), 60))
					choice.ID = "many"
					calls[choice] = r.start(choice)
				}
				r.ticks(22)
				require.Len(t, r.running, 4)
				c := r.start(latest)
				r.tick()
				require.Equal(t, 1, c.tokens())
				r.finishAll()
				for request, c := range calls {
					require.Equal(t, alone(t, 0, *request).trace, c.reply(t).trace)
				}
			})
		}
	}
}

func TestLowWorkResumesFromItsCache(t *testing.T) {
	for name, set := range map[string]func(*fakeModel){
		"live":      func(*fakeModel) {},
		"recurrent": func(m *fakeModel) { m.CanTruncate = false },
		"from RAM":  func(m *fakeModel) { m.Sequences = 1 },
	} {
		t.Run(name, func(t *testing.T) {
			m := newFake(t)
			set(m)
			r, _ := storingRig(t, m, Config{Parallel: 1, Store: kvcachetest.Room(t.TempDir(), 5000, 0)})
			request := of("key", sdk.PriorityLow, greedy(letters(1, 300), 200))
			low := r.start(request)
			r.ticks(100)
			before := low.tokens()
			// The same prompt would otherwise take over the paused sequence, and cut its reply off.
			high := r.start(of("key", sdk.PriorityHigh, greedy(letters(1, 300)+"z", 20)))
			for !high.job.out.ended {
				r.tick()
			}
			require.Equal(t, before, low.tokens())
			r.finishAll()
			require.Zero(t, low.reply(t).Usage.Recomputed)
			require.Equal(t, alone(t, 0, *request).trace, low.reply(t).trace)
		})
	}
}

func TestKeysShareOneSlotOnlyIfPreemptionIsCheap(t *testing.T) {
	for _, ram := range []int64{0, 20_000} {
		m := newFake(t)
		m.Sequences, m.Capacity = 1, 3000
		r, _ := storingRig(t, m, Config{Context: 3000, Parallel: 1, Store: kvcachetest.Room(t.TempDir(), ram, 0)})
		first := r.start(of("a", sdk.PriorityNormal, greedy(letters(1, 2000), 400)))
		second := r.start(of("b", sdk.PriorityNormal, greedy(letters(2, 2000), 400)))
		for !first.job.out.ended && !second.job.out.ended {
			r.tick()
		}
		require.Equal(t, ram > 0, min(first.tokens(), second.tokens()) > 300)
		r.finishAll()
		require.Equal(t, 2*2399, m.computed)
	}
}

func TestPromptsAndRepliesGetEqualTime(t *testing.T) {
	m := newFake(t)
	m.Capacity = 1 << 16
	m.cost = func(tokens int) time.Duration { return time.Duration(tokens) * time.Millisecond }
	r := newRig(t, m, Config{Context: 4096, Parallel: 8})
	var readers, writers []call
	for i := range uint64(16) {
		readers = append(readers, r.start(of("reader", sdk.PriorityNormal, greedy(letters(i, 3000), 1))))
		writers = append(writers, r.start(of("writer", sdk.PriorityNormal, greedy(letters(i, 3), 400))))
	}
	for m.computed < 8000 {
		r.tick()
	}
	written := 0
	for _, c := range writers {
		written += c.tokens()
	}
	require.InDelta(t, 0.5, float64(written)/float64(m.computed), 0.03)
	require.True(t, slices.ContainsFunc(readers, func(c call) bool { return c.job.out.ended }))
}

func TestAFollowersSlotIsNotKeptFromAnotherKey(t *testing.T) {
	r := newRig(t, newFake(t), Config{Parallel: 3})
	for range 6 {
		r.start(of("flood", sdk.PriorityNormal, greedy(letters(1, 900), 1)))
	}
	r.ticks(2)
	require.Len(t, r.awaitingPrefix, 2)
	c := r.start(of("chat", sdk.PriorityNormal, greedy("hello", 1)))
	r.tick()
	require.True(t, c.job.out.ended)
	r.finishAll()
	require.Equal(t, 900+5+5, r.fake.computed)
}

// roomy is a model whose prefill steps may be far longer than those that it mixes with decoding.
type roomy struct{ *fakeModel }

func (m roomy) Limits() Limits {
	limits := m.fakeModel.Limits()
	limits.MixedBatch = fakeBatch / 8
	return limits
}

func TestABacklogTakesShortStepsOnlyWhileAnotherKeyIsActive(t *testing.T) {
	m := newFake(t)
	r := &rig{newScheduler(roomy{m}, fakeVocab(), Config{Context: 1024, Parallel: 1}, func() time.Time { return *m.clock }), t, m}
	step := func() int {
		before := m.computed
		r.tick()
		return m.computed - before
	}
	for i := range uint64(20) {
		r.start(of("flood", sdk.PriorityNormal, greedy(letters(i, 1024), 0)))
	}
	require.Equal(t, fakeBatch, step())
	chat := r.start(of("chat", sdk.PriorityNormal, greedy("a", 1)))
	for !chat.job.out.ended {
		r.tick()
	}
	require.Equal(t, fakeBatch/4, step())
	for end := m.clock.Add(time.Minute); m.clock.Before(end); {
		r.tick()
	}
	require.Equal(t, fakeBatch, max(step(), step()))
}

func TestALightKeysShortPromptHasAStepToItself(t *testing.T) {
	for tenant, spans := range map[string]int{"chat": 1, "busy": 3} {
		r := newRig(t, newFake(t), Config{Parallel: 4})
		r.start(of("busy", sdk.PriorityNormal, greedy("abc", 500)))
		r.start(of("busy", sdk.PriorityNormal, greedy("def", 500)))
		r.ticks(20)
		r.start(of(tenant, sdk.PriorityNormal, greedy("hello", 5)))
		r.tick()
		require.Len(t, r.fake.steps[20], spans)
		r.tick()
		require.Len(t, r.fake.steps[21], 3)
	}
}
