package integration

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/require"
)

const (
	byAnAdmin   = "the request was cancelled by an admin"
	byItsOwnKey = "the request was cancelled by a caller with the same key"
)

func cancellingKeys() string {
	return keyBlock("team") + keyBlock("other") + keyBlock("ops", "admin = true")
}

func (s *server) cancelRequest(t *testing.T, id string) apiReply {
	t.Helper()
	return s.post(t, "/v1/requests/"+id+"/cancel", "")
}

// postLater sends a request in the background. The returned function waits for its whole reply.
func (s *server) postLater(t *testing.T, route string, body object) func() apiReply {
	var response *http.Response
	sent := make(chan error, 1)
	go func() {
		var err error
		response, err = s.send(t.Context(), http.MethodPost, route, body) //nolint:bodyclose // Below.
		sent <- err
	}()
	return func() apiReply {
		require.NoError(t, <-sent)
		defer response.Body.Close()
		return read(t, response, response.Body)
	}
}

// cancelIn has an admin cancel the team's one request that matches, and checks that its reply and its history row say so.
func (s *server) cancelIn(t *testing.T, query string, reply func() apiReply) apiReply {
	t.Helper()
	id := s.awaitLiveRows(t, "team", query, 1)[0].Get("id").Str
	require.JSONEq(t, fmt.Sprintf(`{"id": %q, "cancelled": true}`, id), s.withKey("ops").cancelRequest(t, id).text)
	a := reply()
	require.Contains(t, a.events[len(a.events)-1].Get("[error.message,response.error.message]").Value(), byAnAdmin, a.text)
	if a.header.Get("Content-Type") != "text/event-stream" {
		require.Equal(t, []any{400, "false"}, []any{a.status, a.header.Get("X-Should-Retry")})
	}
	require.Equal(t, []any{"cancelled", byAnAdmin}, s.withKey("team").fetch(t, "/v1/requests/"+id).Get("[outcome,error]").Value())
	return a
}

func TestCancellingInEachPhase(t *testing.T) { onThese(t, testCancellingInEachPhase, onGGML, onEXL) }

// Each request is far too long to end by itself.
func testCancellingInEachPhase(t *testing.T, on *setup) {
	s := serveConfig(t, cancellingKeys()+fmt.Sprintf("model \"smol\" { %s context = 200000\nparallel = 1\noptions { threads = 1 }\n}",
		on.keys(tinyFolder(t, on.engine))))
	team := s.withKey("team")
	for _, r := range requestsByRoute {
		s.cancelIn(t, `phase=="decode"`, team.postLater(t, r.route, r.body.with(endlessReply)))
		stream := team.open(t, r.route, r.body.with(endlessReply))
		a := s.cancelIn(t, `phase=="decode"`, func() apiReply { return stream.rest(t) })
		require.NotRegexp(t, `\[DONE\]|message_stop|response.completed|"stop":true`, a.text, "it must not pass for a whole reply")
	}
	long := team.postLater(t, completionsRoute, object{"prompt": slices.Repeat([]int{500, 600, 700}, 60_000)})
	s.awaitLiveRows(t, "team", `phase=="prefill"`, 1)
	// A request of a lower priority waits for the only slot.
	waiting := team.postLater(t, completionsRoute, endlessReply.with(object{"prompt": "Hi", "service_tier": "flex", "stream": true}))
	s.cancelIn(t, `phase=="queue"`, waiting)
	require.Equal(t, "request_cancelled", s.cancelIn(t, `phase=="prefill"`, long).last("error.code").Str)
	team.ok(t, chatRoute, say("Hi").with(object{"max_tokens": 1}))
}

func TestCancellingVectorsAndScores(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, cancellingKeys()+cpuModelBlock("embedder", pulled(t, embedderRepo))+cpuModelBlock("reranker", pulled(t, rerankerRepo)))
	texts := slices.Repeat([]string{strings.Repeat("jam ", 400)}, 2048)
	s.cancelIn(t, `phase=="prefill"`, s.withKey("team").postLater(t, embeddingsRoute, object{"model": "embedder", "input": texts}))
	s.cancelIn(t, `phase=="prefill"`, s.withKey("team").postLater(t, rerankRoute, object{"model": "reranker", "query": "tea", "documents": texts}))
}

