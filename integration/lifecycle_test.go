package integration

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// serveScripted serves the model "m", and returns a function that creates or removes its engine's control files.
func serveScripted(t *testing.T, hcl string) (*server, func(file string, on bool)) {
	folder := t.TempDir()
	s := serveConfig(t, scriptedModelIn(folder)+hcl)
	return s, func(file string, on bool) {
		if on {
			writeFile(t, filepath.Join(folder, file), "")
		} else {
			require.NoError(t, os.Remove(filepath.Join(folder, file)))
		}
	}
}

func scriptedModel(t *testing.T) string { return scriptedModelIn(t.TempDir()) }

func scriptedModelIn(folder string) string {
	return fmt.Sprintf("model \"m\" {\n engine = \"scripted\"\n source = %q\n}\n", folder)
}

func say(text string) object { return object{"messages": user(text)} }

func TestALoadBelongsToAllItsWaiters(t *testing.T) {
	t.Parallel()
	s, set := serveScripted(t, "")
	require.Empty(t, s.engines(t), "an engine starts on first use")
	set("hold", true)
	hangUp := s.background(t, chatRoute, say("first"))
	require.Equal(t, inRepository(".cache", "data", "plugins", "scripted"), s.await(t, `\[WARN\].*opening: model=m dir=(\S+)`))
	s.background(t, chatRoute, say("second"))
	s.awaitInFlight(t, "m", 2)
	hangUp()
	s.record(t, "outcome=cancelled")
	require.Equal(t, "loading", s.get(t, "/v1/models").last("data.0.status").Str)
	set("hold", false)
	record := s.record(t, "outcome=ok")
	require.GreaterOrEqual(t, number(t, record["queue_ms"]), number(t, record["load_ms"]))
	s.awaitCount(t, "opening:", 1)
}

func TestCrashFailsRequestsAndRestarts(t *testing.T) {
	t.Parallel()
	s, set := serveScripted(t, "")
	require.Equal(t, "é🦩", s.ok(t, chatRoute, say("é 🦩").with(object{"stream": true})).content(0), "bytes are joined into characters")
	set("hold", true)
	streams := map[string]*liveStream{}
	for _, route := range []string{chatRoute, messagesRoute, responsesRoute} {
		streams[route] = s.open(t, route, say("xyz WAIT").with(object{"input": "xyz WAIT"}))
		streams[route].skipTo(t, `"z"`)
	}
	crashed := s.post(t, chatRoute, say("ABORT"))
	require.Equal(t, http.StatusInternalServerError, crashed.status)
	require.Equal(t, "engine_crashed", crashed.last("error.code").Str)
	for route, path := range map[string]string{chatRoute: "error.message", messagesRoute: "error.message", responsesRoute: "response.error.message"} {
		a := streams[route].rest(t)
		require.Len(t, a.events, 1, "no clean finish follows")
		require.Contains(t, a.last(path).Str, "ended unexpectedly")
		require.NotContains(t, a.text, "[DONE]")
	}
	s.await(t, `the engine crashed: .*exit="exit status 134".*GGML_ASSERT\(beads > 0\) failed`)
	s.record(t, "outcome=crashed prompt_tokens=2 prompt_n=2 predicted_n=3")
	set("hold", false)
	require.Equal(t, "back", s.ok(t, chatRoute, say("back")).content(0))

	// The server backs off after a second crash so soon, and after crashes while loading.
	set("abort", true)
	s.post(t, chatRoute, say("ABORT"))
	refused := s.post(t, chatRoute, say("early"))
	require.Equal(t, http.StatusServiceUnavailable, refused.status)
	require.NotEmpty(t, refused.header.Get("Retry-After"))
	s.await(t, "failed to load")
	set("abort", false)
	s.until(t, "it serves again", func() bool { return s.post(t, chatRoute, say("again")).content(0) == "again" })
	require.Equal(t, 2.0, s.metric(t, `tacho_engine_restarts_total{model="m"}`))
	require.Len(t, s.engines(t), 1)
}

func TestRealEngineIsRestarted(t *testing.T) { onEach(t, testRealEngineIsRestarted) }

func testRealEngineIsRestarted(t *testing.T, on *setup) {
	s := on.serve(t, "context=2048")
	stream := s.open(t, completionsRoute, object{"prompt": "1, 2,"}.with(endlessReply))
	stream.skipTo(t, "data: ")
	require.NoError(t, syscall.Kill(s.engines(t)[0], syscall.SIGKILL))
	require.Equal(t, "engine_crashed", stream.rest(t).last("error.code").Str)
	s.ok(t, completionsRoute, object{"prompt": "1, 2,", "max_tokens": 1})
}

