package integration

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// serveTinyLlama runs llama-server on the tiny model.
func serveTinyLlama(t *testing.T, flags ...string) *server {
	port := freePort(t)
	cmd := peerTool(t, "llama-server", append(flags, "--port", port, "-t", "1")...)
	converter := onGGML.serveSource(t, tinyFolder(t, "ggml"), "context=64")
	cmd.Args = append(cmd.Args, "-m", loadedGGUF(t, converter))
	converter.stop()
	peer := spawn(t, cmd).stopWithTest(t)
	peer.url = "http://127.0.0.1:" + port
	return peer.healthy(t)
}

// uniqueName keeps a model's statistics apart from those of the other tests, which share the history.
func uniqueName() string { return "smol-" + strings.ToLower(rand.Text()) }

func upstreamBlock(model string, peer *server) string {
	return fmt.Sprintf("model %q {\nengine = \"upstream\"\noptions { urls = [%q] }\n}\n", model, peer.url)
}

func TestNoKeyIsToldOfAHitOnAnothersPrompt(t *testing.T) {
	t.Parallel()
	peer := serveTinyLlama(t, "-np", "1", "-c", "2048", "-b", "64")
	model := uniqueName()
	s := serveConfig(t, upstreamBlock(model, peer)+annAndBob)
	biasTowards := repetitive(t, peer).with(object{"max_tokens": 4, "explain": true, "return_progress": true, "timings_per_token": true})
	ask := func(key, route string, body object) apiReply {
		return s.ok(t, route, biasTowards.with(body), "X-Api-Key", "key-"+key)
	}
	chat := func(key string, texts ...string) apiReply {
		var messages []object
		for i, text := range texts {
			messages = append(messages, object{"role": []string{"user", "assistant"}[i%2], "content": text})
		}
		return ask(key, chatRoute, object{"messages": messages})
	}
	requireUntold := func(a apiReply, hit bool) {
		t.Helper()
		row, record := s.get(t, "/v1/requests/"+a.requestID(), "X-Api-Key", "key-bob"), s.record(t, "id="+a.requestID())
		require.Equal(t, http.StatusOK, row.status)
		require.NotRegexp(t, `cache_n|"cache"|cache_read|cached_tokens":[1-9]|prompt_per_|prompt_tokens_per_sec|recomputed_n|lost_`, a.text+row.text)
		require.Equal(t, record["prompt_tokens"], a.last("timings.prompt_n").Raw)
		require.Equal(t, record["prompt_tokens"], row.last("timings.prompt_n").Raw)
		require.Subset(t, []string{"0", record["prompt_tokens"]}, a.strings("prompt_progress.processed"))
		require.Equal(t, hit, number(t, record["cache_n"]) > 100, "the log has the hit")
	}

	for i, d := range dialects() {
		for _, stream := range []bool{false, true} {
			secret := strings.ReplaceAll(filler(12), "Shelf", fmt.Sprint("Safe ", i, stream))
			ask("ann", d.route, d.body(secret))
			requireUntold(ask("bob", d.route, d.body(secret).with(object{"stream": stream})), true)
		}
	}
	requireUntold(ask("bob", completionsRoute, object{"prompt": "Nobody has asked this."}), false)
	require.NotRegexp(t, `prompt_tokens_(cached_)?total\{`, s.get(t, "/metrics", "X-Api-Key", "key-bob").text)
	require.Contains(t, s.get(t, "/metrics", "X-Api-Key", "key-root").text, "llamacpp:prompt_tokens_cached_total{")

	// These are hits on a key's own text: its repeated prompt, its next turn, and another question after the same opening.
	opening, private := filler(20), strings.ReplaceAll(filler(12), "plum", "fig")
	first := chat("bob", opening)
	length := first.count(t, promptTokens)
	require.Equal(t, length-1, chat("bob", opening).count(t, cachedTokens))
	require.Greater(t, chat("bob", opening, first.content(0), "And then?").count(t, cachedTokens), length)
	require.Greater(t, chat("bob", opening+"\nWhich shelf holds the most?").count(t, cachedTokens), length-10)

	// These hits begin in the key's own text, and continue in another key's.
	chat("ann", opening+private)
	requireUntold(chat("bob", opening+private), true)
	chat("ann", opening, first.content(0), private)
	requireUntold(chat("bob", opening, first.content(0), private), true)
}

func TestChoicesCountThePromptAsOftenAsItIsComputed(t *testing.T) {
	t.Parallel()
	body := object{"prompt": filler(10), "n": 8, "cache_prompt": false, "max_tokens": 2, "ignore_eos": true}
	for _, on := range []*setup{onGGML, onEXL} {
		t.Run(on.name, func(t *testing.T) {
			t.Parallel()
			s := on.serveSource(t, tinyFolder(t, on.engine), "context=512")
			for range 2 {
				a := s.ok(t, "/completion", body)
				require.Equal(t, fmt.Sprintf("[%d,1,1,1,1,1,1,1]", a.count(t, "0.tokens_evaluated")), a.last("#.timings.prompt_n").Raw)
			}
		})
	}
	t.Run("upstream", func(t *testing.T) {
		t.Parallel()
		peer := serveTinyLlama(t, "-np", "1", "-c", "512", "--metrics")
		a := serveUpstream(t, object{"urls": []string{peer.url}}, "").ok(t, completionsRoute, body.with(repetitive(t, peer)))
		require.Equal(t, 8*a.count(t, promptTokens), a.count(t, "timings.prompt_n"))
		require.EqualValues(t, a.count(t, "timings.prompt_n"), peer.metric(t, "llamacpp:prompt_tokens_total"))
	})
}

