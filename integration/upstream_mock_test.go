package integration

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

type upstreamRequest struct {
	header http.Header
	body   gjson.Result
}

// mockUpstream is an OpenAI-compatible server that has neither Responses nor Anthropic's API. It records each request.
func mockUpstream(t *testing.T, apiReply http.HandlerFunc) (url string, requests <-chan upstreamRequest) {
	recorded, routes := make(chan upstreamRequest, 100), http.NewServeMux()
	routes.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"data":[{"id":"theirs"}]}`) })
	for _, route := range []string{chatRoute, completionsRoute, "/v1/embeddings", "/v1/rerank"} {
		routes.HandleFunc("POST "+route, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			recorded <- upstreamRequest{r.Header, gjson.ParseBytes(body)}
			apiReply(w, r)
		})
	}
	mock := httptest.NewServer(routes)
	t.Cleanup(mock.Close)
	return mock.URL, recorded
}

func sendDeltas(w http.ResponseWriter, deltas ...string) {
	for _, delta := range deltas {
		fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{%s}}]}\n\n", delta)
		w.(http.Flusher).Flush()
	}
}

func sendEnding(w http.ResponseWriter, reason, usage string) {
	fmt.Fprintf(w, "data: {\"choices\":[{\"finish_reason\":%q}]}\n\ndata: {\"choices\":[],\"usage\":%s}\n\ndata: [DONE]\n\n", reason, usage)
}

func TestUpstreamMarksWhatItTimedAndInventsNothing(t *testing.T) {
	t.Parallel()
	counting := func(usage string) *server {
		url, _ := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
			sendDeltas(w, `"content":"a"`, `"content":"b"`)
			sendEnding(w, "stop", usage)
		})
		return serveUpstream(t, object{"urls": []string{url}}, "")
	}
	throughEachAPI(t, counting(`{"prompt_tokens":9,"completion_tokens":5}`), func(ours apiReply, _ string) {
		require.Equal(t, `["prompt_n","prompt_ms","predicted_n","predicted_ms","predicted_per_token_ms","predicted_per_second","source"]`,
			ours.last("timings").Get("@keys").Raw)
		require.Equal(t, `[9,5,"proxy"]`, ours.last("timings").Get("[prompt_n,predicted_n,source]").Raw)
	})
	throughEachAPI(t, counting("null"), func(ours apiReply, _ string) { require.Empty(t, ours.all("timings")) })
}

func TestUpstreamPassesToolsReasoningAndImages(t *testing.T) {
	t.Parallel()
	url, requests := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		sendDeltas(w, `"reasoning_content":"Hm."`, `"content":"Looking."`,
			`"tool_calls":[{"index":0,"id":"c2","function":{"name":"look","arguments":"{\"z\":"}}]`, `"tool_calls":[{"index":0,"function":{"arguments":"2}"}}]`)
		sendEnding(w, "tool_calls", `{"prompt_tokens":9,"completion_tokens":5,"completion_tokens_details":{"reasoning_tokens":2}}`)
	})
	s := serveUpstream(t, object{"urls": []string{url}, "api_key": "their-key"}, `key "team" { secret = "our-key" }`)
	var picture bytes.Buffer
	require.NoError(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2))))
	data := base64.StdEncoding.EncodeToString(picture.Bytes())
	const schema = `{"type":"object","properties":{"z":{"type":"integer"},"a":{"type":"string"}}}`
	fill := strings.NewReplacer("SCHEMA", schema, "DATA", data, "ARGUMENTS", `"{\"z\":1}"`).Replace
	messages := fill(`[{"role":"user","content":[{"type":"text","text":"See"},{"type":"image_url","image_url":{"url":"data:image/png;base64,DATA"}}]},
		{"role":"assistant","content":"","reasoning_content":"So.","tool_calls":[{"id":"c1","type":"function","function":{"name":"look","arguments":ARGUMENTS}}]},
		{"role":"tool","tool_call_id":"c1","name":"look","content":"grey"}]`)
	for route, c := range map[string]struct{ body, paths, want string }{
		chatRoute: {
			`{"reasoning_effort":"low","best_temper":{"b":1,"a":2},"tool_choice":"required","messages":` + messages + `,
			"tools":[{"type":"function","function":{"name":"look","parameters":SCHEMA}}]}`,
			`[choices.0.message.[reasoning_content,content,tool_calls.0.id,tool_calls.0.function.arguments],choices.0.finish_reason,usage.completion_tokens_details.reasoning_tokens]`,
			`[["Hm.","Looking.","c2","{\"z\":2}"],"tool_calls",2]`,
		},
		responsesRoute: {
			`{"reasoning":{"effort":"low"},"tool_choice":"required","tools":[{"type":"function","name":"look","parameters":SCHEMA}],"input":[
			{"role":"user","content":[{"type":"input_text","text":"See"},{"type":"input_image","image_url":"data:image/png;base64,DATA"}]},
			{"type":"reasoning","summary":[],"content":[{"type":"reasoning_text","text":"So."}]},
			{"type":"function_call","call_id":"c1","name":"look","arguments":ARGUMENTS},{"type":"function_call_output","call_id":"c1","output":"grey"}]}`,
			`[output.#.type,output.2.call_id,output.2.arguments]`, `[["reasoning","message","function_call"],"c2","{\"z\":2}"]`,
		},
		messagesRoute: {
			`{"max_tokens":9,"output_config":{"effort":"low"},"tool_choice":{"type":"any"},"tools":[{"name":"look","input_schema":SCHEMA}],"messages":[
			{"role":"user","content":[{"type":"text","text":"See"},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"DATA"}}]},
			{"role":"assistant","content":[{"type":"thinking","thinking":"So."},{"type":"tool_use","id":"c1","name":"look","input":{"z":1}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1","content":"grey"}]}]}`,
			`[content.#.type,content.2.id,content.2.input,stop_reason]`, `[["thinking","text","tool_use"],"c2",{"z":2},"tool_use"]`,
		},
	} {
		ours := s.ok(t, route, fill(c.body), "Authorization", "Bearer our-key", "X-Api-Key", "our-key")
		require.Equal(t, c.want, ours.last(c.paths).Raw, ours.text)
		sent := <-requests
		require.JSONEq(t, messages, sent.body.Get("messages").Raw, route)
		require.Equal(t, `["theirs","low","required",`+schema+`]`, sent.body.Get("[model,reasoning_effort,tool_choice,tools.0.function.parameters]").Raw)
		require.Equal(t, route == chatRoute, sent.body.Get("best_temper").Raw == `{"b":1,"a":2}`)
		require.Equal(t, "Bearer their-key", sent.header.Get("Authorization"))
		require.NotContains(t, fmt.Sprint(sent.header, sent.body), "our-key")
	}
}

