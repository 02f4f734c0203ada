package sched

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache/kvcachetest"
	"github.com/tacho/tacho/sdk"
)

// storingRig has a clock that files can be dated by, and a stop that may be called early.
func storingRig(t *testing.T, m *fakeModel, config Config) (r *rig, stop func()) {
	if m.clock.IsZero() {
		*m.clock = time.Now().Add(-10 * time.Hour)
	}
	r = newRig(t, m, config)
	stop = sync.OnceFunc(r.cache.Close)
	t.Cleanup(stop)
	return r, stop
}

func chat(id rune, n int) *sdk.Request { return greedy(string(id)+letters(uint64(id), n-1), 1) }

func TestNoTierChangesAReply(t *testing.T) {
	const repeatBias = 3.2
	for kind, set := range kvcachetest.Kinds {
		for _, ram := range []int64{0, 500} {
			t.Run(fmt.Sprint(kind, ", RAM for ", ram), func(t *testing.T) {
				store, clock := kvcachetest.Room(t.TempDir(), ram, 2500), new(time.Time)
				random, tiers := rand.New(rand.NewPCG(1, uint64(ram))), map[sdk.Tier]int{}
				if budget := store.RAM; budget != nil {
					store.RAM = func(held int64) int64 {
						require.LessOrEqual(t, held, budget(held))
						return budget(held)
					}
				}
				var history []*sdk.Request
				for range 2 {
					m := newFake(t)
					m.repeatBias, m.clock, m.Capacity, m.adapters, m.Sequences = repeatBias, clock, 230, 2, 5
					if set(m.Model); kind != "plain" {
						m.Sequences = 3
					}
					r, stop := storingRig(t, m, Config{Context: 230, Parallel: 3, NGram: kind == "plain", Store: store})
					calls := map[*sdk.Request]call{}
					for i := range 30 {
						request := withImage(letters(random.Uint64N(2), 40), []string{"aaaa bbbb", "aaaa bbbc"}[random.IntN(2)], "de", 0)
						request.CacheScope, request.Adapters = fmt.Sprint(random.IntN(2)), []sdk.Adapter{{ID: 1, Scale: float64(random.IntN(2))}}
						if old := len(history) - 1 - random.IntN(8); old >= 0 && len(history[old].Prompt) < 6 {
							*request = *history[old]
						}
						request.Prompt = append(slices.Clip(request.Prompt), sdk.Part{Text: letters(random.Uint64(), 1+random.IntN(30))})
						request.MaxTokens = sdk.Some(1 + random.IntN(40))
						if i%7 == 0 {
							cancelled := r.start(request)
							r.tick()
							cancelled.cancel()
						}
						history, calls[request] = append(history, request), r.start(request)
						for range random.IntN(25) {
							if r.tick(); random.IntN(20) == 0 && len(r.running) > 0 {
								r.preempt(r.running[0])
							}
						}
					}
					r.finishAll()
					r.cache.Flush()
					stop()
					_, bytes := kvcachetest.Files(t, store.Dir)
					require.LessOrEqual(t, bytes, store.Disk)
					for request, c := range calls {
						require.Equal(t, alone(t, repeatBias, *request).trace, c.reply(t).trace)
						tiers[c.reply(t).Usage.Tier]++
					}
				}
				require.Positive(t, tiers[sdk.TierDisk], tiers)
				require.Equal(t, ram > 0, tiers[sdk.TierRAM] > 0, tiers)
			})
		}
	}
}

func TestTheLoopWritesBehindAndAtAStop(t *testing.T) {
	config := Config{Context: 200, Parallel: 1, Store: kvcachetest.Room(t.TempDir(), 0, 1000)}
	tier := func(s *Scheduler, request *sdk.Request) sdk.Tier {
		result, err := s.Generate(t.Context(), request, func(sdk.Event) error { return nil })
		require.NoError(t, err)
		return result.Usage.Tier
	}
	s := New(newFake(t), fakeVocab(), config)
	tier(s, chat('a', 100))
	require.Eventually(t, func() bool { _, bytes := kvcachetest.Files(t, config.Store.Dir); return bytes > 0 }, time.Minute, 10*time.Millisecond)
	tier(s, chat('b', 100))
	s.Close()
	s = New(newFake(t), fakeVocab(), config)
	defer s.Close()
	require.Equal(t, []sdk.Tier{sdk.TierDisk, sdk.TierDisk}, []sdk.Tier{tier(s, chat('a', 100)), tier(s, chat('b', 100))})
}

func TestOthersDecodeWhileTheDiskIsRead(t *testing.T) {
	config := Config{Parallel: 3, Store: kvcachetest.Room(t.TempDir(), 0, 1000)}
	r, stop := storingRig(t, newFake(t), config)
	r.ask(chat('a', 100))
	r.cache.Flush()
	stop()

	// A pipe in the file's place holds up its reader until the test ends.
	r, stop = storingRig(t, newFake(t), config)
	r.cache.Flush() // Otherwise the store may still be listing its files, and would miss this one.
	names, _ := kvcachetest.Files(t, config.Store.Dir)
	require.NoError(t, os.Remove(names[0]))
	require.NoError(t, syscall.Mkfifo(names[0], 0o600))
	pipe, err := os.OpenFile(names[0], os.O_RDWR, 0)
	require.NoError(t, err)
	defer func() {
		_, _ = pipe.Write(make([]byte, 4096))
		stop()
		_ = pipe.Close()
	}()
	r.start(chat('a', 100))
	later := r.start(greedy("hello", 20))
	for range 20 {
		r.tick()
	}
	require.Equal(t, 20, later.reply(t).Usage.Completion)
	require.Len(t, r.waiting, 1)
}

func TestAPrefillStopsAtItsCheckpoints(t *testing.T) {
	m := newFake(t)
	m.CanTruncate, m.Sequences = false, 1
	r, _ := storingRig(t, m, Config{Parallel: 1, Store: kvcachetest.Room("", 1000, 0)})
	for i, message := range []string{letters(2, 90), letters(3, 90)} {
		request := chat('a', 99)
		request.Prompt = append(request.Prompt, sdk.Part{Control: "<end>"}, sdk.Part{Text: message})
		got := r.ask(request)
		require.Equal(t, alone(t, 0, *request).trace, got.trace)
		require.Equal(t, sdk.Some(100*i), got.Usage.Cached)
		restore, told := got.Timings.Restore.Get()
		require.Equal(t, i > 0, told)
		require.LessOrEqual(t, restore, got.Timings.Queue.Or(0))
	}
}
