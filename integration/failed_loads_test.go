package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALoadThatIsBoundToFailEvictsNothing(t *testing.T) {
	t.Parallel()
	good := tinyFolder(t, "ggml")
	whole := readFile(t, loadedGGUF(t, onGGML.serveSource(t, good, "context=256")))
	require.Contains(t, whole, "blk.1.ffn_up.weight")
	lacking := writeFile(t, filepath.Join(t.TempDir(), "lacking.gguf"), strings.Replace(whole, "blk.1.ffn_up.weight", "blk.1.ffn_xx.weight", 1))
	adapter := writeFile(t, filepath.Join(t.TempDir(), "adapter.gguf"), whole)
	broken := map[string]string{
		"blk.1.ffn_up": fmt.Sprintf("source = %q", lacking),
		"adapter.gguf": fmt.Sprintf("source = %q\noptions { adapters = [%q] }", good, adapter),
		"cuda:7":       fmt.Sprintf("source = %q\ndevices = [\"cuda:7\"]", good),
		"cuda:8":       fmt.Sprintf("source = %q\ndevices = [\"cuda:8\"]", tinyFolder(t, "exl")),
	}
	hcl, f := "max_loaded = 1\n", scriptedModels(t.TempDir())
	for cause, keys := range broken {
		hcl += fmt.Sprintf("model %q {\ncontext = 256\n%s\n}\n", "for "+cause, keys)
	}
	s := serveConfig(t, hcl+f.model(t, "healthy", "", ""))
	s.ok(t, chatRoute, askModel("healthy", "a"))
	for cause := range broken {
		a := s.post(t, chatRoute, askModel("for "+cause, "a"))
		require.Equal(t, http.StatusServiceUnavailable, a.status)
		_, why, _ := strings.Cut(a.last("error.message").Str, "is not available")
		require.Contains(t, why, cause)
		require.Equal(t, "healthy", s.loadedModels(t), cause)
	}
}

func TestALoadThatFailedAfterAnEvictionIsNotSoonRepeated(t *testing.T) {
	t.Parallel()
	f := scriptedModels(t.TempDir())
	abort := writeFile(t, filepath.Join(string(f), "bad", "abort"), "")
	s := serveConfig(t, "max_loaded = 1\n"+f.model(t, "healthy", "", "")+f.model(t, "bad", "", ""))
	s.ok(t, chatRoute, askModel("healthy", "a"))
	failed := s.post(t, chatRoute, askModel("bad", "a"))
	require.Equal(t, http.StatusServiceUnavailable, failed.status)
	require.Greater(t, number(t, failed.header.Get("Retry-After")), 30.0)
	s.ok(t, chatRoute, askModel("healthy", "a"))
	require.Equal(t, http.StatusServiceUnavailable, s.post(t, chatRoute, askModel("bad", "a")).status)
	require.Equal(t, "healthy", s.loadedModels(t))
	require.NoError(t, os.Remove(abort))
	s.ok(t, "/admin/models/load", object{"model": "bad"})
}

func TestAStuckLoadThatNobodyWaitsForGivesWay(t *testing.T) {
	t.Parallel()
	f := scriptedModels(t.TempDir())
	f.hold(t, "stuck")
	s := serveConfig(t, "max_loaded = 1\n"+f.model(t, "healthy", "", "")+f.model(t, "stuck", "", ""))
	s.ok(t, chatRoute, askModel("healthy", "a"))
	for try := 1; try <= 2; try++ {
		hangUp := s.background(t, chatRoute, askModel("stuck", "a"))
		s.awaitCount(t, "opening: model=stuck", try)
		hangUp()
		s.ok(t, chatRoute, askModel("healthy", "a"))
	}
	require.Contains(t, s.post(t, chatRoute, askModel("stuck", "a")).text, "no request waited for it")
	require.Equal(t, "healthy", s.loadedModels(t))
}

func TestManyModelsAreListedWithoutWaitingForAll(t *testing.T) {
	t.Parallel()
	f, hcl := scriptedModels(t.TempDir()), ""
	for i := range 100 {
		hcl += fmt.Sprintf("model \"m%d\" { source = %q }\n", i, tinyFolder(t, "ggml"))
	}
	hold := writeFile(t, filepath.Join(string(f), "slow", "hold-inspect"), "")
	s := serveConfig(t, hcl+f.model(t, "slow", "", ""))
	require.Equal(t, 101, s.get(t, "/v1/models").count(t, "data.#"))
	require.NoError(t, os.Remove(hold))
	s.until(t, "all are described", func() bool { return len(s.get(t, "/v1/models").last("data.#.context_length").Array()) == 101 })
	s.until(t, "the inspecting engines have gone", func() bool { return len(s.engines(t)) == 0 })
}
