package integration

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// keyBlock returns the config of a key whose secret is its name.
func keyBlock(name string, settings ...string) string {
	return fmt.Sprintf("key %q {\nsecret = %[1]q\n%s\n}\n", name, strings.Join(settings, "\n"))
}

type keyedTransport string

func (secret keyedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("X-Api-Key", string(secret))
	return http.DefaultTransport.RoundTrip(r)
}

// withKey returns a view of the server whose requests carry that secret. The view has no log.
func (s *server) withKey(secret string) *server {
	return &server{url: s.url, client: &http.Client{Transport: keyedTransport(secret)}}
}

// awaitLiveRows returns the rows that a key sees, once there are that many that match a gjson query.
func (s *server) awaitLiveRows(t *testing.T, secret, query string, n int) (rows []gjson.Result) {
	t.Helper()
	s.until(t, fmt.Sprint(n, " live requests with ", query), func() bool {
		rows = s.withKey(secret).fetch(t, "/v1/requests/live").Get("data.#(" + query + ")#").Array()
		return len(rows) == n
	})
	return rows
}

// officialClients retry as they do by default, and call sent before each try.
func officialClients(s *server, secret string, sent func()) (openai.Client, anthropic.Client) {
	count := func(r *http.Request, next func(*http.Request) (*http.Response, error)) (*http.Response, error) {
		sent()
		return next(r)
	}
	return openai.NewClient(option.WithBaseURL(s.url+"/v1"), option.WithAPIKey(secret), option.WithMiddleware(count)),
		anthropic.NewClient(anthropicoption.WithBaseURL(s.url), anthropicoption.WithAPIKey(secret), anthropicoption.WithMiddleware(count))
}

func openaiAsks(model, text string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(text)}}
}

func anthropicAsks(model, text string) anthropic.MessageNewParams {
	return anthropic.MessageNewParams{
		Model: model, MaxTokens: 50, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(text))},
	}
}

// requireWait returns the seconds that a refusal says to wait, after checking all three forms of it.
func requireWait(t *testing.T, a apiReply) float64 {
	t.Helper()
	seconds := number(t, a.header.Get("Retry-After-Ms")) / 1000
	require.InDelta(t, seconds+0.5, number(t, a.header.Get("Retry-After")), 0.5)
	require.Contains(t, a.last("error.message").Str, "try again in "+a.header.Get("Retry-After")+" s")
	return seconds
}

func TestMaxRunningRefusesInEachDialect(t *testing.T) {
	t.Parallel()
	others := keyBlock("other") + `cors { origins = ["https://chat.example"] }` + "\n"
	folder := t.TempDir()
	limited := func(n int) string {
		return scriptedModelIn(folder) + others + keyBlock("team", fmt.Sprint("max_running = ", n), "tokens_per_minute = 100000")
	}
	s := serveConfig(t, limited(1))
	team := s.withKey("team")
	require.Equal(t, "1", team.ok(t, chatRoute, say("a")).header.Get("X-Ratelimit-Remaining-Requests"))
	writeFile(t, folder+"/hold", "")
	held := team.open(t, chatRoute, say("WAIT"))
	require.Equal(t, "0", held.response.Header.Get("X-Ratelimit-Remaining-Requests"))

	everything := object{
		"messages": user("a"), "prompt": "a", "input": "a", "query": "a", "documents": []string{"a"}, "content": "a", "text": "a",
	}
	for route, keys := range map[string][]string{
		chatRoute: {"messages"}, completionsRoute: {"prompt"}, responsesRoute: {"input"}, "/completion": {"prompt"},
		embeddingsRoute: {"input"}, rerankRoute: {"query", "documents"}, "/tokenize": {"content"}, "/v1/token/encode": {"text"},
		messagesRoute: {"messages"}, messagesRoute + "/count_tokens": {"messages"},
	} {
		for _, streamed := range []bool{false, true} {
			body := object{"stream": streamed}
			for _, key := range keys {
				body[key] = everything[key]
			}
			a := team.post(t, route, body, "Origin", "https://chat.example")
			require.Equal(t, []any{429, "rate_limit_error"}, []any{a.status, a.last("error.type").Str}, "%s: %s", route, a.text)
			require.Contains(t, a.last("error.message").Str, "max_running = 1")
			require.Positive(t, requireWait(t, a))
			if strings.HasPrefix(route, messagesRoute) {
				require.Equal(t, "error", a.last("type").Str)
				require.Equal(t, "0", a.header.Get("Anthropic-Ratelimit-Requests-Remaining"))
				_, err := time.Parse(time.RFC3339, a.header.Get("Anthropic-Ratelimit-Tokens-Reset"))
				require.NoError(t, err)
			} else {
				require.Equal(t, "rate_limit_exceeded", a.last("error.code").Str)
				require.Equal(t, "1", a.header.Get("X-Ratelimit-Limit-Requests"))
				require.Regexp(t, `^[\d.]+m?s$|^1m0s$`, a.header.Get("X-Ratelimit-Reset-Requests"))
			}
			for name := range a.header {
				if strings.Contains(name, "Ratelimit") || strings.Contains(name, "Retry") {
					require.Contains(t, strings.Split(a.header.Get("Access-Control-Expose-Headers"), ", "), name)
				}
			}
		}
	}
	require.Equal(t, "team", s.record(t, "outcome=rate_limited")["key"])
	require.Contains(t, team.fetch(t, "/v1/requests?outcome=rate_limited").Get("data.0.error").Str, "max_running = 1")
	require.Empty(t, s.withKey("other").get(t, "/v1/requests/live").header.Get("X-Ratelimit-Limit-Requests"))

	s.reload(t, limited(2))
	team.background(t, chatRoute, say("WAIT"))
	s.awaitLiveRows(t, "team", `model=="m"`, 2)
	require.Contains(t, team.post(t, chatRoute, say("a")).text, "max_running = 2", "the request from before the reload still counts")
}

