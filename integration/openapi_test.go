package integration

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// validatedServer is a server whose requests and replies are validated against its own /openapi.json.
type validatedServer struct {
	*server
	document map[string]any
	schemas  *jsonschema.Compiler
	// answered holds the JSON pointers of the operations that have given a 200.
	answered map[string]bool
}

func serveValidated(t *testing.T, hcl string) validatedServer {
	s := serveConfig(t, hcl)
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(s.get(t, "/openapi.json").text))
	require.NoError(t, err)
	d := validatedServer{s, document.(map[string]any), jsonschema.NewCompiler(), map[string]bool{}}
	forbidOtherKeys(document)
	require.NoError(t, d.schemas.AddResource("openapi.json", document))
	return d
}

// forbidOtherKeys makes a key that the description lacks an error. Clients must allow unknown keys, but Tacho should describe all that it sends.
func forbidOtherKeys(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			forbidOtherKeys(item)
		}
	case map[string]any:
		for name, value := range node {
			if !strings.HasSuffix(name, "Request") {
				forbidOtherKeys(value)
			}
		}
		if node["properties"] != nil && node["additionalProperties"] == nil {
			node["additionalProperties"] = false
		}
	}
}

// find follows names, and any references on the way. It returns the object there, or nil, and its JSON pointer.
func (d validatedServer) find(names ...string) (node map[string]any, pointer string) {
	node, pointer = d.document, "#"
	for _, name := range names {
		node, _ = node[name].(map[string]any)
		pointer += "/" + url.PathEscape(strings.ReplaceAll(name, "/", "~1"))
		if reference, ok := node["$ref"].(string); ok {
			reference, _ = url.PathUnescape(reference)
			target := strings.Split(reference, "/")[1:]
			for i := range target {
				target[i] = strings.ReplaceAll(target[i], "~1", "/")
			}
			node, pointer = d.find(target...)
		}
	}
	return node, pointer
}

// operations maps each "METHOD PATH" to its JSON pointer.
func (d validatedServer) operations() map[string]string {
	all := map[string]string{}
	for path := range d.document["paths"].(map[string]any) {
		for _, method := range []string{"get", "head", "post", "put", "patch", "delete"} {
			if operation, pointer := d.find("paths", path, method); operation != nil {
				all[strings.ToUpper(method)+" "+path] = pointer
			}
		}
	}
	return all
}

func (d validatedServer) validate(t *testing.T, text string, names ...string) {
	t.Helper()
	_, pointer := d.find(names...)
	schema, err := d.schemas.Compile("openapi.json" + pointer)
	require.NoError(t, err)
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	require.NoError(t, err, text)
	assert.NoError(t, schema.Validate(value), "%v: %s", names, text)
}

// call takes a route as "METHOD PATH", with a query if it has one, and the id to put in the path.
func (d validatedServer) call(t *testing.T, status int, route, id, body, key string) apiReply {
	t.Helper()
	method, target, _ := strings.Cut(route, " ")
	path, query, _ := strings.Cut(target, "?")
	at := func(names ...string) []string {
		return append([]string{"paths", path, strings.ToLower(method)}, names...)
	}
	operation, pointer := d.find(at()...)
	for _, match := range regexp.MustCompile(`(\w+)=`).FindAllStringSubmatch(query, -1) {
		require.Contains(t, fmt.Sprint(operation["parameters"]), "name:"+match[1]+" ", route)
	}
	a := d.do(t, method, regexp.MustCompile(`\{\w+\}`).ReplaceAllString(target, id), body, "X-Api-Key", key)
	require.Equal(t, status, a.status, "%s: %s", route, a.text)
	outcome := strconv.Itoa(status)
	if status != http.StatusOK {
		outcome = "default"
	} else if d.answered[pointer] = true; body != "" {
		d.validate(t, body, at("requestBody", "content", "application/json", "schema")...)
	}
	if response, _ := d.find(at("responses", outcome)...); response != nil && response["content"] == nil {
		return a
	}
	kind, _, _ := strings.Cut(a.header.Get("Content-Type"), ";")
	content, _ := d.find(at("responses", outcome, "content", kind)...)
	require.NotNil(t, content, "%s answers %d with %s", route, status, kind)
	if require.NotEmpty(t, a.events); content["schema"] != nil {
		for _, event := range a.events {
			d.validate(t, event.Raw, at("responses", outcome, "content", kind, "schema")...)
		}
	}
	return a
}

func TestOpenAPIHasTheRoutersRoutes(t *testing.T) {
	t.Parallel()
	d := serveValidated(t, `log_level = "trace"
		key "a" { secret = "a-secret" }
		model "m" { engine = "scripted" }`)
	var routed []string
	for _, match := range regexp.MustCompile(`route: method=(\S+) path="?([^\s"]+)`).FindAllStringSubmatch(d.log(), -1) {
		routed = append(routed, match[1]+" "+regexp.MustCompile(`[:*](\w+)`).ReplaceAllString(match[2], "{$1}"))
	}
	require.ElementsMatch(t, routed, slices.Collect(maps.Keys(d.operations())), "A is the router, and B api/internal/openapi/openapi.yaml")

	for _, route := range routed {
		method, path, _ := strings.Cut(route, " ")
		if operation, _ := d.find("paths", path, strings.ToLower(method)); operation["security"] == nil {
			d.call(t, http.StatusUnauthorized, route, "a", "", "")
		} else {
			require.NotEqual(t, http.StatusUnauthorized, d.do(t, method, path, "").status, route)
		}
	}
}

