package hub

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

const weights = "0123456789"

// newWeightsHub serves one GGUF, and returns the path of its unfinished download too.
func newWeightsHub(t *testing.T) (m *mockHub, incomplete string) {
	m = newMockHub(t)
	m.push("main", contents{"m.gguf": weights})
	return m, m.cached("blobs", lfsDigest(weights)+".incomplete")
}

// cutAfter serves from the offset asked for, but ends the connection after n bytes or at the limit.
func cutAfter(n, limit int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var from int
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from)
		w.Header().Set("Content-Length", fmt.Sprint(len(weights)-from))
		w.WriteHeader(http.StatusPartialContent)
		fmt.Fprint(w, weights[from:min(from+n, limit)])
	}
}

func TestCutConnectionsResume(t *testing.T) {
	m, _ := newWeightsHub(t)
	m.onCDN(cutAfter(2, len(weights)))
	require.Equal(t, weights, read(t, resolve(t, testRepo).Source.Path))
	require.Equal(t, []string{"m.gguf", "m.gguf bytes=2-", "m.gguf bytes=4-", "m.gguf bytes=6-", "m.gguf bytes=8-"}, m.weightsTaken())
}

func TestALaterRunResumes(t *testing.T) {
	m, _ := newWeightsHub(t)
	m.onCDN(cutAfter(4, 4))
	requireFails(t, testRepo, "m.gguf: the download keeps stopping at 4 of 10 bytes")
	m.onCDN(nil)
	m.take()
	require.Equal(t, weights, read(t, resolve(t, testRepo).Source.Path))
	require.Equal(t, []string{"m.gguf bytes=4-"}, m.weightsTaken())
}

func TestLeftovers(t *testing.T) {
	for name, c := range map[string]struct {
		left     string
		cdn      http.HandlerFunc
		requests []string
	}{
		"whole":    {left: weights},
		"corrupt":  {left: "xxxx", requests: []string{"m.gguf bytes=4-", "m.gguf"}},
		"too long": {left: weights + "x", requests: []string{"m.gguf"}},
		"the server ignores Range": {
			left:     weights[:4],
			cdn:      func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, weights) },
			requests: []string{"m.gguf bytes=4-"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m, incomplete := newWeightsHub(t)
			m.onCDN(c.cdn)
			require.NoError(t, os.MkdirAll(filepath.Dir(incomplete), 0o755))
			require.NoError(t, os.WriteFile(incomplete, []byte(c.left), 0o644))
			require.Equal(t, weights, read(t, resolve(t, testRepo).Source.Path))
			require.Equal(t, c.requests, m.weightsTaken())
		})
	}
}

func TestCorruptDownloadIsNotKept(t *testing.T) {
	m, incomplete := newWeightsHub(t)
	m.onCDN(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "0123x56789") })
	requireFails(t, testRepo, "m.gguf: the download does not match its checksum")
	blobs, err := os.ReadDir(filepath.Dir(incomplete))
	require.NoError(t, err)
	require.Empty(t, blobs)
}

func TestTruncatedBlobIsDownloadedAgain(t *testing.T) {
	newWeightsHub(t)
	require.NoError(t, os.Truncate(resolve(t, testRepo).Source.Path, 3))
	require.Equal(t, weights, read(t, resolve(t, testRepo).Source.Path))
}

func TestAnEditedFileIsKept(t *testing.T) {
	newWeightsHub(t)
	path := resolve(t, testRepo).Source.Path
	require.NoError(t, os.WriteFile(path, []byte(weights+" and more"), 0o600))
	require.Equal(t, weights+" and more", read(t, resolve(t, testRepo).Source.Path))

	require.NoError(t, os.Remove(path))
	require.NoError(t, os.WriteFile(path, []byte("less"), 0o600))
	require.Equal(t, "less", read(t, resolve(t, testRepo).Source.Path))

	newMockHub(t).push("main", contents{"config.json": `{"rope_theta": 10000}`, "model.safetensors": "weights"})
	require.NoError(t, os.WriteFile(filepath.Join(resolve(t, testRepo).Source.Path, "config.json"), []byte("{}"), 0o600))
	require.Equal(t, "{}", read(t, resolve(t, testRepo).Source.Path, "config.json"))
}

func TestCancelEndsADownload(t *testing.T) {
	m, _ := newWeightsHub(t)
	ctx, cancel := context.WithCancel(t.Context())
	m.onCDN(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	_, err := newClient().Resolve(ctx, Source{Repo: testRepo})
	require.ErrorIs(t, err, context.Canceled)
}

// Separate clients share nothing but the files and their locks, as processes do.
func TestConcurrentClientsDownloadOnce(t *testing.T) {
	m, _ := newWeightsHub(t)
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			_, err := newClient().Resolve(t.Context(), Source{Repo: testRepo})
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.Equal(t, []string{"m.gguf"}, m.weightsTaken())
}

func TestProgress(t *testing.T) {
	m := newMockHub(t)
	m.push("main", contents{"m-Q8_0.gguf": strings.Repeat("8", quietBelow), "m-Q2_K.gguf": strings.Repeat("2", quietBelow)})
	var log, screen bytes.Buffer
	client := New(hclog.New(&hclog.LoggerOptions{Output: &log}), &screen)
	_, err := client.Resolve(t.Context(), Source{Repo: testRepo})
	require.NoError(t, err)
	require.Regexp(t, `(?s)m-Q8_0.gguf size=16.8MB done="?0%.*done="?100%`, log.String())
	require.Empty(t, screen.String())

	log.Reset()
	client.progress.terminal = &screen
	_, err = client.Resolve(t.Context(), Source{Repo: testRepo, Type: "Q2_K"})
	require.NoError(t, err)
	require.Empty(t, log.String())
	require.True(t, client.progress.drawing.TryLock(), "the bar gives the terminal back")
}