func TestSignalsDrain(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		for _, impatient := range []bool{false, true} {
			s, set := serveScripted(t, "")
			s.ok(t, chatRoute, say("load"))
			set("hold", true)
			stream, engines := s.open(t, chatRoute, say("WAIT done")), s.engines(t)
			// The signal goes to the whole process group, as from a terminal or llama-swap.
			require.NoError(t, syscall.Kill(-s.cmd.Process.Pid, signal))
			s.await(t, "finishing the running requests")
			if impatient {
				require.NoError(t, s.cmd.Process.Signal(signal))
				require.Equal(t, "the server is shutting down", stream.rest(t).last("error.message").Str)
			} else {
				set("hold", false)
				require.Equal(t, "done", stream.rest(t).content(0))
			}
			awaitGone(t, append(engines, s.cmd.Process.Pid))
			<-s.exited
			require.Zero(t, s.cmd.ProcessState.ExitCode())
		}
	}
}

func TestAServerWhoseLogHasNoReaderStillDrains(t *testing.T) {
	t.Parallel()
	f, data := scriptedModels(t.TempDir()), t.TempDir()
	hcl := f.model(t, "m", "", "")
	log, writer, err := os.Pipe()
	require.NoError(t, err)
	cmd := tacho(t, "serve", "--config", writeConfig(t, filepath.Join(t.TempDir(), "tacho.hcl"), hcl))
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, "TACHO_DATA_DIR="+data), writer, writer
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	require.NoError(t, writer.Close())
	first, err := bufio.NewReader(log).ReadString('\n')
	require.NoError(t, err)
	_, url, _ := strings.Cut(strings.TrimSpace(first), "url=")
	s := &server{url: url}
	finish := f.heldStream(t, s, "m")

	// Ctrl-C reaches a tee and the server together.
	require.NoError(t, log.Close())
	require.NoError(t, cmd.Process.Signal(syscall.SIGINT))
	finish()
	require.NoError(t, cmd.Wait())
	require.Equal(t, 2, serveIn(t, data, hcl).get(t, "/v1/requests?outcome=ok").count(t, "data.#"))
}

func TestHealthWaitsForPreloads(t *testing.T) {
	t.Parallel()
	hold := writeFile(t, filepath.Join(t.TempDir(), "hold"), "")
	s := serveConfig(t, fmt.Sprintf("model \"m\" {\n engine = \"scripted\"\n preload = true\n source = %q\n}", filepath.Dir(hold)))
	s.await(t, "opening")
	require.Equal(t, http.StatusServiceUnavailable, s.get(t, "/health").status)

	// A stream that has waited long sends its status, and keeps alive in its own dialect.
	waiting := s.openLater(t, responsesRoute, object{"input": "FAIL"})
	anthropic, responses := s.open(t, messagesRoute, say("late")), waiting()
	anthropic.skipTo(t, "event: message_start")
	anthropic.skipTo(t, "event: ping")
	responses.skipTo(t, "event: response.in_progress")
	require.NoError(t, os.Remove(hold))
	require.Equal(t, 1, anthropic.rest(t).count(t, "usage.input_tokens"))
	require.Equal(t, "the beads fell off", responses.rest(t).last("response.error.message").Str)
	s.healthy(t)
}

func TestWhatAnEngineCannotDo(t *testing.T) {
	t.Parallel()
	s, _ := serveScripted(t, "")
	for param, value := range map[string]any{"logprobs": 1, "ignore_eos": true, "logit_bias": object{"1": 1}, "prompt": []int{1}} {
		a := s.post(t, completionsRoute, object{"prompt": "a", param: value})
		require.Equal(t, []any{http.StatusBadRequest, param}, []any{a.status, a.last("error.param").Str})
	}
	require.Contains(t, s.post(t, "/tokenize", object{"content": "a"}).text, "has no tokenizer")
	require.NotContains(t, s.ok(t, chatRoute, say("a")).text, "cache", "what it does not know is left out")

	busy, anthropic := s.post(t, chatRoute, say("BUSY")), s.post(t, messagesRoute, say("BUSY"))
	require.Equal(t, []any{503, "server_is_overloaded", "1"}, []any{busy.status, busy.last("error.code").Str, busy.header.Get("Retry-After")})
	require.Equal(t, []any{529, "overloaded_error"}, []any{anthropic.status, anthropic.last("error.type").Str})
}

func TestQueueIsBounded(t *testing.T) {
	t.Parallel()
	s, set := serveScripted(t, "")
	set("hold", true)
	for range 16 {
		s.background(t, chatRoute, say("a").with(object{"n": 128}))
	}
	s.awaitInFlight(t, "m", 16)
	require.Equal(t, "server_is_overloaded", s.post(t, chatRoute, say("a")).last("error.code").Str)
	set("hold", false)
	s.awaitInFlight(t, "m", 0)
	s.ok(t, chatRoute, say("a"))
}

// The text and the failure often reach the server together, and the text must not be lost then.
func TestAStreamThatFailsAtOnceKeepsItsText(t *testing.T) {
	t.Parallel()
	s, _ := serveScripted(t, "")
	for range 100 {
		a := s.post(t, chatRoute, say("a FAIL").with(object{"stream": true}))
		require.Equal(t, []any{http.StatusOK, "a", "the beads fell off"}, []any{a.status, a.content(0), a.last("error.message").Str})
	}
}
