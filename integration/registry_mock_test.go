package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// fakeRegistry stands in for Ollama's registry. It is also a proxy that leads every host to itself, so nothing leaves loopback.
// Like the real one, it redirects to another host for blobs.
type fakeRegistry struct {
	plain, secure *httptest.Server
	certificate   string
	// content has manifests by their paths, and blobs by their digests.
	content sync.Map
	// onBlob may answer a request for a blob's bytes itself.
	onBlob atomic.Pointer[func(w http.ResponseWriter, r *http.Request, data string) bool]
	// requests counts those of any kind.
	requests atomic.Int32
}

func newFakeRegistry(t *testing.T) *fakeRegistry {
	f := &fakeRegistry{}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{"registry.ollama.ai", "cdn.test"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(t, err)
	f.certificate = writeFile(t, filepath.Join(t.TempDir(), "registry.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	f.secure = httptest.NewUnstartedServer(f)
	f.secure.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	f.secure.StartTLS()
	f.plain = httptest.NewServer(f)
	t.Cleanup(f.secure.Close)
	t.Cleanup(f.plain.Close)
	return f
}

func (f *fakeRegistry) variables() []string {
	return []string{"HTTPS_PROXY=" + f.plain.URL, "NO_PROXY=", "no_proxy=", "SSL_CERT_FILE=" + f.certificate}
}

func digestOf(data string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(data))) }

// push takes a path like library/tiny/manifests/latest, and each layer's kind followed by its content.
func (f *fakeRegistry) push(path string, layers ...string) {
	describe := func(mediaType, data string) object {
		f.content.Store(digestOf(data), data)
		return object{"mediaType": mediaType, "digest": digestOf(data), "size": len(data)}
	}
	var described []object
	for i := 0; i < len(layers); i += 2 {
		described = append(described, describe("application/vnd.ollama.image."+layers[i], layers[i+1]))
	}
	manifest, _ := json.Marshal(object{
		"schemaVersion": 2, "mediaType": "application/vnd.docker.distribution.manifest.v2+json", "layers": described,
		"config": describe("application/vnd.docker.container.image.v1+json", `{"model_format":"gguf"}`),
	})
	f.content.Store("/v2/"+path, string(manifest))
}

func (f *fakeRegistry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.requests.Add(1)
	if r.Method == http.MethodConnect {
		f.tunnel(w)
		return
	}
	name := r.URL.Path
	if _, digest, isBlob := strings.Cut(name, "/blobs/"); isBlob {
		name = digest
	}
	data, found := f.content.Load(name)
	switch onBlob := f.onBlob.Load(); {
	case !found:
		http.Error(w, `{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}`, http.StatusNotFound)
	case name != r.URL.Path && strings.HasPrefix(r.URL.Path, "/v2/") && r.Method == http.MethodGet:
		cdn := "https://cdn.test"
		if r.TLS == nil {
			cdn = strings.Replace(f.plain.URL, "127.0.0.1", "localhost", 1)
		}
		http.Redirect(w, r, cdn+"/blobs/"+name, http.StatusTemporaryRedirect)
	case name == r.URL.Path || onBlob == nil || !(*onBlob)(w, r, data.(string)):
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(data.(string)))
	}
}

func (f *fakeRegistry) tunnel(w http.ResponseWriter) {
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	inner, err := net.Dial("tcp", f.secure.Listener.Addr().String())
	if err != nil {
		return
	}
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(inner, client)
		_ = inner.Close()
	}()
	_, _ = io.Copy(client, inner)
}
