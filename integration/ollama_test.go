package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	ollama "github.com/ollama/ollama/api"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const (
	ollamaChat     = "/api/chat"
	ollamaGenerate = "/api/generate"
)

func ollamaClient(t *testing.T, s *server) *ollama.Client {
	base, err := url.Parse(s.url)
	require.NoError(t, err)
	return ollama.NewClient(base, http.DefaultClient)
}

// chatWithOllama returns the sum of a reply's messages, and its last line.
func chatWithOllama(t *testing.T, s *server, r *ollama.ChatRequest) (sum ollama.Message, last ollama.ChatResponse) {
	require.NoError(t, ollamaClient(t, s).Chat(t.Context(), r, func(line ollama.ChatResponse) error {
		require.False(t, last.Done, "a line after the last")
		sum.Role, sum.Content, sum.Thinking = line.Message.Role, sum.Content+line.Message.Content, sum.Thinking+line.Message.Thinking
		sum.ToolCalls, last = append(sum.ToolCalls, line.Message.ToolCalls...), line
		return nil
	}))
	require.True(t, last.Done)
	return sum, last
}

func TestOllamaChat(t *testing.T) { onThese(t, testOllamaChat, onGGML, onEXL) }

func testOllamaChat(t *testing.T, on *setup) {
	s := on.shared(t)
	const question = "Describe a windmill."
	same := s.ok(t, chatRoute, object{"messages": user(question), "max_tokens": 8, "temperature": 0, "ignore_eos": true})
	prompt := same.count(t, promptTokens)
	options := object{"num_predict": 8, "temperature": 0, "ignore_eos": true, "num_ctx": 1 << 20, "num_gpu": 99, "num_thread": 64, "mirostat": 0}
	for _, stream := range []*bool{nil, new(false)} {
		said, last := chatWithOllama(t, s, &ollama.ChatRequest{
			Model: "smol:latest", Messages: []ollama.Message{{Role: "user", Content: question}}, Options: options, Stream: stream,
		})
		require.Equal(t, []any{same.content(0), "smol:latest", "length", prompt, 8}, []any{said.Content, last.Model, last.DoneReason, last.PromptEvalCount, last.EvalCount})
		require.Greater(t, last.TotalDuration, last.LoadDuration+last.PromptEvalDuration+last.EvalDuration)
	}

	a := s.ok(t, ollamaChat, object{"messages": user(question), "options": options, "explain": true, "logprobs": true, "top_logprobs": 2})
	require.Equal(t, "application/x-ndjson", a.header.Get("Content-Type"))
	require.Equal(t, same.content(0), strings.Join(a.strings("logprobs.#.token|@flatten|0"), ""))
	require.Equal(t, 2, a.count(t, "logprobs.0.top_logprobs.#"))
	require.Equal(t, a.count(t, "timings.cache_n"), a.count(t, "prompt_eval_cached_count"))
	require.InDelta(t, a.last("timings.prompt_ms").Num, a.last("prompt_eval_duration").Num/1e6, 0.001)
	require.InDelta(t, a.last("timings.predicted_ms").Num, a.last("eval_duration").Num/1e6, 0.001)
	require.NotEmpty(t, a.last("explain.summary").Str)
	var row gjson.Result
	s.until(t, "the row", func() bool {
		row = s.get(t, "/v1/requests/"+a.requestID()).events[0]
		return row.Get("outcome").Exists()
	})
	require.Equal(t, []string{ollamaChat, "ok", a.last("timings").Raw}, []string{row.Get("api").Str, row.Get("outcome").Str, row.Get("timings").Raw})

	shaped, _ := chatWithOllama(t, s, &ollama.ChatRequest{Messages: []ollama.Message{{Role: "user", Content: question}}, Format: json.RawMessage(`{"enum":["zx"]}`)})
	require.JSONEq(t, `"zx"`, shaped.Content)

	// The model is pushed to write one more key. Strict schemas cannot have not.
	keyed := func(more object) string {
		schema := object{"type": "object", "properties": object{"n": object{"const": 1}}, "required": []string{"n"}}
		pushed := object{"num_predict": 24, "temperature": 0, "logit_bias": object{",": 100}}
		return s.ok(t, ollamaChat, object{"messages": user(question), "stream": false, "format": schema.with(more), "options": pushed}).last("message.content").Str
	}
	require.JSONEq(t, `{"n":1}`, keyed(nil))
	require.Contains(t, keyed(object{"not": object{"maxProperties": 0, "dependentRequired": object{"a": []string{"b"}}}}), `1,`)

	long := s.post(t, ollamaChat, object{"messages": user(filler(120)), "options": options})
	require.Equal(t, http.StatusBadRequest, long.status)
	require.Regexp(t, `1024.*num_ctx does not change it`, long.last("error").Str)
	refused := s.post(t, ollamaChat, object{"messages": user(question), "options": object{"mirostat": 2}})
	require.Contains(t, refused.last("error").Str, "does not support mirostat")
}

