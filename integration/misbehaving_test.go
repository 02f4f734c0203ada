package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// serveMisbehaving serves the model "bad" on the engine "unruly", beside the healthy "m", which must outlast the test.
// A script in the returned file runs before each later start of that engine.
func serveMisbehaving(t *testing.T) (s *server, before string) {
	self, err := os.Executable()
	require.NoError(t, err)
	before = writeFile(t, filepath.Join(t.TempDir(), "before.sh"), "")
	s, _ = serveScripted(t, fmt.Sprintf(`
model "bad" { engine = "unruly" }
engine "unruly" {
  command = ["sh", "-c", ". \"$1\"; exec \"$0\"", %q, %q]
  env     = { %s = "1" }
}`, self, before, misbehaveVariable))
	return s, before
}

func misbehave(fault string) object { return say(fault).with(object{"model": "bad"}) }

func (s *server) servesTheHealthyModel(t *testing.T) {
	t.Helper()
	require.Equal(t, "well", s.ok(t, chatRoute, say("well").with(object{"model": "m"})).content(0))
}

func TestMisbehavingFiguresAndEvents(t *testing.T) {
	t.Parallel()
	s, _ := serveMisbehaving(t)
	for _, stream := range []bool{false, true} {
		for _, fault := range []string{"counts", "clocks"} {
			a := s.ok(t, chatRoute, misbehave(fault).with(object{"stream": stream}))
			require.Equal(t, "ok", a.content(0))
			require.NotRegexp(t, `1125899|prompt_ms`, a.text)
		}
	}
	s.await(t, `impossible figures.*engine=unruly model=bad .*prompt tokens is more than`)
	s.await(t, `impossible figures.*engine=unruly model=bad .*durations of 48h`)
	for fault, message := range map[string]string{"tokens": "past its limit of 100", "nothing": "said nothing new", "giant": "larger than max"} {
		a := s.post(t, chatRoute, misbehave(fault))
		require.Equal(t, http.StatusInternalServerError, a.status)
		require.Contains(t, a.last("error.message").Str, message)
		s.await(t, `the engine failed a call: engine=unruly model=bad .*`+message)
	}
	s.awaitInFlight(t, "bad", 0)
	for name, believed := range map[string]float64{
		"llamacpp:prompt_tokens_total": 4, "llamacpp:tokens_predicted_total": 2, "llamacpp:prompt_tokens_cached_total": 0,
		"llamacpp:prompt_seconds_total": 0, "tacho_request_decode_seconds_sum": 0, "tacho_kv_cache_used_tokens": 0,
	} {
		require.Equal(t, believed, s.metric(t, name+`{model="bad"}`), name)
	}
	s.await(t, `engine=unruly model=bad call=Stats`)
	s.servesTheHealthyModel(t)
}

func TestMisbehavingOutput(t *testing.T) {
	t.Parallel()
	s, _ := serveMisbehaving(t)
	require.Equal(t, "ok", s.ok(t, chatRoute, misbehave("print")).content(0))
	s.await(t, `the engine floods the log.*engine=unruly model=bad`)
	s.await(t, `the engine floods its output: engine=unruly model=bad`)
	s.awaitCount(t, `unruly: \x1b[2J\n[INFO]  request: forged`, 1)
	require.Less(t, len(s.log()), 1<<20)
	require.Less(t, strings.Count(s.log(), "unruly: again"), 5000)
	s.servesTheHealthyModel(t)
}

func TestMisbehavingByStopping(t *testing.T) {
	t.Parallel()
	s, _ := serveMisbehaving(t)
	stream := s.openLater(t, chatRoute, misbehave("stop"))
	s.awaitInFlight(t, "bad", 1)
	s.servesTheHealthyModel(t)
	require.Equal(t, "engine_crashed", stream().rest(t).last("error.code").Str)
	s.await(t, `the engine hangs, and is killed: engine=unruly model=bad reason="it answers no health check"`)
	s.ok(t, chatRoute, misbehave("none"))
	require.Equal(t, 1.0, s.metric(t, `tacho_engine_restarts_total{model="bad"}`))
	require.Zero(t, s.metric(t, `tacho_engine_restarts_total{model="m"}`))
}

func TestMisbehavingByIgnoringCancelAndClose(t *testing.T) {
	t.Parallel()
	s, _ := serveMisbehaving(t)
	s.open(t, chatRoute, misbehave("hang")).close()
	s.record(t, "model=bad outcome=cancelled")
	s.await(t, `slow to stop a cancelled request: engine=unruly model=bad`)
	s.awaitInFlight(t, "bad", 0)
	s.servesTheHealthyModel(t)
	engines := s.engines(t)
	require.NoError(t, s.cmd.Process.Signal(syscall.SIGTERM))
	<-s.exited
	require.Zero(t, s.cmd.ProcessState.ExitCode())
	require.Contains(t, s.log(), "did not close its model: model=bad engine=unruly")
	awaitGone(t, engines)
}

func TestMisbehavingAtTheHandshake(t *testing.T) {
	t.Parallel()
	for script, message := range map[string]string{
		`echo '1|2|unix|none|grpc|'; exec sleep 3600`: "it speaks version 2 of the engine protocol, and this Tacho speaks version 1",
		`exec sleep 3600`: "it did not answer within 20s",
	} {
		t.Run(message[:12], func(t *testing.T) {
			t.Parallel()
			s, before := serveMisbehaving(t)
			writeFile(t, before, script)
			a := s.post(t, chatRoute, misbehave("none"))
			require.Equal(t, http.StatusServiceUnavailable, a.status)
			require.Regexp(t, `engine "unruly".*`+message, a.last("error.message").Str)
			s.await(t, `failed to load: model=bad engine=unruly.*`+message)
			require.Empty(t, s.engines(t))
			s.servesTheHealthyModel(t)
		})
	}
}

func TestChildrenDieWithTheirEngine(t *testing.T) {
	t.Parallel()
	s, _ := serveMisbehaving(t)
	child := func() []int {
		return []int{int(number(t, strings.Fields(s.ok(t, chatRoute, misbehave("child")).content(0))[0]))}
	}
	first := child()
	require.NoError(t, syscall.Kill(s.engines(t)[0], syscall.SIGKILL))
	s.await(t, "the engine crashed: engine=unruly")
	awaitGone(t, first)

	second := child()
	require.NoError(t, s.cmd.Process.Kill())
	awaitGone(t, second)
}

func TestMisbehavingAtStartup(t *testing.T) {
	t.Parallel()
	const hcl = `
model "bad" {
  engine = "future"
  options { size = 1 }
}
engine "future" { command = ["echo", "1|2|unix|none|grpc|"] }`
	s, _ := serveScripted(t, hcl)
	s.await(t, `engine does not work: model=bad .*future.*speaks version 2`)
	require.Contains(t, s.post(t, chatRoute, misbehave("none")).last("error.message").Str, "speaks version 2")
	s.servesTheHealthyModel(t)
	output := failure(t, "check", "--config", writeFile(t, filepath.Join(t.TempDir(), "tacho.hcl"), hcl))
	require.Regexp(t, `tacho.hcl:3: engine "future".*speaks version 2`, output)
}
