package integration

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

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
		db      = openHistory(t, dataDir)
		verdict string
		version int
		ids     sql.NullString
	)
	require.NoError(t, db.QueryRow("SELECT * FROM pragma_integrity_check, pragma_user_version").Scan(&verdict, &version))
	require.Equal(t, "ok", verdict)
	if version == 0 { // It was moved before it had tables.
		return nil
	}
	require.NoError(t, db.QueryRow("SELECT group_concat(id, ' ') FROM responses").Scan(&ids))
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

func TestAServerThatStartsAfterARestoreLeavesTheOldLogAlone(t *testing.T) {
	t.Parallel()
	dataDir, model := t.TempDir(), scriptedModel(t)
	s, file := serveIn(t, dataDir, model), filepath.Join(dataDir, "history.db")
	first := s.storeResponse(t, "a", "")
	s.stop()
	backup := writeFile(t, filepath.Join(dataDir, "backup"), readFile(t, file))
	// This stands for a server that has not yet seen the move.
	_, err := openHistory(t, dataDir).Exec("DELETE FROM responses")
	require.NoError(t, err)
	require.NoError(t, os.Rename(backup, file))

	s = serveIn(t, dataDir, model)
	second := s.storeResponse(t, "b", "")
	s.stop()
	require.ElementsMatch(t, []string{first, second}, responsesIn(t, file))
}

func TestMovesUnderTwoBusyServersLoseNothing(t *testing.T) {
	t.Parallel()
	dataDir, model := t.TempDir(), scriptedModel(t)
	servers, files := []*server{serveIn(t, dataDir, model), serveIn(t, dataDir, model)}, []string{filepath.Join(dataDir, "history.db")}
	servers[0].storeResponse(t, "a", "")
	servers[0].listed(t, "")
	backup := readFile(t, files[0])
	var (
		floods   sync.WaitGroup
		answered [2]atomic.Int64
		moving   atomic.Bool
	)
	moving.Store(true)
	for i, s := range servers {
		floods.Go(func() {
			for again := true; again; again = moving.Load() {
				s.flood(t, responsesRoute, object{"input": "a"}, 10, &answered[i])
			}
		})
	}
	move := func(restore bool) {
		moved := filepath.Join(t.TempDir(), "moved.db")
		if files = append(files, moved); !restore {
			require.NoError(t, os.Rename(files[0], moved))
			return
		}
		require.NoError(t, os.Link(files[0], moved))
		require.NoError(t, os.Rename(writeFile(t, filepath.Join(dataDir, "backup"), backup), files[0]))
	}
	const rounds = 24
	for round := range rounds {
		for i, s := range servers {
			goal := answered[i].Load() + 3
			s.until(t, "more is stored", func() bool { return answered[i].Load() > goal })
		}
		move(round%4 < 2)
		// The second move meets the servers at some point of opening the next file.
		require.Eventually(t, func() bool {
			_, err := os.Stat(files[0])
			return err == nil
		}, time.Minute, 50*time.Microsecond)
		time.Sleep(time.Duration(round*round) * 15 * time.Microsecond)
		move(round%2 == 0)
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
	// Half of the moves restored the first Response.
	require.EqualValues(t, 1+rounds+answered[0].Load()+answered[1].Load()+2, stored)
}
