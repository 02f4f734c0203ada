package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/backendtest"
)

// serveUpstream serves the model "smol" through the upstream engine. more goes at the top of the config.
func serveUpstream(t *testing.T, options object, more string) *server {
	var lines []string
	for key, value := range options {
		text, err := json.Marshal(value)
		require.NoError(t, err)
		lines = append(lines, key+" = "+string(text))
	}
	return serveConfig(t, fmt.Sprintf("%s\nmodel \"smol\" {\nengine = \"upstream\"\noptions {\n%s\n}\n}", more, strings.Join(lines, "\n")))
}

// upstreamTap is a proxy in front of a real server, which records that server's latest reply.
type upstreamTap struct {
	url  string
	mu   sync.Mutex
	said bytes.Buffer
}

func newUpstreamTap(t *testing.T, address string) *upstreamTap {
	target, err := url.Parse(address)
	require.NoError(t, err)
	tap := &upstreamTap{}
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Transport: &http.Transport{DisableKeepAlives: true},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			// The reply's first byte closes the client's body, and a transport that is still reading it hangs up.
			if r.Out.Body != nil {
				body, _ := io.ReadAll(r.Out.Body)
				r.Out.Body = io.NopCloser(bytes.NewReader(body))
			}
		},
		ModifyResponse: func(r *http.Response) error {
			if r.Request.Method == http.MethodPost {
				r.Body = struct {
					io.Reader
					io.Closer
				}{io.TeeReader(r.Body, tap), r.Body}
			}
			return nil
		},
	})
	t.Cleanup(proxy.Close)
	tap.url = proxy.URL
	return tap
}

func (tap *upstreamTap) Write(p []byte) (int, error) {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	return tap.said.Write(p)
}

func (tap *upstreamTap) take() (a apiReply) {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	a.text = tap.said.String()
	for line := range strings.Lines(a.text) {
		a.events = append(a.events, gjson.Parse(strings.TrimPrefix(line, "data: ")))
	}
	tap.said.Reset()
	return a
}

// throughEachAPI asks in every dialect, whole and streamed, and gives check our answer and its text.
func throughEachAPI(t *testing.T, s *server, check func(ours apiReply, text string)) {
	const question = "Count from one to twenty."
	for route, c := range map[string]struct {
		body object
		text []string
	}{
		chatRoute:        {object{"messages": user(question)}, []string{"choices.0.message.content", "choices.0.delta.content"}},
		completionsRoute: {object{"prompt": "1, 2, 3,"}, []string{"choices.0.text", "choices.0.text"}},
		responsesRoute:   {object{"input": question}, []string{"output.0.content.0.text", "delta"}},
		messagesRoute:    {object{"messages": user(question)}, []string{"content.0.text", "delta.text"}},
	} {
		for i, stream := range []bool{false, true} {
			ours := s.ok(t, route, c.body.with(object{"stream": stream, "max_tokens": 5, "temperature": 0}))
			text := strings.Join(ours.strings(c.text[i]), "")
			require.NotEmpty(t, text, ours.text)
			check(ours, text)
		}
	}
}

// requireTheirTimings is for an upstream that has llama-server's timings.
func requireTheirTimings(t *testing.T, s *server, tap *upstreamTap) {
	hits := 0
	throughEachAPI(t, s, func(ours apiReply, text string) {
		theirs := tap.take()
		require.Equal(t, theirs.content(0), text)
		for _, key := range []string{"cache_n", "prompt_n", "predicted_n", "prompt_ms", "predicted_ms", "prompt_per_second", "predicted_per_second"} {
			want, got := theirs.last("timings."+key), ours.last("timings."+key)
			require.True(t, want.Exists() && got.Exists(), "%s in %s", key, ours.text)
			require.InDelta(t, want.Num, got.Num, want.Num/1e4, key)
		}
		require.False(t, ours.last("timings.source").Exists())
		require.Greater(t, ours.last("timings.queue_ms").Num, theirs.last("timings.queue_ms").Num)
		hits += ours.count(t, "timings.cache_n")
	})
	require.Positive(t, hits)

	long := object{"messages": user(filler(120)), "stream": true}
	refused := s.post(t, chatRoute, long)
	theirs := tap.take()
	require.Equal(t, http.StatusBadRequest, refused.status)
	require.Equal(t, sdk.ContextLengthError(theirs.count(t, "error.n_prompt_tokens"), theirs.count(t, "error.n_ctx")).Message, refused.last("error.message").Str)
	require.Equal(t, theirs.count(t, "error.n_ctx"), s.get(t, "/v1/models").count(t, "data.0.context_length"))
}

func llamaServerCommand(t *testing.T, port string) []string {
	return peerTool(t, "llama-server", "-m", ggufFile(t), "--port", port, "-t", "1", "-c", "256", "-np", "1").Args
}

