package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// dialect says how to ask each API, and where its usage keeps the figures.
type dialect struct {
	route                      string
	body                       func(text string) object
	computed, cached, produced func(apiReply) int64
}

func at(paths ...string) func(apiReply) int64 {
	return func(a apiReply) (n int64) {
		for _, path := range paths {
			if found := a.last(path); found.Exists() {
				return found.Int()
			}
		}
		return -1
	}
}

func less(total, part func(apiReply) int64) func(apiReply) int64 {
	return func(a apiReply) int64 { return total(a) - max(part(a), 0) }
}

func dialects() []dialect {
	withUsage := object{"stream_options": object{"include_usage": true}, "max_tokens": 16}
	responsesCached := at("response.usage.input_tokens_details.cached_tokens", "usage.input_tokens_details.cached_tokens")
	return []dialect{
		{
			chatRoute, func(text string) object { return withUsage.with(object{"messages": user(text)}) },
			less(at(promptTokens), at(cachedTokens)), at(cachedTokens), at(completionTokens),
		},
		{
			completionsRoute, func(text string) object { return withUsage.with(object{"prompt": text}) },
			less(at(promptTokens), at(cachedTokens)), at(cachedTokens), at(completionTokens),
		},
		{
			responsesRoute, func(text string) object { return object{"input": text, "max_output_tokens": 16} },
			less(at("response.usage.input_tokens", "usage.input_tokens"), responsesCached), responsesCached,
			at("response.usage.output_tokens", "usage.output_tokens"),
		},
		{
			messagesRoute, func(text string) object { return object{"messages": user(text), "max_tokens": 16} },
			at("usage.input_tokens"), at("usage.cache_read_input_tokens"), at("usage.output_tokens"),
		},
		{
			"/completion", func(text string) object { return object{"prompt": text, "n_predict": 16} },
			less(at("tokens_evaluated"), at("timings.cache_n")), at("timings.cache_n"), at("tokens_predicted"),
		},
	}
}

// repetitive forces a reply that n-gram drafts predict, on any model.
func repetitive(t *testing.T, s *server) object {
	jam := s.ok(t, "/tokenize", object{"content": " jam"}).last("tokens.0").Raw
	return object{"logit_bias": object{jam: 100}, "temperature": 0}
}

var jams = "Say" + strings.Repeat(" jam", 20)

func TestEveryAPIReportsAlike(t *testing.T) { onEach(t, testEveryAPIReportsAlike) }

func testEveryAPIReportsAlike(t *testing.T, on *setup) {
	s := on.serve(t, "context=512")
	totals, closest := map[string]float64{}, 0.0
	for _, d := range dialects() {
		for _, stream := range []bool{false, true} {
			// The prompt has no jam, so the reply copies only itself, and every draft token is accepted.
			body, began := d.body("Say one word again and again.").with(repetitive(t, s)).with(object{"stream": stream, "explain": true}), time.Now()
			a := s.ok(t, d.route, body)
			elapsed := time.Since(began)
			require.Len(t, a.all("timings"), 1, d.route)
			timings := a.last("timings")
			requireTimings(t, timings.Raw, d.computed(a)+d.cached(a), d.cached(a), d.produced(a))
			require.EqualValues(t, 16, d.produced(a))
			require.True(t, !stream || d.computed(a) == 1, "the second request is cached")
			reported := timings.Get("queue_ms").Num + timings.Get("prompt_ms").Num + timings.Get("predicted_ms").Num
			require.Less(t, reported, elapsed.Seconds()*1000)
			closest = max(closest, reported/(elapsed.Seconds()*1000))
			drafted, accepted := a.count(t, "timings.draft_n"), a.count(t, "timings.draft_n_accepted")
			require.True(t, 0 < accepted && accepted <= min(drafted, 15), timings.Raw)
			requireDraftsExplained(t, s, a)
			if d.route != messagesRoute && d.route != "/completion" {
				require.EqualValues(t, drafted, at("usage.draft_tokens", "response.usage.draft_tokens")(a))
				require.EqualValues(t, accepted, at("usage.draft_tokens_accepted", "response.usage.draft_tokens_accepted")(a))
			}
			if d.route == chatRoute {
				require.Equal(t, drafted-accepted, a.count(t, "usage.completion_tokens_details.rejected_prediction_tokens"))
			}
			record := s.record(t, "id="+a.requestID())
			require.Equal(t, []string{d.route, "ok"}, []string{record["api"], record["outcome"]})
			for _, key := range []string{"cache_n", "prompt_n", "predicted_n", "draft_n", "draft_n_accepted", "prompt_ms", "predicted_ms"} {
				require.InDelta(t, timings.Get(key).Num, number(t, record[key]), 0.051, key)
				totals[key] += timings.Get(key).Num
			}
		}
	}
	// How close the two come is a benchmark's question. This catches a wrong unit, or a clock that does not run.
	require.Greater(t, closest, 0.5)
	for name, want := range map[string]float64{
		"llamacpp:prompt_tokens_total": totals["prompt_n"], "llamacpp:prompt_tokens_cached_total": totals["cache_n"],
		"llamacpp:tokens_predicted_total": totals["predicted_n"], "llamacpp:prompt_seconds_total": totals["prompt_ms"] / 1000,
		"llamacpp:tokens_predicted_seconds_total":        totals["predicted_ms"] / 1000,
		"llamacpp:spec_decode_num_draft_tokens_total":    totals["draft_n"],
		"llamacpp:spec_decode_num_accepted_tokens_total": totals["draft_n_accepted"],
		"tacho_request_first_token_seconds_count":        10, "tacho_kv_cache_capacity_tokens": 2048,
	} {
		require.InDelta(t, want, s.metric(t, name+`{model="smol"}`), 1e-6, name)
	}
	s.awaitCount(t, " request: ", 10)
	require.Regexp(t, `ready: .*engine=`+on.engine+` device="?\w+`, s.log())
	s.until(t, "KV use shows", func() bool { return s.metric(t, `tacho_kv_cache_used_tokens{model="smol"}`) > 20 })
}

