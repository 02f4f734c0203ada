package integration

import (
	"database/sql"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite" // openHistory needs the driver.
)

const (
	historyErrors    = "tacho_history_errors_total"
	droppedRequests  = `tacho_history_dropped_total{kind="request"}`
	droppedResponses = `tacho_history_dropped_total{kind="response"}`
)

// openHistory is another program's connection to the database.
func openHistory(t *testing.T, dataDir string) *sql.DB {
	db, err := sql.Open("sqlite", filepath.Join(dataDir, "history.db")+"?_busy_timeout=60000")
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func execSQL(t *testing.T, db *sql.DB, statement string) {
	_, err := db.Exec(statement)
	require.NoError(t, err)
}

// flood sends a body over and over from a few clients, until that many have gone or the server has. It counts the answers.
func (s *server) flood(t *testing.T, route string, body any, count int64, answered *atomic.Int64) {
	var (
		clients sync.WaitGroup
		sent    atomic.Int64
	)
	for range 2 { // As many as http.DefaultClient keeps connections for.
		clients.Go(func() {
			for sent.Add(1) <= count {
				response, err := s.send(t.Context(), http.MethodPost, route, body)
				if err != nil {
					return
				}
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
				answered.Add(1)
			}
		})
	}
	clients.Wait()
}

func (s *server) awaitTotal(t *testing.T, requests int64) {
	s.until(t, "the history has them all", func() bool { return s.get(t, "/v1/stats").last("total.requests").Int() >= requests })
	require.Equal(t, requests, s.fetch(t, "/v1/stats").Get("total.requests").Int())
}

// servesWithoutHistory sends three requests to a server that cannot write for that cause.
func (s *server) servesWithoutHistory(t *testing.T, cause string) {
	t.Helper()
	first := s.ok(t, chatRoute, say("a"))
	s.await(t, "the history cannot be written.*"+cause)
	require.Equal(t, "false", s.ok(t, responsesRoute, object{"input": "b"}).last("store").Raw)
	require.Equal(t, "false", s.ok(t, responsesRoute, object{"input": "c", "stream": true}).last("response.store").Raw)
	require.Equal(t, "ok", s.fetch(t, "/v1/requests/"+first.requestID()).Get("outcome").Str)
	require.EqualValues(t, 2, s.metric(t, droppedResponses))
	require.Positive(t, s.metric(t, historyErrors))
	s.awaitCount(t, "the history cannot be written", 1)
}

// recovers checks that the history ends up with that many requests, and stores Responses again.
func (s *server) recovers(t *testing.T, requests int64) {
	t.Helper()
	s.awaitTotal(t, requests)
	s.await(t, "the history is being written again")
	require.True(t, s.ok(t, responsesRoute, object{"input": "d"}).last("store").Bool())
}

func TestALockedHistoryFailsNoRequest(t *testing.T) {
	t.Parallel()
	dataDir, model := t.TempDir(), scriptedModel(t)
	first := serveIn(t, dataDir, model)
	stored := first.ok(t, responsesRoute, object{"input": "a"}).last("id").Str
	first.stop()
	db := openHistory(t, dataDir)
	execSQL(t, db, "BEGIN EXCLUSIVE")
	s := serveIn(t, dataDir, model)
	s.servesWithoutHistory(t, "locked")
	s.fetch(t, responsesRoute+"/"+stored)
	require.Equal(t, http.StatusServiceUnavailable, s.do(t, http.MethodDelete, responsesRoute+"/"+stored, "").status)
	execSQL(t, db, "ROLLBACK")
	s.recovers(t, 4)
}

func TestAFullDiskFailsNoRequest(t *testing.T) {
	t.Parallel()
	s := serveIn(t, t.TempDir(), scriptedModel(t))
	s.ok(t, chatRoute, say("a"))
	s.awaitTotal(t, 1)
	require.NoError(t, setLimit(s.cmd.Process.Pid, unix.RLIMIT_FSIZE, 0))
	s.servesWithoutHistory(t, "disk")
	require.Len(t, s.listed(t, ""), 1, "what was written can be read")

	// The history queues up to 20,000 records.
	s.flood(t, chatRoute, "", 20_000+7, new(atomic.Int64))
	require.EqualValues(t, 3+7, s.metric(t, droppedRequests))
	s.awaitCount(t, "dropped a request", 1)
	require.NoError(t, setLimit(s.cmd.Process.Pid, unix.RLIMIT_FSIZE, unix.RLIM_INFINITY))
	s.recovers(t, 1+20_000)
}

func TestADamagedHistoryFailsNoRequest(t *testing.T) {
	t.Parallel()
	whole := readFile(t, historyFixture())
	for name, content := range map[string]string{
		"no database": strings.Repeat("junk", 2000),
		"cut short":   whole[:len(whole)/2],
		"overwritten": whole[:4096] + strings.Repeat("\xff", len(whole)-4096),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := writeFile(t, filepath.Join(t.TempDir(), "history.db"), content)
			s := serveIn(t, filepath.Dir(file), scriptedModel(t))
			s.servesWithoutHistory(t, "is damaged; move it away")
			a := s.get(t, "/v1/requests")
			require.Equal(t, http.StatusServiceUnavailable, a.status)
			require.Equal(t, "history_unavailable", a.last("error.code").Str)
			require.NoError(t, os.Rename(file, file+".damaged"))
			s.recovers(t, 3)
			require.Equal(t, content, readFile(t, file+".damaged"))
		})
	}
}

