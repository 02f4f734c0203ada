package integration

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnUnknownCacheHitIsNoMiss(t *testing.T) {
	t.Parallel()
	folder := filepath.Dir(writeFile(t, filepath.Join(t.TempDir(), "gauged"), ""))
	s := serveIn(t, t.TempDir(), scriptedModel(t)+fmt.Sprintf("model \"gauged\" {\nengine = \"scripted\"\nsource = %q\n}", folder))
	counts := func() string {
		return s.fetch(t, "/v1/stats").Get("total.{prompt_tokens,cached_tokens,cache_known_tokens}").Raw
	}
	s.ok(t, chatRoute, say("a b").with(object{"model": "m"}))
	require.JSONEq(t, `{"prompt_tokens": 2}`, counts())
	s.ok(t, chatRoute, say("a b c d").with(object{"model": "gauged"}))
	require.JSONEq(t, `{"prompt_tokens": 6, "cached_tokens": 1, "cache_known_tokens": 4}`, counts())
	require.Zero(t, s.metric(t, `tacho_cache_known_tokens_total{model="m"}`))
	require.EqualValues(t, 4, s.metric(t, `tacho_cache_known_tokens_total{model="gauged"}`))
}
