package integration

import (
	"fmt"
	"net/http"
	"path/filepath"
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
		ask := func(model string, more object) answer {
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
			require.Equal(t, []any{want.said(0), want.finish()}, []any{got.said(0), got.finish()}, preset)
		}
		require.Equal(t, 3, ask("smol:stuck", nil).count(t, "usage.completion_tokens"))
		require.Equal(t, "length", ask("smol:stuck", object{"stop": "dog"}).finish())
		require.NotEqual(t, ask("smol:wild", nil).said(0), ask("smol:wild", object{"xtc_probability": 0}).said(0))

		endless := object{"logit_bias": object{" cat": 100}, "max_tokens": 16}
		require.Equal(t, "cat cat cat", ask("smol:deep", endless).last("choices.0.message.reasoning_content").Str[:11])
		require.NotEmpty(t, ask("smol:deep", endless).said(0), "the budget ends the thinking")
		require.Empty(t, ask("smol:deep", endless.with(object{"thinking_budget": -1})).said(0))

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
