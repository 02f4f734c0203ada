package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A marker is text, or a number, that a client sent and that the history must not hold.
const marker, markerNumber = "marmalade", 87654321

// wholeRequests use most of each dialect's keys, with the marker wherever a client writes its own words.
func wholeRequests() map[string]string {
	const (
		schema = `{"type": "object", "properties": {"@": {"type": "string", "pattern": "@", "$ref": "#/@"}}, "required": ["@"]}`
		shared = `"model": "", "stream": false, "temperature": 1, "seed": 1, "stop": ["@"], "logit_bias": {"1": 1}, "cache_salt": "@",
			"chat_template_kwargs": {"@": "@"}, "samplers": ["top_k", "temperature"], "dry_multiplier": 0, "service_tier": "auto", "priority": 0, "@": "@"`
	)
	requests := map[string]string{
		chatRoute: `{SHARED, "max_tokens": 1, "n": 1, "reasoning_effort": "@", "prediction": {"type": "content", "content": "@"}, "messages": [
			{"role": "user", "name": "@", "content": [{"type": "text", "text": "@"}]},
			{"role": "assistant", "reasoning_content": "@", "tool_calls": [{"id": "@", "type": "function", "function": {"name": "@", "arguments": "@"}}]},
			{"role": "tool", "tool_call_id": "@", "content": "@"}],
			"tools": [{"type": "function", "function": {"name": "@", "description": "@", "strict": true, "parameters": SCHEMA}}],
			"tool_choice": {"type": "function", "function": {"name": "@"}}}`,
		chatRoute + "?image": `{"max_tokens": 1, "messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:@,AAAA"}}]}]}`,
		"/chat/completions": `{"max_tokens": 1, "messages": [{"role": "user", "content": "@"}],
			"response_format": {"type": "json_schema", "json_schema": {"name": "@", "strict": true, "schema": SCHEMA}}}`,
		completionsRoute: `{SHARED, "max_tokens": 1, "prompt": [[1]], "echo": false, "suffix": "", "structured_outputs": {"regex": "(@"}}`,
		"/completion":    `{SHARED, "n_predict": 1, "prompt": ["@", 1], "grammar": "root ::= @"}`,
		"/completions":   `{"prompt": "@", "max_tokens": 1, "lora": [{"name": "@", "scale": 1}]}`,
		responsesRoute: `{SHARED, "max_output_tokens": 1, "instructions": "@", "metadata": {"@": "@"}, "previous_response_id": "", "input": [
			{"role": "user", "content": [{"type": "input_text", "text": "@"}]}, {"type": "reasoning", "summary": [{"type": "summary_text", "text": "@"}]},
			{"type": "function_call", "call_id": "@", "name": "@", "arguments": "@"}, {"type": "function_call_output", "call_id": "@", "output": "@"}],
			"tools": [{"type": "function", "name": "@", "parameters": SCHEMA}], "text": {"format": {"type": "json_schema", "name": "@", "schema": SCHEMA}}}`,
		"/responses": `{"input": [{"type": "item_reference", "id": "@"}]}`,
		messagesRoute: `{SHARED, "max_tokens": 1, "system": "@", "stop_sequences": ["@"], "thinking": {"type": "enabled", "budget_tokens": 1}, "messages": [
			{"role": "assistant", "content": [{"type": "thinking", "thinking": "@"}, {"type": "tool_use", "id": "@", "name": "@", "input": {"@": "@"}}]},
			{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "@", "content": "@"}, {"type": "text", "text": "@"}]}],
			"tools": [{"name": "@", "strict": true, "input_schema": SCHEMA}], "tool_choice": {"type": "tool", "name": "@"}}`,
		"/v1/embeddings": `{"model": "", "input": ["@"], "encoding_format": "float", "dimensions": 1}`,
		"/v1/rerank":     `{"model": "", "query": "@", "documents": ["@", {"text": "@"}], "top_n": 1}`,
	}
	for route, body := range requests {
		requests[route] = strings.ReplaceAll(strings.NewReplacer("SHARED", shared, "SCHEMA", schema).Replace(body), "@", marker)
	}
	return requests
}

// withMarkers returns copies of a JSON value, each with a marker in the place of one value or key.
func withMarkers(value any) []any {
	all := []any{marker, markerNumber + 0.5, -markerNumber, map[string]any{marker: marker}, []any{marker}}
	switch v := value.(type) {
	case []any:
		for i, item := range v {
			for _, other := range withMarkers(item) {
				all = append(all, slices.Concat(v[:i], []any{other}, v[i+1:]))
			}
		}
	case map[string]any:
		for key, item := range v {
			renamed := maps.Clone(v)
			delete(renamed, key)
			renamed[marker+key], all = item, append(all, renamed)
			for _, other := range withMarkers(item) {
				changed := maps.Clone(v)
				changed[key], all = other, append(all, changed)
			}
		}
	}
	return all
}