func TestRepliesMeetOpenAPI(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	d := serveValidated(t, v1Engine(t)+fmt.Sprintf(`
		default_model = "org/m"
		key "admin" {
			secret = "admin-secret"
			admin  = true
		}
		key "openapi" { secret = "user-secret" }
		model "org/m" {
			engine = "v1"
			draft { ngram = true }
			options { vram = 4096 }
		}
		model "faulty" {
			engine = "scripted"
			source = %q
		}
		model "coder" {
			engine = "scripted"
			source = %q
		}`, folder, scriptedInfill(t)))
	const key = "admin-secret"
	ok := func(route, body string) apiReply {
		t.Helper()
		return d.call(t, http.StatusOK, route, "", body, key)
	}
	const messages = `"messages":[{"role":"user","content":"hello"}]`
	for route, input := range map[string]string{
		chatRoute:        messages + `,"n":2,"logprobs":true,"return_progress":true,"stream_options":{"include_usage":true}`,
		completionsRoute: `"prompt":["hello","help"],"echo":true,"logprobs":1,"stop":"ll","timings_per_token":true`,
		"/completion":    `"prompt":"hello","n":2,"n_probs":1,"return_progress":true`,
		responsesRoute:   `"input":"hello","max_output_tokens":3`,
		messagesRoute:    messages + `,"max_tokens":9`,
		"/api/chat":      messages + `,"logprobs":true,"top_logprobs":1`,
		"/api/generate":  `"prompt":"hello"`,
	} {
		for _, stream := range []bool{false, true} {
			require.Contains(t, ok("POST "+route, fmt.Sprintf(`{%s,"explain":true,"stream":%t}`, input, stream)).text, `"explain"`)
		}
		d.call(t, http.StatusBadRequest, "POST "+route, "", "{"+strings.Replace(input, "hello", strings.Repeat("a", 2000), 1)+"}", key)
		d.call(t, http.StatusNotFound, "POST "+route, "", `{"model":"none",`+input+"}", key)
		failing := strings.NewReplacer("hello", "a FAIL", `"logprobs":true,`, "", `"echo":true,"logprobs":1,`, "", `"n_probs":1,`, "").Replace(input)
		require.Contains(t, ok("POST "+route, `{"model":"faulty","stream":true,`+failing+"}").text, "the beads fell off")
	}
	ok("POST /infill", `{"model":"coder","input_prefix":"a","input_suffix":"b","input_extra":[{"filename":"c","text":"d"}]}`)
	for route, body := range map[string]string{
		"/v1/messages/count_tokens": "{" + messages + "}", "/apply-template": "{" + messages + "}",
		"/v1/embeddings": `{"input":["a","b"]}`, "/embeddings": `{"input":"a","encoding_format":"base64"}`,
		"/v1/rerank": `{"query":"a","documents":["a",{"text":"b"}],"return_documents":true}`,
		"/tokenize":  `{"content":"aé","with_pieces":true}`, "/detokenize": `{"tokens":[97]}`,
		"/v1/token/encode": `{"text":"a"}`, "/v1/token/decode": `{"tokens":[97]}`,
		"/api/embed": `{"input":["a","b"]}`, "/api/embeddings": `{"prompt":"a"}`, "/api/show": `{"model":"org/m"}`, "/api/pull": `{"model":"org/m"}`,
	} {
		ok("POST "+route, body)
	}

	stored := ok("POST "+responsesRoute, `{"input":"hello","store":true}`)
	ok("POST "+responsesRoute, fmt.Sprintf(`{"input":"again","previous_response_id":%s}`, stored.last("id").Raw))
	d.call(t, http.StatusOK, "GET /v1/responses/{id}", stored.last("id").Str, "", key)
	d.call(t, http.StatusOK, "DELETE /v1/responses/{id}", stored.last("id").Str, "", key)
	d.call(t, http.StatusNotFound, "GET /v1/responses/{id}", stored.last("id").Str, "", key)
	id := stored.requestID()
	d.until(t, "the record", func() bool { return ok("GET /v1/requests?id="+id, "").last("data.0").IsObject() })
	d.call(t, http.StatusOK, "GET /v1/requests/{id}", id, "", key)
	d.call(t, http.StatusOK, "GET /v1/models/{id}", "org/m", "", key)
	d.call(t, http.StatusOK, "GET /dashboard/{file}", "icon.svg", "", key)
	d.call(t, http.StatusForbidden, "GET /admin/models", "", "", "user-secret")

	writeFile(t, folder+"/hold", "")
	held, err := d.send(t.Context(), http.MethodPost, chatRoute, say("a WAIT").with(object{"model": "faulty", "stream": true}), "X-Api-Key", key)
	require.NoError(t, err)
	require.Equal(t, gjson.String, ok("GET /v1/requests/live", "").last("data.0.phase").Type)
	d.call(t, http.StatusOK, "POST /v1/requests/{id}/cancel", held.Header.Get("X-Request-Id"), "", key)
	require.NoError(t, held.Body.Close())

	since := "since=" + stored.last("created_at").Raw
	for _, route := range []string{
		"GET /", "GET /openapi.json", "GET /metrics", "GET /health", "HEAD /health", "GET /v1/models", "GET /v1/model?model=org/m",
		"GET /props", "GET /lora-adapters", "GET /admin/models", "GET /v1/requests?key=admin&limit=30", "GET /v1/requests?key=openapi&outcome=ok",
		"HEAD /", "GET /api/tags", "HEAD /api/tags", "GET /api/ps", "GET /api/version", "HEAD /api/version",
		"GET /v1/stats?model=org/m&step=60&" + since,
	} {
		ok(route, "")
	}
	ok("POST /admin/models/unload", `{"model":"org/m"}`)
	ok("POST /admin/models/load", `{"model":"org/m"}`)
	ok("POST /admin/reload", "")
	for route, pointer := range d.operations() {
		assert.True(t, d.answered[pointer], "this test never got an answer from %s", route)
	}
}
