package server

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// mock is an upstream that records requests, and gives its answers in turn. The last is repeated.
type mock struct {
	*Server
	pages   map[string]string
	answers []answer
	// react, if it is set, answers in their place.
	react  func(path string, body gjson.Result) answer
	paths  []string
	bodies []gjson.Result
}

type answer struct {
	status int
	body   string
}

func fixture(t testing.TB, name string) answer {
	data, err := os.ReadFile("testdata/" + name + ".txt")
	require.NoError(t, err)
	return answer{http.StatusOK, string(data)}
}

func events(lines ...string) answer {
	return answer{http.StatusOK, "data: " + strings.Join(lines, "\n\ndata: ") + "\n\n"}
}

func delta(fields string) string { return `{"choices":[{"delta":{` + fields + `}}]}` }

const finished = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`

func newMock(t *testing.T, config Config, pages map[string]string, answers ...answer) *mock {
	m := &mock{pages: pages, answers: answers}
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a := answer{http.StatusNotFound, "404 page not found"}
		if r.Method == http.MethodPost {
			body, _ := io.ReadAll(r.Body)
			if m.react != nil {
				a = m.react(r.URL.Path, gjson.ParseBytes(body))
			} else {
				a = m.answers[min(len(m.bodies), len(m.answers)-1)]
			}
			m.paths, m.bodies = append(m.paths, r.URL.Path), append(m.bodies, gjson.ParseBytes(body))
		} else if page, ok := m.pages[r.URL.Path]; ok {
			a = answer{http.StatusOK, page}
		}
		w.WriteHeader(a.status)
		_, _ = io.WriteString(w, a.body)
	}))
	t.Cleanup(upstream.Close)
	address, err := ParseAddress(upstream.URL)
	require.NoError(t, err)
	config.Redact = func(text string) string { return text }
	m.Server = New(address, config)
	return m
}

// ready is a mock of that kind, with a context of 4096 tokens.
func ready(t *testing.T, k *kind, answers ...answer) *mock {
	m := newMock(t, Config{}, nil, answers...)
	m.found.Store(&identity{k, "m", 4096})
	return m
}

type outcome struct {
	sdk.Result
	err             error
	started         bool
	events          []sdk.Event
	text, reasoning string
	calls           []sdk.CallDelta
	tokens          []sdk.Token
}

func (m *mock) ask(t *testing.T, r sdk.Request) (o outcome) {
	if r.Chat == nil && r.Prompt == nil && r.Infill == nil {
		r.Chat = &sdk.Chat{Messages: []sdk.Message{{Role: "user", Content: []sdk.Part{{Text: "Hi"}}}}}
	}
	o.Result, o.err = m.Generate(t.Context(), &r, func(e sdk.Event) error {
		d, _ := e.(sdk.Delta)
		_, starts := e.(sdk.Started)
		o.events = append(o.events, e)
		require.Equal(t, !o.started, starts, "Started comes first, and once")
		o.started, o.text, o.reasoning = true, o.text+string(d.Bytes), o.reasoning+d.Reasoning
		o.calls, o.tokens = append(o.calls, d.Calls...), append(o.tokens, d.Tokens...)
		return nil
	})
	require.NoError(t, o.Check())
	return o
}

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	for text, api := range map[string]string{
		"gpu1:8000": "http://gpu1:8000/v1", "http://gpu1:8000/": "http://gpu1:8000/v1", "https://gpu1/v1/": "https://gpu1/v1",
		"http://gpu1/v1/chat/completions": "http://gpu1/v1", "http://me:pw@[::1]:80/upstream/big": "http://[::1]:80/upstream/big/v1",
		"https://gpu1/v1beta/openai/": "https://gpu1/v1beta/openai",
	} {
		address, err := ParseAddress(text)
		require.NoError(t, err)
		require.Equal(t, api, address.api)
		require.NotContains(t, address.String(), "pw")
	}
	for _, text := range []string{"", "ftp://gpu1", "http://gpu1?key=hush", "http://me:hush%zz@gpu1", "http://me:12/hush@gpu1"} {
		_, err := ParseAddress(text)
		require.Error(t, err, text)
		require.NotContains(t, err.Error(), "hush")
	}
}

func TestDetection(t *testing.T) {
	listing := func(card string) map[string]string { return map[string]string{"/v1/models": `{"data":[` + card + `]}`} }
	with := func(pages map[string]string, more ...string) map[string]string {
		for i := 0; i < len(more); i += 2 {
			pages[more[i]] = more[i+1]
		}
		return pages
	}
	for _, c := range []struct {
		config Config
		pages  map[string]string
		want   identity
	}{
		{Config{Model: "any"}, listing(`{"id":"a.gguf","owned_by":"llamacpp","meta":{"n_ctx":256,"n_ctx_train":8192}}`), identity{llama, "any", 256}},
		{Config{}, with(listing(`{"id":"a","owned_by":"tabbyAPI"},{"id":"b"}`), "/v1/model", `{"id":"b","parameters":{"max_seq_len":9}}`), identity{tabby, "b", 9}},
		{Config{}, with(listing(`{"id":"a","owned_by":"FreeToken","max_model_len":9}`), "/health", `{"status":"ok"}`), identity{freeToken, "a", 9}},
		{Config{Model: "b"}, listing(`{"id":"a","owned_by":"vllm","max_model_len":8},{"id":"b","max_model_len":9}`), identity{vLLM, "b", 9}},
		{Config{Context: 5}, listing(`{"id":"a","owned_by":"sglang","max_model_len":9}`), identity{sglang, "a", 9}},
		{Config{Model: "a"}, with(listing(`{"id":"a:latest","owned_by":"library"}`), "/", "Ollama is running",
			"/api/ps", `{"models":[{"name":"a:latest","context_length":9}]}`), identity{ollama, "a", 9}},
		{Config{}, listing(`{"id":"a","owned_by":"tacho","context_length":9}`), identity{tacho, "a", 9}},
		{Config{}, listing(`{"id":"a"}`), identity{generic, "a", 0}},
		{Config{Model: "a", Context: 5}, nil, identity{generic, "a", 5}},
		{Config{Kind: "vllm"}, listing(`{"id":"a","owned_by":"llamacpp"}`), identity{vLLM, "a", 0}},
	} {
		m := newMock(t, c.config, c.pages)
		require.NoError(t, m.Probe(t.Context()))
		require.Equal(t, c.want, *m.found.Load())
	}
	err := newMock(t, Config{}, listing(`{"id":"a"},{"id":"b"}`)).Probe(t.Context())
	require.ErrorContains(t, err, `model option must name one: ["a","b"]`)
	require.Equal(t, sdk.Invalid, sdk.AsError(err).Kind)
	err = newMock(t, Config{}, with(listing(`{"id":"a","owned_by":"FreeToken"}`), "/health", `{"status":"loading"}`)).Probe(t.Context())
	require.Equal(t, sdk.Errorf(sdk.Unavailable, `the upstream's status is "loading"`), err)
}

