package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func explained(messages ...string) object {
	var list []object
	for i, text := range messages {
		list = append(list, object{"role": []string{"user", "assistant"}[i%2], "content": text})
	}
	return object{"messages": list, "max_tokens": 1, "explain": true}
}

// requireCause checks the reply's one explanation, and that the log has the same.
func (s *server) requireCause(t *testing.T, a apiReply, cause, where string) gjson.Result {
	t.Helper()
	require.Len(t, a.all("explain"), 1, a.text)
	e, logged := a.last("explain"), s.record(t, a.requestID())
	require.Equal(t, []string{cause, where}, []string{e.Get("cause").Str, e.Get("first_difference").Str}, a.text)
	require.Equal(t, []string{cause, where}, []string{logged["cause"], strings.Trim(logged["first_difference"], `"`)})
	require.LessOrEqual(t, e.Get("load_ms").Num+e.Get("restore_ms").Num, a.last("timings.queue_ms").Num)
	require.Less(t, e.Get("lost_tokens").Num, a.last("timings.prompt_n").Num)
	require.LessOrEqual(t, e.Get("lost_ms").Num, a.last("timings.prompt_ms").Num)
	return e
}

func TestEachCauseOfAMiss(t *testing.T) { onEach(t, testEachCauseOfAMiss) }

func testEachCauseOfAMiss(t *testing.T, on *setup) {
	s := on.serve(t, "context=256", "parallel=1", "cache.ram=0")
	list := filler(10)
	listed := float64(len(s.ok(t, "/tokenize", object{"content": list}).last("tokens").Array()))
	ask := func(cause, where string, body object) gjson.Result {
		t.Helper()
		return s.requireCause(t, s.ok(t, chatRoute, body), cause, where)
	}
	require.False(t, ask("first_seen", "", explained("It is 12:00.\n"+list)).Get("tier").Exists())

	e := ask("extended", "", explained("It is 12:00.\n"+list, "Noted.", "Name one."))
	require.Equal(t, []any{"live", 0.0, 0.0}, []any{e.Get("tier").Str, e.Get("lost_tokens").Value(), e.Get("lost_ms").Value()})
	require.Zero(t, ask("changed", "messages[2]", explained("It is 12:00.\n"+list, "Noted.", "Which?")).Get("lost_tokens").Int())

	chat := explained("It is 12:01.\n"+list, "Noted.", "Which?")
	e = ask("changed", "messages[0]", chat)
	require.InEpsilon(t, listed, e.Get("lost_tokens").Num, 0.35)
	require.Positive(t, e.Get("lost_ms").Num)
	require.Equal(t, e.Get("lost_tokens").Num, s.metric(t, `tacho_cache_lost_tokens_total{cause="changed",model="smol"}`))

	// Another cache scope has none of this cached, and its prompt fills the whole KV cache.
	ask("first_seen", "", explained(filler(13)).with(object{"cache_salt": "other"}))
	require.Greater(t, ask("evicted", "", chat).Get("lost_tokens").Num, listed)

	require.NoError(t, syscall.Kill(s.engines(t)[0], syscall.SIGKILL))
	s.await(t, "the engine crashed")
	require.Greater(t, ask("reloaded", "", chat).Get("lost_tokens").Num, listed)
	require.Empty(t, s.ok(t, chatRoute, chat.with(object{"explain": nil})).all("explain"))
	require.NotContains(t, s.log(), "plum")
}

func TestExplanationsSpeakEachDialect(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{"", "Yes."})
	for _, c := range []struct{ route, body, where string }{
		{chatRoute, `"messages":[{"role":"system","content":LIST},{"role":"user","content":"CLOCK"}]`, "messages[1]"},
		{chatRoute, `"tools":[{"function":{"name":"f","description":"CLOCK"}}],"messages":[{"role":"user","content":LIST}]`, "tools"},
		{completionsRoute, `"prompt":[LIST]`, "prompt"},
		{"/completion", `"prompt":LIST`, "prompt"},
		{messagesRoute, `"system":"CLOCK","messages":[{"role":"user","content":LIST}]`, "system"},
		{messagesRoute, `"system":LIST,"messages":[{"role":"user","content":"Go."},{"role":"assistant","content":"CLOCK"},{"role":"user","content":"On."}]`, "messages[1]"},
		{responsesRoute, `"instructions":"CLOCK","input":LIST`, "instructions"},
		{responsesRoute, `"instructions":LIST,"input":[{"role":"user","content":"Go."},{"type":"function_call_output","call_id":"a","output":"CLOCK"}]`, "input[1]"},
	} {
		for i, streamed := range []bool{false, false, true} {
			list := filler(40)
			if c.where == "prompt" {
				list = "CLOCK" + list
			}
			body := strings.ReplaceAll(strings.ReplaceAll(c.body, "LIST", fmt.Sprintf("%q", list)), "CLOCK", fmt.Sprint("It is 12:0", i))
			a := s.ok(t, c.route, fmt.Sprintf(`{%s,"explain":true,"stream":%t,"cache_salt":%q}`, body, streamed, c.route+c.where))
			require.Len(t, a.all("explain"), 1, a.text)
			if i > 0 {
				require.Equal(t, c.where, a.last("explain.first_difference").Str, a.text)
			}
		}
	}
}

func TestHiddenCacheStaysHiddenInExplanations(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, rankedKeys+fmt.Sprintf(`model "smol" { %s
		context   = 128
		kv_tokens = 128
		options { threads = 1 }
	}
	report { cache = false }`, onEXL3.keys(onEXL3.source(t))))
	var a apiReply
	for _, owner := range []string{"Ann", "Bob", "Ann"} {
		a = s.ok(t, chatRoute, cachedChat(owner), asLow...)
	}
	require.Equal(t, "ram", s.record(t, a.requestID())["tier"])
	whole := s.fetch(t, "/v1/requests/"+a.requestID(), asHigh...)
	require.Positive(t, wait(whole, "restore"))
	require.Equal(t, "extended", a.last("explain.cause").Str)
	for _, seen := range []gjson.Result{a.events[0], s.fetch(t, "/v1/requests/"+a.requestID(), asLow...)} {
		require.Equal(t, "[]", seen.Get("explain.[tier,lost_tokens,lost_ms,prefix_ms,restore_ms]").Raw)
		require.InDelta(t, wait(whole, "prepare")+wait(whole, "restore"), wait(seen, "prepare"), partsRounding)
		require.Regexp(t, `^(Nothing held|Reading|Waited .* behind)`, summary(seen))
		requireQueueAddsUp(t, seen)
	}
	require.NotContains(t, s.get(t, "/metrics", asLow...).text, `cause="restore"`)
	require.Contains(t, s.get(t, "/metrics", asHigh...).text, `cause="restore"`)
}
