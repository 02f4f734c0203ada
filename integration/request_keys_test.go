package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// requestsByRoute has a short request in each dialect, and where its reply's text is.
var requestsByRoute = []struct {
	route, text string
	body        object
}{
	{chatRoute, "choices.0.message.content", object{"messages": user("Hi")}},
	{completionsRoute, "choices.0.text", object{"prompt": "Hi"}},
	{"/completion", "content", object{"prompt": "Hi"}},
	{messagesRoute, "content.0.text", object{"messages": user("Hi")}},
	{responsesRoute, "output.0.content.0.text", object{"input": "Hi"}},
}

func requireRefusalOf(t *testing.T, key string, a apiReply) {
	t.Helper()
	require.Equal(t, http.StatusBadRequest, a.status, "%s: %s", key, a.text)
	require.Contains(t, a.last("error.message").Str, key)
	if param := a.last("error.param"); param.Exists() {
		require.Equal(t, key, param.Str)
	}
}

func TestOtherServersKeysAreHonoured(t *testing.T) { onEach(t, testOtherServersKeysAreHonoured) }

// Biases make any model prefer " jam", then " plum", then ":".
func testOtherServersKeysAreHonoured(t *testing.T, on *setup) {
	s := on.shared(t)
	ids := s.ok(t, "/tokenize", object{"content": " jam plum:<|im_end|><|im_start|>"}).last("tokens").Array()
	jam, plum, colon, end, control := ids[0].Int(), ids[1].Int(), ids[2].Int(), ids[3].Raw, ids[4].Raw
	base := object{"max_tokens": 3, "temperature": 0, "logit_bias": [][]any{{jam, 900}, {plum, 600}, {colon, 300}}}
	schema := object{"enum": []int{7}}
	for want, cases := range map[string][]object{
		" jam jam jam": {
			{}, {"logit_bias": object{" jam": 900}}, {"logit_bias": object{end: 999, ids[0].Raw: 900}, "ban_eos_token": true, "ignore_eos": false},
			{"repeat_penalty": 9, "samplers": []string{"top_k", "tfs_z", "temperature"}}, {"repeat_penalty": 9, "samplers": "kt"},
			{"repeat_penalty": 9, "top_k": 1, "samplers": "ket"}, {"structured_outputs": true},
			{"logit_bias": object{" jam": 900, " plum": 860}, "temperature": 100, "top_k": 2, "min_p": 0, "seed": 1, "do_sample": false},
		},
		" plum plum plum": {
			{"custom_token_bans": fmt.Sprintf("1, %d", jam)}, {"banned_tokens": []int64{jam}}, {"banned_strings": "JA"}, {"bad_words": []string{"jam"}},
			{"allowed_token_ids": []int64{plum, colon}}, {"allowed_tokens": ids[1].Raw},
			{"logit_bias": [][]any{{" jam plum", 900}, {" jam", false}}},
		},
		" jam plum jam": {{"banned_strings": []string{"", "Jam Jam"}}, {"bad_words": "jam jam"}},
		" jam":          {{"banned_strings": []string{"jam j"}, "stop_token_ids": []int64{plum}}, {"bad_words": "jam jam", "stop": []any{"x", plum}}},
		" plum plum":    {{"stop_token_ids": []int64{jam}, "min_tokens": 2}},
		"<|im_start|>":  {{"logit_bias": object{control: 900}, "max_tokens": 1, "skip_special_tokens": false}},
		" plum:":        {{"grammar": fmt.Sprintf(`root ::= !<[%d]> <[%d]>`, jam, colon)}},
		"\"\\": {
			{"structured_outputs": object{"choice": []string{`"\`}, "json": nil}}, {"guided_choice": []string{`"\`}},
			{"structured_outputs": object{"regex": `"\\`}}, {"guided_regex": `"\\`}, {"regex": `"\\`},
			{"structured_outputs": object{"grammar": `root ::= "\"\\"`}}, {"guided_grammar": `root ::= "\"\\"`}, {"ebnf": `root ::= "\"\\"`},
		},
		"7": {
			{"structured_outputs": object{"json": schema}}, {"guided_json": `{"enum": [7]}`},
			{"json_schema": schema, "response_format": object{"type": "json_object"}},
		},
	} {
		for i, keys := range cases {
			// Each case runs on the chat route, and on one of the others in turn.
			for _, r := range []int{0, 1 + (i+len(want))%4} {
				r := requestsByRoute[r]
				got := s.ok(t, r.route, r.body.with(base).with(keys)).last(r.text).Str
				require.Equal(t, strings.TrimSpace(want), strings.TrimSpace(got), "%s %v", r.route, keys)
			}
		}
	}
	require.Regexp(t, `^\{`, s.ok(t, chatRoute, requestsByRoute[0].body.with(base).with(object{"structured_outputs": object{"json_object": true}})).content(0))

	chat := requestsByRoute[0].body.with(base)
	for _, keys := range []object{
		{"allowed_token_ids": []int64{jam}, "banned_strings": "jam"},
		{"logit_bias": object{end: 900}, "ignore_eos": true, "stop_token_ids": end},
	} {
		a := s.ok(t, chatRoute, chat.with(keys))
		require.Equal(t, []string{"", "stop"}, []string{a.content(0), a.finish()}, "%v", keys)
	}
	requireRefusalOf(t, "allowed_token_ids", s.post(t, chatRoute, chat.with(object{"allowed_token_ids": []int64{jam}, "regex": "7"})))

	// With the temperature first, min-p sees three tokens that are nearly alike, of which XTC leaves the last.
	hot := base.with(object{
		"prompt": "Hi", "logit_bias": [][]any{{jam, 999}, {plum, 950}, {colon, 900}}, "temperature": 100, "top_k": 3, "top_p": 1, "min_p": 0.1,
		"xtc_probability": 1, "xtc_threshold": 0.01,
	})
	require.Equal(t, " jam jam jam", s.ok(t, completionsRoute, hot).content(0))
	for _, order := range []object{{"temperature_last": false}, {"samplers": []string{"top_k", "temperature", "min_p", "xtc"}}} {
		require.Equal(t, ":::", s.ok(t, completionsRoute, hot.with(order)).content(0), "%v", order)
	}
}

func TestKeysThatShapeThePrompt(t *testing.T) {
	t.Parallel()
	s := onGGML.serve(t, "context=64")
	prompt := s.ok(t, "/apply-template", object{"messages": user("Hi"), "add_generation_prompt": false}).last("prompt").Str
	require.True(t, strings.HasSuffix(prompt, "Hi<|im_end|>\n"), prompt)
	closed := s.ok(t, chatRoute, object{"messages": user("Hi"), "add_generation_prompt": false, "max_tokens": 1})
	require.Equal(t, s.ok(t, "/tokenize", object{"content": prompt}).count(t, "tokens.#"), closed.count(t, "usage.prompt_tokens"))

	long := "One" + strings.Repeat(" jam", 200) + " plum"
	ids := s.ok(t, "/tokenize", object{"content": long}).last("tokens").Value().([]any)
	ask := func(prompt any, keys object) string {
		body := object{"prompt": prompt, "max_tokens": 4, "temperature": 0, "logprobs": 1}.with(keys)
		return s.ok(t, completionsRoute, body).last("[usage.prompt_tokens,choices.0.logprobs.token_logprobs]").Raw
	}
	require.Equal(t, ask(ids[len(ids)-5:], nil), ask(long, object{"truncate_prompt_tokens": 5}))
	require.Equal(t, ask(ids[:5], nil), ask(long, object{"truncate_prompt_tokens": 5, "truncation_side": "right"}))
	require.Equal(t, ask(ids[len(ids)-60:], nil), ask(ids, object{"truncate_prompt_tokens": -1}))
	require.Equal(t, ask("Hi", nil), ask("Hi", object{"truncate_prompt_tokens": 999}))
	chat := object{"messages": user(long), "max_tokens": 1, "truncate_prompt_tokens": 20}
	require.Equal(t, 20, s.ok(t, chatRoute, chat).count(t, "usage.prompt_tokens"))
	require.Equal(t, "context_length_exceeded", s.post(t, chatRoute, chat.with(object{"truncate_prompt_tokens": 65})).last("error.code").Str)
	requireRefusalOf(t, "truncate_prompt_tokens", s.post(t, completionsRoute, object{"prompt": "Hi", "echo": true, "truncate_prompt_tokens": 1}))
}

func TestStopsAndBansLeaveCallsAlone(t *testing.T) {
	t.Parallel()
	p := serveParrot(t, agentTemplate())
	call := hermesCall("set_lamp", atticLamp)
	for _, keys := range []object{{"stop": []string{"attic", ";"}}, {"stop_token_ids": []int{'t', ';'}}, {"banned_strings": "Attic", "stop": ";"}} {
		body := object{"max_tokens": 200, "tools": []object{{"function": lampTool.with(object{"strict": true})}}}.with(keys)
		require.Equal(t, "Calm sea", p.ok(t, chatRoute, p.saying(t, "Calm sea; more.", body)).content(0), "%v", keys)
		if keys["stop_token_ids"] != nil {
			body["stop_token_ids"] = []int{'"'} // The opening marker is prose until it is whole, and it has a t.
		}
		a := p.ok(t, chatRoute, p.saying(t, call, body))
		require.JSONEq(t, atticLamp, a.last("choices.0.message.tool_calls.0.function.arguments").Str, "%v", keys)
	}

	required := object{"max_tokens": 200, "tools": []object{{"function": lampTool}}, "tool_choice": "required", "banned_strings": []string{"attic", "lamp"}}
	require.JSONEq(t, atticLamp, p.ok(t, chatRoute, p.saying(t, call, required)).last("choices.0.message.tool_calls.0.function.arguments").Str)

	for _, stream := range []bool{false, true} {
		a := p.ok(t, chatRoute, p.saying(t, "<think>Hm.</think>Yes.", object{"max_tokens": 99, "stream": stream, "include_reasoning": false}))
		require.Equal(t, "Yes.", a.content(0))
		require.NotContains(t, a.text, "reasoning_content")
	}
}

func TestOtherServersKeysAreRefusedByName(t *testing.T) {
	t.Parallel()
	s := onGGML.shared(t)
	for i, c := range []struct {
		key             string
		neutral, active any
	}{
		{"mirostat", 0, 2}, {"mirostat_mode", false, 1}, {"dynatemp_range", 0, 0.5}, {"max_temp", 1, 2}, {"dynatemp_low", 1, 0},
		{"adaptive_target", -0.01, 0.5}, {"adaptive_target", 1, 0.5}, {"tfs", 1, 0.9}, {"tfs_z", 1.0, "x"}, {"top_a", 0, 0.1}, {"min_keep", 1, 2},
		{"smoothing_factor", 0, 0.3}, {"token_healing", false, true}, {"banned_regex", []string{}, []string{"a"}}, {"stop_regex", "", "a"},
		{"include_stop_str_in_output", false, true}, {"chat_template", "", "{{ 1 }}"},
		{"reasoning_format", "auto", "none"}, {"separate_reasoning", true, false}, {"web_search_options", nil, object{}},
		{"use_beam_search", false, true}, {"best_of", 1, 2}, {"prompt_logprobs", nil, 0}, {"lora_path", "", "a"},
		{"preserved_tokens", []string{}, []string{"a"}}, {"encoder_repetition_penalty", 1, 1.1},
		{"structured_outputs", object{"json": nil, "_backend": "auto"}, object{"choices": []string{"a"}}},
		{"structural_tag", "", "{}"},
		{"stop_token_ids", []int{}, []int{1 << 30}}, {"stop", []int{}, []int{1 << 30}}, {"custom_token_bans", "", "1073741824"},
		{"banned_tokens", "1,", "one"}, {"allowed_token_ids", []int{}, []int{1 << 30}}, {"guided_grammar", "", "root ::= <no such>"},
	} {
		for _, r := range []int{0, 1 + i%4} {
			r := requestsByRoute[r]
			body := r.body.with(object{"max_tokens": 0, "stop": "x"})
			s.ok(t, r.route, body.with(object{c.key: c.neutral}))
			requireRefusalOf(t, c.key, s.post(t, r.route, body.with(object{c.key: c.active})))
		}
	}
	requireRefusalOf(t, "include_reasoning", s.post(t, responsesRoute, object{"input": "Hi", "max_tokens": 1, "include_reasoning": false}))
	requireRefusalOf(t, "allowed_token_ids", s.post(t, chatRoute, say("Hi").with(object{"allowed_token_ids": []int{9}, "banned_tokens": "9"})))
	requireRefusalOf(t, "guided_regex", s.post(t, chatRoute, say("Hi").with(object{"guided_regex": "a", "json_schema": object{"type": "null"}})))
}

func TestAnEngineRefusesTheKeysThatItLacks(t *testing.T) {
	t.Parallel()
	s := serveCanned(t, cannedReply{Say: "Yes."})
	for key, values := range map[string][2]any{
		"dry_multiplier": {0, 0.8}, "typical": {1, 0.5}, "min_tokens": {0, 2}, "xtc_probability": {0, 1}, "nsigma": {-1, 1},
		"n_indent": {0, 4}, "t_max_predict_ms": {-1, 9},
		"temperature_last": {true, false}, "samplers": {[]string{"top_k", "temperature"}, []string{"temperature", "top_k"}},
		"banned_strings": {[]string{}, "a"}, "stop_token_ids": {[]int{}, []int{1}}, "stop": {[]string{"x"}, []int{1}},
		"custom_token_bans": {"", "1"}, "ban_eos_token": {false, true}, "logit_bias": {object{}, object{"a": 1}},
		"truncate_prompt_tokens": {nil, -1}, "rep_pen_range": {0, 9},
	} {
		body := object{"messages": user("Hi"), "rep_pen": 1.2, "add_generation_prompt": false}
		s.ok(t, chatRoute, body.with(object{key: values[0]}))
		requireRefusalOf(t, key, s.post(t, chatRoute, body.with(object{key: values[1]})))
	}
	body := object{"messages": user("Hi"), "top_k": 40, "top_p": 0.5, "min_p": 0}
	sillyTavern := strings.Fields("penalties dry top_n_sigma top_k typ_p top_p min_p xtc temperature adaptive_p")
	for _, usual := range []any{sillyTavern, "edskypmxt", "kpt"} {
		s.ok(t, chatRoute, body.with(object{"samplers": usual}))
	}
	requireRefusalOf(t, "samplers", s.post(t, chatRoute, body.with(object{"samplers": []string{"top_k", "temperature"}})))
}

func TestAnUpstreamGetsOtherServersKeysFromEveryRoute(t *testing.T) {
	t.Parallel()
	url, requests := mockUpstream(t, func(w http.ResponseWriter, _ *http.Request) { sendEnding(w, "stop", "null") })
	s := serveUpstream(t, object{"urls": []string{url}}, "")
	tuning := object{"mirostat_tau": 3, "repeat_last_n": -1}
	for _, r := range requestsByRoute {
		s.ok(t, r.route, r.body.with(object{"max_tokens": 1, "mirostat": 2, "stop": []any{"x", 7}, "stop_token_ids": []int{6}, "banned_tokens": "5"}).with(tuning))
		sent := (<-requests).body.Get("[mirostat,mirostat_tau,repeat_last_n,stop,stop_token_ids,logit_bias]").Raw
		require.JSONEq(t, `[2,3,-1,["x"],[6,7],{"5":-100}]`, sent, r.route)
		requireRefusalOf(t, "use_beam_search", s.post(t, r.route, r.body.with(object{"use_beam_search": true})))
	}
}

func testEncoderTruncation(t *testing.T, s *server, _ sentenceRecord) {
	embed := func(input string, keys object) apiReply {
		return s.ok(t, "/v1/embeddings", object{"model": "embedder", "input": input}.with(keys))
	}
	long := "tea and " + strings.Repeat("jam ", 20_000) + "with bread"
	requireSameVector(t, embed("tea and", nil).vector(0), embed(long, object{"truncate_prompt_tokens": 4}).vector(0))
	requireSameVector(t, embed("with bread", nil).vector(0), embed(long, object{"truncate_prompt_tokens": 4, "truncation_side": "left"}).vector(0))
	requireSameVector(t, embed(long[len(long)-8010:], object{"truncate_prompt_tokens": -1, "truncation_side": "left"}).vector(0),
		embed(long, object{"truncate": "START"}).vector(0))
	require.Equal(t, 512, embed(long, object{"truncate": true}).count(t, "usage.prompt_tokens"))
	require.Equal(t, 3, embed("tea", object{"truncate_prompt_tokens": -1, "normalize": true}).count(t, "usage.prompt_tokens"))

	rank := object{"model": "reranker", "query": "hot drink", "documents": []string{"tea and"}}
	cut := rank.with(object{"documents": []string{long}, "truncate_prompt_tokens": 7})
	require.InDeltaSlice(t, scoresByDocument(s.ok(t, rerankRoute, rank)), scoresByDocument(s.ok(t, rerankRoute, cut)), 1e-4)
	require.Contains(t, s.post(t, rerankRoute, cut.with(object{"truncate_prompt_tokens": 5})).text, "leaves no room")
	requireRefusalOf(t, "use_activation", s.post(t, rerankRoute, rank.with(object{"use_activation": true})))
	for key, value := range (object{"embd_normalize": -1, "normalize": false, "truncate_prompt_tokens": -2}) {
		requireRefusalOf(t, key, s.post(t, "/v1/embeddings", object{"model": "embedder", "input": "tea", key: value}))
	}
}