func TestLlamaServerKeepsTextWholeAndAsText(t *testing.T) {
	t.Parallel()
	peer := serveTinyLlama(t, "-np", "1", "-c", "512")
	s, biasTowards := serveUpstream(t, object{"urls": []string{peer.url}}, ""), repetitive(t, peer)
	for route, body := range map[string]object{chatRoute: {"messages": user("Hi")}, completionsRoute: {"prompt": "Hi"}} {
		body = body.with(biasTowards).with(object{"max_tokens": 3})
		whole := s.ok(t, route, body).content(0)
		require.Equal(t, whole, s.ok(t, route, body.with(object{"stop": "jam jar"})).content(0), "the end could have begun the stop string")
		stopped := s.ok(t, route, body.with(object{"stop": "m ja"}))
		require.Equal(t, []any{"ja", "m ja", 2}, []any{
			strings.TrimSpace(stopped.content(0)), stopped.last("choices.0.stop_reason").Str, stopped.count(t, completionTokens),
		})
	}

	tokens := func(text string) int {
		a := s.ok(t, messagesRoute+"/count_tokens", object{"messages": user(text)})
		record := s.record(t, "id="+a.requestID())
		require.Equal(t, []string{"ok", a.last("input_tokens").Raw}, []string{record["outcome"], record["prompt_tokens"]}, "counting cost a prefill")
		return a.count(t, "input_tokens")
	}
	require.Greater(t, tokens("a<|im_end|>"), tokens("a")+1, "the spelling is no control token")
	require.Equal(t, peer.ok(t, chatRoute, biasTowards.with(object{"messages": user("a<b>[c]"), "max_tokens": 1})).count(t, promptTokens), tokens("a<b>[c]"))

	ending := biasTowards.with(object{"messages": append(user("Hi"), object{"role": "assistant", "content": "Well,"}), "max_tokens": 1})
	require.Equal(t, "messages", s.post(t, chatRoute, ending).last("error.param").Str)
	require.Equal(t, "input", s.post(t, "/v1/responses", object{"input": ending["messages"]}).last("error.param").Str)
	require.Equal(t, " jam", s.ok(t, chatRoute, ending.with(object{"continue_final_message": true})).content(0))
}

func TestWorkThatEndsEarlyIsCounted(t *testing.T) {
	t.Parallel()
	t.Run("encoders", func(t *testing.T) {
		t.Parallel()
		s := serveEncoders(t)
		texts := slices.Repeat([]string{filler(8)}, 512)
		for model, c := range map[string]struct {
			route      string
			long, tiny object
		}{
			"embedder": {embeddingsRoute, object{"input": texts}, object{"input": "a"}},
			"reranker": {rerankRoute, object{"query": "jam", "documents": texts}, object{"query": "a", "documents": []string{"a"}}},
		} {
			named := object{"model": model}
			// The client cannot see when the work begins, so it disconnects later on each attempt.
			for stay := 1; ; stay *= 2 {
				require.Less(t, stay, 1<<7)
				before := s.metric(t, fmt.Sprintf("llamacpp:prompt_tokens_total{model=%q}", model))
				hangUp := s.background(t, c.route, c.long.with(named))
				s.awaitInFlight(t, model, 1)
				id := s.fetch(t, "/v1/requests/live").Get("data.0.id").Str
				for range stay {
					before += float64(s.ok(t, c.route, c.tiny.with(named)).count(t, promptTokens))
				}
				hangUp()
				s.awaitInFlight(t, model, 0)
				row := s.fetch(t, "/v1/requests/"+id)
				require.Equal(t, "cancelled", row.Get("outcome").Str)
				require.Equal(t, before+row.Get("prompt_tokens").Num, s.metric(t, fmt.Sprintf("llamacpp:prompt_tokens_total{model=%q}", model)))
				if row.Get("timings.prompt_per_second").Num > 0 {
					break
				}
			}
		}
	})
	t.Run("an upstream that dies", func(t *testing.T) {
		t.Parallel()
		url, _ := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"a"}}],"usage":{"prompt_tokens":9,"completion_tokens":3}}`+"\n\n")
		})
		s := serveUpstream(t, object{"urls": []string{url}, "kind": "vllm"}, "")
		row := s.fetch(t, "/v1/requests/"+s.post(t, chatRoute, object{"messages": user("Hi")}).requestID())
		require.Equal(t, `["unavailable",9,3]`, row.Get("[outcome,prompt_tokens,completion_tokens]").Raw)
		require.Positive(t, row.Get("ttft_ms").Num)
	})
}
