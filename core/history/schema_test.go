package history_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/core/config"
	"github.com/tacho/tacho/core/history"
)

// installFixture copies in a file that an earlier release wrote. It returns that release's answers from it, by route.
func installFixture(t *testing.T, c *config.Config, name string) map[string]gjson.Result {
	fixture := filepath.Join("..", "..", "integration", "testdata", name)
	file, err := os.ReadFile(fixture + ".db")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(c.DataDir, "history.db"), file, 0o600))
	answers, err := os.ReadFile(fixture + ".json")
	require.NoError(t, err)
	return gjson.ParseBytes(answers).Map()
}

func TestEarlierSchemasAreMigrated(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"history-v1", "history-v2"} {
		t.Run(name, func(t *testing.T) {
			c := newConfig(t)
			answers := installFixture(t, c, name)
			// Both try to migrate the file.
			store, other := open(t, c), open(t, c)
			var ids []string
			for _, id := range answers["/v1/requests"].Get("data.#.id").Array() {
				ids = append(ids, id.Str)
			}
			require.Len(t, ids, 5)
			require.Equal(t, strings.Join(ids, " "), listAll(t, other, admin))
			require.Equal(t, strings.Join(ids[:2], " "), list(t, store, admin, history.Filter{Outcome: history.Failed}, "", 10))

			stats, err := store.Stats(t.Context(), admin, history.Filter{}, 0)
			require.NoError(t, err)
			got, err := json.Marshal(stats.Total)
			require.NoError(t, err)
			for key, want := range answers["/v1/stats"].Get("total").Map() {
				assert.JSONEq(t, want.Raw, gjson.GetBytes(got, key).Raw, key)
			}

			var last string
			for _, answer := range answers {
				if answer.Get("previous_response_id").Str != "" {
					last = answer.Get("id").Str
				}
			}
			save(t, store, "ann", "next", last)
			turns, err := chain(t.Context(), store, ann, "next")
			require.NoError(t, err)
			require.Len(t, turns, 3)
			require.Contains(t, turns[2], "Name a river.")
			require.False(t, has(t, store, bob, last))
		})
	}
}

func TestRowsOfSchema1ExpireOnlyOnceAdopted(t *testing.T) {
	t.Parallel()
	c := newConfig(t)
	c.History.MaxRequests = 2
	installFixture(t, c, "history-v1")
	store := open(t, c)
	store.Keep(record("a", "ann"))
	require.EqualValues(t, 5+1, total(t, store))

	adopting := *c
	adopting.History.Adopt = true
	store.Configure(&adopting)
	store.Keep(record("b", "ann"))
	require.EqualValues(t, 2, total(t, store))
}

func TestANewerSchemaIsRefused(t *testing.T) {
	t.Parallel()
	c := newConfig(t)
	_, err := openFile(t, c).Exec("PRAGMA user_version = 999")
	require.NoError(t, err)
	store := open(t, c)
	store.Keep(record("a", "ann"))
	_, err = store.Requests(t.Context(), ann, history.Filter{}, "", 1)
	require.ErrorContains(t, err, "schema version 999")
	require.False(t, store.SaveResponse("ann", history.Turn{ID: "a"}, nil))
	_, err = store.Request(t.Context(), ann, "a")
	require.NoError(t, err, "a record that cannot be written is still in memory")
}
