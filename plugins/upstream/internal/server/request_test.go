package server

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

func sent(t *testing.T, k *kind, r sdk.Request) gjson.Result {
	m := ready(t, k, events(finished))
	require.NoError(t, m.ask(t, r).err)
	return m.bodies[0]
}

func TestOnlyWhatIsSetIsSent(t *testing.T) {
	extra := sdk.Extra{"dry_base": json.RawMessage(`1.50`)}
	for _, key := range []string{"model", "Stream", "stream_options", "n", "n_cmpl", "n_predict", "api_key", "kv_transfer_params"} {
		extra[key] = json.RawMessage(`2`)
	}
	require.Equal(t, `{"dry_base":1.50,"messages":[{"content":"Hi","role":"user"}],"model":"m","stream":true,"stream_options":{"include_usage":true}}`,
		sent(t, generic, sdk.Request{Extra: extra, CacheScope: "team"}).Raw)
}

func TestSpellings(t *testing.T) {
	const schema = `{"type":"object","properties":{"z":{},"a":{}}}`
	var (
		bySchema  = sdk.Request{Constraint: sdk.Constraint{Kind: sdk.JSONSchema, Source: schema}}
		anyJSON   = sdk.Request{Constraint: sdk.Constraint{Kind: sdk.JSONSchema, Source: `{"type":"object"}`}}
		byRegex   = sdk.Request{Constraint: sdk.Constraint{Kind: sdk.Regex, Source: "a+"}}
		byGrammar = sdk.Request{Constraint: sdk.Constraint{Kind: sdk.GBNF, Source: "g"}}
		budget    = sdk.Request{Reasoning: sdk.Reasoning{Budget: sdk.Some(5)}}
		sampled   = sdk.Request{Sampling: sdk.Sampling{TopK: sdk.Some(0), RepeatPenalty: sdk.Some(1.1), Seed: sdk.Some[uint64](math.MaxUint64 - 1)}}
		banning   = sdk.Request{Sampling: sdk.Sampling{LogitBias: map[int32]float64{1: math.Inf(-1), 2: 3}}}
		mixed     = sdk.Request{Prompt: sdk.Prompt{{Text: "a"}, {Tokens: []int32{1}}}}
		ids       = sdk.Request{Prompt: mixed.Prompt[1:]}
		unthought = sdk.Request{Chat: &sdk.Chat{Effort: "none", Kwargs: json.RawMessage(`{"a":{"z":1,"b":2}}`)}}
		gap       = sdk.Request{Infill: &sdk.Infill{Prefix: "a\n", Line: "b", Files: []sdk.InfillFile{{Name: "f", Text: "c"}}}}
		named     = sdk.Request{Chat: &sdk.Chat{Tools: []sdk.Tool{{Name: "a"}, {Name: "b"}}, ToolChoice: sdk.ToolChoice{Mode: sdk.ToolsRequired, Name: "b"}}}
	)
	for _, c := range []struct {
		kind    *kind
		request sdk.Request
		// path is the refusal's parameter if want is empty.
		path, want string
	}{
		{llama, bySchema, "json_schema", schema}, {tabby, bySchema, "json_schema", schema}, {ollama, bySchema, "format", schema},
		{vLLM, bySchema, "response_format.json_schema.schema", schema}, {generic, anyJSON, "response_format", `{"type":"json_object"}`},
		{tabby, byRegex, "regex_pattern", `"a+"`}, {vLLM, byRegex, "structured_outputs.regex", `"a+"`}, {sglang, byRegex, "regex", `"a+"`},
		{llama, byRegex, "regex_pattern", ""}, {llama, byGrammar, "grammar", `"g"`}, {tabby, byGrammar, "grammar_string", `"g"`},
		{sglang, byGrammar, "ebnf", `"g"`}, {ollama, byGrammar, "grammar", ""}, {freeToken, byGrammar, "grammar", ""},
		{llama, budget, "reasoning_budget_tokens", "5"}, {vLLM, budget, "thinking_token_budget", "5"},
		{llama, sampled, "[top_k,repeat_penalty,seed]", "[0,1.1,4294967294]"}, {sglang, sampled, "[top_k,repetition_penalty]", "[-1,1.1]"},
		{ollama, sampled, "options.[top_k,repeat_penalty]", "[0,1.1]"},
		{llama, banning, "logit_bias", `{"1":false,"2":3}`}, {vLLM, banning, "logit_bias", `{"1":-100,"2":3}`}, {ollama, banning, "logit_bias", ""},
		{llama, gap, "[input_prefix,prompt,input_suffix,input_extra]", `["a\n","b","",[{"filename":"f","text":"c"}]]`}, {vLLM, gap, "model", ""},
		{ollama, gap, "[prompt,suffix,raw]", `["c\n\na\nb","\n"]`}, {generic, gap, "[prompt,suffix]", `["c\n\na\nb","\n"]`}, {tabby, gap, "model", ""},
		{llama, mixed, "prompt", `["a",1]`}, {vLLM, mixed, "prompt", ""}, {vLLM, ids, "[prompt,max_tokens]", "[[1],4096]"}, {ollama, ids, "prompt", ""},
		{vLLM, unthought, "[reasoning_effort,chat_template_kwargs]", `["none",{"a":{"z":1,"b":2},"enable_thinking":false}]`},
		{ollama, unthought, "[think,truncate,shift]", "[false,false,false]"}, {sglang, unthought, "return_spec_tokens_details", "true"},
		{vLLM, named, "tool_choice.function.name", `"b"`}, {llama, named, "[tool_choice,tools.#.function.name]", `["required",["b"]]`},
		{ollama, named, "tool_choice", ""},
	} {
		if c.want != "" {
			require.Equal(t, c.want, sent(t, c.kind, c.request).Get(c.path).Raw, "%s %s", c.kind.name, c.path)
			continue
		}
		refusal := sdk.AsError(ready(t, c.kind).ask(t, c.request).err)
		require.Equal(t, sdk.Unsupported, refusal.Kind)
		require.Equal(t, c.path, refusal.Param)
	}
}

