package hub

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

var (
	ggufRepo   = contents{"README.md": "hello", "m-Q8_0.gguf": "eight bits", "m-Q2_K.gguf": "two bits", "mmproj-Q8_0.gguf": "a larger projector"}
	checkpoint = contents{"config.json": "{}", "empty.json": "", "model.safetensors": "weights", "onnx/config.json": "[]"}
)

func tryResolve(t *testing.T, text string) (*Snapshot, error) {
	t.Helper()
	src, err := ParseSource(text, t.TempDir())
	require.NoError(t, err)
	return newClient().Resolve(t.Context(), src)
}

func resolve(t *testing.T, text string) *Snapshot {
	t.Helper()
	snapshot, err := tryResolve(t, text)
	require.NoError(t, err)
	return snapshot
}

func requireFails(t *testing.T, text, message string) {
	t.Helper()
	_, err := tryResolve(t, text)
	require.ErrorContains(t, err, message)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

func (m *mockHub) cached(path ...string) string {
	return filepath.Join(m.home, "hub", "models--org--repo", filepath.Join(path...))
}

func TestPeekDownloadsNoWeights(t *testing.T) {
	m := newMockHub(t)
	m.push("main", ggufRepo)
	_, err := newClient().Peek(t.Context(), Source{Repo: "org/repo"})
	require.ErrorContains(t, err, "m-Q8_0.gguf is not downloaded yet")
	require.Empty(t, m.weightsTaken())

	resolved := resolve(t, "org/repo")
	peeked, err := newClient().Peek(t.Context(), Source{Repo: "org/repo"})
	require.NoError(t, err)
	require.Equal(t, resolved.Source, peeked.Source)
}

func TestLocalSource(t *testing.T) {
	m, dir := newMockHub(t), t.TempDir()
	snapshot := resolve(t, dir+":q4_0")
	require.Equal(t, sdk.Source{Path: dir, Type: "Q4_0"}, snapshot.Source)
	require.NoError(t, snapshot.Fetch(t.Context(), []string{"model.safetensors"}))
	requireFails(t, dir+"/gone.gguf", dir+"/gone.gguf: no such file or folder")
	require.Empty(t, m.take())
}

func TestGGUFLandsInTheStandardLayout(t *testing.T) {
	m := newMockHub(t)
	commit := m.push("main", ggufRepo)
	path := m.cached("snapshots", commit, "m-Q8_0.gguf")
	require.Equal(t, sdk.Source{Path: path, Revision: commit}, resolve(t, testRepo).Source)
	require.Equal(t, []string{"m-Q8_0.gguf", "mmproj-Q8_0.gguf"}, m.weightsTaken())
	require.Equal(t, "eight bits", read(t, path))
	require.Equal(t, commit, read(t, m.cached("refs", "main")))
	target, err := os.Readlink(path)
	require.NoError(t, err)
	require.Equal(t, "../../blobs/"+lfsDigest("eight bits"), target)
}

func TestSplitGGUFOnABranch(t *testing.T) {
	m := newMockHub(t)
	m.push("main", ggufRepo)
	commit := m.push("refs/pr/1", contents{"Q4_0/m #1-00001-of-00002.gguf": "one", "Q4_0/m #1-00002-of-00002.gguf": "two"})
	path := resolve(t, testRepo+"@refs/pr/1:q4_0").Source.Path
	require.Equal(t, "one", read(t, path))
	require.Equal(t, "two", read(t, filepath.Dir(path), "m #1-00002-of-00002.gguf"))

	m.take()
	require.Equal(t, path, resolve(t, testRepo+"@refs/pr/1").Source.Path)
	require.Equal(t, path, resolve(t, testRepo+"@"+commit).Source.Path)
	require.Empty(t, m.take())

	require.NoError(t, os.Remove(m.cached("blobs", lfsDigest("two"))))
	resolve(t, testRepo+"@refs/pr/1")
	require.Equal(t, []string{"m #1-00002-of-00002.gguf"}, m.weightsTaken())
}

func TestCheckpointWeightsWaitForFetch(t *testing.T) {
	m := newMockHub(t)
	commit := m.push("main", checkpoint)
	snapshot := resolve(t, testRepo+":F16")
	dir := m.cached("snapshots", commit)
	require.Equal(t, sdk.Source{Path: dir, Type: "F16", Revision: commit}, snapshot.Source)
	require.Equal(t, listing{"config.json": {Size: 2}, "empty.json": {}}, snapshot.repo.cache.present(commit))

	weights := []string{"model.safetensors"}
	require.NoError(t, snapshot.Fetch(t.Context(), weights))
	require.Equal(t, "weights", read(t, dir, "model.safetensors"))

	m.take()
	require.NoError(t, resolve(t, testRepo).Fetch(t.Context(), weights))
	require.ErrorContains(t, snapshot.Fetch(t.Context(), []string{"../../refs/main"}), `no file "../../refs/main"`)
	require.Empty(t, m.take())
}

func TestOnlyRefreshMovesACachedBranch(t *testing.T) {
	m := newMockHub(t)
	first := m.push("main", ggufRepo)
	resolve(t, testRepo)
	second := m.push("main", contents{"m-Q8_0.gguf": "retrained", "m-Q2_K.gguf": ggufRepo["m-Q2_K.gguf"]})
	require.Equal(t, first, resolve(t, testRepo+":Q2_K").Source.Revision)

	m.onCDN(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	_, err := newClient().Refresh(t.Context(), Source{Repo: testRepo})
	require.ErrorContains(t, err, "502")
	require.Equal(t, first, resolve(t, testRepo).Source.Revision)

	m.onCDN(nil)
	snapshot, err := newClient().Refresh(t.Context(), Source{Repo: testRepo})
	require.NoError(t, err)
	require.Equal(t, "retrained", read(t, snapshot.Source.Path))
	m.take()
	require.Equal(t, second, pull(t, testRepo+":Q2_K").Source.Revision)
	require.Empty(t, m.weightsTaken(), "an unchanged file is linked, not downloaded")
}

func TestWhatACachedCommitLacksIsSoughtAtTheHead(t *testing.T) {
	m := newMockHub(t)
	m.push("main", ggufRepo)
	resolve(t, testRepo)
	m.push("main", contents{"m-Q6_K.gguf": "six bits"})
	require.Equal(t, "six bits", read(t, resolve(t, testRepo+":Q6_K").Source.Path))
}

func TestOffline(t *testing.T) {
	for reason, disconnect := range map[string]func(*testing.T, *mockHub){
		"HF_HUB_OFFLINE is set": func(t *testing.T, _ *mockHub) { t.Setenv("HF_HUB_OFFLINE", "1") },
		"connection refused":    func(_ *testing.T, m *mockHub) { m.hub.Close() },
	} {
		t.Run(reason, func(t *testing.T) {
			m := newMockHub(t)
			m.push("main", ggufRepo)
			want := resolve(t, testRepo+":Q2_K").Source
			m.take()
			disconnect(t, m)
			require.Equal(t, want, resolve(t, testRepo+":Q2_K").Source)
			requireFails(t, testRepo+":Q8_0", "m-Q8_0.gguf: not in the cache")
			requireFails(t, "org/other", reason)
			require.Empty(t, m.take())
		})
	}
}

func TestSnapshotsWithNoListing(t *testing.T) {
	m := newMockHub(t)
	m.push("main", ggufRepo)
	m.push("plain", checkpoint)
	weights := []string{"model.safetensors"}
	resolve(t, testRepo+":Q2_K")
	require.NoError(t, resolve(t, testRepo+"@plain").Fetch(t.Context(), weights))
	require.NoError(t, os.RemoveAll(m.cached("trees")))
	m.take()

	require.Equal(t, "two bits", read(t, resolve(t, testRepo+":Q2_K").Source.Path))
	require.Empty(t, m.take())
	require.Equal(t, "eight bits", read(t, resolve(t, testRepo+":Q8_0").Source.Path), "the snapshot is not the whole repository")

	m.hub.Close()
	require.NoError(t, resolve(t, testRepo+"@plain").Fetch(t.Context(), weights))
}

func TestErrorsNameTheCause(t *testing.T) {
	m := newMockHub(t)
	m.push("main", ggufRepo)
	requireFails(t, "org/unknown", "org/unknown: no such local path exists, and the hub has no such repository")
	requireFails(t, testRepo+"@nope", "org/repo@nope: the repository has no such branch, tag or commit. Its branches are main")
	requireFails(t, testRepo+":Q5_0", "only Q2_K, Q8_0")
	m.onCDN(func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusUnauthorized, "GatedRepo") })
	requireFails(t, testRepo, "the repository is gated")
}

