package sched

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/sdk"
)

// tokenBytes is what a token takes in a fake state: its id and its cell.
const tokenBytes = 8

func (m *fakeModel) Layout() string              { return fmt.Sprint("fake ", m.salt) }
func (m *fakeModel) StateSize(s Seq) int         { return tokenBytes * len(m.sequences[s]) }
func (m *fakeModel) CanResume(s Seq, n int) bool { return m.kept(s, n) == n }

func (m *fakeModel) Save(s Seq, state []byte) error {
	_, err := binary.Encode(state, binary.LittleEndian, slices.Concat(m.sequences[s], m.cells[s]))
	return err
}

func (m *fakeModel) Restore(s Seq, n int, state []byte) error {
	require.Empty(m.t, m.sequences[s])
	require.LessOrEqual(m.t, n, m.Free())
	require.Len(m.t, state, tokenBytes*n)
	if m.fetchFault != nil {
		return m.fetchFault
	}
	both := make([]int32, 2*n)
	_, err := binary.Decode(state, binary.LittleEndian, both)
	m.sequences[s], m.cells[s] = both[:n:n], both[n:]
	m.ledger.Append(s, n)
	return err
}

// A fake checkpoint is a digest of the cells.
func (m *fakeModel) CheckpointSize(Seq) int { return tokenBytes }

func (m *fakeModel) SaveCheckpoint(s Seq, state []byte) error {
	binary.LittleEndian.PutUint64(state, digest(m.cells[s]))
	return nil
}

func digest(cells []int32) uint64 { return uint64(crc32.ChecksumIEEE(fmt.Append(nil, cells))) }

func (m *fakeModel) RollBack(dst, src Seq, n int, state []byte) error {
	require.Equal(m.t, digest(m.cells[src][:n]), binary.LittleEndian.Uint64(state), "a checkpoint of other tokens")
	if m.fetchFault != nil {
		return m.fetchFault
	}
	if dst == src {
		m.ledger.Truncate(dst, n)
	} else {
		require.Empty(m.t, m.sequences[dst])
		m.ledger.Fork(dst, src, n)
	}
	m.sequences[dst], m.cells[dst] = slices.Clone(m.sequences[src][:n]), slices.Clone(m.cells[src][:n])
	return nil
}

// room is a store's budgets, in tokens.
func room(dir string, ram, disk int64) (c prefix.Config) {
	if c.Dir, c.Disk = dir, disk*(tokenBytes+4); ram > 0 {
		c.RAM = func(int64) int64 { return ram * tokenBytes }
	}
	return c
}

// storingRig has a clock that files can be dated by, and a stop that may be called early.
func storingRig(t *testing.T, m *fakeModel, config Config) (r *rig, stop func()) {
	if m.clock.IsZero() {
		*m.clock = time.Now().Add(-10 * time.Hour)
	}
	r = newRig(t, m, config)
	stop = sync.OnceFunc(r.tiers.close)
	t.Cleanup(stop)
	return r, stop
}

// rest lets the scheduler write behind all that it wants to.
func (r *rig) rest() {
	*r.fake.clock = r.fake.clock.Add(restWhenIdle)
	for r.tiers.unwritten() != nil || r.tiers.store.Writing() {
		r.tick()
		time.Sleep(time.Millisecond)
	}
}

func files(t *testing.T, dir string) (names []string, bytes int64) {
	names, err := filepath.Glob(filepath.Join(dir, "*.kv"))
	require.NoError(t, err)
	for _, name := range names {
		if info, err := os.Stat(name); err == nil {
			bytes += info.Size()
		}
	}
	return names, bytes
}

type hit struct {
	tier   sdk.Tier
	tokens int
}

// hit also checks the reply.
func (r *rig) hit(request *sdk.Request) hit {
	got := r.ask(request)
	require.Equal(r.t, alone(r.t, 0, *request).trace, got.trace)
	restore, told := got.Timings.Restore.Get()
	require.Equal(r.t, got.Usage.Tier != 0, told)
	require.LessOrEqual(r.t, restore, got.Timings.Queue.Or(0))
	return hit{got.Usage.Tier, got.Usage.Cached.Or(-1)}
}

