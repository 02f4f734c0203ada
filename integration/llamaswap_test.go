//go:build full

package integration

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// Drafts are used only where they seem to save time. With no " jam" in the prompt to mislead the lookup, and this
// many tokens, those of a repetitive reply do so even on a busy machine.
const (
	spread       = "Name a spread."
	spreadTokens = 48
)

// Unlike Tacho, llama-swap and Open WebUI read a body by its Content-Type.
var asJSON = []string{"Content-Type", "application/json"}

func descendants(t *testing.T, ancestor int) (ids []int) {
	for id, p := range processes(t) {
		if p.parent == ancestor {
			ids = append(append(ids, id), descendants(t, id)...)
		}
	}
	return ids
}

func TestLlamaSwap(t *testing.T) { onEach(t, testLlamaSwap) }

func testLlamaSwap(t *testing.T, on *setup) {
	binary := os.Getenv("TACHO_TEST_LLAMA_SWAP")
	if binary == "" {
		t.Skip("TACHO_TEST_LLAMA_SWAP must hold the absolute path of a llama-swap binary")
	}
	serve := tacho(t, append(on.args(on.source(t), "context=512"), "--listen", "127.0.0.1:${PORT}")...)
	config := writeFile(t, filepath.Join(t.TempDir(), "llama-swap.yaml"), fmt.Sprintf(`
startPort: %s
healthCheckTimeout: %.0f
logToStdout: both
models:
  smol:
    cmd: |
      "%s"
    proxy: http://127.0.0.1:${PORT}
`, freePort(t), waitLimit.Seconds(), strings.Join(serve.Args, `" "`)))
	address := "127.0.0.1:" + freePort(t)
	cmd := exec.Command(binary, "-config", config, "-listen", address)
	cmd.Env = serve.Env
	swap := spawn(t, cmd).stopWithTest(t)
	swap.url = "http://" + address
	swap.healthy(t)
	require.NotContains(t, swap.log(), "listening: url=", "the first request starts Tacho")

	// /tokenize is not among the routes that llama-swap dispatches by model.
	forcing := repetitive(t, &server{url: swap.url + "/upstream/smol"}).with(object{"model": "smol"})
	for _, d := range dialects() {
		for _, stream := range []bool{false, true} {
			body := d.body(spread).with(forcing).with(object{"stream": stream})
			for _, limit := range []string{"max_tokens", "max_output_tokens", "n_predict"} {
				if body[limit] != nil {
					body[limit] = spreadTokens
				}
			}
			before := swap.get(t, "/api/metrics/activity?limit=1").last("data.0.id").Int()
			timings := swap.ok(t, d.route, body, asJSON...).last("timings")
			var record gjson.Result
			swap.until(t, "the request is recorded", func() bool {
				record = swap.get(t, "/api/metrics/activity?limit=1").last("data.0")
				return record.Get("id").Int() > before
			})
			t.Log(d.route, stream, record.Get("tokens"))
			require.Equal(t, d.route, record.Get("req_path").Str)
			require.Equal(t, stream, record.Get("resp_content_type").Str == "text/event-stream")
			for theirs, ours := range map[string]string{
				"input_tokens": "prompt_n", "cache_tokens": "cache_n", "output_tokens": "predicted_n",
				"draft_tokens": "draft_n", "draft_acc_tokens": "draft_n_accepted",
				"prompt_per_second": "prompt_per_second", "tokens_per_second": "predicted_per_second",
			} {
				require.Equal(t, timings.Get(ours).Value(), record.Get("tokens."+theirs).Value(), "%s on %s", theirs, d.route)
				// Only the first request of a pair may miss the cache.
				if stream || ours != "cache_n" {
					require.Positive(t, timings.Get(ours).Num, "%s in %s", ours, timings.Raw)
				}
			}
		}
	}

	// llama-swap passes Host on, so Tacho's check of it applies to llama-swap's clients.
	body := forcing.with(object{"prompt": spread, "max_tokens": 1})
	refused := swap.post(t, completionsRoute, body, append(asJSON, "Host", "swap.example")...)
	require.Equal(t, http.StatusForbidden, refused.status)
	require.Contains(t, refused.text, "allowed_hosts")

	for _, stop := range []func(){func() { swap.ok(t, "/api/models/unload/smol", "") }, swap.stop} {
		swap.ok(t, completionsRoute, body, asJSON...)
		running := descendants(t, cmd.Process.Pid)
		require.GreaterOrEqual(t, len(running), 2, "Tacho and its engine")
		stop()
		awaitGone(t, running)
	}
}
