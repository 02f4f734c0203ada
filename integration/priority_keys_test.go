package integration

import (
	"cmp"
	"net/http"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/require"
)

func keysOfEachPriority() string {
	return keyBlock("low", `priority = "low"`) + keyBlock("normal") + keyBlock("high", `priority = "high"`)
}

func TestARequestMayOnlyLowerItsPriority(t *testing.T) {
	t.Parallel()
	s, _ := serveScripted(t, keysOfEachPriority())
	bodies := map[string]object{embeddingsRoute: {"input": "a"}, rerankRoute: {"query": "a", "documents": []string{"a"}}}
	for _, r := range requestsByRoute {
		bodies[r.route] = r.body
	}
	for _, c := range []struct {
		key  string
		keys object
		want string
	}{
		{"low", nil, "low"}, {"normal", nil, "normal"}, {"high", nil, "high"},
		{"high", object{"service_tier": "flex"}, "low"}, {"high", object{"priority": 1}, "low"},
		{"high", object{"service_tier": "default"}, "normal"}, {"high", object{"service_tier": "standard_only"}, "normal"},
		{"high", object{"service_tier": "auto", "priority": 0}, "high"}, {"high", object{"service_tier": "priority", "priority": 5}, "low"},
		{"normal", object{"service_tier": "priority", "priority": -5}, "normal"}, {"normal", object{"service_tier": "scale"}, "normal"},
		{"low", object{"service_tier": "default"}, "low"}, {"low", object{"service_tier": "fast", "priority": -1}, "low"},
		{"normal", object{"service_tier": "on_demand", "priority": "high"}, "normal"}, {"normal", object{"service_tier": 1, "priority": object{}}, "normal"},
	} {
		for route, body := range bodies {
			key := s.withKey(c.key)
			a := key.post(t, route, body.with(c.keys))
			if route != embeddingsRoute && route != rerankRoute { // This engine refuses those, and they get their rows all the same.
				require.Equal(t, http.StatusOK, a.status, a.text)
			}
			got := key.fetch(t, "/v1/requests/"+a.requestID()).Get("priority").Str
			require.Equal(t, c.want, cmp.Or(got, "normal"), "%s %s %v", route, c.key, c.keys)
		}
	}
}

func TestRepliesNameTheTierThatWasUsed(t *testing.T) {
	t.Parallel()
	s, _ := serveScripted(t, keysOfEachPriority())
	for key, want := range map[string][2]string{"low": {"flex", "batch"}, "normal": {"default", "standard"}, "high": {"priority", "priority"}} {
		first, second := officialClients(s, key, func() {})
		chat, message := openaiAsks("m", "a"), anthropicAsks("m", "a")
		chat.ServiceTier, message.ServiceTier = openai.ChatCompletionNewParamsServiceTierPriority, anthropic.MessageNewParamsServiceTierAuto
		completion, err := first.Chat.Completions.New(t.Context(), chat)
		require.NoError(t, err)
		reply, err := second.Messages.New(t.Context(), message)
		require.NoError(t, err)
		require.Equal(t, want, [2]string{string(completion.ServiceTier), string(reply.Usage.ServiceTier)})

		streamed := func(route string, body object, path string) string {
			return s.withKey(key).ok(t, route, body.with(object{"stream": true, "service_tier": "auto"})).last(path).Str
		}
		require.Equal(t, want[0], streamed(chatRoute, say("a"), "service_tier"))
		require.Equal(t, want[0], streamed(responsesRoute, object{"input": "a"}, "response.service_tier"))
		require.Equal(t, want[1], streamed(messagesRoute, say("a"), "message.usage.service_tier"))
	}
	require.NotContains(t, s.withKey("high").ok(t, chatRoute, say("a")).text, "service_tier")
}

func TestAClientCannotRaiseItsPriorityAtAnUpstream(t *testing.T) {
	t.Parallel()
	url, requests := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		sendDeltas(w, `"content":"a"`)
		sendEnding(w, "stop", `{"prompt_tokens":9,"completion_tokens":1}`)
	})
	s := serveUpstream(t, object{"urls": []string{url}}, "")
	raised := object{"priority": -987, "Priority": -987, "service_tier": "ultrafast", "SERVICE_TIER": "ultrafast", "best_temper": 1}
	for _, r := range requestsByRoute {
		s.ok(t, r.route, r.body.with(raised))
		sent := (<-requests).body
		require.NotRegexp(t, "-987|ultrafast", sent.Raw, r.route)
		require.Equal(t, r.route != messagesRoute && r.route != responsesRoute, sent.Get("best_temper").Exists(), r.route)
	}
}