func TestAFailureHoldsNoneOfTheClientsText(t *testing.T) {
	t.Parallel()
	// This upstream refuses everything, and quotes it wherever it can.
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/v1/models" {
			fmt.Fprint(w, `{"data":[{"id":"theirs"}]}`)
			return
		} else if r.Method != http.MethodPost {
			http.NotFound(w, r)
			return
		}
		w.WriteHeader([]int{400, 422, 429, 500, 501}[len(body)%5])
		_ = json.NewEncoder(w).Encode(object{"error": object{"message": marker + string(body), "param": marker, "code": marker, "type": marker}})
	}))
	t.Cleanup(upstream.Close)
	raising := writeFile(t, filepath.Join(t.TempDir(), "raising.jinja"),
		`{% for m in messages %}{% if "`+marker+`" in m.content %}{{ raise_exception(m.content) }}{% endif %}{{ m.content }}{% endfor %}`)
	t.Run("a template", func(t *testing.T) {
		testFailuresHoldNoMarker(t, fmt.Sprintf("engine = \"scripted\"\nsource = %q\nchat_template = %q", t.TempDir(), raising))
	})
	t.Run("an upstream", func(t *testing.T) {
		testFailuresHoldNoMarker(t, fmt.Sprintf("engine = \"upstream\"\noptions { urls = [%q] }", upstream.URL))
	})
}

// testFailuresHoldNoMarker takes the keys of a model's block.
func testFailuresHoldNoMarker(t *testing.T, model string) {
	t.Parallel()
	dataDir := t.TempDir()
	s := serveIn(t, dataDir, "model \"m\" {\n"+model+"\n}\nresponses { store = false }")
	var failed, quoted int
	send := func(route string, body any, headers ...string) {
		if a := s.post(t, route, body, headers...); a.status != http.StatusOK {
			failed, quoted = failed+1, quoted+min(strings.Count(a.text, marker), 1)
			require.NotEmpty(t, s.fetch(t, "/v1/requests/"+a.requestID()).Get("error").Str, a.text)
		}
	}
	for route, text := range wholeRequests() {
		var body any
		require.NoError(t, json.Unmarshal([]byte(text), &body))
		for _, bad := range withMarkers(body) {
			data, err := json.Marshal(bad)
			require.NoError(t, err)
			send(route, string(data))
		}
		send(route, text)
		send(route, marker)
		send(route, text, "Content-Encoding", marker)
	}
	send(completionsRoute, object{"prompt": []int{markerNumber}, "max_tokens": 1})
	require.Greater(t, quoted, 100, "the replies quote the client, as they should")
	require.EqualValues(t, failed, s.fetch(t, "/v1/stats?outcome=failed").Get("total.requests").Int())
	s.stop()
	file := historyBytes(t, dataDir)
	require.Contains(t, file, "messages")
	for _, secret := range []string{marker, fmt.Sprint(markerNumber)} {
		if before, _, found := strings.Cut(file, secret); found {
			require.Failf(t, "the history has the client's text", "%q", before[len(before)-100:]+secret)
		}
	}
}

func TestARowSaysWhyItsRequestFailed(t *testing.T) {
	t.Parallel()
	folder, broken, ann, root := t.TempDir(), t.TempDir(), asKey("ann"), asKey("root")
	writeFile(t, filepath.Join(broken, "script.json"), "}")
	s := serveIn(t, t.TempDir(), scriptedModelIn(folder)+threeKeys+fmt.Sprintf("model \"broken\" {\nengine = \"scripted\"\nsource = %q\n}", broken))
	why := func(id string, key []string) string {
		row := s.fetch(t, "/v1/requests?outcome=failed&id="+id, key...).Get("data.0")
		require.Equal(t, row.Raw+"\n", s.fetch(t, "/v1/requests/"+id, key...).Raw)
		require.Equal(t, "ann", row.Get("key").Str)
		return row.Get("error").Str
	}
	for _, c := range []struct{ model, prompt, want, detail string }{
		{"m", strings.Repeat("a ", 1231), "the prompt has 1,231 tokens, and the limit is 100", ""},
		{"m", "BUSY", "the model's engine or upstream is overloaded", ""},
		{"m", "FAIL", "the server, its engine or its upstream failed on this request", ""},
		{"m", "ABORT", "the engine's process ended unexpectedly", ": the log has its exit status and last output"},
		{"broken", "a", `model "broken" is not available: its engine could not load it`, ": invalid character '}' looking for beginning of value"},
	} {
		id := s.post(t, chatRoute, say(c.prompt).with(object{"model": c.model}), ann...).requestID()
		require.Equal(t, c.want, why(id, ann))
		require.Equal(t, c.want+c.detail, why(id, root))
	}

	s.ok(t, "/admin/models/load", object{"model": "m"}, root...)
	writeFile(t, filepath.Join(folder, "hold"), "")
	for want, end := range map[string]func(*http.Response, string){
		"the client closed the connection":      func(r *http.Response, _ string) { _ = r.Body.Close() },
		"the request was cancelled by an admin": func(_ *http.Response, id string) { s.ok(t, "/v1/requests/"+id+"/cancel", "", root...) },
	} {
		response, err := s.send(t.Context(), http.MethodPost, chatRoute, say("a WAIT").with(object{"model": "m", "stream": true, "service_tier": "flex"}), ann...)
		require.NoError(t, err)
		id := response.Header.Get("X-Request-Id")
		end(response, id)
		s.until(t, "it has a row", func() bool { return s.listed(t, "?id="+id, ann...) != nil })
		require.JSONEq(t, fmt.Sprintf(`["cancelled", "low", %q]`, want), s.fetch(t, "/v1/requests/"+id, ann...).Get("[outcome,priority,error]").Raw)
		_ = response.Body.Close()
	}
}

