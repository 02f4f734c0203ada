package integration

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAPIKeys(t *testing.T) { onEach(t, testAPIKeys) }

func testAPIKeys(t *testing.T, on *setup) {
	hcl := fmt.Sprintf(`
		key "red" { secret = "red-secret" }
		key "blue" {
			sha256 = "%x"
			models = ["smol"]
		}
		model "private" { source = "./private.gguf" }
		model "smol" { %s
			context = 256
			options { threads = 1 }
		}`, sha256.Sum256([]byte("blue-secret")), on.keys(on.source(t)))
	s := serveConfig(t, hcl).healthy(t)
	red, blue := []string{"Authorization", "bearer red-secret"}, []string{"Authorization", "Bearer placeholder", "X-Api-Key", "blue-secret"}
	body := object{"model": "smol", "prompt": filler(3), "max_tokens": 1}
	for _, headers := range [][]string{nil, {"Authorization", "Bearer red"}, {"Authorization", "red-secret"}, {"X-Api-Key", "red-secret2"}} {
		for _, a := range []apiReply{s.post(t, completionsRoute, body, headers...), s.post(t, messagesRoute, body, headers...), s.get(t, "/metrics", headers...)} {
			require.Equal(t, http.StatusUnauthorized, a.status)
			require.Equal(t, "authentication_error", a.last("error.type").Str)
		}
	}
	var cached []bool
	for _, headers := range [][]string{red, red, blue, blue} {
		cached = append(cached, s.ok(t, completionsRoute, body, headers...).count(t, cachedTokens) > 0)
	}
	require.Equal(t, []bool{false, true, false, true}, cached, "each key has its own cache")
	s.record(t, "key=blue")
	require.Equal(t, `["smol"]`, s.get(t, "/v1/models", blue...).last("data.#.id").Raw)
	require.Equal(t, http.StatusNotFound, s.post(t, completionsRoute, body.with(object{"model": "private"}), blue...).status)
	s.reload(t, strings.Replace(hcl, "red-secret", "heir-secret", 1))
	require.Zero(t, s.ok(t, completionsRoute, body, "X-Api-Key", "heir-secret").count(t, cachedTokens), "a name does not open a cache")
	require.NotContains(t, s.log(), "-secret")
}

func TestKeylessServerIgnoresWebPages(t *testing.T) {
	t.Parallel()
	s, _ := serveScripted(t, `allowed_hosts = ["llm.example"]`)
	for headers, status := range map[string]int{
		"Origin " + s.url: 200, "Host localhost:1": 200, "Host [::1]:1": 200, "Host LLM.example": 200,
		"Origin http://page.example": 403, "Origin null": 403, "Origin http://127.0.0.1:1": 403,
		"Host page.example Origin http://page.example": 403,
	} {
		a := s.post(t, chatRoute, say("a"), strings.Fields(headers)...)
		require.Equal(t, status, a.status, headers)
		require.Empty(t, a.header.Get("Access-Control-Allow-Origin"))
	}
	require.Contains(t, failure(t, "serve", "./model.gguf", "--listen", "0.0.0.0:0"), "allow_keyless")
}

func TestCORS(t *testing.T) {
	t.Parallel()
	const friend, stranger, allowed = "https://chat.example", "https://page.example", "Access-Control-Allow-Origin"
	const listed = `cors { origins = ["https://Chat.example:443/"] }` + "\n"
	s := serveConfig(t, scriptedModel(t)+listed)
	require.Equal(t, friend, s.ok(t, chatRoute, say("a"), "Origin", friend).header.Get(allowed))
	require.Equal(t, http.StatusForbidden, s.post(t, chatRoute, say("a"), "Origin", stranger).status)

	s.reload(t, scriptedModel(t)+listed+`key "k" { secret = "s" }`)
	preflight := func(origin string) apiReply {
		return s.do(t, http.MethodOptions, messagesRoute, "", "Origin", origin,
			"Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "anthropic-version,x-api-key")
	}
	a := preflight(friend)
	require.Equal(t, http.StatusNoContent, a.status, "a preflight carries no key")
	require.Equal(t, friend, a.header.Get(allowed))
	require.Equal(t, "anthropic-version,x-api-key", a.header.Get("Access-Control-Allow-Headers"))
	require.Empty(t, preflight(stranger).header.Get(allowed))
	a = s.post(t, chatRoute, say("a"), "Origin", friend)
	require.Equal(t, http.StatusUnauthorized, a.status)
	require.Equal(t, friend, a.header.Get(allowed), "the page can read its error")
	require.Contains(t, a.header.Get("Access-Control-Expose-Headers"), "X-Request-Id")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "both.pem")
	hcl := scriptedModel(t) + fmt.Sprintf("tls {\n cert = %q\n key = %[1]q\n}", file)
	first := issueCertificate(t, file)
	s := serveConfig(t, hcl)
	require.Regexp(t, "^https://", s.url)
	s.client = first
	stream := s.open(t, chatRoute, say("a b"))
	require.Equal(t, "HTTP/2.0", stream.response.Proto)
	require.Equal(t, "ab", stream.rest(t).content(0))
	plain := &server{url: strings.Replace(s.url, "https", "http", 1)}
	require.Equal(t, http.StatusBadRequest, plain.get(t, "/health").status)

	renewed := issueCertificate(t, file)
	require.Contains(t, s.reload(t, hcl), "reloaded the config")
	require.Equal(t, "a", s.ok(t, chatRoute, say("a")).content(0), "an open connection goes on")
	s.client = renewed
	require.Equal(t, "a", s.ok(t, chatRoute, say("a")).content(0))
	writeFile(t, file, "half written")
	require.Contains(t, s.reload(t, hcl), "PEM")
	renewed.CloseIdleConnections()
	require.Equal(t, "a", s.ok(t, chatRoute, say("a")).content(0))
}

// issueCertificate writes a new certificate and its key to a file, and returns a client that trusts no other.
func issueCertificate(t *testing.T, file string) *http.Client {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	chain := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	writeFile(t, file, string(chain)+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(chain))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func TestAReloadChangesTheKeysOrNothing(t *testing.T) {
	t.Parallel()
	model := scriptedModel(t)
	s := serveConfig(t, model+`key "k" { secret = "old" }`)
	status := func(secret string) int { return s.post(t, chatRoute, say("a"), "X-Api-Key", secret).status }
	renewed := model + `key "k" { secret = "new" }` + "\n"
	for mistake, message := range map[string]string{"lisen = 1": "unknown key", `log_format = "json"`: "only a restart can change log_format"} {
		require.Contains(t, s.reload(t, renewed+mistake), message)
		require.Equal(t, []int{200, 401}, []int{status("old"), status("new")})
		require.Contains(t, s.get(t, "/metrics", "X-Api-Key", "old").text, "\ntacho_config_reload_failed 1\n")
	}
	s.reload(t, renewed)
	require.Equal(t, []int{401, 200}, []int{status("old"), status("new")})
	require.Contains(t, s.get(t, "/metrics", "X-Api-Key", "new").text, "\ntacho_config_reload_failed 0\n")
}