func TestOllamaDropsOldTurns(t *testing.T) {
	t.Parallel()
	native := serveConfig(t, fmt.Sprintf("model \"smol\" {%s context = 512\noptions { threads = 1 }\n}", onGGML.keys(onGGML.source(t))))
	chat := func(from, to int) []object {
		all := []object{{"role": "system", "content": "Be brief."}}
		for i := from; i < to; i++ {
			all = append(all, user(fmt.Sprintf("How many jars are on shelf %d?", i))[0], object{"role": "assistant", "content": fmt.Sprintf("It holds %d.", i)})
		}
		return append(all, user("Thanks.")...)
	}
	ask := func(s *server, messages []object, more object) apiReply {
		return s.post(t, ollamaChat, object{"messages": messages, "explain": true, "options": object{"stop": "dog", "logit_bias": object{"2": 100}}}.with(more))
	}
	size := func(messages []object) int {
		return native.ok(t, messagesRoute+"/count_tokens", object{"system": "Be brief.", "messages": messages[1:]}).count(t, "input_tokens")
	}
	require.NotContains(t, ask(native, chat(0, 8), nil).text, "dropped_messages")

	hits := 0
	for turns := 12; turns < 24; turns++ {
		a := ask(native, chat(0, turns), nil)
		dropped, prompt := int(a.last("dropped_messages").Int()), a.count(t, "prompt_eval_count")
		require.Equal(t, size(chat(dropped/2, turns)), prompt)
		require.Equal(t, size(chat(0, turns)) > 448, dropped > 0, "an eighth is for the reply")
		require.Equal(t, []any{true, true, dropped}, []any{prompt <= 448, prompt > 200, int(a.last("explain.dropped_messages").Int())})
		if a.count(t, "prompt_eval_cached_count") > prompt-40 {
			hits++
		}
	}
	require.GreaterOrEqual(t, hits, 8, "the cut seldom moves")
	native.await(t, "dropped_messages=")
	edited := chat(0, 23)
	edited[45] = user("And the cellar?")[0]
	require.Equal(t, "messages[45]", ask(native, edited, nil).last("explain.first_difference").Str)

	for _, s := range []*server{native, serveConfig(t, upstreamBlock("front", native))} {
		a := ask(s, chat(0, 400), nil)
		require.Equal(t, size(chat(a.count(t, "dropped_messages")/2, 400)), a.count(t, "prompt_eval_count"))
		require.Contains(t, ask(s, chat(0, 40), object{"truncate": false}).last("error").Str, "too long")
		require.Contains(t, ask(s, append(chat(0, 2), user(filler(60))...), nil).last("error").Str, "too long")
		require.Equal(t, http.StatusBadRequest, s.post(t, chatRoute, object{"messages": chat(0, 40)}).status)
	}
}

func TestOllamaListsEachNameOnce(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, `model "m" {
		engine = "scripted"
		preset "latest" { temperature = 0 }
	}`)
	require.Equal(t, `["m","m:latest"]`, s.fetch(t, "/api/tags").Get("models.#.name").Raw)
}

func TestOllamaGenerate(t *testing.T) { onThese(t, testOllamaGenerate, onGGML, onEXL) }

