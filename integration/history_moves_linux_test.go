package integration

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func historyHolds(t *testing.T, dataDir, text string) bool {
	return strings.Contains(historyBytes(t, dataDir), text)
}

// responsesIn checks a copy of the file alone, without a log, and returns the ids of its Responses.
func responsesIn(t *testing.T, file string) []string {
	t.Helper()
	dataDir := t.TempDir()
	writeFile(t, filepath.Join(dataDir, "history.db"), readFile(t, file))
	var (
		verdict string
		ids     sql.NullString
	)
	require.NoError(t, openHistory(t, dataDir).
		QueryRow("SELECT *, (SELECT group_concat(id, ' ') FROM responses) FROM pragma_integrity_check").Scan(&verdict, &ids))
	require.Equal(t, "ok", verdict)
	return strings.Fields(ids.String)
}

func TestAMovedHistoryIsWhole(t *testing.T) {
	t.Parallel()
	for name, then := range map[string]func(t *testing.T, s *server, file string, move func()){
		"stopped": func(_ *testing.T, s *server, _ string, move func()) { move(); s.stop() },
		"idle": func(t *testing.T, s *server, file string, move func()) {
			move()
			s.until(t, "a new file is begun", func() bool {
				_, err := os.Stat(file)
				return err == nil
			})
		},
		"killed": func(t *testing.T, s *server, _ string, move func()) {
			s.listed(t, "") // It waits for the batch.
			require.NoError(t, s.cmd.Process.Kill())
			<-s.exited
			move()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dataDir, model, moved := t.TempDir(), scriptedModel(t), filepath.Join(t.TempDir(), "moved.db")
			s, file := serveIn(t, dataDir, model), filepath.Join(dataDir, "history.db")
			ids := []string{s.storeResponse(t, "a", ""), s.storeResponse(t, "b", "")}
			then(t, s, file, func() { require.NoError(t, os.Rename(file, moved)) })
			require.ElementsMatch(t, ids, responsesIn(t, moved))

			next := serveIn(t, dataDir, model)
			id := next.storeResponse(t, "c", "")
			next.listed(t, "")
			require.Equal(t, []string{id}, responsesIn(t, file))
		})
	}
}

func TestABackupIsCopiedAndRestoredWhileServing(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	s, file := serveIn(t, dataDir, scriptedModel(t)), filepath.Join(dataDir, "history.db")
	store := func(bytes int) string {
		return s.ok(t, responsesRoute, object{"input": "a", "metadata": object{"k": strings.Repeat("x", bytes)}}).last("id").Str
	}
	backUp := func(want ...string) string {
		s.listed(t, "")
		require.ElementsMatch(t, want, responsesIn(t, file))
		return readFile(t, file)
	}
	first := store(1)
	small := backUp(first)
	second := store(100_000)
	large := backUp(first, second)

	// As with mv, just after a write.
	store(50_000)
	require.NoError(t, os.Rename(writeFile(t, filepath.Join(dataDir, "restored"), small), file))
	backUp(first, store(1))
	// As with cp, over an idle file.
	writeFile(t, file, large)
	backUp(first, second, store(1))
	writeFile(t, file, small)
	backUp(first, store(1))
}

func TestMovesUnderTwoBusyServersLoseNothing(t *testing.T) {
	t.Parallel()
	dataDir, model := t.TempDir(), scriptedModel(t)
	servers, files := []*server{serveIn(t, dataDir, model), serveIn(t, dataDir, model)}, []string{filepath.Join(dataDir, "history.db")}
	var (
		floods   sync.WaitGroup
		answered atomic.Int64
		moving   atomic.Bool
	)
	moving.Store(true)
	for _, s := range servers {
		floods.Go(func() {
			for again := true; again; again = moving.Load() {
				s.flood(t, responsesRoute, object{"input": "a"}, 10, &answered)
			}
		})
	}
	for range 5 {
		goal := answered.Load() + 40
		servers[0].until(t, "more is stored", func() bool { return answered.Load() > goal })
		files = append(files, filepath.Join(t.TempDir(), "moved.db"))
		require.NoError(t, os.Rename(files[0], files[len(files)-1]))
	}
	moving.Store(false)
	floods.Wait()
	stored := 0
	for _, s := range servers {
		s.storeResponse(t, "a", "")
		require.Zero(t, s.metric(t, droppedResponses))
		s.stop()
	}
	for _, file := range files {
		stored += len(responsesIn(t, file))
	}
	require.EqualValues(t, answered.Load()+2, stored)
}
