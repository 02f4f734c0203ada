package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/sdk/ggufname"
)

const testRepo = "org/repo"

// contents holds files by name.
type contents map[string]string

// mockHub serves testRepo on loopback. Like the real hub, it pages listings and redirects to another host
// for weights. Set its hooks between calls, not during one.
type mockHub struct {
	hub, cdn *httptest.Server
	home     string
	// intercept may answer a request to either host itself.
	intercept func(http.ResponseWriter, *http.Request) bool

	mu       sync.Mutex
	refs     map[string]string
	commits  map[string]contents
	requests []*http.Request
}

// newMockHub also points the environment at the mock and at an empty cache.
func newMockHub(t *testing.T) *mockHub {
	m := &mockHub{home: t.TempDir(), refs: map[string]string{}, commits: map[string]contents{}}
	hub, cdn := http.NewServeMux(), http.NewServeMux()
	hub.HandleFunc("/api/models/"+testRepo+"/revision/{revision}", m.serveRevision)
	hub.HandleFunc("/api/models/"+testRepo+"/refs", m.serveRefs)
	hub.HandleFunc("/api/models/"+testRepo+"/tree/{commit}", m.serveTree)
	hub.HandleFunc("/"+testRepo+"/resolve/{commit}/{name...}", m.serveFile)
	hub.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusUnauthorized, "RepoNotFound") })
	cdn.HandleFunc("/"+testRepo+"/resolve/{commit}/{name...}", m.serveFile)
	m.hub, m.cdn = m.start(t, hub), m.start(t, cdn)

	t.Setenv("HF_ENDPOINT", m.hub.URL)
	t.Setenv("HF_HOME", m.home)
	for _, name := range []string{"HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "HF_HUB_OFFLINE"} {
		t.Setenv(name, "")
	}
	return m
}

func (m *mockHub) start(t *testing.T, routes http.Handler) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.requests = append(m.requests, r)
		if m.intercept == nil || !m.intercept(w, r) {
			routes.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func newClient() *Client {
	c := New(hclog.NewNullLogger(), nil)
	c.api.http.RetryWaitMin = 0
	return c
}

// push moves a branch to a new commit, and returns that.
func (m *mockHub) push(branch string, files contents) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	commit := fmt.Sprintf("%x", sha1.Sum(fmt.Append(nil, branch, files)))
	m.refs[branch], m.commits[commit] = commit, files
	return commit
}

// onCDN lets a function answer the requests for weights, or restores the usual answers if it is nil.
func (m *mockHub) onCDN(answer http.HandlerFunc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if answer == nil || !m.isCDN(r) {
			return false
		}
		answer(w, r)
		return true
	}
}

func (m *mockHub) isCDN(r *http.Request) bool { return r.Host == m.cdn.Listener.Addr().String() }

// take returns the requests since the last call.
func (m *mockHub) take() []*http.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	requests := m.requests
	m.requests = nil
	return requests
}

// weightsTaken is take for weights alone, as file names each followed by any range.
func (m *mockHub) weightsTaken() []string {
	var names []string
	for _, r := range m.take() {
		if m.isCDN(r) {
			names = append(names, strings.TrimSpace(path.Base(r.URL.Path)+" "+r.Header.Get("Range")))
		}
	}
	return names
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

func isLFS(name string) bool { return ggufname.Is(name) || path.Ext(name) == ".safetensors" }

func lfsDigest(data string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(data))) }

func (m *mockHub) serveRevision(w http.ResponseWriter, r *http.Request) {
	commit, ok := m.refs[r.PathValue("revision")]
	if !ok {
		refuse(w, http.StatusNotFound, "RevisionNotFound")
		return
	}
	fmt.Fprintf(w, `{"sha": %q}`, commit)
}

func (m *mockHub) serveRefs(w http.ResponseWriter, _ *http.Request) {
	var branches []map[string]string
	for name, commit := range m.refs {
		branches = append(branches, map[string]string{"name": name, "ref": "refs/heads/" + name, "targetCommit": commit})
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"branches": branches, "tags": []any{}, "converts": []any{}})
}

func (m *mockHub) serveTree(w http.ResponseWriter, r *http.Request) {
	const pageSize = 2
	files := m.commits[r.PathValue("commit")]
	start, _ := strconv.Atoi(r.FormValue("cursor"))
	names := slices.Sorted(maps.Keys(files))[start:]
	if len(names) > pageSize {
		names = names[:pageSize]
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?cursor=%d>; rel="next"`, m.hub.URL, r.URL.Path, start+pageSize))
	}
	page := []map[string]any{{"type": "directory", "path": "folder.json"}}
	for _, name := range names {
		data := files[name]
		oid := sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(data), data))
		entry := map[string]any{"type": "file", "path": name, "size": len(data), "oid": fmt.Sprintf("%x", oid)}
		if isLFS(name) {
			entry["lfs"] = map[string]any{"oid": lfsDigest(data), "size": len(data)}
		}
		page = append(page, entry)
	}
	_ = json.NewEncoder(w).Encode(page)
}

func (m *mockHub) serveFile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	data, ok := m.commits[r.PathValue("commit")][name]
	switch {
	case !ok:
		refuse(w, http.StatusNotFound, "EntryNotFound")
	case isLFS(name) && !m.isCDN(r):
		http.Redirect(w, r, m.cdn.URL+r.URL.EscapedPath(), http.StatusFound)
	default:
		http.ServeContent(w, r, name, time.Time{}, strings.NewReader(data))
	}
}