func TestOfficialClientsWaitOutALimit(t *testing.T) {
	t.Parallel()
	s, _ := serveScripted(t, keyBlock("openai", "tokens_per_minute = 600")+keyBlock("anthropic", "tokens_per_minute = 600"))
	// The engine's reply has a token for each byte, so this overdraws the budget by 2.5 s. The clients' own backoff gives up after 1.5 s.
	overdraft := say(strings.Repeat("a", 89)).with(object{"n": 7})
	tries := 0
	s.withKey("openai").ok(t, chatRoute, overdraft)
	first, _ := officialClients(s, "openai", func() { tries++ })
	_, err := first.Chat.Completions.New(t.Context(), openaiAsks("m", "a"))
	require.NoError(t, err)
	require.LessOrEqual(t, tries, 2, "the wait that it was told is enough")

	tries = 0
	s.withKey("anthropic").ok(t, chatRoute, overdraft)
	_, second := officialClients(s, "anthropic", func() { tries++ })
	_, err = second.Messages.New(t.Context(), anthropicAsks("m", "a"))
	require.NoError(t, err)
	require.LessOrEqual(t, tries, 2)
}

func TestTokensPerMinute(t *testing.T) { onThese(t, testTokensPerMinute, onGGML, onEXL) }

func testTokensPerMinute(t *testing.T, on *setup) {
	const limit = 300
	hcl := fmt.Sprintf("report { cache = false }\nmodel \"smol\" { %s context = 512\noptions { threads = 1 }\n}\n", on.keys(tinyFolder(t, on.engine)))
	for _, name := range []string{"cached", "burst", "choices", "large", "quitter"} {
		hcl += keyBlock(name, fmt.Sprint("tokens_per_minute = ", limit))
	}
	s := serveConfig(t, hcl+keyBlock("ops", "admin = true"))
	body := endlessReply.with(object{"prompt": filler(4), "max_tokens": 20})
	s.withKey("ops").ok(t, completionsRoute, body)
	// requireSpent allows for the tokens that the budget has regained since the start.
	requireSpent := func(t *testing.T, tokens int, since time.Time, a apiReply) {
		t.Helper()
		left := number(t, a.header.Get("X-Ratelimit-Remaining-Tokens"))
		require.GreaterOrEqual(t, left, float64(limit-tokens))
		require.LessOrEqual(t, left, float64(limit-tokens)+time.Since(since).Minutes()*limit)
	}

	t.Run("a hidden hit costs as much as a miss, and a reload forgets nothing", func(t *testing.T) {
		key, start := s.withKey("cached"), time.Now()
		tokens := key.ok(t, completionsRoute, body).count(t, "usage.total_tokens")
		hit := key.ok(t, completionsRoute, body)
		require.Positive(t, s.withKey("ops").fetch(t, "/v1/requests/"+hit.requestID()).Get("cached_tokens").Int())
		requireSpent(t, 2*tokens, start, hit)
		s.reload(t, hcl+keyBlock("ops", "admin = true"))
		requireSpent(t, 2*tokens, start, key.get(t, "/v1/requests/live"))
	})
	t.Run("a burst", func(t *testing.T) {
		var (
			wg          sync.WaitGroup
			mu          sync.Mutex
			start       = time.Now()
			used, large int
		)
		for range 40 {
			wg.Go(func() {
				a := s.withKey("burst").post(t, completionsRoute, body.with(object{"max_tokens": 100}))
				assert.Contains(t, []int{200, 429}, a.status)
				mu.Lock()
				defer mu.Unlock()
				tokens := int(a.last("usage.total_tokens").Int())
				used, large = used+tokens, max(large, tokens)
			})
		}
		wg.Wait()
		require.Positive(t, used)
		require.LessOrEqual(t, float64(used), float64(limit+2*large)+time.Since(start).Minutes()*limit)
	})
	t.Run("many choices are stopped for good", func(t *testing.T) {
		a := s.withKey("choices").post(t, completionsRoute, body.with(object{"n": 128, "max_tokens": 400}))
		require.Equal(t, []any{400, "tokens_per_minute_exceeded", "false"}, []any{a.status, a.last("error.code").Str, a.header.Get("X-Should-Retry")})
		row := s.withKey("choices").fetch(t, "/v1/requests/"+a.requestID())
		require.Equal(t, "rate_limited", row.Get("outcome").Str)
		require.Less(t, row.Get("completion_tokens").Int(), int64(128*400/4))
	})
	t.Run("a prompt over the budget is answered, and then paid for", func(t *testing.T) {
		key, start := s.withKey("large"), time.Now()
		tokens := key.ok(t, completionsRoute, body.with(object{"prompt": []string{filler(30), filler(31), filler(32)}})).count(t, "usage.total_tokens")
		refused := key.post(t, completionsRoute, body)
		require.Equal(t, http.StatusTooManyRequests, refused.status)
		require.InDelta(t, 60*float64(tokens+1-limit)/limit, requireWait(t, refused), time.Since(start).Seconds()+0.01)
	})
	t.Run("hanging up does not save what was used", func(t *testing.T) {
		key, start := s.withKey("quitter"), time.Now()
		stream := key.open(t, completionsRoute, body.with(object{"max_tokens": 200}))
		stream.skipTo(t, "data: ")
		stream.close()
		row := s.record(t, "key=quitter")
		requireSpent(t, int(number(t, row["prompt_tokens"])+number(t, row["predicted_n"])), start, key.get(t, "/v1/requests/live"))
	})
}