func TestCacheCanBeHidden(t *testing.T) { onEach(t, testCacheCanBeHidden) }

func testCacheCanBeHidden(t *testing.T, on *setup) {
	s := on.serve(t, "context=512", "report.cache=false")
	for _, d := range dialects() {
		for _, stream := range []bool{false, true} {
			a := s.ok(t, d.route, d.body(jams).with(object{"stream": stream, "return_progress": true, "timings_per_token": true}))
			require.NotRegexp(t, `cache_n|"cache"|cache_read|cached_tokens":[1-9]|prompt_per_|prompt_tokens_per_sec`, a.text)
			record := s.record(t, "id="+a.requestID())
			require.Equal(t, record["prompt_tokens"], a.last("timings.prompt_n").Raw)
			require.Equal(t, record["prompt_tokens"], fmt.Sprint(d.computed(a)))
			require.True(t, !stream || record["prompt_n"] == "1", "the log still has the hit")
		}
	}
	a := s.ok(t, completionsRoute, object{"prompt": jams + filler(25), "max_tokens": 1, "stream": true, "return_progress": true})
	require.Equal(t, []string{"0", a.last("timings.prompt_n").Raw}, a.strings("prompt_progress.processed"))
}

func TestTimingsInsideAStream(t *testing.T) { onEach(t, testTimingsInsideAStream) }

func testTimingsInsideAStream(t *testing.T, on *setup) {
	body := object{"messages": user("Progress list.\n" + filler(20)), "max_tokens": 5, "ignore_eos": true, "stream": true}
	a := on.shared(t).ok(t, chatRoute, body.with(object{"return_progress": true}))
	processed := a.all("prompt_progress.processed")
	require.GreaterOrEqual(t, len(processed), 3)
	require.Equal(t, a.last("timings.cache_n").Num, processed[0].Num)
	require.Equal(t, a.count(t, "timings.cache_n")+a.count(t, "timings.prompt_n"), a.count(t, "prompt_progress.total"))
	require.Equal(t, a.count(t, "prompt_progress.total"), a.count(t, "prompt_progress.processed"))

	// Without include_usage, the finish chunk carries the timings.
	require.Empty(t, a.all("usage"))
	require.Len(t, a.all("timings"), 1)
	last := a.events[len(a.events)-1]
	require.True(t, last.Get("timings").Exists() && last.Get("choices.0.finish_reason").Str == "length", last.Raw)

	a = on.shared(t).ok(t, chatRoute, body.with(repetitive(t, on.shared(t))).with(object{"timings_per_token": true}))
	require.Equal(t, []string{"1", "2", "3", "4", "5", "5"}, a.strings("timings.predicted_n"))
	require.Empty(t, a.all("prompt_progress"))
}

func TestConcurrentRequestsShareAColdPrefix(t *testing.T) {
	onEach(t, testConcurrentRequestsShareAColdPrefix)
}

func testConcurrentRequestsShareAColdPrefix(t *testing.T, on *setup) {
	s := on.serve(t, "context=512")
	var prompts []string
	for i := range 4 {
		prompts = append(prompts, fmt.Sprint(filler(10), "\nQuestion ", i))
	}
	a := s.ok(t, completionsRoute, object{"prompt": prompts, "max_tokens": 1})
	require.Equal(t, a.count(t, promptTokens)/4+3, a.count(t, "timings.prompt_n"))
}
