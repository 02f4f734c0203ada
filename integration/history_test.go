package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func (s *server) listed(t *testing.T, query string, headers ...string) (ids []string) {
	t.Helper()
	for _, id := range s.fetch(t, "/v1/requests"+query, headers...).Get("data.#.id").Array() {
		ids = append(ids, id.Str)
	}
	return ids
}

// historyBytes is all that the database and its log hold, used or not.
func historyBytes(t *testing.T, dataDir string) string {
	log, _ := os.ReadFile(filepath.Join(dataDir, "history.db-wal"))
	return readFile(t, filepath.Join(dataDir, "history.db")) + string(log)
}

func TestEachReplyEqualsItsRow(t *testing.T) {
	t.Parallel()
	s := serveIn(t, t.TempDir(), fmt.Sprintf("model \"smol\" {\n%s\ncontext = 256\noptions { threads = 1 }\n}", onEXL.keys(onEXL.source(t))))
	for _, d := range dialects() {
		for _, stream := range []bool{false, true} {
			short := object{"stream": stream, "explain": true, "max_tokens": 2, "max_output_tokens": 2, "n_predict": 2}
			a := s.ok(t, d.route, d.body("Name a river.").with(short))
			row := s.fetch(t, "/v1/requests/"+a.requestID())
			require.Equal(t, a.last("timings").Raw, row.Get("timings").Raw)
			require.JSONEq(t, a.last("explain").Raw, row.Get("explain").Raw)
			require.JSONEq(t, fmt.Sprintf(`[%q, "smol", "ok", %d, %d, %d]`, d.route, d.computed(a)+d.cached(a), d.cached(a), d.produced(a)),
				row.Get("[api,model,outcome,prompt_tokens,cached_tokens,completion_tokens]").Raw)
			require.InDelta(t, row.Get("timings.queue_ms").Num+row.Get("timings.prompt_ms").Num, row.Get("ttft_ms").Num, 0.002)
			require.Equal(t, row.Raw, s.fetch(t, "/v1/requests?id="+a.requestID()).Get("data.0").Raw+"\n", "once it is in the file")
			for _, id := range slices.Compact(slices.Concat(a.strings("id"), a.strings("response.id"), a.strings("message.id"))) {
				require.Equal(t, row.Raw, s.fetch(t, "/v1/requests/"+id).Raw)
			}
		}
	}
	require.Equal(t, http.StatusBadRequest, s.post(t, chatRoute, say(filler(100))).status)
	cancelled := s.open(t, chatRoute, say("Count.").with(endlessReply))
	cancelled.skipTo(t, "data:")
	cancelled.close()
	s.awaitInFlight(t, "smol", 0)
	require.Equal(t, `["context_length"]`, s.fetch(t, "/v1/requests?outcome=failed").Get("data.#.outcome").Raw)

	total := s.fetch(t, "/v1/stats").Get("total")
	metric := func(name string) float64 { return s.metric(t, "llamacpp:"+name+`_total{model="smol"}`) }
	require.Positive(t, total.Get("cached_tokens").Num)
	require.Equal(t, metric("prompt_tokens_cached"), total.Get("cached_tokens").Num)
	require.Equal(t, metric("prompt_tokens")+metric("prompt_tokens_cached"), total.Get("prompt_tokens").Num)
	require.Equal(t, metric("tokens_predicted"), total.Get("completion_tokens").Num)
	require.Len(t, total.Get("outcomes").Map(), 3)
	for outcome, n := range total.Get("outcomes").Map() {
		require.Equal(t, s.metric(t, fmt.Sprintf(`tacho_requests_total{model="smol",outcome=%q}`, outcome)), n.Num)
	}
}

func TestTheHistoryIsPrivateAndOutlastsTheServer(t *testing.T) {
	t.Parallel()
	dataDir, model := filepath.Join(t.TempDir(), "my données?mode=ro#1 %41 100%"), scriptedModel(t)
	s := serveIn(t, dataDir, model)
	served, failed := s.ok(t, chatRoute, say("marmalade")), s.post(t, chatRoute, say("FAIL"))
	require.Contains(t, failed.text, "beads")
	require.Equal(t, []string{failed.requestID()}, s.listed(t, "?outcome=internal"))
	for name, mode := range map[string]os.FileMode{"": 0o700, "history.db": 0o600, "history.db-wal": 0o600, "history.db-shm": 0o600} {
		file, err := os.Stat(filepath.Join(dataDir, name))
		require.NoError(t, err)
		require.Equal(t, mode, file.Mode().Perm(), name)
	}
	last := s.ok(t, chatRoute, say("marmalade"))
	s.stop()
	require.Contains(t, historyBytes(t, dataDir), served.requestID())
	require.NotRegexp(t, "marmalade|beads", historyBytes(t, dataDir))
	require.Equal(t, []string{last.requestID(), failed.requestID(), served.requestID()}, serveIn(t, dataDir, model).listed(t, ""))
}