func testOllamaGenerate(t *testing.T, on *setup) {
	s := on.shared(t)
	generate := func(body object) apiReply {
		return s.ok(t, ollamaGenerate, object{"stream": false, "options": object{"num_predict": 6, "temperature": 0}}.with(body))
	}
	spell := func(a apiReply) string {
		return s.ok(t, "/detokenize", object{"tokens": a.last("context").Value()}).last("content").Str
	}
	render := func(messages ...object) string {
		return s.ok(t, "/apply-template", object{"messages": messages}).last("prompt").Str
	}
	chat := []object{{"role": "system", "content": "Be brief."}, user("Name a colour.")[0]}

	// The format makes the first reply end by itself, with a token that must not come twice.
	first := generate(object{"system": "Be brief.", "prompt": "Name a colour.", "format": object{"const": 7}})
	said := first.last("response").Str
	require.Equal(t, []string{"stop", render(chat...) + said}, []string{first.last("done_reason").Str, spell(first)})
	second := generate(object{"prompt": "Another.", "context": first.last("context").Value(), "explain": true})
	require.Equal(t, render(append(chat, object{"role": "assistant", "content": said}, user("Another.")[0])...)+second.last("response").Str, spell(second))

	plain := s.ok(t, completionsRoute, object{"prompt": "1, 2, 3,", "max_tokens": 6, "temperature": 0}).content(0)
	raw, filled := generate(object{"prompt": "1, 2, 3,", "raw": true}), generate(object{"prompt": "2,", "template": "1, {{ .Prompt }} 3,"})
	require.Equal(t, []string{plain, "", plain, "1, 2, 3," + plain}, []string{raw.last("response").Str, raw.last("context").Raw, filled.last("response").Str, spell(filled)})

	require.Contains(t, s.post(t, ollamaGenerate, object{"prompt": "a", "context": []int{1 << 30}}).last("error").Str, "context: token id")
	require.Contains(t, s.post(t, ollamaGenerate, object{"prompt": "a", "suffix": "b"}).last("error").Str, "no fill-in-the-middle tokens")
}

func TestOllamaSuffix(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, fmt.Sprintf("model \"coder\" {\nengine = \"scripted\"\nsource = %q\n}", scriptedInfill(t)))
	filled := s.ok(t, ollamaGenerate, object{"prompt": "a", "suffix": "b", "stream": false})
	require.Equal(t, "«<fim_prefix>»a«<fim_suffix>»b«<fim_middle>»", filled.last("response").Str)
	card := s.ok(t, "/api/show", object{"name": "coder"})
	require.Equal(t, `["completion","insert"]`, card.last("capabilities").Raw)
	require.Contains(t, card.last("template").Str, ".Suffix")
}

func TestOllamaToolLoop(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{"<tool_response>", "Hm.\n</think>\n\nIt is warm."},
		cannedReply{"", "Two.\n</think>\n\n" + hermesCall("weather", `{"city": "Zürich"}`) + "\n" + hermesCall("now", "{}")})
	var weather ollama.Tool
	require.NoError(t, json.Unmarshal([]byte(`{"type":"function","function":{"name":"weather",
		"parameters":{"type":"object","properties":{"city":{"type":"string"}}}}}`), &weather))
	for _, stream := range []*bool{nil, new(false)} {
		r := &ollama.ChatRequest{
			Model: "actor", Messages: []ollama.Message{{Role: "user", Content: "Weather?"}}, Think: &ollama.ThinkValue{Value: true}, Stream: stream,
			Tools: ollama.Tools{weather, {Function: ollama.ToolFunction{Name: "now"}}},
		}
		asked, last := chatWithOllama(t, s.server, r)
		require.Len(t, asked.ToolCalls, 2)
		first, second := asked.ToolCalls[0].Function, asked.ToolCalls[1].Function
		require.Equal(t, []any{"Two.", "stop", "weather", `{"city":"Zürich"}`, "now", 1},
			[]any{asked.Thinking, last.DoneReason, first.Name, first.Arguments.String(), second.Name, second.Index})

		r.Messages = append(r.Messages, asked, ollama.Message{Role: "tool", ToolName: "now", Content: "noon"}, ollama.Message{Role: "tool", ToolName: "weather", Content: "25"})
		answered, _ := chatWithOllama(t, s.server, r)
		require.Equal(t, "It is warm.", answered.Content)
		require.Regexp(t, `(?s)Zürich.*<tool_response>\n25\n.*<tool_response>\nnoon\n`, s.lastPrompt(t))
	}
	s.ok(t, ollamaChat, object{"messages": user("Hi"), "think": false})
	require.True(t, strings.HasSuffix(s.lastPrompt(t), "<think>\n\n</think>\n\n"))
}

