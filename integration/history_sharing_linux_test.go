package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	keepForEver  = "history { retention = 0 }\nresponses { retention = 0 }\n"
	thirtyDays   = "history { retention = \"30d\" }\nresponses { retention = \"30d\" }\n"
	adoptForEver = "history {\nadopt = true\nretention = 0\n}\nresponses { retention = 0 }\n"
)

func plainKey(name, secret string) string {
	return fmt.Sprintf("key %q { secret = %q }\n", name, secret)
}

func adminKey(name, secret string) string {
	return fmt.Sprintf("key %q {\nsecret = %q\nadmin = true\n}\n", name, secret)
}

// serveWithoutConfig is `tacho serve SOURCE`, with no config file.
func serveWithoutConfig(t *testing.T, dataDir, source string, variables ...string) *server {
	self, err := os.Executable()
	require.NoError(t, err)
	engines := t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(engines, "tacho-engine-scripted")))
	cmd := tacho(t, "serve", "--engine", "scripted", source)
	cmd.Env = append(append(cmd.Env, "TACHO_DATA_DIR="+dataDir, "PATH="+engines), variables...)
	return spawn(t, cmd).stopWithTest(t).listening(t)
}

// again starts a stopped server's command once more, with the same config file.
func (s *server) again(t *testing.T, variables ...string) *server {
	cmd := tacho(t, s.cmd.Args[1:]...)
	cmd.Env = append(s.cmd.Environ(), variables...)
	return spawn(t, cmd).stopWithTest(t).listening(t)
}

// ageHistory makes all that the file holds older than the default retention.
func ageHistory(t *testing.T, dataDir string) {
	db := openHistory(t, dataDir)
	execSQL(t, db, fmt.Sprintf("BEGIN IMMEDIATE; UPDATE requests SET created = created - %[1]d; UPDATE responses SET created = created - %[1]d;"+
		"UPDATE summaries SET start = start - %[1]d; COMMIT", (60*24*time.Hour).Microseconds()))
	require.NoError(t, db.Close())
}

// prune returns once the server has applied the limits. It adds one request.
func (s *server) prune(t *testing.T, headers ...string) {
	s.post(t, chatRoute, "{", headers...)
	s.listed(t, "", headers...)
}

func (s *server) hasResponse(t *testing.T, id string, headers ...string) bool {
	return s.get(t, responsesRoute+"/"+id, headers...).status == http.StatusOK
}

// requireKept checks that the server has a Response, its record, and that many requests in its stats.
func (s *server) requireKept(t *testing.T, id string, requests int, headers ...string) {
	t.Helper()
	require.True(t, s.hasResponse(t, id, headers...), "the Response is gone")
	s.fetch(t, "/v1/requests/"+id, headers...)
	require.EqualValues(t, requests, s.fetch(t, "/v1/stats?model=m", headers...).Get("total.requests").Int())
}

func TestAServerWithoutAConfigExpiresOnlyWhatHadDefaultLimits(t *testing.T) {
	t.Parallel()
	dataDir, source := t.TempDir(), t.TempDir()
	keeper := serveIn(t, dataDir, scriptedModel(t)+keepForEver)
	kept := keeper.storeResponse(t, "a", "")
	keeper.stop()
	abandoned := serveWithoutConfig(t, dataDir, t.TempDir())
	abandoned.storeResponse(t, "quince", "")
	abandoned.stop()
	// A later command line that leaves a limit out does not change it.
	flagged := serveWithoutConfig(t, dataDir, source, "TACHO_RESPONSES__RETENTION=0")
	flaggedID := flagged.storeResponse(t, "b", "")
	flagged.stop()
	ageHistory(t, dataDir)

	quick := serveWithoutConfig(t, dataDir, source)
	quick.prune(t)
	quick.until(t, "the abandoned text has expired", func() bool { return !historyHolds(t, dataDir, "quince") })
	require.Len(t, quick.listed(t, ""), 2, "the keeper's request, and its own")
	keeper.again(t).requireKept(t, kept, 1)
	require.True(t, quick.hasResponse(t, flaggedID))
	quick.stop()

	quick = quick.again(t, "TACHO_RESPONSES__RETENTION=1h")
	require.False(t, quick.hasResponse(t, flaggedID), "a limit that is given applies to its earlier rows")
	require.True(t, quick.hasResponse(t, kept))
}

