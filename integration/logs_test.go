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
	id := s.ok(t, chatRoute, say("a b")).requestID()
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
		if entry["@message"].Str == "ready" {
			require.Equal(t, gjson.Number, entry["load_ms"].Type, line)
		}
		if entry["id"].Str == id {
			require.Equal(t, "3", entry["predicted_n"].Raw)
		}
	}
	require.Equal(t, []string{"ok", "invalid", "crashed"}, outcomes)
}

func TestJSONLogsIncludeTheChecksOfEngines(t *testing.T) {
	t.Parallel()
	hcl := scriptedModel(t) + `log_format = "json"
		engine "broken" { command = ["/bin/sh", "-c", "echo no beads >&2; exit 1"] }
		model "other" { engine = "broken" }`
	s := serveConfig(t, hcl)
	s.reload(t, hcl)
	s.stop()
	require.Equal(t, 2, strings.Count(s.log(), `"@message":"the engine did not start"`), s.log())
	for line := range strings.Lines(s.log()) {
		require.True(t, gjson.Valid(line), line)
	}
}

func TestAFatalErrorIsJSONToo(t *testing.T) {
	t.Parallel()
	output, err := tacho(t, "serve", t.TempDir(), "--engine", "ggml", "--set", "log_format=json").CombinedOutput()
	require.Error(t, err)
	var last string
	for last = range strings.Lines(string(output)) {
		require.True(t, gjson.Valid(last), last)
	}
	require.Contains(t, gjson.Get(last, "error").Str, "is not available")
}