func TestOllamaErrors(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, `model "m" { engine = "scripted" }`)
	client := ollamaClient(t, s)
	var said string
	generate := func(model, prompt string) error {
		return client.Generate(t.Context(), &ollama.GenerateRequest{Model: model, Prompt: prompt}, func(line ollama.GenerateResponse) error {
			said += line.Response
			return nil
		})
	}
	require.EqualError(t, generate("m", "so FAIL"), "the beads fell off")
	require.Equal(t, "so", said)

	ignore := func(ollama.ProgressResponse) error { return nil }
	_, signedOut := client.Whoami(t.Context())
	_, notCopied := client.Copy(t.Context(), &ollama.CopyRequest{Source: "m", Destination: "a"})
	for _, c := range []struct {
		err     error
		status  int
		message string
	}{
		{generate("m", "FAIL"), 500, "the beads fell off"},
		{generate("m", "BUSY"), 503, "too busy"},
		{generate("other", "a"), 404, "model not found"},
		{generate("other", ""), 404, "model not found"},
		{client.Create(t.Context(), &ollama.CreateRequest{Model: "a", From: "m"}, ignore), 400, "does not create models"},
		{client.CreateBlob(t.Context(), "sha256:00", strings.NewReader("GGUF")), 400, "does not create models"},
		{client.Push(t.Context(), &ollama.PushRequest{Model: "m"}, ignore), 400, "does not upload"},
		{notCopied, 400, "alias"},
		{client.Delete(t.Context(), &ollama.DeleteRequest{Model: "m"}), 400, "tacho rm"},
		{signedOut, 400, "no account"},
	} {
		var refusal ollama.StatusError
		require.ErrorAs(t, c.err, &refusal)
		require.Equal(t, c.status, refusal.StatusCode, refusal)
		require.Contains(t, refusal.ErrorMessage, c.message)
	}
	require.NoError(t, client.Heartbeat(t.Context()))
	require.Contains(t, s.get(t, "/api/other").last("error").Str, "there is no route")
	require.Contains(t, s.post(t, ollamaChat, "{").last("error").Str, "not valid JSON")
}

func TestOllamaAppsAndTheGuard(t *testing.T) {
	t.Parallel()
	const model = `model "m" { engine = "scripted" }`
	s := serveConfig(t, model)
	callers := [][]string{{"Host", "host.docker.internal:11434"}, {"Origin", "app://obsidian.md"}, {"Origin", "tauri://localhost"}}
	for i, advice := range []string{"allowed_hosts", "cors.origins", "cors.origins"} {
		require.Contains(t, s.get(t, "/api/tags", callers[i]...).last("error").Str, advice)
	}
	s.reload(t, model+`
		allowed_hosts = ["host.docker.internal"]
		cors { origins = ["app://obsidian.md", "tauri://localhost"] }`)
	for _, headers := range callers {
		require.Equal(t, "m:latest", s.fetch(t, "/api/tags", headers...).Get("models.0.name").Str)
	}
}

