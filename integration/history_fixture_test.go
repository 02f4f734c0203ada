package integration

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func historyFixture() string { return inRepository("integration", "testdata", "history-v1.db") }

// The first release wrote history-v1.db, and the last commit of schema 2 history-v2.db. The JSON beside each is what that server
// answered from it, by route. Every later release must accept the files and give those answers. Never write any of them again.
func TestEarlierHistoriesOpenWhole(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"history-v1", "history-v2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fixture := inRepository("integration", "testdata", name)
			file := writeFile(t, filepath.Join(t.TempDir(), "history.db"), readFile(t, fixture+".db"))
			model, folder := cannedModel(t, cannedReply{"", "Noted."})
			// With no retention, the file's age does not matter.
			s := cannedServer{serveIn(t, filepath.Dir(file), model+threeKeys+"history { retention = \"0s\" }\nresponses { retention = \"0s\" }"), folder}
			answers := gjson.Parse(readFile(t, fixture+".json")).Map()
			require.Len(t, answers, 5)
			var last string
			for route, want := range answers {
				requireHolds(t, route, want, s.fetch(t, route, asKey("root")...))
				if want.Get("previous_response_id").Str != "" {
					last = want.Get("id").Str
				}
			}
			rows := answers["/v1/requests"].Get("data")
			require.JSONEq(t, rows.Raw, s.fetch(t, "/v1/requests", asKey("root")...).Get("data").Raw, "a row has gained a figure that it never had")
			failed := rows.Get(`#(outcome!="ok")#|#(outcome!="cancelled")#.id`)
			require.NotEmpty(t, failed.Array())
			require.JSONEq(t, failed.Raw, s.fetch(t, "/v1/requests?outcome=failed", asKey("root")...).Get("data.#.id").Raw)

			s.cannotContinue(t, last, "was not found", asKey("bob")...)
			s.storeResponse(t, "And then?", last, asKey("ann")...)
			require.Regexp(t, `(?s)Name a river\..+assistant.+And a café\?.+assistant.+And then\?`, s.lastPrompt(t))
			require.Equal(t, answers["/v1/stats"].Get("total.requests").Int()+2, s.fetch(t, "/v1/stats", asKey("root")...).Get("total.requests").Int())
			require.NotEmpty(t, s.fetch(t, "/v1/requests?outcome=failed", asKey("root")...).Get("data.0.error").Str)
			var counted int
			require.NoError(t, openHistory(t, filepath.Dir(file)).QueryRow("SELECT sum(failures) FROM owners").Scan(&counted))
			require.Equal(t, len(failed.Array())+1, counted, "the limit on a key's failures must count the earlier ones")
		})
	}
}

// requireHolds requires equal JSON, except that objects may have gained keys.
func requireHolds(t *testing.T, path string, want, got gjson.Result) {
	t.Helper()
	if want.Type != gjson.JSON {
		require.Equal(t, want.Value(), got.Value(), path)
		return
	}
	require.Len(t, got.Array(), len(want.Array()), path)
	want.ForEach(func(key, value gjson.Result) bool {
		requireHolds(t, path+" "+key.String(), value, got.Get(gjson.Escape(key.String())))
		return true
	})
}