func TestAnUpstreamWithoutCountsSpendsTheBudgetToo(t *testing.T) {
	t.Parallel()
	url, _ := mockUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == embeddingsRoute {
			fmt.Fprint(w, `{"data":[{"index":0,"embedding":[1,0]}]}`)
			return
		}
		for i := 0; i < 100_000 && r.Context().Err() == nil; i++ {
			sendDeltas(w, `"content":"a"`)
			time.Sleep(100 * time.Microsecond)
		}
	})
	s := serveUpstream(t, object{"urls": []string{url}}, keyBlock("talker", "tokens_per_minute = 60")+keyBlock("indexer", "tokens_per_minute = 60"))
	endless := s.withKey("talker").post(t, chatRoute, say("a").with(object{"stream": true}))
	require.Equal(t, "tokens_per_minute_exceeded", endless.last("error.code").Str)
	input := object{"input": filler(100)}
	s.withKey("indexer").ok(t, embeddingsRoute, input)
	require.Equal(t, http.StatusTooManyRequests, s.withKey("indexer").post(t, embeddingsRoute, input).status)
}

func TestAStreamThatIsStoppedSaysWhenToTryAgain(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	url, _ := mockUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		// Each key's first request stalls, and so stays its oldest.
		sendDeltas(w, slices.Repeat([]string{`"content":"a"`}, []int{1000, 1}[calls.Add(1)%2])...)
		<-r.Context().Done()
	})
	cases := map[string]struct {
		body       object
		path, want string
	}{
		chatRoute:      {say(filler(2000)), "error.code", "rate_limit_exceeded"},
		responsesRoute: {object{"input": filler(2000)}, "response.error.code", "rate_limit_exceeded"},
		messagesRoute:  {say(filler(2000)), "error.type", "rate_limit_error"},
	}
	var keys string
	for route := range cases {
		keys += keyBlock(path.Base(route), "tokens_per_minute = 1000")
	}
	s := serveUpstream(t, object{"urls": []string{url}}, keys)
	for route, c := range cases {
		key := s.withKey(path.Base(route))
		key.open(t, chatRoute, say("a"))
		a := key.open(t, route, c.body).rest(t)
		require.Equal(t, c.want, a.last(c.path).Str)
		require.Regexp(t, `was stopped.*try again in \d+ s`, a.events[len(a.events)-1].Raw)
	}
}

