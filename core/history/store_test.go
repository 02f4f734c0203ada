package history_test

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

var (
	admin = history.Caller{Key: "root", Admin: true}
	ann   = history.Caller{Key: "ann"}
	bob   = history.Caller{Key: "bob"}
)

// newConfig has the three callers' keys, a data_dir of its own, and no limits.
func newConfig(t *testing.T) *config.Config {
	return &config.Config{
		DataDir: t.TempDir(), Identity: config.Identity{Name: "server"}, Responses: config.Responses{Store: true},
		Keys: map[string]config.Key{"root": {Secret: "root", Admin: true}, "ann": {Secret: "ann"}, "bob": {Secret: "bob"}},
	}
}

func open(t *testing.T, c *config.Config) *history.Store {
	store := history.Open(c, report.NewMetrics(), hclog.NewNullLogger())
	t.Cleanup(store.Close)
	return store
}

// openFile is another program's connection to the database.
func openFile(t *testing.T, c *config.Config) *sql.DB {
	db, err := sql.Open("sqlite", filepath.Join(c.DataDir, "history.db")+"?_busy_timeout=60000")
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func record(id, key string) report.Record {
	return report.Record{ID: id, Key: key, Model: "m", Arrived: time.Now()}
}

// list joins the ids of a page of requests.
func list(t *testing.T, store *history.Store, caller history.Caller, f history.Filter, after string, limit int) string {
	t.Helper()
	page, err := store.Requests(t.Context(), caller, f, after, limit)
	require.NoError(t, err)
	var ids []string
	for _, r := range page {
		ids = append(ids, r.ID)
	}
	return strings.Join(ids, " ")
}

func listAll(t *testing.T, store *history.Store, caller history.Caller) string {
	t.Helper()
	return list(t, store, caller, history.Filter{}, "", 100)
}

func total(t *testing.T, store *history.Store) int64 {
	t.Helper()
	stats, err := store.Stats(t.Context(), admin, history.Filter{}, 0)
	require.NoError(t, err)
	return stats.Total.Requests
}

func TestARecordOutlastsItsStore(t *testing.T) {
	t.Parallel()
	c, want := newConfig(t), record("a", "ann")
	want.API, want.Priority, want.Arrived, want.Failure = "/v1/messages", sdk.PriorityHigh, time.UnixMicro(1e15), "the engine failed"
	want.Waited.Swap, want.Waited.Load, want.Duration, want.Explain = 1, 2, 30, &report.Explain{Tier: "live", Cause: report.Extended}
	want.Usage = sdk.Usage{Prompt: 10, Cached: sdk.Some(0), Completion: 5, Reasoning: sdk.Some(2), Drafted: 4, Accepted: 3, Recomputed: 6}
	want.Timings = sdk.Timings{Queue: sdk.Some[time.Duration](7), Decode: sdk.Some[time.Duration](8), DecodeTokens: 4, Outside: true}
	failed := want
	failed.Err = sdk.Errorf(sdk.Invalid, "the client's own words")
	first := history.Open(c, report.NewMetrics(), hclog.NewNullLogger())
	first.Keep(failed)
	first.Close()

	got, err := open(t, c).Request(t.Context(), ann, "a")
	require.NoError(t, err)
	require.Equal(t, want, got.Record)
	require.Equal(t, "invalid", got.Outcome)
}

func TestRequestsAreFilteredAndPaged(t *testing.T) {
	t.Parallel()
	store, start := open(t, newConfig(t)), time.Unix(1e9, 0)
	for i, r := range []report.Record{
		{ID: "a", Key: "ann", Model: "m"},
		{ID: "b", Key: "bob", Model: "m", Err: context.Canceled},
		{ID: "c", Key: "ann", Model: "other", Err: sdk.Errorf(sdk.Overloaded, "full")},
		{ID: "d", Key: "bob", Model: "m"},
		{ID: "e", Key: "ann", Model: "m"},
	} {
		r.Arrived = start.Add(time.Duration(i/2) * time.Second) // Pairs arrive at the same instant.
		store.Keep(r)
	}
	for want, f := range map[string]history.Filter{
		"e d c b a": {}, "d b": {Key: "bob"}, "e d a": {Model: "m", Outcome: "ok"}, "c": {Outcome: history.Failed}, "b": {ID: "b"},
		"d c": {Since: start.Add(time.Second), Until: start.Add(2 * time.Second)},
	} {
		assert.Equal(t, want, list(t, store, admin, f, "", 10))
	}
	for after, want := range map[string]string{"": "e d", "d": "c b", "b": "a", "a": ""} {
		assert.Equal(t, want, list(t, store, admin, history.Filter{}, after, 2))
	}
	require.Equal(t, "e c a", listAll(t, store, ann))
	require.Empty(t, list(t, store, ann, history.Filter{Key: "bob"}, "", 10))
	_, err := store.Request(t.Context(), ann, "b")
	require.ErrorIs(t, err, history.ErrNotFound)
	_, err = store.Requests(t.Context(), ann, history.Filter{}, "b", 10)
	require.ErrorIs(t, err, history.ErrNotFound)
}

// Two stores share the file, as two servers may.
func TestEveryWriteCanBeReadAtOnce(t *testing.T) {
	t.Parallel()
	const writers, rounds = 6, 10
	c := newConfig(t)
	stores := []*history.Store{open(t, c), open(t, c)}
	var writing sync.WaitGroup
	for writer := range writers {
		writing.Go(func() {
			store, caller := stores[writer%2], []history.Caller{admin, ann, bob}[writer%3]
			for round := range rounds {
				r := record(fmt.Sprint(writer, "-", round), caller.Key)
				r.Model = fmt.Sprint("model", writer)
				store.Keep(r)
				_, err := store.Request(t.Context(), caller, r.ID)
				assert.NoError(t, err)
				if stats, err := store.Stats(t.Context(), caller, history.Filter{Model: r.Model}, 0); assert.NoError(t, err) {
					assert.EqualValues(t, round+1, stats.Total.Requests)
				}
				store.Configure(c)
			}
		})
	}
	writing.Wait()
	require.EqualValues(t, writers*rounds, total(t, stores[0]))
}

func TestOldRowsExpire(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := newConfig(t)
		c.History.Retention, c.Responses.Retention = 10*time.Second, 5*time.Second
		store := open(t, c)
		store.Keep(record("old", "ann"))
		save(t, store, "ann", "old", "")
		time.Sleep(6 * time.Second)
		store.Keep(record("new", "ann"))
		require.Equal(t, "new old", listAll(t, store, ann))
		require.False(t, has(t, store, ann, "old"))
		time.Sleep(5 * time.Second)
		require.Equal(t, "new", listAll(t, store, ann))
		require.EqualValues(t, 1, total(t, store))
		var responses int
		require.NoError(t, openFile(t, c).QueryRow("SELECT count(*) FROM responses").Scan(&responses))
		require.Zero(t, responses, "an expired Response is deleted, and not only hidden")
	})
}

