package kvcache_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/kvcache/kvcachetest"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/sdk"
)

func TestLeastRecentlyUsedIsEvicted(t *testing.T) {
	r := newRig(t, newModel(t, "plain", 250, 8), prefix.Config{})
	var cached []int
	for _, id := range "abacab" {
		cached = append(cached, r.ask(chat(id, 100)).tokens)
	}
	require.Equal(t, []int{0, 0, 99, 0, 99, 0}, cached)
}

func TestIdleTokensGoOnlyWhenThatHelps(t *testing.T) {
	r := newRig(t, newModel(t, "plain", 1000, 8), prefix.Config{})
	r.ask(chat('a', 700))
	r.start(request(chat('x', 30)))

	_, admitted := r.admit(request(chat('y', 980)))
	require.False(t, admitted)
	require.Equal(t, 730, r.model.Used())

	_, admitted = r.admit(request(chat('a', 3), chat('z', 300)))
	require.True(t, admitted, "three shared tokens do not pin the other 700")
}

func TestOtherScopesTokensAreNoRoom(t *testing.T) {
	r := newRig(t, newModel(t, "plain", 1000, 8), prefix.Config{})
	r.ask(chat('a', 100))
	r.start(request(chat('b', 600)))
	other := request(chat('b', 600))
	other.Scope.Client = "other"
	_, admitted := r.admit(other)
	require.False(t, admitted)
	require.Equal(t, 700, r.model.Used(), "evicting the idle chat would not have helped")
}

func TestSideRequestsLeaveALongChat(t *testing.T) {
	for kind := range kvcachetest.Kinds {
		t.Run(kind, func(t *testing.T) {
			r := newRig(t, newModel(t, kind, 700, 8), prefix.Config{})
			r.ask(chat('a', 500))
			for id := 'b'; id <= 'z'; id++ {
				r.ask(chat(id, 60))
			}
			require.Equal(t, hit{sdk.TierLive, 500}, r.ask(chat('a', 690)))
			if kind == "plain" {
				r.ask(chat('b', 60))
				require.Equal(t, hit{sdk.TierLive, 690 - 2*kvcache.TrimStep}, r.ask(chat('a', 695)), "a full pool gives up only what is needed")
			}
		})
	}
}
