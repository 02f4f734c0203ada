package server

import (
	"math"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// figures holds the latest of each object in which some server reports on a request.
type figures struct{ usage, timings, explain, metrics, sglangDrafts, ollama, progress gjson.Result }

// count returns the first of the paths that holds a possible count.
func count(in gjson.Result, paths ...string) sdk.Opt[int] {
	for _, path := range paths {
		if v := in.Get(path); v.Type == gjson.Number && v.Num >= 0 && v.Num < 1<<29 {
			return sdk.Some(int(v.Num))
		}
	}
	return sdk.Opt[int]{}
}

func duration(in gjson.Result, path string, unit time.Duration) sdk.Opt[time.Duration] {
	v := in.Get(path)
	if took := v.Num * float64(unit); v.Type == gjson.Number && took >= 0 && took < float64(7*24*time.Hour) {
		return sdk.Some(time.Duration(math.Round(took)))
	}
	return sdk.Opt[time.Duration]{}
}

// atMost makes a part unknown if it is more than its whole.
func atMost(part sdk.Opt[int], whole int) sdk.Opt[int] {
	if part.Or(0) > whole {
		return sdk.Opt[int]{}
	}
	return part
}

// counts returns the zero Usage unless the upstream counted both the prompt and the reply.
func (f *figures) counts() sdk.Usage {
	cached := count(f.timings, "cache_n")
	again := count(f.timings, "recomputed_n").Or(0)
	prompt := count(f.usage, "prompt_tokens").Else(count(f.ollama, "prompt_eval_count"))
	if computed, ok := count(f.timings, "prompt_n").Get(); ok {
		prompt = prompt.Else(sdk.Some(max(computed-again, 0) + cached.Or(0)))
	}
	completion := count(f.usage, "completion_tokens").Else(count(f.timings, "predicted_n"))
	if f.ollama.Exists() {
		// Ollama omits a count of 0.
		completion = sdk.Some(count(f.ollama, "eval_count").Or(0))
	}
	if prompt.Or(0) == 0 || !completion.IsSet() {
		return sdk.Usage{}
	}
	u := sdk.Usage{Prompt: prompt.Or(0), Completion: completion.Or(0), Recomputed: again}
	cached = cached.Else(count(f.usage, "prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens")).
		Else(count(f.ollama, "prompt_eval_cached_count")).Else(f.tabbyCached(u.Prompt))
	u.Cached = atMost(cached, u.Prompt)
	u.Reasoning = atMost(count(f.usage, "completion_tokens_details.reasoning_tokens", "reasoning_tokens"), u.Completion)
	u.Drafted, u.Accepted = f.drafts()
	return u
}

// tabbyTimed tells tabbyAPI's usage from Tacho's, which has the same keys beside its timings.
func (f *figures) tabbyTimed() bool {
	return f.usage.Get("completion_tokens_per_sec").Type != gjson.Null && !f.timings.Exists()
}

// tabbyCached recovers the cached count from tabbyAPI's prefill rate and time. The rate has two decimals, so that is
// exact only below 100 s.
func (f *figures) tabbyCached(prompt int) sdk.Opt[int] {
	rate, took := f.usage.Get("prompt_tokens_per_sec"), f.usage.Get("prompt_time").Num
	computed := math.Round(rate.Num * took)
	if !f.tabbyTimed() || rate.Type != gjson.Number || took <= 0 || took >= 100 || computed < 0 || computed > float64(prompt) {
		return sdk.Opt[int]{}
	}
	return sdk.Some(prompt - int(computed))
}

func (f *figures) drafts() (drafted, accepted int) {
	details, speculation := f.usage.Get("completion_tokens_details"), f.metrics.Get("speculative_decoding")
	kept := count(details, "accepted_prediction_tokens")
	for _, pair := range [][2]sdk.Opt[int]{
		{count(f.timings, "draft_n"), count(f.timings, "draft_n_accepted")},
		{count(speculation, "num_draft_tokens"), count(speculation, "num_accepted_draft_tokens")},
		{count(f.sglangDrafts, "spec_num_proposed_drafts"), count(f.sglangDrafts, "spec_num_correct_drafts")},
		{sdk.Some(kept.Or(0) + count(details, "rejected_prediction_tokens").Or(-kept.Or(0))), kept},
	} {
		if accepted, ok := atMost(pair[1], pair[0].Or(-1)).Get(); ok {
			return pair[0].Or(0), accepted
		}
	}
	return 0, 0
}

// durations returns the upstream's own timings, and whether it reported both the prefill and the decode time.
func (f *figures) durations(completion int) (sdk.Timings, bool) {
	t := sdk.Timings{DecodeTokens: completion - 1}
	switch {
	case f.timings.Exists():
		t.Queue, t.Prefill = duration(f.timings, "queue_ms", time.Millisecond), duration(f.timings, "prompt_ms", time.Millisecond)
		t.Decode, t.Outside = duration(f.timings, "predicted_ms", time.Millisecond), f.timings.Get("source").Str == "proxy"
	case f.metrics.Exists():
		t.Queue = duration(f.metrics, "queue_time_ms", time.Millisecond)
		t.Prefill = duration(f.metrics, "time_to_first_token_ms", time.Millisecond)
		t.Decode = duration(f.metrics, "generation_time_ms", time.Millisecond)
	case f.ollama.Exists():
		t.Queue, t.Prefill = duration(f.ollama, "load_duration", time.Nanosecond), duration(f.ollama, "prompt_eval_duration", time.Nanosecond)
		t.Decode = duration(f.ollama, "eval_duration", time.Nanosecond)
	case f.tabbyTimed():
		t.Prefill, t.Decode = duration(f.usage, "prompt_time", time.Second), duration(f.usage, "completion_time", time.Second)
		if total, ok := duration(f.usage, "total_time", time.Second).Get(); ok {
			t.Queue = sdk.Some(max(total-t.Prefill.Or(0)-t.Decode.Or(0), 0))
		}
		// Its decode clock starts before the first token's forward pass.
		t.DecodeTokens = completion
	}
	if completion <= 1 {
		t.Decode, t.DecodeTokens = sdk.Some(time.Duration(0)), 0
	}
	return f.withWaits(t), t.Prefill.IsSet() && t.Decode.IsSet()
}

// withWaits adds what another Tacho says of its other requests, unless rounding has made the parts more than their wholes.
func (f *figures) withWaits(t sdk.Timings) sdk.Timings {
	if !f.explain.Exists() {
		return t
	}
	named, part := t, func(key string) sdk.Opt[time.Duration] { return duration(f.explain, key, time.Millisecond) }
	named.Busy, named.Prefix, named.Restore = part("busy_ms"), part("prefix_ms"), part("restore_ms")
	named.PrefillWait, named.OthersPrefill, named.Preempted = part("prompt_wait_ms"), part("others_prefill_ms"), part("preempted_ms")
	if size := f.explain.Get("batch_size"); size.Type == gjson.Number {
		named.BatchSize = sdk.Some(size.Num)
	}
	if (sdk.Result{Usage: f.counts(), Timings: named}).Check() != nil {
		return t
	}
	return named
}