func TestTheOnlyModelStaysWhileItIsListed(t *testing.T) {
	m := newMock(t, Config{}, map[string]string{})
	for _, c := range [][2]string{{`{"id":"a"}`, "a"}, {`{"id":"b"},{"id":"a"}`, "a"}, {`{"id":"b"}`, "b"}} {
		m.pages["/v1/models"] = `{"data":[` + c[0] + `]}`
		require.NoError(t, m.Probe(t.Context()))
		require.Equal(t, c[1], m.found.Load().model)
	}
}

func TestEmbedAndRerank(t *testing.T) {
	inputs := &sdk.EmbedRequest{Inputs: []sdk.Part{{Text: "a"}, {Tokens: []int32{1, 2}}}}
	m := ready(t, vLLM, answer{200, `{"data":[{"index":1,"embedding":[3,4]},{"index":0,"embedding":[1,2]}],"usage":{"prompt_tokens":3}}`},
		answer{200, `{"data":[{"index":0,"embedding":[3,4]},{"index":0,"embedding":[1,2]}]}`}, answer{404, `{"detail":"Not Found"}`})
	e, err := m.Embed(t.Context(), inputs)
	require.NoError(t, err)
	require.JSONEq(t, `{"model":"m","input":["a",[1,2]],"encoding_format":"float"}`, m.bodies[0].Raw)
	require.Equal(t, [][]float32{{1, 2}, {3, 4}}, e.Vectors)
	require.Equal(t, sdk.Usage{Prompt: 3}, e.Usage)
	require.True(t, e.Timings.Outside)
	_, err = m.Embed(t.Context(), inputs)
	require.ErrorContains(t, err, "1 vectors for 2 inputs")
	_, err = m.Embed(t.Context(), inputs)
	require.Equal(t, sdk.Unsupported, sdk.AsError(err).Kind)

	for k, reply := range map[*kind]string{
		llama:  `{"results":[{"index":1,"relevance_score":2},{"index":0,"relevance_score":-1}],"usage":{"total_tokens":7}}`,
		sglang: `[{"index":1,"score":2,"document":"b"},{"index":0,"score":-1,"document":"a"}]`,
	} {
		ranking, err := ready(t, k, answer{200, reply}).Rerank(t.Context(), &sdk.RerankRequest{Query: "q", Documents: []string{"a", "b"}})
		require.NoError(t, err)
		require.Equal(t, []float32{-1, 2}, ranking.Scores)
		require.Equal(t, k == llama, ranking.Usage.Known())
	}
}