func TestEachServerKeepsToItsOwnLimits(t *testing.T) {
	t.Parallel()
	dataDir, model := t.TempDir(), scriptedModel(t)
	keeper := serveIn(t, dataDir, model+keepForEver)
	kept := keeper.storeResponse(t, "a", "")
	keeper.storeResponse(t, "b", kept)

	other := serveIn(t, dataDir, model+"history { max_requests = 1 }\nresponses { max_size = \"8KB\" }")
	first, second := other.storeResponse(t, "c", ""), other.storeResponse(t, "d", "")
	other.listed(t, "")
	keeper.requireKept(t, kept, 3)
	require.False(t, keeper.hasResponse(t, first))
	require.True(t, keeper.hasResponse(t, second))

	other.reload(t, model+"history { retention = \"1ms\" }\nresponses { retention = \"1ms\" }")
	other.until(t, "its own have expired", func() bool { return len(other.listed(t, "")) == 2 && !other.hasResponse(t, second) })
	keeper.requireKept(t, kept, 2)
	other.requireKept(t, kept, 2)
}

func TestOnlyALimitThatIsGivenChangesEarlierRows(t *testing.T) {
	t.Parallel()
	dataDir, model := t.TempDir(), scriptedModel(t)
	plain := serveIn(t, dataDir, model)
	plain.stop()
	s := plain.again(t, "TACHO_HISTORY__RETENTION=0", "TACHO_RESPONSES__RETENTION=0")
	id := s.storeResponse(t, "a", "")
	s.stop()
	ageHistory(t, dataDir)

	s = plain.again(t)
	s.prune(t)
	s.requireKept(t, id, 1)
	s.reload(t, model+thirtyDays)
	s.until(t, "they have expired", func() bool { return s.listed(t, "?model=m") == nil && !s.hasResponse(t, id) })
}

func TestAConfigFileIsTheSameServerAtAnyAddress(t *testing.T) {
	t.Parallel()
	dataDir, model := t.TempDir(), scriptedModel(t)
	s := serveIn(t, dataDir, model)
	id := s.storeResponse(t, "a", "")
	s.stop()
	ageHistory(t, dataDir)

	writeConfig(t, s.cmd.Args[len(s.cmd.Args)-1], model+keepForEver)
	s = s.again(t, "TACHO_LISTEN=localhost:0")
	s.prune(t)
	s.requireKept(t, id, 1)
}

// annsFirst is a Response in the first release's history, which has 5 requests: one without a key, and the rest with one.
const annsFirst = "resp_01a2b1d2fde574f4a353ae8fd720cdf5"

func agedFirstHistory(t *testing.T) (dataDir string) {
	dataDir = t.TempDir()
	writeFile(t, filepath.Join(dataDir, "history.db"), readFile(t, historyFixture()))
	ageHistory(t, dataDir)
	return dataDir
}

// aged counts the requests that ageHistory made old.
func (s *server) aged(t *testing.T, headers ...string) int {
	s.prune(t, headers...)
	return len(s.listed(t, fmt.Sprint("?until=", time.Now().Add(-time.Hour).Unix()), headers...))
}

func TestATrialLeavesTheFirstReleasesHistoryToItsServer(t *testing.T) {
	t.Parallel()
	for name, trial := range map[string]struct{ config, secret string }{
		"default limits":     {"", ""},
		"given limits":       {thirtyDays, ""},
		"a key of that name": {thirtyDays + plainKey("ann", "x"), "x"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dataDir, model, root := agedFirstHistory(t), scriptedModel(t), asKey("root")
			serveIn(t, dataDir, model+trial.config).prune(t, asKey(trial.secret)...)

			s := serveIn(t, dataDir, model+threeKeys)
			require.Equal(t, 5, s.aged(t, root...))
			require.True(t, s.hasResponse(t, annsFirst, asKey("ann")...))
			s.await(t, `history\.adopt`)
			s.reload(t, model+threeKeys+"history { adopt = true }")
			s.until(t, "all have expired", func() bool { return s.aged(t, root...) == 0 && !historyHolds(t, dataDir, "Name a river") })
		})
	}
}

