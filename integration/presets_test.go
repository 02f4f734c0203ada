package integration

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const presets = `
	aliases = ["big"]
	defaults {
		system     = "Be brief."
		max_tokens = 12
	}
	preset "fast" {
		aliases          = ["mini"]
		reasoning_effort = "none"
	}
	preset "deep" {
		system               = ""
		chat_template_kwargs = { enable_thinking = true }
		thinking_budget      = 3
	}
	preset "wild" {
		temperature     = 1.5
		seed            = 7
		xtc_probability = 1
		xtc_threshold   = 0.02
	}
	preset "stuck" {
		temperature = 0
		logit_bias  = { " cat" = 100 }
		stop        = [" cat cat cat"]
	}`

func servePresets(t *testing.T, on *setup, more string) *server {
	return serveConfig(t, fmt.Sprintf("%s\nmodel_defaults {\ncontext = 256\noptions { threads = 1 }\n}\nmodel \"smol\" {%s chat_template = %q\n%s\n}",
		more, on.keys(on.source(t)), agentTemplate(), presets))
}

func TestPresetsShareOneEngine(t *testing.T) {
	onThese(t, func(t *testing.T, on *setup) {
		s, hello := servePresets(t, on, ""), object{"messages": user("Hello")}
		ask := func(model string, more object) apiReply {
			return s.ok(t, chatRoute, hello.with(object{"model": model}).with(more))
		}
		require.Equal(t, `["smol","big","smol:deep","smol:fast","mini","smol:stuck","smol:wild"]`, s.fetch(t, "/v1/models").Get("data.#.id").Raw)
		require.Equal(t, `["mini","smol",256]`, s.fetch(t, "/v1/models/mini").Get("[id,parent,context_length]").Raw)

		prompt := func(model string, more object) string {
			return s.ok(t, "/apply-template", hello.with(object{"model": model}).with(more)).last("prompt").Str
		}
		const system, turn = "<|im_start|>system\nBe brief.<|im_end|>\n", "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
		const thinking, notThinking = "<think>\n", "<think>\n\n</think>\n\n"
		require.Equal(t, system+turn, prompt("big", nil))
		require.Equal(t, system+turn+notThinking, prompt("mini:latest", nil))
		require.Equal(t, turn+thinking, prompt("smol:deep", nil))
		require.Equal(t, system+turn+thinking, prompt("mini", object{"chat_template_kwargs": object{"enable_thinking": true}}))
		require.Equal(t, turn+notThinking, prompt("smol:deep", object{"reasoning_effort": "none"}))
		require.NotContains(t, prompt("smol", object{"messages": append([]object{{"role": "system", "content": "Mine."}}, user("Hello")...)}), "Be brief")

		plain, fast := ask("big", nil), ask("mini", object{"explain": true})
		require.Equal(t, []string{"smol", "smol:fast"}, []string{plain.last("model").Str, fast.last("model").Str})
		require.GreaterOrEqual(t, fast.count(t, "timings.cache_n"), plain.count(t, "usage.prompt_tokens")-1)
		counted := s.ok(t, messagesRoute+"/count_tokens", hello.with(object{"model": "mini"}))
		require.Equal(t, fast.count(t, "usage.prompt_tokens"), counted.count(t, "input_tokens"))

		// Each pair is a preset, and a request that spells it out.
		for preset, spelled := range map[string]object{
			"wild":  {"temperature": 1.5, "seed": 7, "xtc_probability": 1, "xtc_threshold": 0.02},
			"stuck": {"temperature": 0, "logit_bias": object{" cat": 100}, "stop": " cat cat cat"},
		} {
			got, want := ask("smol:"+preset, nil), ask("smol", spelled)
			require.Equal(t, []any{want.content(0), want.finish()}, []any{got.content(0), got.finish()}, preset)
		}
		require.Equal(t, 3, ask("smol:stuck", nil).count(t, "usage.completion_tokens"))
		require.Equal(t, "length", ask("smol:stuck", object{"stop": "dog"}).finish())
		require.NotEqual(t, ask("smol:wild", nil).content(0), ask("smol:wild", object{"xtc_probability": 0}).content(0))

		first := s.ok(t, ollamaGenerate, object{"model": "mini", "prompt": "Hello"})
		second := s.ok(t, ollamaGenerate, object{"model": "mini", "prompt": "Again", "context": first.last("context").Value()})
		spelled := s.ok(t, "/detokenize", object{"tokens": second.last("context").Value()}).last("content").Str
		require.Equal(t, 1, strings.Count(spelled, "<|im_start|>system\nBe brief."), spelled)

		endless := object{"logit_bias": object{" cat": 100}, "max_tokens": 16}
		require.Equal(t, "cat cat cat", ask("smol:deep", endless).last("choices.0.message.reasoning_content").Str[:11])
		require.NotEmpty(t, ask("smol:deep", endless).content(0), "the budget ends the thinking")
		require.Empty(t, ask("smol:deep", endless.with(object{"thinking_budget": -1})).content(0))

		require.Contains(t, s.reload(t, fmt.Sprintf("model_defaults {\ncontext = 256\noptions { threads = 1 }\n}\n"+
			"model \"smol\" {%s chat_template = %q\npreset \"new\" { max_tokens = 1 }\n}", on.keys(on.source(t)), agentTemplate())), "reloaded the config")
		require.Equal(t, 1, ask("smol:new", nil).count(t, "usage.completion_tokens"))
		require.Equal(t, 1.0, s.metric(t, `tacho_model_loads_total{model="smol",outcome="ok"}`))
	}, onGGML, onEXL)
}

