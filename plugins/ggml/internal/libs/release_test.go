package libs

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// release is a loopback mock of the hosts of the prebuilt release.
type release struct {
	*httptest.Server
	mu      sync.Mutex
	archive []byte
	fetched []string
}

// RoundTrip sends a request for any host to the mock.
func (r *release) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Scheme, req.URL.Host = "http", r.Listener.Addr().String()
	return r.Client().Transport.RoundTrip(req)
}

// mockRelease publishes an archive in which each library holds those bytes, and pins it.
func mockRelease(t *testing.T, library []byte) *release {
	r := &release{archive: archive(t, library, slices.AppendSeq(append([]string{"ggml-cpu"}, libraries...), maps.Values(backendLibraries))...)}
	cudart := archive(t, library, "cudart")
	manifest := manifest(t, r.archive, cudart)
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		switch name := path.Base(req.URL.Path); {
		case req.Method != http.MethodGet:
		case strings.HasSuffix(name, ".json"):
			_, _ = w.Write(manifest)
		case strings.HasPrefix(name, "cudart-"):
			r.fetched = append(r.fetched, req.URL.Path)
			_, _ = w.Write(cudart)
		default:
			r.fetched = append(r.fetched, req.URL.Path)
			_, _ = w.Write(r.archive)
		}
	}))
	t.Cleanup(r.Close)

	pin, transport := manifestSHA256, http.DefaultTransport
	t.Cleanup(func() { manifestSHA256, http.DefaultTransport = pin, transport })
	manifestSHA256, http.DefaultTransport = fmt.Sprintf("%x", sha256.Sum256(manifest)), r
	return r
}

func archive(t *testing.T, library []byte, names ...string) []byte {
	var buf bytes.Buffer
	zipped := gzip.NewWriter(&buf)
	w := tar.NewWriter(zipped)
	for _, name := range names {
		file := "lib" + name + ".so"
		require.NoError(t, w.WriteHeader(&tar.Header{Name: "top/" + file, Typeflag: tar.TypeSymlink, Linkname: file + ".0"}))
		require.NoError(t, w.WriteHeader(&tar.Header{Name: "top/" + file + ".0", Mode: 0o755, Size: int64(len(library))}))
		_, err := w.Write(library)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	require.NoError(t, zipped.Close())
	return buf.Bytes()
}

// manifest lists the archives under every name that this machine may ask for.
func manifest(t *testing.T, archives ...[]byte) []byte {
	type object = map[string]any
	assets := object{}
	for _, b := range builds[thisPlatform] {
		for i, name := range b.archives("b1") {
			assets[name] = object{"sha256": fmt.Sprintf("%x", sha256.Sum256(archives[i]))}
		}
	}
	source := object{"tag": "b1", "assets": assets}
	data, err := json.Marshal(object{"sources": object{upstream: source, builder: source}})
	require.NoError(t, err)
	return data
}

// loadableLibrary returns a shared library that this machine can open: the libffi that yzma has loaded.
func loadableLibrary(t *testing.T) []byte {
	mapped, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	data, err := os.ReadFile(string(regexp.MustCompile(`/\S+/libffi\.so\S*`).Find(mapped)))
	require.NoError(t, err)
	return data
}

// unloadableLibrary returns a library that is not damaged, but is of a type that the loader refuses.
func unloadableLibrary(t *testing.T) []byte {
	data := loadableLibrary(t)
	data[elf.EI_NIDENT] = byte(elf.ET_REL)
	return data
}
