package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// answer streams a reply of that many tokens, in two chunks whatever their number.
func answer(w io.Writer, tokens int64) {
	fmt.Fprintf(w, `: keep-alive

data: {"choices":[{"delta":{"role":"assistant","content":null}}],"usage":null}

data: {"choices":[{"delta":{"content":"a"}}]}

data:{"choices":[{"delta":{"content":"b"},"finish_reason":"length"}],"error":null}

data: {"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":%d},"timings":{"cache_n":3,"queue_ms":0}}

data: [DONE]

`, tokens)
}

// received is a request as a fake server saw it.
type received struct {
	server, key string
	body        gjson.Result
}

type recorder struct {
	mu   sync.Mutex
	seen []received
}

func (rec *recorder) serve(t *testing.T, name string) string {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		body := gjson.ParseBytes(data)
		rec.mu.Lock()
		rec.seen = append(rec.seen, received{name, r.Header.Get("Authorization"), body})
		rec.mu.Unlock()
		answer(w, body.Get("max_tokens").Int())
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func execute(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	cmd := Command()
	cmd.SetArgs(append([]string{}, args...))
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	err := cmd.ExecuteContext(ctx)
	return out.String(), err
}

func TestRunsAreInterleavedOnFreshPrompts(t *testing.T) {
	var rec recorder
	out, err := execute(t.Context(), "--url", rec.serve(t, "a"), "--url", rec.serve(t, "b")+"/v1/", "--url", rec.serve(t, "c"),
		"--name", "a", "--name", "b", "--name", "c", "--workload", "single", "--runs", "3")
	require.NoError(t, err)
	require.Regexp(t, `(?m)^b .* 100 +128 +3 +- +- +[\d.]+ ms`, out)
	require.Regexp(t, `a is [\d.]+x as fast as the best other, [bc]`, out)

	var order string
	firstBytes := map[byte]bool{}
	for i, r := range rec.seen {
		order += r.server
		require.Equal(t, rec.seen[i/3*3].body.Raw, r.body.Raw, "requests differ within a round")
		require.False(t, r.body.Get("model").Exists())
		firstBytes[r.body.Get("messages.0.content").Str[0]] = true
	}
	require.Equal(t, "abcbcacab", order)
	require.Len(t, firstBytes, 3)
}

// A server that ignores the salt keeps the prompt. One that drafts from earlier replies must not find its last.
func TestEachRoundIsPrimedInAScopeOfItsOwn(t *testing.T) {
	var rec recorder
	_, err := execute(t.Context(), "--url", rec.serve(t, "a"), "--url", rec.serve(t, "b"), "--workload", "decode", "--runs", "2")
	require.NoError(t, err)
	var order []string
	for i, r := range rec.seen {
		order = append(order, r.server+r.body.Get("max_tokens").Raw)
		require.Equal(t, rec.seen[0].body.Get("messages").Raw, r.body.Get("messages").Raw)
		require.Equal(t, rec.seen[i/4*4].body.Get("cache_salt").Str, r.body.Get("cache_salt").Str)
	}
	require.Equal(t, []string{"a1", "a64", "b1", "b64", "b1", "b64", "a1", "a64"}, order)
	require.NotEqual(t, rec.seen[0].body.Get("cache_salt").Str, rec.seen[4].body.Get("cache_salt").Str)
}

func TestADroppedServerKeepsItsFirstRun(t *testing.T) {
	var rec recorder
	// A prompt that is all cached has no speed at all, however fast the machine is.
	idle := serveBodies(t, func(w http.ResponseWriter, _ *http.Request, _ gjson.Result) {
		fmt.Fprint(w, `data: {"usage":{"prompt_tokens":3,"completion_tokens":1},"timings":{"cache_n":3}}`+"\n\ndata: [DONE]\n\n")
	})
	out, err := execute(t.Context(), "--url", rec.serve(t, "a"), "--url", idle, "--url", rec.serve(t, "c"),
		"--name", "a", "--name", "b", "--name", "c", "--workload", "prefill", "--runs", "3", "--drop-below", "0.8")
	require.NoError(t, err)
	require.Regexp(t, `(?m)^a +3 .*\nb +1 .*\nc +3 `, out)
}

func TestDecodingNeedsAStream(t *testing.T) {
	url := serveBodies(t, func(w http.ResponseWriter, _ *http.Request, _ gjson.Result) {
		sendText(w)
		fmt.Fprint(w, `data: {"usage":{"completion_tokens":64}}`+"\n\ndata: [DONE]\n\n")
	})
	_, err := execute(t.Context(), "--url", url, "--workload", "prefill-decode")
	require.ErrorIs(t, err, errOnePiece)
}

func TestRequestBody(t *testing.T) {
	var rec recorder
	_, err := execute(t.Context(), "--url", rec.serve(t, ""), "--workload", "prose", "--runs", "1", "--model", "m", "--api-key", "k")
	require.NoError(t, err)
	require.Len(t, rec.seen, 1)
	got := rec.seen[0]
	require.Equal(t, "Bearer k", got.key)
	require.JSONEq(t, `{
		"model": "m", "messages": [{"role": "user", "content": `+got.body.Get("messages.0.content").Raw+`}],
		"stream": true, "stream_options": {"include_usage": true}, "max_tokens": 256, "ignore_eos": true,
		"temperature": 0.7, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "seed": 1,
		"repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0, "cache_salt": `+got.body.Get("cache_salt").Raw+`
	}`, got.body.Raw)
}

func TestJSON(t *testing.T) {
	var rec recorder
	out, err := execute(t.Context(), "--url", rec.serve(t, ""), "--workload", "shared-prefix,edit", "--runs", "2", "--json")
	require.NoError(t, err)
	require.True(t, json.Valid([]byte(out)))
	require.JSONEq(t, `[["shared-prefix", "seconds", 2, 800, 128, 24], ["edit", "tokens/s", 2, 100, 256, 3]]`, gjson.Get(out,
		`#.[workload,unit,servers.0.runs.#,servers.0.prompt_tokens,servers.0.output_tokens,servers.0.cached_tokens]`).Raw)
}

func TestBadRepliesFailTheRun(t *testing.T) {
	stream := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
	}
	for want, handler := range map[string]http.HandlerFunc{
		"503 Service Unavailable: busy": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "busy", http.StatusServiceUnavailable) },
		"127 tokens, not 128":           func(w http.ResponseWriter, _ *http.Request) { answer(w, 127) },
		"no usage":                      stream("data: [DONE]\n\n"),
		"without [DONE]":                stream(`data: {"usage":{"completion_tokens":128}}` + "\n\n"),
		"engine crashed":                stream(`data: {"error":{"message":"engine crashed"}}` + "\n\ndata: [DONE]\n\n"),
	} {
		server := httptest.NewServer(handler)
		out, err := execute(t.Context(), "--url", server.URL, "--name", "bad", "--workload", "single")
		server.Close()
		require.ErrorContains(t, err, "single, run 1 of 5, bad: request 1: ")
		require.ErrorContains(t, err, want)
		require.Empty(t, out)
	}
}

func TestBadFlags(t *testing.T) {
	var rec recorder
	url := rec.serve(t, "")
	for want, args := range map[string][]string{
		"at least one --url": {},
		"must look like":     {"--url", strings.TrimPrefix(url, "http://")},
		"is repeated":        {"--url", url, "--url", url + "/v1"},
		"one --start":        {"--url", url, "--url", url, "--start", "true"},
		"one --name":         {"--url", url, "--name", "a", "--name", "b"},
		"--runs":             {"--url", url, "--runs", "0"},
		"from 0 to 1":        {"--url", url, "--drop-below", "80"},
		"choose from single": {"--url", url, "--workload", "nonesuch"},
		"give --start":       {"--url", url, "--workload", "single,resume"},
		"already answers":    {"--url", url, "--start", "true"},
	} {
		_, err := execute(t.Context(), args...)
		require.ErrorContains(t, err, want)
	}
	require.Empty(t, rec.seen)
}