func TestMaxRequestsTakesFailuresAndTheLargestKeyFirst(t *testing.T) {
	t.Parallel()
	c := newConfig(t)
	c.History.MaxRequests = 4
	store := open(t, c)
	for _, id := range strings.Fields("ann1 bob1 bob2 bob3 bob4") {
		store.Keep(record(id, id[:3]))
	}
	require.Equal(t, "bob4 bob3 bob2 ann1", listAll(t, store, admin))
	for _, id := range strings.Fields("failed1 failed2 failed3") {
		r := record(id, "ann")
		r.Err = sdk.Errorf(sdk.Invalid, "no")
		store.Keep(r)
	}
	require.Equal(t, "failed3 bob4 bob3 ann1", listAll(t, store, admin))
}

func TestAFloodDoesNotCrowdOtherKeysOutOfTheQueue(t *testing.T) {
	t.Parallel()
	const queue = 20_000
	c := newConfig(t)
	db := openFile(t, c)
	_, err := db.Exec("BEGIN EXCLUSIVE")
	require.NoError(t, err)
	store := open(t, c)
	for i, key := range slices.Concat(slices.Repeat([]string{"ann"}, queue), []string{"bob", "ann", "bob"}) {
		store.Keep(report.Record{ID: fmt.Sprint(i), Key: key, Arrived: time.Now()})
	}
	_, err = db.Exec("ROLLBACK")
	require.NoError(t, err)
	var stats *history.Stats
	require.Eventually(t, func() bool {
		stats, _ = store.Stats(t.Context(), admin, history.Filter{}, 0)
		return stats != nil && stats.Total.Requests == queue
	}, 5*time.Minute, 10*time.Millisecond)
	require.Len(t, stats.Keys, 2)
	require.EqualValues(t, 2, stats.Keys[1].Requests)
}