func TestCancellingAWait(t *testing.T) {
	t.Parallel()
	s, set := serveScripted(t, cancellingKeys())
	team := s.withKey("team")
	set("hold", true)
	s.cancelIn(t, `phase=="load"`, team.postLater(t, messagesRoute, say("a").with(object{"stream": true})))
	set("hold", false)
	team.ok(t, chatRoute, say("a"))
	set("hold", true)
	s.withKey("other").open(t, chatRoute, say("WAIT"))
	s.cancelIn(t, `model=="m"`, team.postLater(t, chatRoute, say("WAIT")))
}

func TestOnlyItsKeyOrAnAdminCancelsARequest(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	s := serveConfig(t, scriptedModelIn(folder)+cancellingKeys())
	team := s.withKey("team")
	team.ok(t, chatRoute, say("a"))
	writeFile(t, folder+"/hold", "")
	stream := team.open(t, chatRoute, say("a WAIT"))
	id := stream.response.Header.Get("X-Request-Id")
	s.reload(t, scriptedModelIn(folder)+cancellingKeys())
	require.Equal(t, http.StatusUnauthorized, s.cancelRequest(t, id).status)
	foreign := s.withKey("other").cancelRequest(t, id)
	require.Equal(t, http.StatusNotFound, foreign.status)

	require.Equal(t, id, team.cancelRequest(t, "chatcmpl-"+id).last("id").Str, "a reply's id will do")
	require.Equal(t, byItsOwnKey, stream.rest(t).last("error.message").Str)
	ended := team.cancelRequest(t, id)
	require.Equal(t, []any{foreign.status, foreign.text}, []any{ended.status, ended.text})
}

func TestOfficialClientsDoNotRetryACancelledRequest(t *testing.T) {
	t.Parallel()
	s, set := serveScripted(t, cancellingKeys())
	s.withKey("team").ok(t, chatRoute, say("a"))
	set("hold", true)
	var tries atomic.Int32
	first, second := officialClients(s, "team", func() { tries.Add(1) })
	type events interface {
		Next() bool
		Err() error
	}
	drain := func(stream events) error {
		for stream.Next() {
			continue
		}
		return stream.Err()
	}
	chat, message := openaiAsks("m", "a WAIT"), anthropicAsks("m", "a WAIT")
	for name, call := range map[string]func(context.Context) error{
		"OpenAI":             func(ctx context.Context) error { _, err := first.Chat.Completions.New(ctx, chat); return err },
		"OpenAI's stream":    func(ctx context.Context) error { return drain(first.Chat.Completions.NewStreaming(ctx, chat)) },
		"Anthropic":          func(ctx context.Context) error { _, err := second.Messages.New(ctx, message); return err },
		"Anthropic's stream": func(ctx context.Context) error { return drain(second.Messages.NewStreaming(ctx, message)) },
	} {
		tries.Store(0)
		ended := make(chan error)
		go func() { ended <- call(t.Context()) }()
		s.withKey("ops").cancelRequest(t, s.awaitLiveRows(t, "team", `phase=="decode"`, 1)[0].Get("id").Str)
		err := <-ended
		switch name {
		case "OpenAI":
			var e *openai.Error
			require.ErrorAs(t, err, &e)
			require.Equal(t, []string{"request_cancelled", byAnAdmin}, []string{e.Code, e.Message})
		case "Anthropic":
			var e *anthropic.Error
			require.ErrorAs(t, err, &e)
			require.Contains(t, e.RawJSON(), byAnAdmin)
		default:
			require.ErrorContains(t, err, byAnAdmin, name)
		}
		require.EqualValues(t, 1, tries.Load(), name)
	}
}