func TestAdoptedRowsExpire(t *testing.T) {
	t.Parallel()
	dataDir, model, eve := agedFirstHistory(t), scriptedModel(t)+adminKey("eve", "eve"), asKey("eve")
	quick := serveWithoutConfig(t, dataDir, t.TempDir(), "TACHO_HISTORY__ADOPT=true", "TACHO_RESPONSES__RETENTION=1s")
	require.Zero(t, quick.aged(t))

	// It adopted nothing that a key stored. This server no longer has those keys.
	s := serveIn(t, dataDir, model+adoptForEver)
	require.Equal(t, 4, s.aged(t, eve...))
	require.True(t, s.hasResponse(t, annsFirst, eve...))
	s.reload(t, model+plainKey("ann", "new"))
	require.False(t, s.hasResponse(t, annsFirst, asKey("new")...), "a new key with an old name")
	s.reload(t, model+thirtyDays)
	s.until(t, "all have expired", func() bool { return s.aged(t, eve...) == 0 && !historyHolds(t, dataDir, "Name a river") })
}

func TestWhoReadsTheFirstReleasesHistory(t *testing.T) {
	t.Parallel()
	dataDir, model, root := agedFirstHistory(t), scriptedModel(t), asKey("root")
	require.False(t, serveWithoutConfig(t, dataDir, t.TempDir()).hasResponse(t, annsFirst))
	stranger := serveIn(t, dataDir, model+adminKey("eve", "eve"))
	require.False(t, stranger.hasResponse(t, annsFirst, asKey("eve")...))
	require.Equal(t, 1, stranger.aged(t, asKey("eve")...), "the one without a key")
	// Nothing tells this one from the server that stored them.
	named := serveWithoutConfig(t, dataDir, t.TempDir(), "TACHO_KEY__ANN__SECRET=x")
	require.True(t, named.hasResponse(t, annsFirst, asKey("x")...))

	s := serveIn(t, dataDir, model+threeKeys)
	withKeys := func(keys string) {
		s.prune(t, root...)
		s.reload(t, model+keys)
		s.prune(t, root...)
	}
	withKeys(adminKey("root", "root"))
	require.True(t, s.hasResponse(t, annsFirst, root...))
	withKeys(adminKey("root", "root") + plainKey("ann", "another"))
	require.False(t, s.hasResponse(t, annsFirst, asKey("another")...), "a new key with an old name")
	withKeys(adminKey("root", "root"))

	withKeys(threeKeys + adoptForEver)
	require.False(t, named.hasResponse(t, annsFirst, asKey("x")...))
	late := serveIn(t, dataDir, model+plainKey("ann", "y")+"history { adopt = true }")
	require.Zero(t, late.aged(t, asKey("y")...))
	require.Equal(t, 5, s.aged(t, root...))
	require.True(t, s.hasResponse(t, annsFirst, asKey("ann")...))
}

// requireNoAccess requires that every way to read or delete what ann stored fails.
func (s *server) requireNoAccess(t *testing.T, id string, item object, headers ...string) {
	t.Helper()
	for _, query := range []string{"?model=m", "?model=m&key=ann", "?id=" + id} {
		require.Empty(t, s.listed(t, query, headers...), query)
	}
	for _, query := range []string{"", "&step=1", "&step=60", "&key=ann"} {
		require.JSONEq(t, "[0, []]", s.fetch(t, "/v1/stats?model=m"+query, headers...).Get("[total.requests,keys]").Raw)
	}
	require.Equal(t, "[]", s.fetch(t, "/v1/requests/live", headers...).Get("data").Raw)
	require.Equal(t, http.StatusBadRequest, s.get(t, "/v1/requests?after="+id, headers...).status)
	require.Equal(t, http.StatusNotFound, s.get(t, "/v1/requests/"+id, headers...).status)
	require.False(t, s.hasResponse(t, id, headers...))
	require.Equal(t, http.StatusNotFound, s.deleteResponse(t, id, headers...))
	// With no model, the rows of these stay out of the counts of m.
	refusal := func(body object) string {
		return s.post(t, responsesRoute, body.with(object{"model": "none"}), headers...).last("error.message").Str
	}
	require.Contains(t, refusal(object{"input": []object{item}}), "is no item of a stored response")
	require.Contains(t, refusal(object{"input": "a", "previous_response_id": id}), "was not found")
}