func TestOllamaRequest(t *testing.T) {
	m := ready(t, ollama, fixture(t, "ollama"))
	m.config.Context = 512
	m.ask(t, sdk.Request{
		MaxTokens: sdk.Some(9),
		Extra: sdk.Extra{
			"keep_alive": json.RawMessage(`"1m"`), "typical_p": json.RawMessage(`0.5`), "options": json.RawMessage(`{"num_ctx":9,"num_gpu":0}`),
		},
		Chat: &sdk.Chat{Effort: "minimal", Tools: []sdk.Tool{{Name: "f"}}, Messages: []sdk.Message{
			{Role: "developer", Content: []sdk.Part{{Text: "a"}, {Image: []byte("img")}}},
			{Role: "assistant", Reasoning: "Hm", Calls: []sdk.Call{{ID: "1", Name: "f", Arguments: `{"broken`}}},
			{Role: "tool", CallID: "1", Name: "f"},
		}},
	})
	require.Equal(t, []string{"/api/chat"}, m.paths)
	require.JSONEq(t, `{"model":"m","stream":true,"truncate":false,"shift":false,"keep_alive":"1m","think":"low",
		"options":{"num_predict":9,"num_ctx":512,"num_gpu":0,"typical_p":0.5},
		"tools":[{"type":"function","function":{"name":"f","description":"","parameters":{"type":"object","properties":{}}}}],
		"messages":[
			{"role":"system","content":"a","thinking":"","images":["aW1n"],"tool_calls":null},
			{"role":"assistant","content":"","thinking":"Hm","images":null,
				"tool_calls":[{"id":"1","function":{"name":"f","arguments":{"arguments":"{\"broken"}}}]},
			{"role":"tool","content":"","thinking":"","images":null,"tool_calls":null,"tool_call_id":"1","tool_name":"f"}]}`, m.bodies[0].Raw)
}

func TestScopesGetTheirOwnSalt(t *testing.T) {
	salt := func(r sdk.Request) string { return sent(t, vLLM, r).Get("cache_salt").Str }
	team := salt(sdk.Request{CacheScope: "team"})
	require.Regexp(t, "^[0-9a-f]{64}$", team)
	require.Equal(t, team, salt(sdk.Request{CacheScope: "team"}))
	require.NotEqual(t, team, salt(sdk.Request{CacheScope: "other"}))
	require.Empty(t, salt(sdk.Request{}))
}
