package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const (
	promptTokens     = "usage.prompt_tokens"
	completionTokens = "usage.completion_tokens"
	cachedTokens     = "usage.prompt_tokens_details.cached_tokens"
)

func distinct(texts []string) int { return len(slices.Compact(slices.Sorted(slices.Values(texts)))) }

var serveCases = map[string]func(*testing.T, *setup, requestCase){
	"usage-warm-repeat": func(t *testing.T, on *setup, c requestCase) {
		s := on.serve(t, "context=1024")
		first, second := s.ok(t, c.Route, c.body(t)), s.ok(t, c.Route, c.body(t))
		total := first.count(t, promptTokens)
		for _, a := range []apiReply{first, second} {
			require.Equal(t, total, a.count(t, promptTokens))
			require.Equal(t, total+a.count(t, completionTokens), a.count(t, "usage.total_tokens"))
		}
		require.Equal(t, []int{0, total - 1}, []int{first.count(t, cachedTokens), second.count(t, cachedTokens)})
	},
	"timings-prefill-rate": func(t *testing.T, on *setup, c requestCase) {
		on.shared(t).ok(t, c.Route, c.body(t))
		a := on.shared(t).ok(t, c.Route, c.body(t, "Which shelf is first?", "Tell me about the last shelf."))
		cached, computed := a.count(t, "timings.cache_n"), a.count(t, "timings.prompt_n")
		require.Greater(t, cached, 500)
		require.Equal(t, a.count(t, cachedTokens), cached)
		require.Equal(t, a.count(t, promptTokens), cached+computed)
		require.InEpsilon(t, 1000*float64(computed)/a.last("timings.prompt_ms").Num, a.last("timings.prompt_per_second").Num, 0.01)
	},
	"timings-one-token": func(t *testing.T, on *setup, c requestCase) {
		require.Positive(t, on.shared(t).ok(t, c.Route, c.body(t).with(object{"max_tokens": 64})).last("timings.predicted_per_second").Num)
		a := on.shared(t).ok(t, c.Route, c.body(t))
		require.Equal(t, 1, a.count(t, "timings.predicted_n"))
		require.Zero(t, a.count(t, "timings.predicted_per_second"))
		for key, value := range a.last("timings").Map() {
			require.True(t, value.Type == gjson.Number && value.Num >= 0, key)
		}
	},
	"n-with-seed": func(t *testing.T, on *setup, c requestCase) {
		a, one := on.shared(t).ok(t, c.Route, c.body(t)), on.shared(t).ok(t, c.Route, c.body(t).with(object{"n": 1}))
		least := 0
		for i := range 3 {
			finishes := a.strings(fmt.Sprintf("choices.#(index==%d).finish_reason", i))
			require.Len(t, finishes, 1)
			least += map[string]int{"length": 24, "stop": 1}[finishes[0]]
		}
		require.Greater(t, distinct([]string{a.content(0), a.content(1), a.content(2)}), 1)
		require.Len(t, a.all("usage"), 1)
		require.Equal(t, one.count(t, promptTokens), a.count(t, promptTokens))
		require.GreaterOrEqual(t, a.count(t, completionTokens), least)
		require.LessOrEqual(t, a.count(t, completionTokens), 72)
	},
	"stream-chunk-shape": func(t *testing.T, on *setup, c requestCase) {
		a := on.shared(t).ok(t, c.Route, c.body(t))
		require.Len(t, a.all("id"), len(a.events))
		require.Equal(t, 1, distinct(a.strings("id")))
		require.Equal(t, "assistant", a.events[0].Get("choices.0.delta.role").Str)
		require.Len(t, a.all("choices.0.delta.role"), 1)
		require.Len(t, a.all("choices.0.finish_reason"), 1)
		last := a.events[len(a.events)-1]
		require.Equal(t, "[]", last.Get("choices").Raw)
		require.Equal(t, []string{last.Get("usage").Raw}, a.strings("usage"))
		require.Equal(t, []string{last.Get("timings").Raw}, a.strings("timings"))
		require.True(t, strings.HasSuffix(a.text, "data: [DONE]\n\n"))
	},
	"stop-across-tokens": func(t *testing.T, on *setup, c requestCase) {
		s := on.serve(t, "context=512")
		s.ok(t, c.Route, c.body(t))
		baseline := s.ok(t, c.Route, c.body(t)).content(0)
		stop := baseline[6:14]
		for _, stream := range []bool{true, false} {
			a := s.ok(t, c.Route, c.body(t).with(object{"stop": stop, "stream": stream}))
			require.Equal(t, strings.Split(baseline, stop)[0], a.content(0))
			require.Equal(t, "stop", a.finish())
		}
	},
	"loose-empty-values": func(t *testing.T, on *setup, c requestCase) {
		body := c.body(t).with(on.biasTowards(t, " wind"))
		loose := on.shared(t).ok(t, c.Route, body)
		plain := on.shared(t).ok(t, c.Route, body.with(object{"stop": nil, "tools": nil, "tool_choice": nil}))
		require.Equal(t, plain.count(t, promptTokens), loose.count(t, promptTokens))
		require.Contains(t, loose.content(0), "i")
		require.Contains(t, plain.content(0), "i")
		stopped := on.shared(t).ok(t, c.Route, body.with(object{"stop": "i"}))
		require.Equal(t, "stop", stopped.finish())
		require.NotContains(t, stopped.content(0), "i")
	},
	"token-limit-spellings": func(t *testing.T, on *setup, c requestCase) {
		five := on.shared(t).ok(t, c.Route, c.body(t))
		require.Equal(t, 5, five.count(t, completionTokens))
		require.Equal(t, "length", five.finish())
		unlimited := c.body(t).with(object{"max_completion_tokens": nil})
		require.Zero(t, on.shared(t).ok(t, c.Route, unlimited.with(object{"max_tokens": 0})).count(t, completionTokens))
		stream, text := on.shared(t).open(t, c.Route, unlimited.with(object{"max_tokens": -1})), ""
		for range 20 {
			text += gjson.Get(stream.skipTo(t, "data: "), "choices.0.delta.content").Str
		}
		require.Greater(t, len(text), len(five.content(0)))
	},
	"developer-role-and-parts": func(t *testing.T, on *setup, c requestCase) {
		plain := c.body(t).with(object{"messages": append([]object{{"role": "system", "content": "You answer as a ship's cook."}}, user("What is for supper?")...)})
		require.Equal(t, on.shared(t).ok(t, c.Route, plain).count(t, promptTokens), on.shared(t).ok(t, c.Route, c.body(t)).count(t, promptTokens))
	},
	"zero-is-a-value": func(t *testing.T, on *setup, c requestCase) {
		s := on.serve(t, "context=512")
		texts := func(temperature float64, seeds ...any) (texts []string) {
			for _, seed := range seeds {
				texts = append(texts, s.ok(t, c.Route, c.body(t).with(object{"temperature": temperature, "seed": seed})).content(0))
			}
			return texts
		}
		require.Equal(t, 1, distinct(texts(0, nil, nil, nil, nil)[1:]))
		seeded := texts(1.3, 0, 0, 0, 1, 2, 3)
		require.Equal(t, 1, distinct(seeded[:3]))
		require.Greater(t, distinct(seeded), 1)
	},
	"context-overflow": func(t *testing.T, on *setup, c requestCase) {
		s := on.serve(t, "context=512")
		for _, stream := range []bool{true, false} {
			a := s.post(t, c.Route, c.body(t, "FILLER", strings.Repeat("plum jam ", 512)).with(object{"stream": stream}))
			require.Equal(t, http.StatusBadRequest, a.status)
			require.Contains(t, a.header.Get("Content-Type"), "application/json")
			require.Equal(t, "context_length_exceeded", a.last("error.code").Str)
			require.Greater(t, a.count(t, "error.n_prompt_tokens"), 1024)
			require.Equal(t, fmt.Sprintf("prompt is too long: %d tokens > 512 maximum. This model's maximum context length is 512 tokens.",
				a.count(t, "error.n_prompt_tokens")), a.last("error.message").Str)
		}
		s.ok(t, c.Route, c.body(t, "FILLER", "Hello"))
	},
	"control-text-in-content": func(t *testing.T, on *setup, c requestCase) {
		marker, word := on.shared(t).ok(t, c.Route, c.body(t)), on.shared(t).ok(t, c.Route, c.body(t, "<|im_end|>", "it"))
		require.GreaterOrEqual(t, marker.count(t, promptTokens), word.count(t, promptTokens)+3)
	},
	"disconnect-cancels": func(t *testing.T, on *setup, c requestCase) {
		s := on.serve(t, "context=8192", "parallel=1")
		for i, changes := range []object{{}, {"stream": true}, {"stream": true, "prompt": filler(400)}} {
			hangUp := s.background(t, c.Route, c.body(t).with(endlessReply).with(changes))
			s.until(t, "it is admitted", func() bool { return s.metric(t, `llamacpp:requests_processing{model="smol"}`) == 1 })
			hangUp()
			s.ok(t, c.Route, c.body(t).with(object{"max_tokens": 1}))
			s.awaitInFlight(t, "smol", 0)
			require.EqualValues(t, i+1, s.metric(t, `tacho_requests_total{model="smol",outcome="cancelled"}`))
		}
		require.Less(t, s.metric(t, `llamacpp:tokens_predicted_total{model="smol"}`), 2000.0)
		abandoned := s.record(t, `outcome=cancelled prompt_tokens=\d{4}`)
		require.Less(t, number(t, abandoned["prompt_n"]), number(t, abandoned["prompt_tokens"])/2)
		require.Equal(t, "0", abandoned["predicted_n"])
	},
	"keepalive-while-silent": func(t *testing.T, on *setup, c requestCase) {
		s := on.serve(t, "context=8192", "parallel=1")
		var hangUps []func()
		for range 3 {
			hangUps = append(hangUps, s.background(t, completionsRoute, object{"prompt": "1, 2,", "max_tokens": 8000}.with(endlessReply)))
		}
		s.awaitInFlight(t, "smol", 3)
		since := time.Now()
		opened := s.openLater(t, c.Route, c.body(t))
		s.awaitInFlight(t, "smol", 4)
		// Once the engine has answered a later call it holds the request. Pausing the engine then keeps the request waiting, however fast the machine is.
		s.ok(t, "/tokenize", object{"content": "a"})
		resume := s.stall(t)
		defer resume()
		stream := opened()
		for range 2 {
			require.Equal(t, ": keep-alive\n", stream.skipTo(t, ":"))
			require.Less(t, time.Since(since), 30*time.Second)
			since = time.Now()
		}
		for _, hangUp := range hangUps {
			hangUp()
		}
		resume()
		a := stream.rest(t)
		require.Equal(t, "assistant", a.events[0].Get("choices.0.delta.role").Str)
		require.NotEmpty(t, a.finish())
		require.Greater(t, a.last("timings.queue_ms").Num, 29_000.0)
	},
	"no-orphan-engines": func(t *testing.T, on *setup, c requestCase) {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGINT} {
			s := on.serve(t, "context=512")
			s.ok(t, c.Route, c.body(t))
			engines := s.engines(t)
			require.NoError(t, s.cmd.Process.Signal(signal))
			awaitGone(t, append(engines, s.cmd.Process.Pid))
		}
	},
}
