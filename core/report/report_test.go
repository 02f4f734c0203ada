package report

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func ms(n int) sdk.Opt[time.Duration] { return sdk.Some(time.Duration(n) * time.Millisecond) }

// sequence has a prompt of 1,000 tokens, 900 of them cached.
func sequence(queue, prefill, decode, tokens int) Sequence {
	return Sequence{
		Start:   2 * time.Millisecond,
		Usage:   sdk.Usage{Prompt: 1000, Cached: sdk.Some(900), Completion: tokens},
		Timings: sdk.Timings{Queue: ms(queue), Prefill: ms(prefill), Decode: ms(decode), DecodeTokens: max(tokens-1, 0)},
	}
}

func with(s Sequence, change func(*Sequence)) Sequence {
	change(&s)
	return s
}

func repeat(s *Sequence) { s.Repeat, s.Usage.Cached = true, sdk.Some(999) }

func endingAt(end int) func(*Sequence) {
	return func(s *Sequence) { s.End = time.Duration(end) * time.Millisecond }
}

func requireJSON(t *testing.T, want string, got any) {
	t.Helper()
	data, err := json.Marshal(got)
	require.NoError(t, err)
	require.JSONEq(t, want, string(data))
}

func TestTimings(t *testing.T) {
	const prefill = `"queue_ms":5,"cache_n":900,"prompt_n":100,"prompt_ms":50,"prompt_per_token_ms":0.5,"prompt_per_second":2000`
	const decode = `"predicted_n":51,"predicted_ms":1000,"predicted_per_token_ms":20,"predicted_per_second":50`
	usual := sequence(3, 50, 1000, 51)
	unqueued := with(sequence(0, 5, 10, 2), func(s *Sequence) { s.Timings.Queue = sdk.Opt[time.Duration]{} })
	for name, c := range map[string]struct {
		sequences []Sequence
		want      string
	}{
		"usual": {[]Sequence{usual}, prefill + "," + decode},
		"one token": {
			[]Sequence{sequence(3, 50, 0, 1)},
			prefill + `,"predicted_n":1,"predicted_ms":0,"predicted_per_token_ms":0,"predicted_per_second":0`,
		},
		"drafts, none accepted": {
			[]Sequence{with(usual, func(s *Sequence) { s.Usage.Drafted = 7 })},
			prefill + "," + decode + `,"draft_n":7,"draft_n_accepted":0`,
		},
		"all of the prompt cached": {
			[]Sequence{with(usual, func(s *Sequence) { s.Usage.Cached = sdk.Some(1000) })},
			`"queue_ms":5,"cache_n":1000,"prompt_n":0,"prompt_ms":50,"prompt_per_token_ms":0,"prompt_per_second":0,` + decode,
		},
		"cache unknown": {
			[]Sequence{with(usual, func(s *Sequence) { s.Usage.Cached = sdk.Opt[int]{} })},
			`"queue_ms":5,"prompt_n":1000,"prompt_ms":50,` + decode,
		},
		"durations unknown": {
			[]Sequence{with(usual, func(s *Sequence) { s.Timings = sdk.Timings{} })},
			`"cache_n":900,"prompt_n":100,"predicted_n":51`,
		},
		"two choices together": {
			[]Sequence{usual, with(sequence(53, 20, 500, 51), repeat)},
			prefill + `,"predicted_n":102,"predicted_ms":1000,"predicted_per_token_ms":10,"predicted_per_second":100`,
		},
		"two choices in turn, each computing the prompt": {
			[]Sequence{usual, with(sequence(1100, 50, 1000, 51), func(s *Sequence) { s.Repeat = true })},
			`"queue_ms":5,"cache_n":900,"prompt_n":200,"recomputed_n":100,"prompt_ms":100,"prompt_per_token_ms":0.5,"prompt_per_second":2000,
			"predicted_n":102,"predicted_ms":2000,"predicted_per_token_ms":20,"predicted_per_second":50`,
		},
		"two prompts together, one result late": {
			[]Sequence{with(usual, endingAt(1055)), with(with(usual, endingAt(1080)), func(s *Sequence) { s.Output = 55 * time.Millisecond })},
			`"queue_ms":5,"cache_n":1800,"prompt_n":200,"prompt_ms":50,"prompt_per_token_ms":0.25,"prompt_per_second":4000,
			"predicted_n":102,"predicted_ms":1000,"predicted_per_token_ms":10,"predicted_per_second":100`,
		},
		"two prompts in turn, with no word of a queue": {
			[]Sequence{with(unqueued, endingAt(20)), with(unqueued, endingAt(35))},
			`"queue_ms":5,"cache_n":1800,"prompt_n":200,"prompt_ms":10,"prompt_per_token_ms":0.05,"prompt_per_second":20000,
			"predicted_n":4,"predicted_ms":20,"predicted_per_token_ms":10,"predicted_per_second":100`,
		},
		"two prompts in turn, with a part of the queue told": {
			[]Sequence{with(usual, endingAt(8050)), with(usual, endingAt(9110))},
			`"queue_ms":7000,"cache_n":1800,"prompt_n":200,"prompt_ms":100,"prompt_per_token_ms":0.5,"prompt_per_second":2000,
			"predicted_n":102,"predicted_ms":2000,"predicted_per_token_ms":20,"predicted_per_second":50`,
		},
		"preempted, and computed again": {
			[]Sequence{with(sequence(3, 50, 1450, 51), func(s *Sequence) { s.Usage.Recomputed, s.Timings.Recompute = 900, ms(450) })},
			`"queue_ms":5,"cache_n":900,"prompt_n":1000,"recomputed_n":900,"prompt_ms":500,"prompt_per_token_ms":0.5,"prompt_per_second":2000,` + decode,
		},
		"a further choice whose hit is unknown": {
			[]Sequence{usual, with(sequence(3, 50, 1000, 51), func(s *Sequence) { s.Repeat, s.Usage.Cached = true, sdk.Opt[int]{} })},
			`"queue_ms":5,"prompt_n":1000,"prompt_ms":50,"predicted_n":102,"predicted_ms":1000,"predicted_per_token_ms":10,"predicted_per_second":100`,
		},
		"two prompts in turn": {
			[]Sequence{sequence(1100, 50, 1000, 51), usual},
			`"queue_ms":5,"cache_n":1800,"prompt_n":200,"prompt_ms":100,"prompt_per_token_ms":0.5,"prompt_per_second":2000,
			"predicted_n":102,"predicted_ms":2000,"predicted_per_token_ms":20,"predicted_per_second":50`,
		},
	} {
		t.Run(name, func(t *testing.T) { requireJSON(t, "{"+c.want+"}", Combine(c.sequences).Report()) })
	}
}