func TestUpstreamPassesEmbeddingsAndReranking(t *testing.T) {
	t.Parallel()
	url, requests := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data":[{"index":0,"embedding":[1,0]},{"index":1,"embedding":[0,1]}],"usage":{"prompt_tokens":4},
			"results":[{"index":1,"relevance_score":0.5},{"index":0,"relevance_score":0.25}]}`)
	})
	s := serveUpstream(t, object{"urls": []string{url}}, "")
	embedded := s.ok(t, "/v1/embeddings", object{"input": []string{"a", "b"}})
	require.Equal(t, `[[[1,0],[0,1]],4,"proxy"]`, embedded.last("[data.#.embedding,usage.prompt_tokens,timings.source]").Raw)
	require.Equal(t, `["a","b"]`, (<-requests).body.Get("input").Raw)
	ranked := s.ok(t, "/v1/rerank", object{"query": "q", "documents": []string{"a", "b"}})
	require.Equal(t, `[[1,0.5],[0,0.25]]`, ranked.last("results.#.[index,relevance_score]").Raw)
	require.Equal(t, `["q",["a","b"]]`, (<-requests).body.Get("[query,documents]").Raw)
}

func TestUpstreamKeyReachesNoLogOrClient(t *testing.T) {
	t.Parallel()
	statuses := make(chan int, 1)
	url, _ := mockUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "you sent "+r.Header.Get("Authorization"), <-statuses)
	})
	s := serveUpstream(t, object{"urls": []string{url}, "api_key": "their-key"}, `log_level = "trace"`)
	for theirs, ours := range map[int]int{400: 400, 401: 500, 403: 500, 429: 503, 502: 503} {
		statuses <- theirs
		refused := s.post(t, chatRoute, object{"messages": user("Hi"), "stream": true})
		require.Equal(t, ours, refused.status)
		require.NotContains(t, refused.text, "their-key")
	}
	s.stop()
	require.Contains(t, s.log(), "you sent Bearer [redacted]")
	require.NotContains(t, s.log(), "their-key")
}

func TestAClientThatFallsFarBehindLosesItsRequest(t *testing.T) {
	t.Parallel()
	stopped := make(chan struct{})
	url, _ := mockUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		defer close(stopped)
		for r.Context().Err() == nil {
			sendDeltas(w, `"content":"a"`)
		}
	})
	s := serveUpstream(t, object{"urls": []string{url}}, "")
	unread, err := s.send(t.Context(), http.MethodPost, chatRoute, say("Go on.").with(object{"stream": true}))
	require.NoError(t, err)
	defer unread.Body.Close()
	record := s.record(t, "outcome=")
	require.Equal(t, "cancelled", record["outcome"])
	<-stopped
}

func TestResponsesItemsMakeOneMessageOfEachReply(t *testing.T) {
	t.Parallel()
	url, requests := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) { sendEnding(w, "stop", "null") })
	thought := func(text string) object {
		return object{"type": "reasoning", "content": []object{{"type": "reasoning_text", "text": text}}}
	}
	said := func(text string) object { return object{"role": "assistant", "content": text} }
	serveUpstream(t, object{"urls": []string{url}}, "").ok(t, responsesRoute, object{"input": []object{
		user("Hi")[0], thought("Cut"), user("Again")[0],
		thought("One."), thought("Two."), said("Before."), {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}, said("After."),
		{"type": "function_call_output", "call_id": "c", "output": "grey"}, said("Grey."), said("Quite."), user("Thanks")[0],
	}})
	require.JSONEq(t, `[["user","Hi"], ["assistant","Cut",""], ["user","Again"], ["assistant","One.\nTwo.","Before.\nAfter.","c"],
		["tool","grey"], ["assistant","Grey."], ["assistant","Quite."], ["user","Thanks"]]`,
		(<-requests).body.Get("messages.#.[role,reasoning_content,content,tool_calls.0.id]").Raw)
}

func TestCountingOnAnUpstreamKeepsToItsSalt(t *testing.T) {
	t.Parallel()
	url, requests := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		sendEnding(w, "length", `{"prompt_tokens":9,"completion_tokens":1}`)
	})
	s := serveUpstream(t, object{"urls": []string{url}, "kind": "vllm"}, "")
	salt := func(route string) string {
		s.ok(t, route, say("Hi").with(object{"max_tokens": 1, "cache_salt": "mine"}))
		return (<-requests).body.Get("cache_salt").Str
	}
	require.NotEmpty(t, salt(messagesRoute))
	require.Equal(t, salt(messagesRoute), salt(messagesRoute+"/count_tokens"))
}
