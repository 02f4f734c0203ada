package integration

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKeys(t *testing.T) { onEach(t, testKeys) }

func testKeys(t *testing.T, on *setup) {
	s := serveConfig(t, fmt.Sprintf(`
		key "red" { secret = "red-secret" }
		key "blue" {
			sha256 = "%x"
			models = ["smol"]
		}
		model "private" { source = "./private.gguf" }
		model "smol" { %s
			context = 256
			options { threads = 1 }
		}`, sha256.Sum256([]byte("blue-secret")), on.keys(on.source(t)))).healthy(t)
	red, blue := []string{"Authorization", "bearer red-secret"}, []string{"Authorization", "Bearer placeholder", "X-Api-Key", "blue-secret"}
	body := object{"model": "smol", "prompt": filler(3), "max_tokens": 1}
	for _, headers := range [][]string{nil, {"Authorization", "Bearer red"}, {"Authorization", "red-secret"}, {"X-Api-Key", "red-secret2"}} {
		for _, a := range []answer{s.post(t, completionsRoute, body, headers...), s.post(t, messagesRoute, body, headers...), s.get(t, "/metrics", headers...)} {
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
