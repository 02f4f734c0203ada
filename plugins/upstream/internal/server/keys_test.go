package server

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// active returns a text completion that has the given keys active, each written as "name=value" or "name/spelling=value".
func active(keys ...string) sdk.Request {
	r := sdk.Request{Prompt: sdk.Prompt{{Text: "Once"}}, Extra: sdk.Extra{}, Active: map[string]string{}}
	for _, key := range keys {
		names, value, _ := strings.Cut(key, "=")
		name, spelling, spelled := strings.Cut(names, "/")
		if !spelled {
			spelling = name
		}
		r.Active[name], r.Extra[spelling] = spelling, json.RawMessage(value)
	}
	return r
}

func TestAKeyIsHonouredOrRefused(t *testing.T) {
	changed := func(r sdk.Request, change func(*sdk.Request)) sdk.Request { change(&r); return r }
	sampled := func(s sdk.Sampling) sdk.Request { return sdk.Request{Sampling: s} }
	var (
		seed, zero = sdk.Some[uint64](7), sdk.Some(0.0)
		noWindow   = sdk.Request{Sampling: sdk.Sampling{RepeatPenalty: sdk.Some(1.2)}, Extra: sdk.Extra{"rep_pen_range": json.RawMessage("0")}}
		stopIDs    = changed(active("stop_token_ids=[5]"), func(r *sdk.Request) { r.Stop = []string{"a"} })
		noBOS      = active("add_bos_token=false")
	)
	for i, c := range []struct {
		kind    *kind
		request sdk.Request
		// path is the refusal's parameter if want is empty.
		path, want string
	}{
		{tabby, sampled(sdk.Sampling{Seed: seed}), "seed", ""}, {freeToken, sampled(sdk.Sampling{Seed: seed}), "seed", ""},
		{tabby, sampled(sdk.Sampling{Seed: seed, Temperature: zero}), "temperature", "0"},
		{freeToken, sampled(sdk.Sampling{Seed: seed, MinP: sdk.Some(0.1), TopK: sdk.Some(1)}), "top_k", "1"},
		{freeToken, sampled(sdk.Sampling{MinP: sdk.Some(0.1)}), "min_p", ""},
		{freeToken, sampled(sdk.Sampling{RepeatPenalty: sdk.Some(1.1), Temperature: zero}), "repetition_penalty", ""},
		{freeToken, sampled(sdk.Sampling{MinP: zero, RepeatPenalty: sdk.Some(1.0)}), "min_p", "0"},
		{freeToken, noWindow, "repetition_penalty", "1"}, {vLLM, noWindow, "repetition_penalty", "1"},
		{llama, noWindow, "[repeat_penalty,repeat_last_n]", "[1.2,0]"},
		{freeToken, requiring(""), "tool_choice", ""}, {freeToken, requiring("add"), "tool_choice", ""},
		{tabby, sdk.Request{IgnoreEOS: true, MaxTokens: sdk.Some(9)}, "[min_tokens,loop_detect_window]", "[9,0]"},
		{tabby, sampled(sdk.Sampling{LogitBias: map[int32]float64{1: math.Inf(-1), 2: 3}}), "[banned_tokens,logit_bias]", `[[1],{"2":3}]`},
		{tabby, changed(active(), func(r *sdk.Request) { r.Logprobs = sdk.Some(1) }), "top_logprobs", "1"},

		{tabby, stopIDs, "stop", `["a",5]`}, {vLLM, stopIDs, "[stop,stop_token_ids]", `[["a"],[5]]`}, {llama, stopIDs, "stop_token_ids", ""},
		{tabby, changed(stopIDs, func(r *sdk.Request) { r.IgnoreEOS = true }), "stop_token_ids", ""},
		{vLLM, active("min_tokens/min_length=3"), "[min_tokens,min_length]", "[3]"}, {llama, active("min_tokens/min_length=3"), "min_length", ""},
		{generic, active("min_tokens/min_length=3"), "min_length", "3"}, {tacho, active("top_a=0.1"), "top_a", "0.1"},
		{tabby, active("dry_multiplier=0.8"), "dry_multiplier", ""}, {sglang, active("a_later_key=1"), "a_later_key", ""},
		{tabby, active("repeat_last_n=99"), "penalty_range", "99"}, {vLLM, active("repeat_last_n=99"), "repeat_last_n", ""},
		{ollama, active("typical_p/typical=0.5"), "options.typical_p", "0.5"}, {ollama, active("mirostat=2"), "mirostat", ""},
		{tabby, active(`bad_words=["a"]`), "banned_strings", `["a"]`}, {vLLM, active(`banned_strings=["a"]`), "banned_strings", ""},
		{tabby, active(`bad_words=["a"]`, `banned_strings=["b"]`), "banned_strings", ""},
		{sglang, active("include_stop_str_in_output=true"), "no_stop_trim", "true"},
		{vLLM, noBOS, "add_special_tokens", "false"}, {vLLM, changed(noBOS, func(r *sdk.Request) { r.Prompt = nil }), "add_bos_token", ""},
		{llama, active("temperature_last=false"), "samplers.2", `"temperature"`},
		{llama, active("adaptive_target=0.5"), "[samplers.8,samplers.9]", `["temperature","adaptive_p"]`},
		{llama, sdk.Request{Extra: sdk.Extra{"dry_sequence_breakers": json.RawMessage(`"[\"a\"]"`)}}, "dry_sequence_breakers", `["a"]`},
		{vLLM, active(`truncation_side="right"`), "truncation_side", `"right"`},
		{freeToken, sampled(sdk.Sampling{LogitBias: map[int32]float64{1: 1}}), "logit_bias", ""},
		{llama, active("max_temp=2"), "max_temp", ""}, {llama, active("max_temp=2", "dynatemp_range=1"), "dynatemp_range", "1"},
		{llama, changed(active("dry_multiplier=1"), func(r *sdk.Request) { r.Extra["dry_range"] = json.RawMessage("0") }), "dry_penalty_last_n", "4096"},
	} {
		m := ready(t, c.kind, events(finished))
		err := m.ask(t, c.request).err
		if c.want != "" {
			require.NoError(t, err, i)
			require.Equal(t, c.want, m.bodies[0].Get(c.path).Raw, "%s %s", c.kind.name, c.path)
			continue
		}
		require.ErrorContains(t, err, c.path, c.kind.name)
		require.Equal(t, []any{sdk.Unsupported, c.path}, []any{sdk.AsError(err).Kind, sdk.AsError(err).Param})
		require.Empty(t, m.bodies)
	}
}