func TestAMirrorOutOfStepIsNotAMissingRepository(t *testing.T) {
	m := newMockHub(t)
	served, named := m.push("main", ggufRepo), m.push("main", nil)
	m.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		lacks := strings.HasSuffix(r.URL.Path, "/tree/"+named)
		if lacks {
			w.WriteHeader(http.StatusNotFound)
		}
		return lacks
	}
	requireFails(t, testRepo, "the hub names commit "+named+" but does not serve it")
	require.Equal(t, "eight bits", read(t, resolve(t, testRepo+"@"+served).Source.Path))
}

func TestBadListingsTouchNothing(t *testing.T) {
	oid := strings.Repeat("a", 40)
	for entry, message := range map[string]string{
		`"path": "../../../m.gguf", "oid": "` + oid + `"`:                "outside the repository",
		`"path": "/m.gguf", "oid": "` + oid + `"`:                        "outside the repository",
		`"path": "m.gguf", "oid": "../x"`:                                "malformed checksum",
		`"path": "m.gguf", "oid": "` + oid + `", "lfs": {"oid": "../x"}`: "malformed checksum",
		`"path": "m.gguf", "oid": "` + oid + `", "lfs": {"oid": "****"}`: "gated",
	} {
		m := newMockHub(t)
		m.push("main", nil)
		m.intercept = func(w http.ResponseWriter, r *http.Request) bool {
			isTree := strings.Contains(r.URL.Path, "/tree/")
			if isTree {
				fmt.Fprintf(w, `[{"type": "file", %s}]`, entry)
			}
			return isTree
		}
		requireFails(t, testRepo, message)
		require.NoDirExists(t, filepath.Join(m.home, "hub"))
	}
}

func TestTokenGoesOnlyToTheHub(t *testing.T) {
	for variable, want := range map[string]string{"": "Bearer saved", "given": "Bearer given"} {
		m := newMockHub(t)
		m.push("main", ggufRepo)
		require.NoError(t, os.WriteFile(filepath.Join(m.home, "token"), []byte("saved\n"), 0o600))
		t.Setenv("HF_TOKEN", variable)
		resolve(t, testRepo)
		sent := map[bool]string{}
		for _, r := range m.take() {
			sent[m.isCDN(r)] = r.Header.Get("Authorization")
		}
		require.Equal(t, map[bool]string{false: want, true: ""}, sent)
	}
}

func TestCacheVariableBeatsHome(t *testing.T) {
	commit, dir := newMockHub(t).push("main", checkpoint), t.TempDir()
	t.Setenv("HF_HUB_CACHE", dir)
	require.Equal(t, filepath.Join(dir, "models--org--repo", "snapshots", commit), resolve(t, testRepo).Source.Path)
}
