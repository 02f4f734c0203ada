package kvcache_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/kvcache/kvcachetest"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/sdk"
)

var notShared = map[string]func(*kvcache.Request){
	"in two scopes": func(q *kvcache.Request) { q.Scope.Client = "other" },
	"with no reuse": func(q *kvcache.Request) { q.Reusable = 0 },
}

// onDisk is a store to which an earlier process has written the prompt.
func onDisk(t *testing.T, prompt []int32) prefix.Config {
	store := room(t.TempDir(), 0, 10_000)
	r := newRig(t, kvcachetest.New(t), store)
	r.ask(prompt)
	r.Flush()
	r.kill()
	return store
}

func TestPrefixesMoveDownAndComeBack(t *testing.T) {
	r := newRig(t, newModel(t, "plain", 150, 8), room(t.TempDir(), 250, 1000))
	for _, id := range "abcd" {
		require.Equal(t, hit{}, r.ask(chat(id, 100)))
		require.LessOrEqual(t, r.Store().Held(), int64(250*tokenBytes))
	}
	require.Equal(t, hit{sdk.TierLive, 99}, r.ask(chat('d', 100)))
	require.Equal(t, hit{sdk.TierRAM, 99}, r.ask(chat('c', 100)))
	require.Equal(t, hit{sdk.TierDisk, 99}, r.ask(chat('a', 100)))
	require.Equal(t, hit{sdk.TierDisk, 60}, r.ask(chat('b', 60), chat('z', 4)), "a part of a snapshot")

	for name, change := range notShared {
		q := request(chat('d', 100))
		change(q)
		require.Equal(t, hit{}, r.serve(q, nil), name)
	}
}

func TestASnapshotComesBackOnlyIfThatIsQuicker(t *testing.T) {
	r := newRig(t, newModel(t, "plain", 150, 8), room("", 1000, 0))
	for _, id := range "abc" {
		r.ask(chat(id, 100))
	}
	// Restoring a token takes half the time of computing one.
	r.SetCosts(1, 0.5/tokenBytes)
	require.Equal(t, hit{}, r.ask(chat('a', 40)))
	require.Equal(t, hit{sdk.TierRAM, 79}, r.ask(chat('b', 80)))
}

func TestAfterARestart(t *testing.T) {
	store := room(t.TempDir(), 0, 10_000)
	r := newRig(t, kvcachetest.New(t), store)
	restart := func(change func(*kvcachetest.Model)) {
		r.kill()
		m := kvcachetest.New(t)
		change(m)
		r = newRig(t, m, store)
	}
	writes := map[string]bool{}
	for n := 400; n <= 840; n += 10 {
		r.ask(chat('a', n))
		r.writeAll()
		names, _ := files(t, store.Dir)
		require.Len(t, names, 1, "a turn supersedes the last")
		writes[names[0]] = true
	}
	require.Len(t, writes, 6, "of 45 turns")

	restart(kvcachetest.Kinds["plain"])
	require.Equal(t, hit{sdk.TierDisk, 800}, r.ask(chat('a', 850)), "what was written behind")
	r.Flush()

	restart(kvcachetest.Kinds["plain"])
	require.Equal(t, hit{sdk.TierDisk, 850}, r.ask(chat('a', 851)), "a clean stop loses nothing")

	restart(func(m *kvcachetest.Model) { m.Salt = 1 })
	require.Equal(t, hit{}, r.ask(chat('a', 850)), "another layout")

	restart(func(m *kvcachetest.Model) { m.RestoreFault = errors.New("refused") })
	require.Equal(t, hit{}, r.ask(chat('a', 850)), "a state that the model refuses")
	r.kill()
	names, _ := files(t, store.Dir)
	require.Empty(t, names)
}

func TestAReadGoesToTheFirstToAsk(t *testing.T) {
	r := newRig(t, kvcachetest.New(t), onDisk(t, chat('a', 1000)))
	first, second := request(chat('a', 1000)), request(chat('a', 1000))
	require.False(t, r.Fetch(first))
	<-r.Reading()
	require.False(t, r.Fetch(second), "a later request in the same round")
	r.EndAdmissions()
	require.True(t, r.Fetch(first))
}

func TestASnapshotWaitsOnDiskUntilItFits(t *testing.T) {
	for name, change := range notShared {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, newModel(t, "plain", 700, 8), onDisk(t, chat('a', 300)))
			first, second, waiting := request(chat('b', 250)), request(chat('b', 250)), request(chat('a', 300))
			change(second)
			r.start(first)
			r.start(second)
			_, admitted := r.admit(waiting)
			require.False(t, admitted)
			require.Nil(t, r.Reading(), "the running requests share no cells, and leave no room")
			r.Release(first)
			require.Equal(t, hit{sdk.TierDisk, 299}, r.start(waiting))
		})
	}
}

func TestSwappingOutLosesNothingThatRAMRefuses(t *testing.T) {
	m := kvcachetest.New(t)
	m.IdleSequencesSlow = true
	r := newRig(t, m, room("", 3600, 0))
	// The long chat is swapped out, and then leaves no room for the short ones.
	r.ask(chat('l', 3500))
	for _, id := range "abc" {
		r.ask(chat(id, 600))
	}
	for _, id := range "abc" {
		require.Equal(t, hit{sdk.TierLive, 599}, r.ask(chat(id, 600)))
	}
}

func TestOtherConversationsAreSwappedOutWhereTheySlowSteps(t *testing.T) {
	for ram, swappedOut := range map[int64]bool{10_000: true, 1000: false} {
		m := kvcachetest.New(t)
		m.IdleSequencesSlow = true
		r := newRig(t, m, room("", ram, 0))
		r.ask(chat('a', 600))
		r.ask(chat('b', 600))
		r.ask(chat('c', 100))
		require.Equal(t, swappedOut, m.Used() == 100)
		require.Equal(t, 599, r.ask(chat('a', 600)).tokens)
	}
}