func TestRequestsArePagedFilteredAndPruned(t *testing.T) {
	t.Parallel()
	model := scriptedModel(t)
	s := serveIn(t, t.TempDir(), model)
	var ids []string
	for _, body := range []any{say("a"), say("b"), say("BUSY"), "{", say("c")} {
		ids = slices.Insert(ids, 0, s.post(t, chatRoute, body).requestID())
	}
	for _, page := range []struct {
		query string
		ids   []string
		more  bool
	}{{"", ids[:2], true}, {ids[1], ids[2:4], true}, {ids[2], ids[3:], false}} {
		list := s.fetch(t, "/v1/requests?limit=2&after="+page.query)
		require.JSONEq(t, fmt.Sprintf(`[[%q, %q], %v, %[2]q]`, page.ids[0], page.ids[1], page.more), list.Get("[data.#.id,has_more,last_id]").Raw)
	}
	created := s.fetch(t, "/v1/requests/"+ids[2]).Get("created").Raw
	for query, want := range map[string][]string{
		"model=m&outcome=ok": {ids[0], ids[3], ids[4]}, "outcome=invalid": {ids[1]}, "since=" + created: ids[:3], "until=" + created: ids[3:],
		"outcome=failed": ids[1:3], "outcome=failed&after=" + ids[1]: {ids[2]}, "outcome=failed&until=" + created: nil,
		"model=m'%20OR%20'1'='1": nil, "key=k": nil, "id=nothing": nil, "id=resp_": nil, "model=&limit=": ids,
	} {
		require.Equal(t, want, s.listed(t, "?"+query), query)
	}
	for query, message := range map[string]string{
		"requests?limit=0": "limit must be an integer from 1 to 1000", "requests?limit=1001": "limit must", "requests?after=x": "after must be the id",
		"requests?outcome=fine": "outcome must be one of ok, cancelled", "requests?engine=m": `there is no parameter "engine"`,
		"requests?key=a&key=b": "key may be given only once", "requests?model=%zz": "the query is malformed",
		"stats?since=yesterday": "since must be a Unix time", "stats?since=NaN": "since must", "stats?until=1767225600000": "until must be a Unix time",
		"stats?since=2&until=1": "until must not be before since", "stats?step=1m": "step must be an integer", "stats?since=0&step=60": "more than 1500 points",
	} {
		a := s.get(t, "/v1/"+query)
		require.Equal(t, http.StatusBadRequest, a.status, query)
		require.Contains(t, a.last("error.message").Str, message)
	}
	require.Equal(t, http.StatusNotFound, s.get(t, "/v1/requests/nothing").status)
	for _, window := range []string{"", "&step=1", "&since=" + created} { // From summaries, and from rows.
		require.JSONEq(t, `{"invalid": 1, "overloaded": 1}`, s.fetch(t, "/v1/stats?outcome=failed"+window).Get("total.outcomes").Raw, window)
	}

	s.reload(t, model+"history { max_requests = 3 }")
	ids = slices.Insert(ids, 0, s.ok(t, chatRoute, say("d")).requestID())
	require.Equal(t, ids[:3], s.listed(t, ""))
	require.JSONEq(t, `{"ok": 2, "invalid": 1}`, s.fetch(t, "/v1/stats").Get("total.outcomes").Raw)
	s.reload(t, model+`history { retention = "1ms" }`)
	s.until(t, "all have expired", func() bool { return s.listed(t, "") == nil })
	require.JSONEq(t, "[0, [], []]", s.fetch(t, "/v1/stats?step=60").Get("[total.requests,models,series]").Raw)
}

const threeKeys = `
key "ann" { secret = "ann" }
key "bob" { secret = "bob" }
key "root" {
  secret = "root"
  admin  = true
}
`

func asKey(name string) []string { return []string{"X-Api-Key", name} }

