package api

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/tacho/tacho/core/config"
)

// withCleanPaths drops a path's doubled and trailing slashes, which clients make when they join it to a base URL. It does so before
// anything reads the path, and with no redirect, as some clients lose the body or the key on one.
func withCleanPaths(next http.Handler, c *config.Config) http.Handler {
	entries := sync.OnceValue(c.Entries)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.Path; strings.Contains(path, "//") || len(path) > 1 && strings.HasSuffix(path, "/") {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = clean(path), ""
			// A model's name keeps its own slashes.
			if prefix, name, ok := strings.Cut(path, "/models/"); ok && hasModel(entries(), name) {
				r.URL.Path = clean(prefix+"/models") + "/" + name
			}
		}
		next.ServeHTTP(w, r)
	})
}

// clean leaves dots alone, unlike path.Clean, so a path cannot climb out of the prefix that a proxy has allowed.
func clean(path string) string {
	return "/" + strings.Join(strings.FieldsFunc(path, func(r rune) bool { return r == '/' }), "/")
}

func hasModel(entries []config.Entry, name string) bool {
	return slices.ContainsFunc(entries, func(e config.Entry) bool { return e.ID == name })
}