func TestExtras(t *testing.T) {
	f := Combine([]Sequence{with(sequence(3, 50, 1000, 51), func(s *Sequence) { s.Usage.Drafted, s.Usage.Accepted = 7, 5 })})
	requireJSON(t, `{"draft_tokens":7,"draft_tokens_accepted":5,"prompt_time":0.05,"completion_time":1,"total_time":3.7,
		"prompt_tokens_per_sec":2000,"completion_tokens_per_sec":50}`, f.Extras(3700*time.Millisecond))
}

func TestFirstTokenIsTheEarliest(t *testing.T) {
	require.Equal(t, ms(55), Combine([]Sequence{sequence(1100, 50, 1000, 51), sequence(3, 50, 1000, 51)}).FirstToken)
	require.Equal(t, ms(70), Combine([]Sequence{{Output: 70 * time.Millisecond}}).FirstToken, "an engine that cannot count")
}

func TestARequestThatEndsEarlyKeepsTheCountsThatItHas(t *testing.T) {
	sequences := []Sequence{sequence(3, 50, 1000, 51), {}}
	require.False(t, Combine(sequences).Known())
	require.Equal(t, 51, CombinePartial(sequences).Completion)
}

func TestCancelledPrefillCountsOnlyWhatWasComputed(t *testing.T) {
	var log bytes.Buffer
	r := Reporter{Log: hclog.New(&hclog.LoggerOptions{Output: &log}), Metrics: NewMetrics()}
	r.HideCache.Store(true)
	figures := Combine([]Sequence{with(sequence(3, 50, 0, 0), func(s *Sequence) { s.Unread = 70 })})
	r.Finish(Record{ID: "r1", Model: "m", Figures: figures, Err: context.Canceled})
	r.Finish(Record{ID: "r2", Err: sdk.Errorf(sdk.Invalid, "forged\n[INFO] line")})

	require.Contains(t, log.String(), "outcome=cancelled prompt_tokens=1000 cache_n=900 prompt_n=30 predicted_n=0")
	require.Equal(t, 2, bytes.Count(log.Bytes(), []byte("\n")))
	scrape := httptest.NewRecorder()
	r.Handler(nil, true).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range []string{
		`llamacpp:prompt_tokens_total{model="m"} 30`,
		`llamacpp:prompt_tokens_cached_total{model="m"} 900`,
		`tacho_requests_total{model="m",outcome="cancelled"} 1`,
		`tacho_requests_total{model="",outcome="invalid"} 1`,
	} {
		require.Contains(t, scrape.Body.String(), line+"\n")
	}
	require.NotContains(t, scrape.Body.String(), "first_token_seconds_count")
}