func TestUpstreamLlamaServer(t *testing.T) {
	t.Parallel()
	peer := serveLlama(t, ggufFile(t), "-c", "256")
	tap := newUpstreamTap(t, peer.url)
	s := serveUpstream(t, object{"urls": []string{tap.url + "/v1/"}}, "")
	requireTheirTimings(t, s, tap)
	s.await(t, `device="llama-server at`)

	stopped := s.ok(t, messagesRoute, object{"messages": user("Hello"), "max_tokens": 30, "temperature": 0, "stop_sequences": []string{" "}})
	require.Equal(t, " ", stopped.last("stop_sequence").Str)
	require.Equal(t, stopped.count(t, "usage.input_tokens")+stopped.count(t, "usage.cache_read_input_tokens"),
		s.ok(t, messagesRoute+"/count_tokens", object{"messages": user("Hello")}).count(t, "input_tokens"))
	// Only llama-server knows this key, and that it must be a list.
	require.Equal(t, http.StatusBadRequest, s.post(t, chatRoute, object{"messages": user("Hello"), "dry_sequence_breakers": 1}).status)

	// Its one slot takes prompts in turn, and it reports no queue time. If they overlapped, they would last a quarter as long.
	tap.take()
	inTurn := s.ok(t, completionsRoute, object{"prompt": []string{"a", "b", "c", "d"}, "max_tokens": 12, "ignore_eos": true})
	sum := 0.0
	for _, chunk := range tap.take().events {
		if chunk.Get("usage").Exists() {
			sum += chunk.Get("timings.predicted_ms").Num
		}
	}
	require.Positive(t, sum)
	require.Greater(t, inTurn.last("timings.predicted_ms").Num, 0.6*sum)

	// llama-server has one cache for all.
	requireUpstreamConforms(t, peer.url, "cache-scopes")
}

func requireUpstreamConforms(t *testing.T, url string, skip ...string) {
	engine := []string{inRepository("bin", "tacho-engine-upstream")}
	config := backendtest.Config{Model: sdk.ModelSpec{Options: sdk.Values{"urls": []any{url}}}, Skip: skip}
	require.NoError(t, backendtest.Run(t.Context(), engine, config, func(o backendtest.Outcome) { t.Log(o) }))
}

func TestUpstreamTacho(t *testing.T) {
	t.Parallel()
	peer := onGGML.serve(t, "context=256")
	tap := newUpstreamTap(t, peer.url)
	s := serveUpstream(t, object{"urls": []string{tap.url}}, "")
	requireTheirTimings(t, s, tap)

	ours := s.ok(t, completionsRoute, repetitive(t, peer).with(object{"prompt": jams, "max_tokens": 12}))
	theirs := tap.take()
	require.Equal(t, theirs.count(t, "timings.draft_n"), ours.count(t, "timings.draft_n"))
	require.Equal(t, theirs.count(t, "timings.draft_n_accepted"), ours.count(t, "usage.draft_tokens_accepted"))
	require.Equal(t, 1.0, s.ok(t, chatRoute, say("Hi").with(object{"max_tokens": 4, "ignore_eos": true, "explain": true})).last("explain.batch_size").Num)

	keyed := serveUpstream(t, object{"urls": []string{tap.url}}, `key "a" { secret = "key-a" }`+"\n"+`key "b" { secret = "key-b" }`)
	cached := func(key string) int {
		return keyed.ok(t, completionsRoute, object{"prompt": filler(2), "max_tokens": 1}, "Authorization", "Bearer "+key).count(t, "timings.cache_n")
	}
	require.Zero(t, cached("key-a"))
	require.Positive(t, cached("key-a"))
	require.Zero(t, cached("key-b"), "one key's prompt is not cached for another")
}

func TestUpstreamCommand(t *testing.T) {
	t.Parallel()
	// The shell stays as the server's parent, and leaves another child behind.
	command := append([]string{"sh", "-c", `sleep 600 & "$@"; exit 7`, "sh"}, llamaServerCommand(t, "{port}")...)
	ask := func(s *server) bool {
		return s.post(t, completionsRoute, object{"prompt": "1, 2,", "max_tokens": 1}).status == http.StatusOK
	}
	// tree returns the engine, and then all below it, the server last.
	tree := func(s *server) []int {
		s.until(t, "it answers", func() bool { return ask(s) })
		ids, running := s.engines(t), processes(t)
		for i := 0; i < len(ids); i++ {
			for id, p := range running {
				if p.parent == ids[i] {
					ids = append(ids, id)
				}
			}
		}
		require.Len(t, ids, 5, "the engine, the keeper, the shell and its two children")
		if strings.HasPrefix(readFile(t, fmt.Sprintf("/proc/%d/comm", ids[4])), "sleep") {
			ids[3], ids[4] = ids[4], ids[3]
		}
		return ids
	}
	s := serveUpstream(t, object{"command": command}, "")
	for _, victim := range []int{4, 0} {
		ids := tree(s)
		require.NoError(t, syscall.Kill(ids[victim], syscall.SIGKILL))
		awaitGone(t, ids)
	}
	s.await(t, `(?s)command ended.*exit status 7`)
	ids := tree(s)
	s.stop()
	awaitGone(t, ids)

	s = serveUpstream(t, object{"command": command}, "")
	ids = tree(s)
	require.NoError(t, s.cmd.Process.Kill())
	awaitGone(t, ids)
}