func TestAHistoryThatIsRemovedBeginsAgain(t *testing.T) {
	t.Parallel()
	dataDir, model := t.TempDir(), scriptedModel(t)
	s := serveIn(t, dataDir, model)
	s.ok(t, chatRoute, say("a"))
	s.awaitTotal(t, 1)
	require.NoError(t, os.Remove(filepath.Join(dataDir, "history.db")))
	id := s.ok(t, chatRoute, say("b")).requestID()
	s.stop()
	require.Equal(t, []string{id}, serveIn(t, dataDir, model).listed(t, ""))
}

func TestANewerHistoryIsLeftAlone(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	db := openHistory(t, dataDir)
	execSQL(t, db, "CREATE TABLE novelties (a); PRAGMA user_version = 999")
	require.NoError(t, db.Close())
	before, s := historyBytes(t, dataDir), serveIn(t, dataDir, scriptedModel(t))
	s.servesWithoutHistory(t, "schema version 999, of a newer Tacho")
	require.Contains(t, s.get(t, "/v1/stats").last("error.message").Str, "of a newer Tacho")
	s.stop()
	require.Contains(t, s.log(), "the history lacks the last requests")
	require.Equal(t, before, historyBytes(t, dataDir))
}

func TestServersShareAHistoryAndSIGKILLLeavesItWhole(t *testing.T) {
	t.Parallel()
	dataDir, model := t.TempDir(), scriptedModel(t)
	a, b := serveIn(t, dataDir, model), serveIn(t, dataDir, model)
	var (
		floods   sync.WaitGroup
		answered atomic.Int64
	)
	for _, s := range []*server{a, b} {
		floods.Go(func() { s.flood(t, responsesRoute, object{"input": "a"}, 100, &answered) })
	}
	floods.Wait()
	a.awaitTotal(t, 200)
	require.Zero(t, a.metric(t, droppedResponses)+b.metric(t, droppedResponses))

	floods.Go(func() { a.flood(t, responsesRoute, object{"input": "a"}, 100_000, &answered) })
	a.until(t, "it is busy", func() bool { return answered.Load() > 300 })
	last := a.ok(t, responsesRoute, object{"input": "a"}).last("id").Str
	for _, s := range []*server{a, b} {
		require.NoError(t, s.cmd.Process.Kill())
		<-s.exited
	}
	floods.Wait()

	s := serveIn(t, dataDir, model)
	s.ok(t, responsesRoute, object{"input": "b", "previous_response_id": last})
	total := s.fetch(t, "/v1/stats").Get("total.requests").Int()
	var (
		verdict      string
		rows, stored int64
	)
	require.NoError(t, openHistory(t, dataDir).
		QueryRow("SELECT *, (SELECT count(*) FROM requests), (SELECT count(*) FROM responses) FROM pragma_integrity_check").Scan(&verdict, &rows, &stored))
	require.Equal(t, "ok", verdict)
	require.Equal(t, rows, total)
	require.Greater(t, rows, int64(200))
	require.Greater(t, stored, answered.Load(), "a Response is stored before it is answered")
}