func TestOllamaKeepAlive(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, `
		key "admin" {
			secret = "admin-secret"
			admin  = true
		}
		key "user" { secret = "user-secret" }
		model "m" {
			engine = "scripted"
			ttl    = "1h"
			preset "cold" { temperature = 0 }
		}
		model "fixed" {
			engine = "scripted"
			pinned = true
		}`)
	admin, other := []string{"Authorization", "Bearer admin-secret"}, []string{"Authorization", "Bearer user-secret"}
	// hoursLeft is 0 for a model that is not loaded.
	hoursLeft := func(model string) float64 {
		expires := s.fetch(t, "/api/ps", other...).Get(fmt.Sprintf(`models.#(name=="%s:latest").expires_at`, model))
		if !expires.Exists() {
			return 0
		}
		return time.Until(expires.Time()).Round(time.Hour).Hours()
	}
	ask := func(key []string, model, prompt string, keepAlive any) apiReply {
		return s.post(t, ollamaGenerate, object{"model": model, "prompt": prompt, "keep_alive": keepAlive}, key...)
	}
	const century = 100 * 365 * 24.0

	require.Equal(t, "load", ask(other, "m", "", -1).last("done_reason").Str)
	require.Equal(t, "stop", ask(other, "m", "a", 0).last("done_reason").Str)
	require.Equal(t, http.StatusForbidden, ask(other, "m", "", 0).status)
	require.InDelta(t, 1, hoursLeft("m"), 0, "only an admin's counts")

	ask(admin, "m:cold", "a", "5h")
	ask(admin, "m", "a", nil)
	require.InDelta(t, 5, hoursLeft("m"), 0, "it lasts while the model is loaded")
	require.Len(t, s.fetch(t, "/api/ps", admin...).Get("models").Array(), 1)
	ask(admin, "m", "", -1)
	require.Greater(t, hoursLeft("m"), century)
	require.Equal(t, "unload", ask(admin, "m", "", 0).last("done_reason").Str)
	require.Equal(t, "[]", s.fetch(t, "/api/ps", admin...).Get("models").Raw)
	require.Equal(t, "unload", ask(admin, "m", "", 0).last("done_reason").Str)

	loading := ask(admin, "m", "a", nil)
	require.Positive(t, loading.count(t, "load_duration"))
	require.InDelta(t, 1, hoursLeft("m"), 0, "a new load has the config's ttl")
	for i, soon := range []any{0, "10ms"} {
		require.Equal(t, "a", ask(admin, "m", "a", soon).strings("response")[0])
		s.awaitCount(t, "reason=ttl", i+1)
	}

	ask(admin, "fixed", "a", 0)
	require.Contains(t, ask(admin, "fixed", "", 0).last("error").Str, "pinned")
	require.Greater(t, hoursLeft("fixed"), century)

	require.Equal(t, "success", s.ok(t, "/api/pull", object{"name": "m:latest"}, other...).last("status").Str)
	require.Equal(t, http.StatusForbidden, s.post(t, "/api/pull", object{"model": "org/new"}, other...).status)
}

func TestOllamaModels(t *testing.T) {
	t.Parallel()
	file := ggufFile(t)
	s := serveConfig(t, fmt.Sprintf(`
		key "user" {
			secret = "user-secret"
			models = ["smol", "plain", "absent"]
		}
		model "smol" {
			source        = %q
			context       = 256
			chat_template = %q
			aliases       = ["tiny:135m"]
			preset "fast" {
				reasoning_effort = "none"
				temperature      = 0.5
				system           = "Be brief."
			}
		}
		model "plain" {
			source = %q
			engine = "exl"
		}
		model "absent" { source = "org/absent" }
		model "hidden" { engine = "scripted" }`, file, agentTemplate(), modelFolder(t)))
	key := []string{"Authorization", "Bearer user-secret"}
	tags := s.fetch(t, "/api/tags", key...)
	require.JSONEq(t, `["absent:latest","plain:latest","smol:latest","tiny:135m","smol:fast"]`, tags.Get("models.#.name").Raw)
	require.JSONEq(t, `[[],["completion"],["completion","tools","thinking"],["completion","tools","thinking"],["completion","tools"]]`,
		tags.Get("models.#.capabilities").Raw)
	const facts = ".details.[format,family,parameter_size,quantization_level,embedding_length]"
	require.JSONEq(t, `["safetensors","llama","134.52M","BF16",576]`, tags.Get("models.1"+facts).Raw)
	require.JSONEq(t, `["gguf","llama","134.52M","Q8_0",576]`, tags.Get("models.2"+facts).Raw)
	require.EqualValues(t, 2*134_515_008, tags.Get("models.1.size").Int())
	require.InEpsilon(t, len(readFile(t, file)), tags.Get("models.2.size").Int(), 0.05)

	card := s.ok(t, "/api/show", object{"model": "smol:fast"}, key...)
	require.Equal(t, []string{"256", "Be brief.", readFile(t, agentTemplate())},
		[]string{card.last(`model_info.llama\.context_length`).Raw, card.last("system").Str, card.last("template").Str})
	require.Regexp(t, `^num_ctx +256\ntemperature +0.5$`, card.last("parameters").Str)
	require.NotContains(t, tags.Raw+card.text, inRepository())
	require.NotContains(t, tags.Raw+card.text, modelFolder(t))
	require.Equal(t, http.StatusNotFound, s.post(t, "/api/show", object{"model": "hidden"}, key...).status)
	require.Empty(t, s.fetch(t, "/api/ps", key...).Get("models").Array(), "nothing was loaded")
}

