package integration

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func engineLostMidStream(t *testing.T, c requestCase) {
	var asked atomic.Int32
	url, _ := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		sendDeltas(w, `"content":"Once"`, `"content":" a"`, `"content":" canal"`)
		if asked.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		sendEnding(w, "stop", `{"prompt_tokens":9,"completion_tokens":4}`)
	})
	s := serveUpstream(t, object{"urls": []string{url}}, "")
	lost := s.post(t, c.Route, c.body(t))
	require.Equal(t, "Once a canal", lost.content(0))
	require.Contains(t, lost.last("error.message").Str, "upstream")
	require.Empty(t, lost.all("choices.0.finish_reason"))
	require.Equal(t, "stop", s.ok(t, c.Route, c.body(t)).finish())
	s.awaitCount(t, "ready:", 1)
}