func TestWhatAKeyStoredIsReadOnlyWithThatServersKeys(t *testing.T) {
	t.Parallel()
	dataDir, folder, ann := t.TempDir(), t.TempDir(), asKey("ann")
	model := scriptedModelIn(folder)
	s := serveIn(t, dataDir, model+threeKeys)
	id := s.storeResponse(t, "secret", "", ann...)
	item := itemReference(s.fetch(t, responsesRoute+"/"+id, ann...).Get("output.0"))
	s.listed(t, "", ann...)

	serveWithoutConfig(t, dataDir, t.TempDir()).requireNoAccess(t, id, item)
	stranger := serveIn(t, dataDir, model+plainKey("ann", "other-ann")+adminKey("root", "other-root"))
	stranger.requireNoAccess(t, id, item, asKey("other-ann")...)
	stranger.requireNoAccess(t, id, item, asKey("other-root")...)
	require.Len(t, stranger.listed(t, "?key=ann", asKey("other-root")...), 2, "those of its own ann")
	require.Len(t, s.listed(t, "", ann...), 1)

	// The same key on another server, as after a move of the config file, keeps its history through a new secret too.
	moved := serveIn(t, dataDir, model+threeKeys)
	moved.prune(t, ann...)
	moved.requireKept(t, id, 1, ann...)
	moved.reload(t, model+plainKey("ann", "new"))
	moved.requireKept(t, id, 1, asKey("new")...)
	require.False(t, s.hasResponse(t, moved.storeResponse(t, "more", id, asKey("new")...), ann...), "the old secret gets nothing new")
	moved.stop()

	s.reload(t, model+adminKey("root", "new"))
	s.requireKept(t, id, 1, asKey("new")...)

	// A request of hers is still running when the last key goes.
	s.reload(t, model+threeKeys)
	writeFile(t, filepath.Join(folder, "hold"), "")
	running, err := s.send(t.Context(), http.MethodPost, chatRoute, say("abc WAIT").with(object{"stream": true}), ann...)
	require.NoError(t, err)
	defer running.Body.Close()
	require.Contains(t, s.reload(t, model+"allow_keyless = true"), "reloaded the config")
	s.requireNoAccess(t, id, item)
	require.NoError(t, running.Body.Close())
	s.awaitInFlight(t, "m", 0)
	require.Equal(t, http.StatusNotFound, s.get(t, "/v1/requests/"+running.Header.Get("X-Request-Id")).status)
	s.listed(t, "")
	s.reload(t, model+threeKeys)
	s.until(t, "she has both", func() bool { return len(s.listed(t, "?model=m", ann...)) == 2 })
	require.True(t, s.hasResponse(t, id, ann...))
}

func TestANewKeyWithAnOldNameInheritsNothing(t *testing.T) {
	t.Parallel()
	model, root := scriptedModel(t)+adminKey("root", "root"), asKey("root")
	s := serveIn(t, t.TempDir(), model+plainKey("ann", "first"))
	id := s.storeResponse(t, "secret", "", asKey("first")...)
	item := itemReference(s.fetch(t, responsesRoute+"/"+id, root...).Get("output.0"))
	withKeys := func(keys string) {
		s.prune(t, root...)
		s.reload(t, model+keys)
		s.prune(t, root...)
	}
	withKeys(plainKey("ann", "second"))
	withKeys("")
	withKeys(plainKey("ann", "another"))
	s.requireNoAccess(t, id, item, asKey("another")...)
	s.requireKept(t, id, 1, root...)
	others := s.storeResponse(t, "other", "", asKey("another")...)

	// A removed key that is added again regains all that it stored.
	withKeys("")
	withKeys(plainKey("ann", "second"))
	s.requireKept(t, id, 1, asKey("second")...)
	require.False(t, s.hasResponse(t, others, asKey("second")...))
}
