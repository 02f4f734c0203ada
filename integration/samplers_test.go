package integration

import (
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// threeWords makes any model prefer " jam", then " plum", then ":", each by far, so that DRY alone shapes the reply.
func threeWords(t *testing.T, s *server) object {
	ids := s.ok(t, "/tokenize", object{"content": " jam plum:"}).last("tokens").Array()
	require.Len(t, ids, 3)
	return object{
		"prompt": "Say", "max_tokens": 6, "temperature": 0, "dry_multiplier": 230, "dry_base": 2,
		"logit_bias": object{ids[0].Raw: 1000, ids[1].Raw: 700, ids[2].Raw: 400},
	}
}

func TestDRYSpellings(t *testing.T) { onEach(t, testDRYSpellings) }

func testDRYSpellings(t *testing.T, on *setup) {
	s := on.shared(t)
	body := threeWords(t, s)
	const looping = " jam jam jam jam jam jam"
	for want, cases := range map[string][]object{
		" jam jam jam jam plum jam": {
			{}, {"dry_penalty_last_n": -1}, {"dry_range": 0}, {"dry_range": 100}, {"dry_base": 0},
			{"dry_sequence_breakers": []string{}}, {"dry_sequence_breakers": ""}, {"dry_sequence_breakers": "x,,y"},
			{"dry_sequence_breakers": `"x,jam"`},
		},
		" jam jam jam jam jam plum": {{"dry_allowed_length": 3}, {"dry_base": 1.2}},
		looping: {
			{"dry_multiplier": 0}, {"dry_multiplier": -1}, {"dry_penalty_last_n": 0}, {"dry_penalty_last_n": 3}, {"dry_range": 3},
			{"dry_sequence_breakers": []string{"x", "jam"}}, {"dry_sequence_breakers": `["x", "jam"]`},
			{"dry_sequence_breakers": `"x", "jam"`}, {"dry_sequence_breakers": "[,jam"}, {"dry_sequence_breakers": []string{"m j"}},
		},
	} {
		for _, keys := range cases {
			require.Equal(t, want, s.ok(t, completionsRoute, body.with(keys)).content(0), "%v", keys)
		}
	}
}

func TestRepeatWindowSpellings(t *testing.T) {
	t.Parallel()
	s := onEXL3.shared(t)
	body := threeWords(t, s).with(object{"prompt": "Say jam now", "max_tokens": 1, "dry_multiplier": 0, "repeat_penalty": 2})
	for _, key := range []string{"repeat_last_n", "penalty_range", "repetition_range", "repetition_penalty_range", "rep_pen_range"} {
		for window, want := range map[int]string{1: " jam", 2: " plum", -1: " plum"} {
			require.Equal(t, want, s.ok(t, completionsRoute, body.with(object{key: window})).content(0), "%s %d", key, window)
		}
	}
}

func TestMinTokensSpellings(t *testing.T) { onEach(t, testMinTokensSpellings) }

func testMinTokensSpellings(t *testing.T, on *setup) {
	s := on.shared(t)
	ids := s.ok(t, "/tokenize", object{"content": "<|im_end|> jam"}).last("tokens").Array()
	body := object{"messages": user("Hi"), "max_tokens": 4, "logit_bias": object{ids[0].Raw: 200, ids[1].Raw: 100}}
	require.Empty(t, s.ok(t, chatRoute, body.with(object{"min_tokens": 0})).content(0))
	for _, key := range []string{"min_tokens", "min_length"} {
		a := s.ok(t, chatRoute, body.with(object{key: 2}))
		require.Equal(t, []string{" jam jam", "stop"}, []string{a.content(0), a.finish()})
	}
	require.Equal(t, "length", s.ok(t, chatRoute, body.with(object{"min_tokens": 200})).finish())
}

func TestTruncationSpellings(t *testing.T) { onEach(t, testTruncationSpellings) }

// Each pick is worked out from the log probabilities that come with it.
func testTruncationSpellings(t *testing.T, on *setup) {
	s := on.shared(t)
	body := object{"prompt": "My favourite food is", "n_predict": 1, "temperature": 0, "top_k": 20, "top_p": 1, "min_p": 0, "n_probs": 20}
	pick := func(keys object) (rank int, logprobs []float64) {
		entry := s.ok(t, "/completion", body.with(keys)).last("completion_probabilities.0")
		top := entry.Get("top_logprobs").Array()
		for _, token := range top {
			logprobs = append(logprobs, token.Get("logprob").Num)
		}
		return slices.IndexFunc(top, func(token gjson.Result) bool { return token.Get("id").Raw == entry.Get("id").Raw }), logprobs
	}
	for _, key := range []string{"typical_p", "typical"} {
		rank, logprobs := pick(object{key: 0.001})
		var total, mean float64
		for _, logprob := range logprobs {
			total, mean = total+math.Exp(logprob), mean+logprob*math.Exp(logprob)
		}
		require.Positive(t, rank)
		for _, logprob := range logprobs {
			require.LessOrEqual(t, math.Abs(logprobs[rank]-mean/total), math.Abs(logprob-mean/total)+1e-4)
		}
	}
	rank := func(keys object) int { rank, _ := pick(keys); return rank }
	leastLikely := object{"xtc_probability": 1, "xtc_threshold": 0}
	require.Equal(t, 19, rank(leastLikely))
	require.Zero(t, rank(leastLikely.with(object{"xtc_probability": 0})))
	require.Zero(t, rank(leastLikely.with(object{"xtc_threshold": 0.6})))
	for _, key := range []string{"top_n_sigma", "nsigma"} {
		for sigmas, want := range map[float64]int{1e-6: 0, 100: 19, 0: 19, -1: 19} {
			require.Equal(t, want, rank(leastLikely.with(object{key: sigmas})), "%s %v", key, sigmas)
		}
	}
}

func TestSillyTavernDefaults(t *testing.T) { onEach(t, testSillyTavernDefaults) }

func testSillyTavernDefaults(t *testing.T, on *setup) {
	s := on.serve(t, "context=256") // A neighbour would change the batches, and so the tokens at the edge of a cut.
	plain := object{
		"prompt": "1, 2, 3, 4, 5,", "max_tokens": 6, "temperature": 0.7, "top_p": 0.5, "top_k": 40, "min_p": 0, "seed": 1,
		"cache_prompt": false, "stream": true,
	}
	asTabby, asLlama := sillyTavernDefaults()
	want := s.ok(t, completionsRoute, plain).content(0)
	require.NotEmpty(t, want)
	require.Equal(t, want, s.ok(t, completionsRoute, plain.with(asTabby)).content(0))
	require.Equal(t, want, strings.Join(s.ok(t, "/completion", plain.with(asLlama)).strings("content"), ""))
}

func TestSillyTavernDefaultsOnUpstreams(t *testing.T) {
	t.Parallel()
	asTabby, asLlama := sillyTavernDefaults()
	for _, owner := range []string{"llamacpp", "tabbyAPI", "FreeToken", "vllm", "sglang"} {
		s := serveInFrontOf(t, owner, "", http.StatusOK, func(w http.ResponseWriter, _ gjson.Result) { sendEnding(w, "stop", "null") })
		s.ok(t, completionsRoute, asTabby.with(object{"prompt": "Hi"}))
		s.ok(t, "/completion", asLlama.with(object{"prompt": "Hi"}))
		s.stop()
	}
}

// sillyTavernDefaults are the keys that change nothing in SillyTavern 1.19's requests, for its two types of API.
func sillyTavernDefaults() (asTabby, asLlama object) {
	common := object{
		"max_new_tokens": 6, "n_predict": 6, "num_predict": 6, "n": 1, "sampler_seed": 1, "stop": []string{}, "stopping_strings": []string{},
		"typical_p": 1, "typical": 1, "nsigma": 0, "top_n_sigma": 0, "xtc_threshold": 0.1, "xtc_probability": 0, "min_tokens": 0, "min_keep": 0,
		"dry_allowed_length": 2, "dry_multiplier": 0, "dry_base": 1.75, "dry_penalty_last_n": 0,
		"repetition_penalty": 1.2, "rep_pen": 1.2, "repeat_penalty": 1.2, "rep_pen_range": 0, "repetition_penalty_range": 0, "repeat_last_n": 0,
		"rep_pen_slope": 1, "frequency_penalty": 0, "presence_penalty": 0, "skew": 0, "smoothing_factor": 0, "smoothing_curve": 1,
		"top_a": 0, "tfs": 1, "mirostat": 0, "mirostat_mode": 0, "mirostat_tau": 5, "mirostat_eta": 0.1, "guidance_scale": 1,
		"negative_prompt": "", "add_bos_token": true, "ban_eos_token": false, "ignore_eos": false, "skip_special_tokens": true,
		"custom_token_bans": "", "banned_strings": []string{}, "truncation_length": 1024, "num_ctx": 1024, "max_tokens_second": 0,
		"adaptive_target": -0.01, "adaptive_decay": 0.9, "tfs_z": 1, "include_reasoning": true, "grammar_string": "", "json_schema": object{},
	}
	asTabby = common.with(object{
		"api_type": "tabby", "dry_sequence_breakers": `["\n",":","\"","*"]`,
		"repetition_decay": 0, "temperature_last": true, "speculative_ngram": false,
	})
	return asTabby, common.with(object{
		"api_type": "llamacpp", "dry_sequence_breakers": []string{"\n", ":", `"`, "*"}, "logit_bias": []int{}, "grammar": "",
		"samplers": strings.Fields("penalties dry top_n_sigma top_k typ_p top_p min_p xtc temperature adaptive_p"),
	})
}

func TestBadSamplersAreRefused(t *testing.T) {
	t.Parallel()
	s := onGGML.shared(t)
	for _, c := range []struct {
		key     string
		value   any
		message string
	}{
		{"typical_p", 1.5, "must be at most 1"},
		{"xtc_probability", -1, "must be at least 0"},
		{"top_n_sigma", "1", "must be a number"},
		{"nsigma", "1", "must be a number"},
		{"repetition_range", -2, "must be at least -1"},
		{"min_tokens", 1e30, "must be at most 2147483647"},
		{"dry_allowed_length", 2.5, "must be an integer"},
		{"dry_sequence_breakers", 3, "must be a list of strings"},
		{"dry_sequence_breakers", `["a", 1]`, "item 2 must be a string"},
		{"dry_sequence_breakers", slices.Repeat([]string{"a"}, 257), "may have at most 256 items, of 256 bytes each"},
	} {
		a := s.post(t, chatRoute, object{"messages": user("Hi"), "max_tokens": 1, "stream": true, c.key: c.value})
		require.Equal(t, http.StatusBadRequest, a.status, a.text)
		require.Equal(t, c.key, a.last("error.param").Str)
		require.Equal(t, c.key+" "+c.message, a.last("error.message").Str)
	}
}

func TestSamplersAgreeWithLlamaServer(t *testing.T) {
	t.Parallel()
	peer := serveLlama(t, ggufFile(t), "-c", "512")
	// Tacho's own kernels round in another order, which moves the tokens at the edge of a cut.
	ours := onGGML.serve(t, "context=512", "options.stock_kernels=true")
	said := func(s *server, body object) string { return s.ok(t, "/completion", body).last("content").Str }

	// Two more words catch the reply when DRY has ruled out the three, or the model's own close calls would decide.
	words := threeWords(t, ours)
	for i, id := range ours.ok(t, "/tokenize", object{"content": " pear fig"}).last("tokens").Array() {
		words["logit_bias"].(object)[id.Raw] = 290 - 160*i
	}
	for _, keys := range []object{
		{}, {"dry_allowed_length": 0, "dry_penalty_last_n": 5}, {"dry_allowed_length": 1, "dry_sequence_breakers": []string{"um jam"}},
		{"dry_base": 0, "prompt": "Say jam jam jam plum jam jam plum", "dry_sequence_breakers": []string{"x"}},
	} {
		body := words.with(object{"max_tokens": 20}).with(keys)
		want := said(peer, body)
		require.Regexp(t, `^( jam| plum|:| pear| fig)+$`, want)
		require.Equal(t, want, said(ours, body), "%v", keys)
	}

	// On the model's own logits, which differ a little between the servers, a close call may go either way.
	samplers := map[string]object{
		"DRY":     {"dry_multiplier": 3, "dry_allowed_length": 1},
		"typical": {"typical_p": 0.3},
		"XTC":     {"xtc_probability": 1, "xtc_threshold": 0.1},
		// XTC shows the last token that is left. With a threshold of 0, llama-server would pick one that was cut.
		"top-n-sigma": {"top_n_sigma": 0.5, "xtc_probability": 1, "xtc_threshold": 1e-6},
	}
	const places, story = 16, "My aunt likes to cook, and my uncle likes to eat. My aunt likes to cook, and my uncle likes to walk in a park."
	tokens := ours.ok(t, "/tokenize", object{"content": story}).last("tokens").Value().([]any)
	agreed, changed := map[string]int{}, map[string]int{}
	for back := places; back > 0; back-- {
		body := object{"prompt": tokens[:len(tokens)-back], "n_predict": 1, "temperature": 0, "top_k": 40, "top_p": 1, "min_p": 0}
		greedy := said(ours, body)
		for name, keys := range samplers {
			if got := said(ours, body.with(keys)); got == said(peer, body.with(keys)) {
				if agreed[name]++; got != greedy {
					changed[name]++
				}
			}
		}
	}
	t.Logf("of %d picks, these agree: %v; and are not the greedy one: %v", places, agreed, changed)
	for name := range samplers {
		require.Greater(t, agreed[name], 10, name)
		require.Greater(t, changed[name], 2, name)
	}
}
