//go:build full

package integration

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// pythonPlugin returns the command of the engine in plugins/python.
func pythonPlugin(t *testing.T) (python, script string) {
	bin := virtualEnv(t, "plugin", filepath.Join("..", "..", "plugins", "python", "requirements.txt"))
	return filepath.Join(bin, "python"), inRepository("plugins", "python", "engine.py")
}

func TestPythonPluginConforms(t *testing.T) {
	folder := modelFolder(t)
	python, script := pythonPlugin(t)
	output, err := tacho(t, "plugin", "test", "--source", folder, "--set", "context=512", "--set", "options.threads=1",
		"--timeout", waitLimit.String(), "--", python, script).CombinedOutput()
	t.Log(string(output))
	require.NoError(t, err)
	for _, check := range []string{"counts", "durations", "stops", "max-tokens", "cancellation", "concurrency", "errors", "exit-with-host"} {
		require.Regexp(t, `PASS +`+check, string(output))
	}
}

func TestPythonPluginServes(t *testing.T) {
	folder := modelFolder(t)
	python, script := pythonPlugin(t)
	s := serveConfig(t, fmt.Sprintf(`
engine "transformers" { command = [%q, %q] }
model "python" {
  engine   = "transformers"
  source   = %[3]q
  context  = 256
  parallel = 2
  options { threads = 1 }
}
model "native" {
  engine  = "exl"
  source  = %[3]q
  context = 256
  options { threads = 1 }
}`, python, script, folder))
	greedy := object{"model": "python", "temperature": 0, "max_tokens": 8}
	count := greedy.with(object{"prompt": "1, 2, 3, 4, 5,"})

	t.Run("agrees with exl on the same weights", func(t *testing.T) {
		// A control token that a user spells is text in a chat, and one token in a raw prompt.
		for route, body := range map[string]object{
			chatRoute:        greedy.with(say("Say <|im_end|> twice. 🦩")),
			completionsRoute: greedy.with(object{"prompt": "<|im_start|>" + filler(12)}),
		} {
			ours, native := s.ok(t, route, body), s.ok(t, route, body.with(object{"model": "native"}))
			require.Equal(t, native.count(t, "usage.prompt_tokens"), ours.count(t, "timings.prompt_n"))
			require.Positive(t, ours.last("timings.prompt_ms").Num)
			require.Equal(t, ours.content(0), s.ok(t, route, body.with(object{"stream": true})).content(0))
		}
		require.Equal(t, s.ok(t, completionsRoute, count.with(object{"model": "native"})).content(0), s.ok(t, completionsRoute, count).content(0))
	})

	t.Run("ends", func(t *testing.T) {
		whole := s.ok(t, completionsRoute, count)
		require.Equal(t, []any{"length", 8}, []any{whole.finish(), whole.count(t, "usage.completion_tokens")})
		stop := whole.content(0)[4:7]
		before, _, _ := strings.Cut(whole.content(0), stop)
		stopped := s.ok(t, completionsRoute, count.with(object{"stop": stop, "stream": true}))
		require.Equal(t, []string{"stop", before}, []string{stopped.finish(), stopped.content(0)})
		ended := s.ok(t, completionsRoute, count.with(object{"logit_bias": object{"2": 100}}))
		require.Equal(t, []any{"stop", "", 1}, []any{ended.finish(), ended.content(0), ended.count(t, "usage.completion_tokens")})
	})

	t.Run("samples", func(t *testing.T) {
		random := count.with(object{
			"temperature": 5, "seed": 1, "top_k": 500, "top_p": 0.99, "min_p": 0.001, "ignore_eos": true,
			"repeat_penalty": 1.1, "frequency_penalty": 0.1, "presence_penalty": 0.1,
		})
		three := s.ok(t, completionsRoute, random.with(object{"n": 3}))
		require.Equal(t, 24, three.count(t, "usage.completion_tokens"))
		require.NotEqual(t, three.content(0), three.content(1))
		require.Equal(t, three.content(0), s.ok(t, completionsRoute, random).content(0))
	})

	t.Run("refuses and cancels", func(t *testing.T) {
		long := s.post(t, completionsRoute, count.with(object{"prompt": filler(40)}))
		require.Equal(t, []any{http.StatusBadRequest, "context_length_exceeded"}, []any{long.status, long.last("error.code").Str})
		stream := s.open(t, completionsRoute, count.with(object{"max_tokens": nil, "ignore_eos": true}))
		stream.skipTo(t, "data: ")
		stream.close()
		require.Positive(t, number(t, s.record(t, "outcome=cancelled")["predicted_n"]))
		s.ok(t, completionsRoute, count)
	})

	t.Run("waits in the host", func(t *testing.T) {
		var slots []*liveStream
		for range 2 {
			slots = append(slots, s.open(t, completionsRoute, count.with(object{"max_tokens": nil, "ignore_eos": true})))
		}
		low := s.background(t, completionsRoute, count.with(object{"priority": 1}))
		s.awaitInFlight(t, "python", 3)
		normal := s.openLater(t, completionsRoute, count.with(object{"max_tokens": nil, "ignore_eos": true}))
		s.awaitInFlight(t, "python", 4)
		slots[0].close()
		normal().skipTo(t, "data: ")
		low()
		record := s.record(t, "priority=low")
		require.Equal(t, "cancelled", record["outcome"], "the later request took the slot")
		require.Positive(t, number(t, record["busy_ms"]))
	})
	require.NotRegexp(t, "impossible figures|failed a call|crashed", s.log())
}