func TestAKeyMayBeHeldToAPreset(t *testing.T) {
	t.Parallel()
	s := servePresets(t, onGGML, keyBlock("one", `models = ["mini"]`)+keyBlock("all", `models = ["big"]`))
	one, all, hello := s.withKey("one"), s.withKey("all"), object{"messages": user("Hello"), "max_tokens": 1}
	require.Equal(t, `["smol:fast","mini"]`, one.fetch(t, "/v1/models").Get("data.#.id").Raw)
	require.Equal(t, "smol:fast", one.ok(t, chatRoute, hello).last("model").Str)
	for _, model := range []string{"smol", "big", "smol:deep"} {
		refused := one.post(t, chatRoute, hello.with(object{"model": model}))
		require.Equal(t, http.StatusNotFound, refused.status)
		require.Contains(t, refused.text, "the models are smol:fast\"")
		all.ok(t, chatRoute, hello.with(object{"model": model}))
	}
	require.Contains(t, one.get(t, "/metrics").text, `model="smol"`)
}

func TestAKeyLearnsOfNoOtherModelOnAnyRoute(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, keyBlock("one", `models = ["open:mine"]`)+keyBlock("boss", "admin = true")+`
		default_model = "covert"
		model "covert" { engine = "scripted" }
		model "open" {
			engine  = "scripted"
			aliases = ["covert-alias"]
			preset "mine" { max_tokens = 1 }
			preset "covert" { system = "covert" }
		}`)
	one, body := s.withKey("one"), object{"messages": user("a"), "prompt": "a", "input": "a", "content": "a", "max_tokens": 1, "query": "a", "documents": []string{"a"}}
	hidden := []string{"covert", "covert:latest", "covert-alias", "open", "open:latest", "open:covert"}
	for _, model := range hidden {
		s.withKey("boss").ok(t, ollamaGenerate, object{"model": model, "prompt": "a"})
		require.Equal(t, http.StatusNotFound, one.get(t, "/v1/models/"+model).status)
		require.Equal(t, http.StatusNotFound, one.get(t, "/props?model="+model).status)
		for route, keys := range map[string][]string{
			chatRoute: {"messages"}, completionsRoute: {"prompt"}, "/v1/responses": {"input"}, messagesRoute: {"messages", "max_tokens"},
			messagesRoute + "/count_tokens": {"messages"}, "/completion": {"prompt"}, "/tokenize": {"content"}, "/apply-template": {"messages"},
			embeddingsRoute: {"input"}, "/v1/rerank": {"query", "documents"}, ollamaChat: {"messages"}, ollamaGenerate: nil, "/api/embed": {"input"}, "/api/show": nil,
		} {
			request := object{"model": model}
			for _, key := range keys {
				request[key] = body[key]
			}
			refused := one.post(t, route, request)
			require.Equal(t, http.StatusNotFound, refused.status, route)
			require.Contains(t, refused.text, `the models are open:mine"`, route)
		}
	}
	require.Equal(t, "open:mine", one.ok(t, completionsRoute, object{"prompt": "a"}).last("model").Str)
	for _, route := range []string{"/v1/models", "/api/tags", "/api/ps", "/props", "/metrics", "/v1/requests", "/v1/stats"} {
		shown := one.get(t, route)
		require.Equal(t, http.StatusOK, shown.status, route)
		require.NotContains(t, shown.text, "covert", route)
	}
}

func TestTurningThinkingOnKeepsAPresetsLevel(t *testing.T) {
	t.Parallel()
	url, requests := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) { sendEnding(w, "stop", "null") })
	s := serveConfig(t, fmt.Sprintf(`model "remote" {
		engine = "upstream"
		options { urls = [%q] }
		preset "deep" {
			aliases          = ["deep"]
			reasoning_effort = "high"
		}
		preset "fast" {
			aliases          = ["fast"]
			reasoning_effort = "none"
		}
	}`, url))
	for route, on := range map[string]object{
		ollamaChat: {"think": true}, chatRoute: {"enable_thinking": true}, messagesRoute: {"thinking": object{"type": "adaptive"}, "max_tokens": 1},
	} {
		for model, want := range map[string]string{"deep": "high", "fast": "medium", "": "medium"} {
			s.ok(t, route, on.with(object{"model": model, "messages": user("Hello")}))
			require.Equal(t, want, (<-requests).body.Get("reasoning_effort").Str, route)
		}
	}
}

