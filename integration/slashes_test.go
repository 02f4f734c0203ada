package integration

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExtraSlashesChangeNothing(t *testing.T) {
	t.Parallel()
	url, _ := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) { sendEnding(w, "stop", "null") })
	s := serveUpstream(t, object{"urls": []string{url}}, `
		key "user" { secret = "user-secret" }
		model "/data//big" { source = "./absent.gguf" }`)
	s.client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	key, body := []string{"X-Api-Key", "user-secret"}, say("Hi").with(object{"model": "smol", "max_tokens": 1})
	s.ok(t, "/v1//chat/completions", body, key...)

	paths := s.fetch(t, "/openapi.json").Get("paths").Map()
	require.Greater(t, len(paths), 20)
	for path, methods := range paths {
		path = strings.NewReplacer("{id}", "smol", "{file}", "main.js").Replace(path)
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
			if !methods.Get(strings.ToLower(method)).Exists() {
				continue
			}
			for _, headers := range [][]string{nil, key} {
				want := s.do(t, method, path, body, headers...)
				for _, spelled := range []string{"/" + path, strings.ReplaceAll(path, "/", "///"), path + "//"} {
					got := s.do(t, method, spelled, body, headers...)
					require.Equal(t, want.status, got.status, "%s %s", method, spelled)
					// Anthropic's errors have a shape of their own.
					require.Equal(t, want.last("[type,error.type]").Raw, got.last("[type,error.type]").Raw, spelled)
				}
			}
		}
	}
	require.Equal(t, "/data//big", s.fetch(t, "//v1/models//data//big", key...).Get("id").Str)
	require.Equal(t, http.StatusNotFound, s.get(t, "/v1//../health").status)
}