func TestVectorsSpendTheBudget(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, keyBlock("team", "tokens_per_minute = 60")+cpuModelBlock("embedder", pulled(t, embedderRepo)))
	team, body, start := s.withKey("team"), object{"input": []string{filler(20), filler(21)}}, time.Now()
	tokens := team.ok(t, embeddingsRoute, body).count(t, "usage.total_tokens")
	require.InDelta(t, tokens+1-60, requireWait(t, team.post(t, embeddingsRoute, body)), time.Since(start).Seconds()+0.01)
}

func TestNoKeyFillsTheQueueForOthers(t *testing.T) {
	t.Parallel()
	s, set := serveScripted(t, keyBlock("greedy")+keyBlock("other"))
	set("hold", true)
	greedy := s.withKey("greedy")
	for range 16 {
		greedy.background(t, chatRoute, say("a").with(object{"n": 128}))
	}
	s.awaitLiveRows(t, "greedy", `model=="m"`, 16)
	for route, status := range map[string]int{chatRoute: 503, messagesRoute: 529} {
		a := greedy.post(t, route, say("a"))
		require.Equal(t, status, a.status)
		require.Contains(t, a.last("error.message").Str, `the key's queue on model "m" is full`)
		require.Positive(t, requireWait(t, a))
		require.Equal(t, "overloaded", greedy.fetch(t, "/v1/requests/"+a.requestID()).Get("outcome").Str)
	}
	other := s.withKey("other").openLater(t, chatRoute, say("b"))
	s.awaitLiveRows(t, "other", `model=="m"`, 1)
	set("hold", false)
	require.Equal(t, "b", other().rest(t).content(0))
}

func TestAFloodOfRefusalsLeavesOthersTheirHistory(t *testing.T) {
	t.Parallel()
	const rows, kept, refusals = 70, 100, 150
	hcl := scriptedModel(t) + fmt.Sprintf("history { max_requests = %d }\n", kept) + keyBlock("steady") + keyBlock("flood", "tokens_per_minute = 1")
	s := serveIn(t, t.TempDir(), hcl)
	steady, flood := s.withKey("steady"), s.withKey("flood")
	for range rows {
		steady.ok(t, chatRoute, say("a"))
	}
	steady.post(t, chatRoute, say("FAIL"))
	flood.ok(t, chatRoute, say("a b c d e f g h").with(object{"max_tokens": 1}))
	for status, body := range map[int]object{429: say("a"), 400: say("a").with(object{"n": 0}), 404: say("a").with(object{"model": "jam"})} {
		var last apiReply
		for range refusals {
			last = flood.post(t, chatRoute, body)
			require.Equal(t, status, last.status)
		}
		s.until(t, "the history is at its limit", func() bool { return flood.fetch(t, "/v1/stats").Get("total.requests").Int() == kept-rows-1 })
		require.EqualValues(t, rows+1, steady.fetch(t, "/v1/stats").Get("total.requests").Int())
		require.EqualValues(t, 1, flood.fetch(t, "/v1/stats").Get("total.outcomes.ok").Int(), "nor does the key lose its own work")
		require.NotEmpty(t, flood.fetch(t, "/v1/requests/"+last.requestID()).Get("error").Str)
	}
}