func TestSharedDefaultsFailNoModel(t *testing.T) {
	t.Parallel()
	url, requests := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) { sendEnding(w, "stop", "null") })
	s := serveConfig(t, fmt.Sprintf(`
		model_defaults {
			context = 256
			draft { ngram = true }
			options { threads = 1 }
			defaults {
				max_tokens      = 2
				thinking_budget = 5
				dry_multiplier  = 0.8
				banned_strings  = ["delve"]
				logit_bias      = { " cat" = 100 }
			}
		}
		model "local" {%s}
		model "remote" {
			engine = "upstream"
			options { urls = [%q] }
		}`, onGGML.keys(onGGML.source(t)), url))
	hello := object{"messages": user("Hello")}
	require.Equal(t, " cat cat", s.ok(t, completionsRoute, object{"model": "local", "prompt": "A"}).content(0))
	s.ok(t, chatRoute, hello.with(object{"model": "local", "response_format": object{"type": "json_object"}}))
	s.ok(t, chatRoute, hello.with(object{"model": "remote"}))
	require.JSONEq(t, `[2]`, (<-requests).body.Get("[max_tokens,dry_multiplier,banned_strings,logit_bias]").Raw)
	s.await(t, `a default is left out.*model=remote key=logit_bias`)
	require.False(t, s.fetch(t, "/v1/models/remote").Get("context_length").Exists())
	require.Equal(t, http.StatusBadRequest, s.post(t, chatRoute, hello.with(object{"model": "remote", "logit_bias": object{" cat": 1}})).status)
}

func TestAPresetChoosesAdapters(t *testing.T) {
	t.Parallel()
	adapter := filepath.Join(t.TempDir(), "tuned")
	randomPEFT(t, adapter, 1, false, 1)
	s := serveConfig(t, fmt.Sprintf(`model "smol" {%s context = 64
		options {
			threads  = 1
			adapters = [%q]
		}
		preset "tuned" { lora = [{ name = "tuned", scale = 0.5 }] }
	}`, onGGML.keys(onGGML.source(t)), adapter))
	scores := func(more object) string {
		body := object{"prompt": "The sky is", "max_tokens": 1, "temperature": 0, "logprobs": 3, "cache_prompt": false}
		return s.ok(t, completionsRoute, body.with(more)).last("choices.0.logprobs.top_logprobs").Raw
	}
	base, tuned := scores(nil), scores(object{"model": "smol:tuned"})
	require.NotEqual(t, base, tuned)
	require.Equal(t, "[0.5]", s.fetch(t, "/lora-adapters?model=smol:tuned").Get("#.scale").Raw)
	require.Equal(t, tuned, scores(object{"lora": []object{{"id": 0, "scale": 0.5}}}))
	require.Equal(t, base, scores(object{"model": "smol:tuned", "lora": []object{}}))
}

func TestAPresetReachesAnUpstream(t *testing.T) {
	t.Parallel()
	url, requests := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		sendDeltas(w, `"content":"a"`)
		sendEnding(w, "stop", `{"prompt_tokens":9,"completion_tokens":1}`)
	})
	s := serveConfig(t, fmt.Sprintf(`
		model_defaults {
			options { threads = 1 }
		}
		model "local" { source = "./later.gguf" }
		model "remote" {
			engine = "upstream"
			options { urls = [%q] }
			preset "p" {
				system               = "Be brief."
				seed                 = 7
				stop                 = ["END"]
				chat_template_kwargs = { style = "dry", mood = "sad" }
				mirostat             = 2
				top_a                = 0.5
			}
		}`, url))
	s.ok(t, chatRoute, object{"model": "remote:p", "messages": user("Hello"), "top_a": 0.25, "chat_template_kwargs": object{"mood": "glad"}})
	require.JSONEq(t, `["Be brief.",7,["END"],{"style":"dry","mood":"glad"},2,0.25]`,
		(<-requests).body.Get("[messages.0.content,seed,stop,chat_template_kwargs,mirostat,top_a]").Raw)
}

func TestAnUpstreamOfOneModelMayListOtherNames(t *testing.T) {
	t.Parallel()
	peer := servePresets(t, onGGML, "")
	s := serveConfig(t, upstreamBlock("front", peer))
	require.Equal(t, 12, s.ok(t, chatRoute, object{"messages": user("Hello"), "ignore_eos": true}).count(t, "usage.completion_tokens"))
}