func TestOllamaEmbed(t *testing.T) {
	t.Parallel()
	s := serveEncoders(t)
	client, texts := ollamaClient(t, s), []string{"A cat.", "Two dogs."}
	want := s.ok(t, embeddingsRoute, object{"model": "embedder", "input": texts})
	got := s.ok(t, "/api/embed", object{"model": "embedder", "input": texts})
	require.Equal(t, want.vector(1), floatsOf(got.last("embeddings.1")))
	require.Equal(t, want.count(t, promptTokens), got.count(t, "prompt_eval_count"))
	old, err := client.Embeddings(t.Context(), &ollama.EmbeddingRequest{Model: "embedder", Prompt: texts[0]})
	require.NoError(t, err)
	require.InDelta(t, 1, dotProduct(t, want.vector(0), old.Embedding), 1e-3)

	card, err := client.Show(t.Context(), &ollama.ShowRequest{Model: "embedder"})
	require.NoError(t, err)
	require.Equal(t, "[embedding] 384", fmt.Sprint(card.Capabilities, card.ModelInfo["bert.embedding_length"]))
	long := &ollama.EmbedRequest{Model: "embedder", Input: []string{filler(100), ""}, Dimensions: 8}
	cut, err := client.Embed(t.Context(), long)
	require.NoError(t, err)
	require.Equal(t, []int{8, 8, card.Details.ContextLength + 2}, []int{len(cut.Embeddings[0]), len(cut.Embeddings[1]), cut.PromptEvalCount})
	require.Positive(t, cut.TotalDuration)
	long.Truncate = new(false)
	_, err = client.Embed(t.Context(), long)
	require.ErrorContains(t, err, "context")

	require.JSONEq(t, `{"model":"embedder","embeddings":[]}`, s.ok(t, "/api/embed", object{"model": "embedder", "input": ""}).text)
	require.JSONEq(t, `{"embedding":[]}`, s.ok(t, "/api/embeddings", object{"model": "embedder"}).text)
	require.Contains(t, s.post(t, "/api/embed", object{"model": "chat", "input": "a"}).last("error").Str, "cannot make embeddings")
}

func TestOllamaThroughAnUpstream(t *testing.T) {
	t.Parallel()
	behind := onGGML.shared(t)
	s := serveUpstream(t, object{"urls": []string{behind.url}}, "")
	options := object{"num_predict": 6, "temperature": 0, "num_ctx": 2048, "repeat_last_n": 64}
	for route, body := range map[string]object{ollamaChat: {"messages": user("Name a river.")}, ollamaGenerate: {"prompt": "Name a river."}} {
		body = body.with(object{"model": "smol", "options": options})
		want, got := behind.ok(t, route, body), s.ok(t, route, body)
		for _, path := range []string{"message.content", "response", "prompt_eval_count", "eval_count", "done_reason"} {
			require.Equal(t, strings.Join(want.strings(path), ""), strings.Join(got.strings(path), ""), path)
		}
		require.Positive(t, got.count(t, "eval_duration"))
	}
	require.Contains(t, s.post(t, ollamaGenerate, object{"prompt": "a", "context": []int{1}}).last("error").Str, "takes no context")
	require.JSONEq(t, `["completion","tools","vision"]`, s.fetch(t, "/api/tags").Get("models.0.capabilities").Raw)
}

func TestOllamaHidesTheCache(t *testing.T) {
	t.Parallel()
	hcl, _ := cannedModel(t, cannedReply{"", "Yes."})
	s := serveConfig(t, hcl)
	require.True(t, s.ok(t, ollamaChat, object{"messages": user("Hi")}).last("prompt_eval_cached_count").Exists())
	s.reload(t, hcl+"report { cache = false }")
	hidden := s.ok(t, ollamaChat, object{"messages": user("Hi")})
	require.NotContains(t, hidden.text, "cache")
	require.Positive(t, hidden.count(t, "prompt_eval_count"))
}
