package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestJSONLogs(t *testing.T) {
	t.Parallel()
	s, _ := serveScripted(t, `log_format = "json"`)
	id := s.ok(t, chatRoute, say("a b")).header.Get("X-Request-Id")
	s.post(t, chatRoute, say("a").with(object{"model": "x\n{\"@level\":\"forged\"}"}))
	s.post(t, chatRoute, say("ABORT"))
	s.await(t, "GGML_ASSERT")
	s.stop()
	var outcomes []string
	for line := range strings.Lines(s.log()) {
		entry := gjson.Parse(line).Map()
		require.True(t, gjson.Valid(line), line)
		require.Contains(t, []string{"info", "warn", "error"}, entry["@level"].Str, line)
		if entry["@message"].Str == "request" {
			outcomes = append(outcomes, entry["outcome"].Str)
		}
		if entry["id"].Str == id {
			require.Equal(t, "3", entry["predicted_n"].Raw)
		}
	}
	require.Equal(t, []string{"ok", "invalid", "crashed"}, outcomes)
}
