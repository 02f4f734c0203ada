package history_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/history"
)

func save(t *testing.T, store *history.Store, key, id, previous string) {
	t.Helper()
	turn := history.Turn{ID: id, Previous: previous, Input: []byte("in " + id), Output: []byte("out " + id)}
	require.True(t, store.SaveResponse(key, turn, []byte("envelope "+id)))
}

func has(t *testing.T, store *history.Store, caller history.Caller, id string) bool {
	t.Helper()
	_, err := store.Output(t.Context(), caller, id)
	if !errors.Is(err, history.ErrNotFound) {
		require.NoError(t, err)
	}
	return err == nil
}

func chain(ctx context.Context, store *history.Store, caller history.Caller, id string) (turns []string, err error) {
	err = store.Chain(ctx, caller, id, func(turn history.Turn) bool {
		turns = append(turns, fmt.Sprintf("%s, %s", turn.Input, turn.Output))
		return true
	})
	return turns, err
}

func TestResponsesFormAPrivateChain(t *testing.T) {
	t.Parallel()
	store := open(t, newConfig(t))
	save(t, store, "ann", "a", "")
	save(t, store, "ann", "b", "a")
	output, envelope, err := store.Response(t.Context(), ann, "b")
	require.NoError(t, err)
	require.Equal(t, "out b envelope b", fmt.Sprintf("%s %s", output, envelope))
	turns, err := chain(t.Context(), store, ann, "b")
	require.NoError(t, err)
	require.Equal(t, []string{"in b, out b", "in a, out a"}, turns)

	require.True(t, has(t, store, admin, "a"))
	require.False(t, has(t, store, bob, "a"))
	require.ErrorIs(t, store.DeleteResponse(bob, "a"), history.ErrNotFound)
	require.NoError(t, store.DeleteResponse(ann, "a"))
	_, err = chain(t.Context(), store, ann, "b")
	require.Equal(t, &history.BrokenChainError{Missing: "a"}, err)
}

func TestConcurrentConversationsStayWhole(t *testing.T) {
	t.Parallel()
	store := open(t, newConfig(t))
	var talking sync.WaitGroup
	for _, caller := range []history.Caller{ann, ann, bob, admin} {
		talking.Go(func() {
			turn := history.Turn{Output: []byte("[]")}
			for length := range 10 {
				turn.ID, turn.Previous = rand.Text(), turn.ID
				store.Keep(record(turn.ID, caller.Key))
				assert.True(t, store.SaveResponse(caller.Key, turn, []byte("{}")))
				turns, err := chain(t.Context(), store, caller, turn.ID)
				assert.NoError(t, err)
				assert.Len(t, turns, length+1)
			}
		})
	}
	talking.Wait()
}

func TestMaxSizeEvictsFromTheLargestKey(t *testing.T) {
	t.Parallel()
	c := newConfig(t)
	c.Responses.MaxSize = 14_000 // Each Response takes a little over 4 KiB.
	store := open(t, c)
	for _, id := range strings.Fields("ann1 bob1 bob2 bob3") {
		save(t, store, id[:3], id, "")
	}
	require.False(t, store.SaveResponse("bob", history.Turn{ID: "large", Output: make([]byte, 8000)}, nil))
	for id, kept := range map[string]bool{"ann1": true, "bob1": false, "bob2": true, "bob3": true, "large": false} {
		assert.Equal(t, kept, has(t, store, admin, id), id)
	}
}

func TestAnotherServersKeyOfTheSameNameSeesNothing(t *testing.T) {
	t.Parallel()
	c := newConfig(t)
	store := open(t, c)
	save(t, store, "ann", "a", "")
	store.Keep(record("a", "ann"))
	require.Equal(t, "a", listAll(t, store, ann))

	rotated := *c
	rotated.Keys = map[string]config.Key{"ann": {Secret: "another"}}
	store.Configure(&rotated)
	require.True(t, has(t, store, ann, "a"), "a new secret on the same server keeps the key's rows")
	stranger := *c
	stranger.Identity.Name, stranger.Keys = "stranger", map[string]config.Key{"ann": {Secret: "a third"}}
	other := open(t, &stranger)
	require.False(t, has(t, other, ann, "a"))
	require.Empty(t, listAll(t, other, ann))
}
