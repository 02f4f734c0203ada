package integration

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each line of testdata/refusals.txt is a route, a body, and the start of the message that refuses it.
func TestRefusals(t *testing.T) { onEach(t, testRefusals) }

func testRefusals(t *testing.T, on *setup) {
	s := on.shared(t)
	neighbour := s.open(t, completionsRoute, object{"prompt": "1, 2, 3,", "max_tokens": 60}.with(endlessReply))
	table, err := os.ReadFile("testdata/refusals.txt")
	require.NoError(t, err)
	refused := func(route string, body any, status int, message string) {
		t.Helper()
		a := s.post(t, route, body)
		require.Equal(t, status, a.status, "%s: %s", message, a.text)
		require.True(t, strings.HasPrefix(a.last("error.message").Str, message), "%q is not %q", a.last("error.message").Str, message)
		require.Equal(t, strings.HasPrefix(route, messagesRoute), a.last("type").Str == "error", "the caller's dialect")
	}
	for line := range strings.Lines(string(table)) {
		fields := strings.Split(strings.TrimSpace(line), " | ")
		refused(fields[0], strings.ReplaceAll(fields[1], "HI", `"messages":[{"role":"user","content":"Hi"}]`), http.StatusBadRequest, fields[2])
	}
	refused(chatRoute, "{\"prompt\":\"caf\xe9\"}", http.StatusBadRequest, "the request body is not UTF-8")
	refused(messagesRoute, say("a").with(object{"model": "claude"}), http.StatusNotFound, `there is no model "claude"`)
	refused("/v1/nothing", "{}", http.StatusNotFound, "there is no route")
	refused("/v1/models", "{}", http.StatusMethodNotAllowed, "POST is not allowed")
	require.Equal(t, 60, neighbour.rest(t).count(t, "timings.predicted_n"))
}

func TestRequestsAsPeopleSendThem(t *testing.T) { onEach(t, testRequestsAsPeopleSendThem) }

func testRequestsAsPeopleSendThem(t *testing.T, on *setup) {
	want := on.shared(t).ok(t, chatRoute, say("Hi é").with(object{"max_tokens": 2})).last("usage.total_tokens").Raw
	for _, body := range []string{
		"\uFEFF" + `{"messages":[{"role":"user","content":"Hi é"}],"max_tokens":2.0}` + "\r\n",
		`{"messages":[{"role":"user","content":"Hi \u00e9","name":null,"tool_calls":null}],"max_tokens":2,"max_completion_tokens":null,
			"model":null,"n":null,"stream":null,"stream_options":null,"stop":[],"seed":-1,"top_k":-1,"logit_bias":{},"logprobs":false,
			"response_format":{"type":"text"},"grammar":"","tools":null,"mirostat":0,"whatever":{"a":[1]},"repeat_last_n":null}`,
	} {
		a := on.shared(t).ok(t, "/chat/completions", body, "Content-Type", "application/x-www-form-urlencoded")
		require.Equal(t, want, a.last("usage.total_tokens").Raw)
	}
}
