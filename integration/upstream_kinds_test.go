package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// serveInFrontOf puts Tacho in front of a mock that identifies itself as that owner's servers do. It has a context of 4096 tokens.
func serveInFrontOf(t *testing.T, owner, block string, health int, apiReply func(w http.ResponseWriter, body gjson.Result)) *server {
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); r.URL.Path {
		case "/v1/models":
			fmt.Fprintf(w, `{"data":[{"id":"theirs","owned_by":%q,"max_model_len":4096}]}`, owner)
		case "/health":
			w.WriteHeader(health)
			fmt.Fprint(w, `{"status":"ok"}`)
		case chatRoute, completionsRoute:
			apiReply(w, gjson.ParseBytes(body))
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(mock.Close)
	return serveConfig(t, fmt.Sprintf("model \"smol\" {\nengine = \"upstream\"\noptions { urls = [%q] }\n%s\n}", mock.URL, block))
}

// echoRequest replies with the request's own JSON.
func echoRequest(w http.ResponseWriter, body gjson.Result) {
	sendDeltas(w, fmt.Sprintf(`"content":%q`, body.Raw))
	sendEnding(w, "stop", "null")
}

func TestAnAgentIsAnsweredByVLLMOnMistral(t *testing.T) {
	t.Parallel()
	s := serveInFrontOf(t, "vllm", "", http.StatusOK, func(w http.ResponseWriter, body gjson.Result) {
		refuse := func(message string) {
			http.Error(w, fmt.Sprintf(`{"error":{"message":%q}}`, message), http.StatusBadRequest)
		}
		switch limit := body.Get("max_tokens").Int(); {
		case body.Get("chat_template_kwargs").Exists():
			refuse("chat_template is not supported for Mistral tokenizers.")
		case limit > 4096:
			refuse(fmt.Sprintf("max_tokens=%d cannot be greater than max_model_len=4096.", limit))
		default:
			echoRequest(w, body)
		}
	})
	a := s.ok(t, messagesRoute, object{"messages": user("Hi"), "max_tokens": 32000, "output_config": object{"effort": "high"}})
	require.Equal(t, "high", gjson.Get(a.last("content.0.text").Str, "reasoning_effort").Str)
}

func TestTabbyAfterAnErrorMakesARequiredCall(t *testing.T) {
	t.Parallel()
	s := serveInFrontOf(t, "tabbyAPI", "", http.StatusServiceUnavailable, func(w http.ResponseWriter, body gjson.Result) {
		text := "No."
		if name := body.Get("json_schema.anyOf.0.properties.name.const"); name.Exists() {
			text = `{"name":` + name.Raw + `,"arguments":{"z":2}}`
		}
		sendDeltas(w, fmt.Sprintf(`"content":%q`, text))
		sendEnding(w, "stop", "null")
	})
	tools := []object{{"name": "other", "input_schema": object{}}, {"name": "look", "input_schema": object{"type": "object"}}}
	a := s.ok(t, messagesRoute, object{"messages": user("Hi"), "max_tokens": 9, "tools": tools, "tool_choice": object{"type": "tool", "name": "look"}})
	require.Equal(t, `[["tool_use"],"look",{"z":2},"tool_use"]`, a.last("[content.#.type,content.0.name,content.0.input,stop_reason]").Raw)
	require.NotEmpty(t, a.last("content.0.id").Str)
}

func TestADefaultThatAnUpstreamLacksFailsNoRequest(t *testing.T) {
	t.Parallel()
	s := serveInFrontOf(t, "FreeToken", "defaults {\nmin_p = 0.1\nrepeat_penalty = 1.1\ntop_p = 0.5\n}", http.StatusOK, echoRequest)
	for range 2 {
		sent := s.ok(t, chatRoute, object{"messages": user("Hi")}).last("choices.0.message.content").Str
		require.Equal(t, `{"top_p":0.5}`, gjson.Get(sent, "{top_p,min_p,repetition_penalty}").Raw)
	}
	for key, value := range (object{"min_p": 0.1, "repetition_penalty": 1.1, "seed": 1}) {
		a := s.post(t, chatRoute, object{"messages": user("Hi"), "stream": true, key: value})
		require.Equal(t, http.StatusBadRequest, a.status, a.text)
		require.Equal(t, key, a.last("error.param").Str)
	}
	s.stop()
	require.Equal(t, 2, strings.Count(s.log(), "a default is left out"))
}