func chat(id rune, n int) *sdk.Request { return greedy(string(id)+letters(uint64(id), n-1), 1) }

var kinds = map[string]func(*fakeModel){
	"plain":          func(*fakeModel) {},
	"recurrent":      func(m *fakeModel) { m.limits.Rewinds = false },
	"sliding window": func(m *fakeModel) { m.window, m.limits.SlidingWindow = 3, true },
}

func TestNoTierChangesAReply(t *testing.T) {
	const habit = 3.2
	for kind, set := range kinds {
		for _, ram := range []int64{0, 500} {
			t.Run(fmt.Sprint(kind, ", RAM for ", ram), func(t *testing.T) {
				store, clock := room(t.TempDir(), ram, 2500), new(time.Time)
				random, tiers := rand.New(rand.NewPCG(1, uint64(ram))), map[sdk.Tier]int{}
				var history []*sdk.Request
				for range 2 {
					m := newFake(t)
					m.habit, m.clock, m.limits.Capacity, m.limits.Adapters, m.limits.Sequences = habit, clock, 230, 2, 5
					if set(m); kind != "plain" {
						m.limits.Sequences = 3
					}
					r, stop := storingRig(t, m, Config{Context: 230, Parallel: 3, NGram: kind == "plain", Store: store})
					calls := map[*sdk.Request]call{}
					for i := range 30 {
						request := showing(letters(random.Uint64N(2), 40), []string{"aaaa bbbb", "aaaa bbbc"}[random.IntN(2)], "de", 0)
						request.CacheScope, request.Adapters = fmt.Sprint(random.IntN(2)), []sdk.Adapter{{ID: 1, Scale: float64(random.IntN(2))}}
						if old := len(history) - 1 - random.IntN(8); old >= 0 && len(history[old].Prompt) < 6 {
							*request = *history[old]
						}
						request.Prompt = append(slices.Clip(request.Prompt), sdk.Part{Text: letters(random.Uint64(), 1+random.IntN(30))})
						request.MaxTokens = sdk.Some(1 + random.IntN(40))
						if i%7 == 0 {
							doomed := r.start(request)
							r.tick()
							doomed.cancel()
						}
						history, calls[request] = append(history, request), r.start(request)
						for range random.IntN(25) {
							if r.tick(); random.IntN(20) == 0 && len(r.running) > 0 {
								r.preempt(r.running[0])
							}
							require.LessOrEqual(t, r.tiers.store.Held(), ram*tokenBytes)
						}
					}
					r.finishAll()
					r.tiers.flush()
					stop()
					_, bytes := files(t, store.Dir)
					require.LessOrEqual(t, bytes, store.Disk)
					for request, c := range calls {
						require.Equal(t, alone(t, habit, *request).trace, c.reply(t).trace)
						tiers[c.reply(t).Usage.Tier]++
					}
				}
				require.Positive(t, tiers[sdk.TierDisk], tiers)
				require.Equal(t, ram > 0, tiers[sdk.TierRAM] > 0, tiers)
			})
		}
	}
}

func TestPrefixesMoveDownAndComeBack(t *testing.T) {
	m := newFake(t)
	m.limits.Capacity = 150
	r, _ := storingRig(t, m, Config{Context: 150, Parallel: 1, Store: room(t.TempDir(), 250, 1000)})
	for _, id := range "abcd" {
		require.Equal(t, hit{}, r.hit(chat(id, 100)))
	}
	require.Equal(t, hit{sdk.TierLive, 99}, r.hit(chat('d', 100)))
	require.Equal(t, hit{sdk.TierRAM, 99}, r.hit(chat('c', 100)))
	require.Equal(t, hit{sdk.TierDisk, 99}, r.hit(chat('a', 100)))
	require.Equal(t, hit{sdk.TierDisk, 60}, r.hit(greedy(chat('b', 60).Prompt[0].Text+"zzzz", 5)), "a part of a snapshot")

	for _, change := range []func(*sdk.Request){
		func(r *sdk.Request) { r.CacheScope = "other" },
		func(r *sdk.Request) { r.Extra = sdk.Extra{"cache_prompt": []byte("false")} },
	} {
		request := chat('d', 100)
		change(request)
		require.Equal(t, hit{}, r.hit(request))
	}
}