func TestKeysOfEmbeddingsAndReranking(t *testing.T) {
	extra := sdk.Extra{"truncate_prompt_tokens": json.RawMessage("-1")}
	for k, want := range map[*kind]string{vLLM: "[-1]", generic: "[-1]", ollama: "[true]", llama: "", sglang: ""} {
		m := ready(t, k, saying("prompt is too long"))
		_, embedErr := m.Embed(t.Context(), &sdk.EmbedRequest{Extra: extra})
		_, rerankErr := m.Rerank(t.Context(), &sdk.RerankRequest{Extra: extra})
		for i, err := range []error{embedErr, rerankErr} {
			if want == "" {
				require.Equal(t, "truncate_prompt_tokens", sdk.AsError(err).Param)
			} else {
				require.Equal(t, want, m.bodies[i].Get("[truncate_prompt_tokens,truncate]").Raw, k.name)
			}
		}
	}
	m, short := ready(t, llama, answer{200, `{"data":[{"embedding":[1]}]}`}), []sdk.Part{{Text: "tea"}}
	_, err := m.Embed(t.Context(), &sdk.EmbedRequest{Inputs: short, Extra: extra})
	require.NoError(t, err, "what fits needs no cut")
	_, err = m.Embed(t.Context(), &sdk.EmbedRequest{Inputs: short, Extra: sdk.Extra{"truncate_prompt_tokens": json.RawMessage("2")}})
	require.Equal(t, "truncate_prompt_tokens", sdk.AsError(err).Param)
}

func TestAStopStringDoesNotCutACall(t *testing.T) {
	call := delta(`"tool_calls":[{"index":0,"function":{"name":"f","arguments":"{\"a\":\"END\"}"}}]`)
	for k, strict := range map[*kind]bool{vLLM: false, sglang: false, tabby: true, generic: true} {
		m := ready(t, k, events(call, textDelta("Done. END More."), finished))
		o := m.ask(t, sdk.Request{Stop: []string{"END"}, Chat: &sdk.Chat{Tools: []sdk.Tool{{Name: "f", Strict: strict}}}})
		require.False(t, m.bodies[0].Get("stop").Exists(), k.name)
		require.Equal(t, []sdk.CallDelta{{Name: "f", Arguments: `{"a":"END"}`}}, o.calls)
		require.Equal(t, "Done. ", o.text)
	}
}