func TestAKeySeesOnlyItsOwnRequests(t *testing.T) {
	t.Parallel()
	hold := filepath.Join(t.TempDir(), "hold")
	s := serveIn(t, t.TempDir(), fmt.Sprintf("model \"m\" {\nengine = \"scripted\"\nsource = %q\n}%s", filepath.Dir(hold), threeKeys))
	ann, bob, root := asKey("ann"), asKey("bob"), asKey("root")
	anns, bobs := s.ok(t, chatRoute, say("a"), ann...).requestID(), s.ok(t, chatRoute, say("b"), bob...).requestID()
	for range 2 { // While it is pending, and from the file.
		require.Equal(t, http.StatusNotFound, s.get(t, "/v1/requests/"+bobs, ann...).status)
		require.Equal(t, "bob", s.fetch(t, "/v1/requests/"+bobs, root...).Get("key").Str)
		require.Equal(t, []string{anns}, s.listed(t, "", ann...))
	}
	stranger := s.post(t, chatRoute, say("c"), asKey("eve")...)
	s.await(t, "denied: id="+stranger.requestID()+` .*from=127\.0\.0\.1:`)
	require.Contains(t, s.get(t, "/metrics", root...).text, "\ntacho_requests_denied_total 1\n")
	require.NotContains(t, s.series(t, "root"), `tacho_requests_total{model="",outcome="invalid"}`)
	require.Empty(t, s.listed(t, "?id="+bobs, ann...))
	require.Equal(t, []string{bobs, anns}, s.listed(t, "", root...))
	require.Equal(t, []string{bobs}, s.listed(t, "?key=bob", root...))
	require.JSONEq(t, `[1, ["ann"]]`, s.fetch(t, "/v1/stats", ann...).Get("[total.requests,keys.#.key]").Raw)
	require.JSONEq(t, `[2, ["ann", "bob"]]`, s.fetch(t, "/v1/stats", root...).Get("[total.requests,keys.#.key]").Raw)
	for route, status := range map[string]int{"requests?key=bob": 403, "stats?key=bob": 403, "stats?key=ann": 200, "requests?after=" + bobs: 400} {
		require.Equal(t, status, s.get(t, "/v1/"+route, ann...).status, route)
	}

	writeFile(t, hold, "")
	response, err := s.send(t.Context(), http.MethodPost, chatRoute, say("abc WAIT").with(object{"stream": true}), bob...)
	require.NoError(t, err)
	defer response.Body.Close()
	live := func(key []string) gjson.Result { return s.fetch(t, "/v1/requests/live", key...).Get("data") }
	s.until(t, "it decodes", func() bool { return live(bob).Get("0.completion_tokens").Int() == 3 })
	require.JSONEq(t, fmt.Sprintf(`[%q, "decode", 2]`, response.Header.Get("X-Request-Id")), live(root).Get("0.[id,phase,outcome,prompt_tokens]").Raw)
	require.Equal(t, "[]", live(ann).Raw)
}

func TestAHiddenCacheHidesHowFarAPrefillCame(t *testing.T) {
	t.Parallel()
	folder, ann, root := t.TempDir(), asKey("ann"), asKey("root")
	s := serveIn(t, t.TempDir(), scriptedModelIn(folder)+threeKeys+"report { cache = false }")
	s.ok(t, "/admin/models/load", object{"model": "m"}, root...)
	writeFile(t, filepath.Join(folder, "hold"), "")
	response, err := s.send(t.Context(), http.MethodPost, chatRoute, say("READ WAIT a").with(object{"stream": true}), ann...)
	require.NoError(t, err)
	s.until(t, "a token is read", func() bool { return s.fetch(t, "/v1/requests/live", root...).Get("data.0.processed_tokens").Int() == 1 })
	require.NoError(t, response.Body.Close())
	s.until(t, "it is counted", func() bool { return s.fetch(t, "/v1/stats", root...).Get("total.prompt_tokens").Int() == 1 })
	require.Equal(t, "[1,0]", s.fetch(t, "/v1/stats", ann...).Get("total.[requests,prompt_tokens]").Raw)
}

func TestTheHistoryKeepsAHiddenCacheHidden(t *testing.T) {
	t.Parallel()
	model, _ := cannedModel(t, cannedReply{"", "Yes."})
	s := serveIn(t, t.TempDir(), model+threeKeys+"report { cache = false }")
	a := s.ok(t, chatRoute, say("a"), asKey("ann")...)
	require.Equal(t, a.last("timings").Raw, s.fetch(t, "/v1/requests/"+a.requestID(), asKey("ann")...).Get("timings").Raw)
	for _, route := range []string{"/v1/requests/" + a.requestID(), "/v1/requests", "/v1/stats?step=60"} {
		require.NotRegexp(t, "cache|cause|tier|lost_|restore_ms|prefix_ms", s.fetch(t, route, asKey("ann")...).Raw)
		require.Contains(t, s.fetch(t, route, asKey("root")...).Raw, "cached_tokens")
	}
	hints := []string{`llamacpp:prompt_tokens_total{model="actor"}`, `llamacpp:prompt_tokens_cached_total{model="actor"}`}
	require.Subset(t, s.series(t, "root"), hints)
	require.Contains(t, s.series(t, "ann"), `llamacpp:tokens_predicted_total{model="actor"}`)
	require.NotRegexp(t, "prompt_tokens|cache_(lost|used|known)", s.series(t, "ann"))
}

func TestARowKeepsItsSwap(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	s := serveIn(t, t.TempDir(), "max_loaded = 1\n"+scriptedModelIn(folder)+fmt.Sprintf("model \"next\" {\nengine = \"scripted\"\nsource = %q\n}", t.TempDir()))
	s.ok(t, "/admin/models/load", object{"model": "m"})
	hold := writeFile(t, filepath.Join(folder, "hold"), "")
	s.open(t, chatRoute, say("a WAIT").with(object{"model": "m"}))
	s.background(t, chatRoute, say("b").with(object{"model": "next"}))
	s.until(t, "it has waited", func() bool { return s.fetch(t, "/v1/requests/live").Get(`data.#(phase=="swap").duration_ms`).Num > 20 })
	require.NoError(t, os.Remove(hold))
	s.until(t, "it has a row", func() bool { return s.listed(t, "?model=next") != nil })
	row := s.fetch(t, "/v1/requests?model=next").Get("data.0")
	require.Positive(t, row.Get("swap_ms").Num)
	require.Equal(t, row.Get("explain.swap_ms").Num, row.Get("swap_ms").Num)
}
