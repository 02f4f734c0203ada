package integration

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type process struct {
	parent int
	zombie bool
}

// processes lists those that are running.
func processes(t *testing.T) map[int]process {
	all := allProcesses(t)
	maps.DeleteFunc(all, func(_ int, p process) bool { return p.zombie })
	return all
}

func allProcesses(t *testing.T) map[int]process {
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	require.NoError(t, err)
	if len(stats) == 0 {
		t.Skip("this test reads /proc")
	}
	all := map[int]process{}
	for _, path := range stats {
		stat, _ := os.ReadFile(path)
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 1 {
			all[int(number(t, filepath.Base(filepath.Dir(path))))] = process{int(number(t, fields[1])), fields[0] == "Z"}
		}
	}
	return all
}

func awaitGone(t *testing.T, ids []int) {
	require.NotEmpty(t, ids)
	require.Eventually(t, func() bool {
		running := processes(t)
		for _, id := range ids {
			if _, ok := running[id]; ok {
				return false
			}
		}
		return true
	}, waitLimit, 50*time.Millisecond)
}

// engines returns the ids of the server's child processes.
func (s *server) engines(t *testing.T) (ids []int) {
	for id, p := range processes(t) {
		if p.parent == s.cmd.Process.Pid {
			ids = append(ids, id)
		}
	}
	return ids
}

// stall keeps the engine stopped, apart from a moment every few seconds, so that it is not killed as hung.
func (s *server) stall(t *testing.T) (resume func()) {
	engine := s.engines(t)[0]
	ctx, cancel := context.WithCancel(t.Context())
	var stalling sync.WaitGroup
	stalling.Go(func() {
		for ctx.Err() == nil {
			_ = syscall.Kill(engine, syscall.SIGSTOP)
			select {
			case <-time.After(3 * time.Second):
			case <-ctx.Done():
			}
			_ = syscall.Kill(engine, syscall.SIGCONT)
			// A reply shows that the engine has had time to run.
			if response, err := s.send(ctx, http.MethodPost, "/tokenize", object{"content": "a"}); err == nil {
				_ = response.Body.Close()
			}
		}
	})
	return func() {
		cancel()
		stalling.Wait()
	}
}