func TestASnapshotComesBackOnlyIfThatIsQuicker(t *testing.T) {
	m := newFake(t)
	m.limits.Capacity = 150
	r, _ := storingRig(t, m, Config{Context: 150, Parallel: 1, Store: room("", 1000, 0)})
	r.hit(chat('a', 100))
	r.hit(chat('b', 100))
	r.hit(chat('c', 100))
	// Restoring a token now takes half the time of computing one.
	r.tiers.restoring.seconds = r.tiers.prefill.seconds / 2 / tokenBytes
	require.Equal(t, hit{}, r.hit(chat('a', 40)))
	require.Equal(t, hit{sdk.TierRAM, 79}, r.hit(chat('b', 80)))
}

func TestAfterARestart(t *testing.T) {
	store := room(t.TempDir(), 0, 10_000)
	life := func(change func(*fakeModel)) (*rig, func()) {
		m := newFake(t)
		change(m)
		return storingRig(t, m, Config{Parallel: 4, Store: store})
	}
	r, kill := life(kinds["plain"])
	writes := map[string]bool{}
	for n := 400; n <= 840; n += 10 {
		r.ask(chat('a', n))
		r.rest()
		names, _ := files(t, store.Dir)
		require.Len(t, names, 1, "a turn supersedes the last")
		writes[names[0]] = true
	}
	require.Len(t, writes, 6, "of 45 turns")
	kill()

	r, stop := life(kinds["plain"])
	require.Equal(t, hit{sdk.TierDisk, 800}, r.hit(chat('a', 850)), "what was written behind")
	r.tiers.flush()
	stop()

	r, stop = life(kinds["plain"])
	var calls []call
	for _, id := range "xyz" {
		calls = append(calls, r.start(greedy(chat('a', 850).Prompt[0].Text+string(id), 1)))
	}
	r.finishAll()
	require.Equal(t, 3, r.fake.computed, "a clean stop loses nothing")
	require.Equal(t, sdk.TierDisk, calls[0].reply(t).Usage.Tier)
	stop()

	r, stop = life(func(m *fakeModel) { m.salt = 1 })
	require.Equal(t, sdk.Some(0), r.ask(chat('a', 850)).Usage.Cached, "another layout")
	stop()

	r, stop = life(func(m *fakeModel) { m.fetchFault = errors.New("refused") })
	require.Equal(t, hit{}, r.hit(chat('a', 850)), "a state that the model refuses")
	stop()
	names, _ := files(t, store.Dir)
	require.Empty(t, names)
}

func TestTheLoopWritesBehindAndAtAStop(t *testing.T) {
	config := Config{Context: 200, Parallel: 1, Store: room(t.TempDir(), 0, 1000)}
	tier := func(s *Scheduler, request *sdk.Request) sdk.Tier {
		result, err := s.Generate(t.Context(), request, func(sdk.Event) error { return nil })
		require.NoError(t, err)
		return result.Usage.Tier
	}
	s := New(newFake(t), fakeVocab(), config)
	tier(s, chat('a', 100))
	require.Eventually(t, func() bool { _, bytes := files(t, config.Store.Dir); return bytes > 0 }, time.Minute, 10*time.Millisecond)
	tier(s, chat('b', 100))
	s.Close()
	s = New(newFake(t), fakeVocab(), config)
	defer s.Close()
	require.Equal(t, []sdk.Tier{sdk.TierDisk, sdk.TierDisk}, []sdk.Tier{tier(s, chat('a', 100)), tier(s, chat('b', 100))})
}

func TestOthersDecodeWhileTheDiskIsRead(t *testing.T) {
	config := Config{Parallel: 3, Store: room(t.TempDir(), 0, 1000)}
	r, stop := storingRig(t, newFake(t), config)
	r.ask(chat('a', 100))
	r.tiers.flush()
	stop()

	r, _ = storingRig(t, newFake(t), config)
	slow := &read{snapshot: r.tiers.best(r.start(chat('a', 100)).job, 0).Snapshot, cancel: func() {}, done: make(chan struct{})}
	r.tiers.read = slow
	defer close(slow.done)
	later := r.start(greedy("hello", 20))
	for range 20 {
		r.tick()
	}
	require.Equal(t, 20, later.reply(t).Usage.Completion)
	require.Len(t, r.waiting, 1)
}