func TestARowQuotesOnlyTheTemplatesOwnWords(t *testing.T) {
	t.Parallel()
	template := writeFile(t, filepath.Join(t.TempDir(), "raising.jinja"), `{% for m in messages %}
		{% if m.content == "tea" %}{{ raise_exception("Roles must alternate") }}{% endif %}
		{% if m.content == "jam" %}{{ raise_exception('Unknown dish: ' + m.content) }}{% endif %}
		{% if m.content == "bun" %}{{ raise_exception(m.content) }}{% endif %}
		{{ m.content }}{% endfor %}`)
	s := serveIn(t, t.TempDir(), fmt.Sprintf("model \"m\" {\nengine = \"scripted\"\nsource = %q\nchat_template = %q\n}", t.TempDir(), template))
	for text, want := range map[string]string{
		"tea": "the chat template refused these messages: Roles must alternate",
		"jam": "the chat template refused these messages: Unknown dish…",
		"bun": "the chat template failed on these messages",
	} {
		for route, body := range map[string]object{chatRoute: say(text), responsesRoute: {"input": text}} {
			require.Equal(t, want, s.fetch(t, "/v1/requests/"+s.post(t, route, body).requestID()).Get("error").Str, route)
		}
	}
}

func TestARefusedRequestKeepsItsKeyItsModelAndTheReason(t *testing.T) {
	t.Parallel()
	s := serveIn(t, t.TempDir(), scriptedModel(t)+threeKeys)
	for _, c := range []struct{ route, body, model, want string }{
		{chatRoute, `{"messages": [{"role": "jam"}]}`, "m", "messages[0].role must be one of system, developer, user, assistant, tool"},
		{chatRoute, `{HI, "model": "m", "top_p": 7}`, "m", "top_p must be between 0 and 1"},
		{chatRoute, `{HI, "logit_bias": {"jam": "x"}}`, "m", "logit_bias.… must be a number, not a string"},
		{chatRoute, `{HI, "logprobs": true}`, "m", `the engine of model "m" does not support this logprobs`},
		{messagesRoute, `{HI, "tool_choice": {"type": "any"}}`, "m", "tool_choice requires a call, but there are no tools"},
		{responsesRoute, `{"input": "a", "previous_response_id": "jam"}`, "m",
			"previous_response_id … was not found: it was not stored, or was deleted, or has expired"},
		{"/v1/embeddings", `{"input": []}`, "m", "input is empty"},
		{chatRoute, `{HI, "model": "jam"}`, "", "the request names a model that the server does not have, or that its key may not use"},
		{chatRoute, `{HI, "model": "jam", "n": 0}`, "", "n must be between 1 and 128"},
		{chatRoute, `{HI, "model": 7}`, "", "model must be a string"},
		{chatRoute, `{"model": "m", jam`, "", "the request body is not valid JSON, at byte 16"},
	} {
		id := s.post(t, c.route, strings.ReplaceAll(c.body, "HI", `"messages": [{"role": "user", "content": "Hi"}]`), asKey("ann")...).requestID()
		row := s.fetch(t, "/v1/requests?outcome=failed&key=ann&id="+id, asKey("root")...).Get("data.0")
		require.Equal(t, []string{"ann", c.model, c.want}, []string{row.Get("key").Str, row.Get("model").Str, row.Get("error").Str})
	}
}