func TestAReadGoesToTheFirstToAsk(t *testing.T) {
	r, _ := storingRig(t, newFake(t), Config{Parallel: 2, Store: room(t.TempDir(), 0, 1000)})
	r.ask(chat('a', 100))
	r.tiers.flush()
	snapshot := r.tiers.best(r.start(chat('a', 100)).job, 0).Snapshot
	r.tiers.read = &read{snapshot: snapshot, done: make(chan struct{})}
	require.Nil(t, r.tiers.load(snapshot))
	close(r.tiers.read.done)
	require.Nil(t, r.tiers.load(snapshot), "a later job in the same round")
	r.tiers.dropUnwantedRead()
	require.NotNil(t, r.tiers.load(snapshot))
}

func TestASnapshotWaitsOnDiskUntilItFits(t *testing.T) {
	for name, apart := range map[string]func(*job){
		"in two scopes": func(j *job) { j.scope.client = "other" },
		"with no reuse": func(j *job) { j.reuse = false },
	} {
		t.Run(name, func(t *testing.T) {
			config := Config{Context: 500, Parallel: 3, Store: room(t.TempDir(), 0, 10_000)}
			r, stop := storingRig(t, newFake(t), config)
			r.ask(chat('a', 300))
			r.tiers.flush()
			stop()

			m := newFake(t)
			m.limits.Capacity = 700
			r, _ = storingRig(t, m, config)
			r.start(greedy(letters(1, 250), 60))
			apart(r.start(greedy(letters(1, 250), 60)).job)
			for m.computed < 500 {
				r.tick()
			}
			waiting := r.start(chat('a', 300))
			for range 10 {
				r.tick()
				require.Nil(t, r.tiers.read, "the running jobs share no cells, and leave no room")
			}
			r.finishAll()
			require.Equal(t, sdk.TierDisk, waiting.reply(t).Usage.Tier)
		})
	}
}

func TestSideRequestsLeaveALongChat(t *testing.T) {
	for kind, set := range kinds {
		t.Run(kind, func(t *testing.T) {
			m := newFake(t)
			set(m)
			m.limits.Capacity = 700
			r := newRig(t, m, Config{Context: 700, Parallel: 1})
			r.ask(chat('a', 500))
			for id := 'b'; id <= 'z'; id++ {
				r.ask(chat(id, 60))
			}
			require.Equal(t, hit{sdk.TierLive, 500}, r.hit(chat('a', 690)))
			if kind == "plain" {
				r.ask(chat('b', 60))
				require.Equal(t, hit{sdk.TierLive, 690 - 2*trimming}, r.hit(chat('a', 695)), "a full pool gives up only what is needed")
			}
		})
	}
}

func TestParkingLosesNothingThatRAMRefuses(t *testing.T) {
	m := newFake(t)
	m.limits.IdleSlows = true
	r, _ := storingRig(t, m, Config{Context: 4000, Parallel: 2, Store: room("", 3600, 0)})
	// The long chat is parked, and then leaves no room for the short ones.
	r.ask(chat('l', 3500))
	for _, id := range "abc" {
		r.ask(chat(id, 600))
	}
	for _, id := range "abc" {
		require.Equal(t, hit{sdk.TierLive, 599}, r.hit(chat(id, 600)))
	}
}

func TestOtherConversationsAreParkedWhereTheySlowSteps(t *testing.T) {
	for ram, parked := range map[int64]bool{10_000: true, 1000: false} {
		m := newFake(t)
		m.limits.IdleSlows = true
		r, _ := storingRig(t, m, Config{Parallel: 2, Store: room("", ram, 0)})
		r.ask(chat('a', 600))
		r.ask(chat('b', 600))
		r.ask(chat('c', 100))
		require.Equal(t, parked, m.ledger.Used() == 100)
		require.Equal(t, 599, r.hit(chat('a', 600)).tokens)
	}
}
