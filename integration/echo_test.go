package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// column joins one of a choice's arrays of logprobs, streamed or whole.
func (a apiReply) column(index int, key string) (values []gjson.Result) {
	for _, part := range a.all(fmt.Sprintf("choices.#(index==%d).logprobs.%s", index, key)) {
		values = append(values, part.Array()...)
	}
	return values
}

func likeliestOf(top gjson.Result) float64 {
	var logprobs []float64
	for _, logprob := range top.Map() {
		logprobs = append(logprobs, logprob.Num)
	}
	return slices.Max(logprobs)
}

func TestEchoAgreesWithTransformers(t *testing.T) {
	t.Parallel()
	want := transformersScores(t).Get("echo")
	text, n := want.Get("question").Str+want.Get("answer").Str, len(want.Get("ids").Array())
	// ggml serves Q8_0, and exl the weights as they are.
	for on, tolerance := range map[*setup]float64{onGGML: 0.75, onEXL: 0.02} {
		a := on.shared(t).ok(t, completionsRoute, object{
			"prompt": []any{text, want.Get("ids").Value()}, "echo": true, "logprobs": 1, "max_tokens": 0,
		})
		require.Equal(t, fmt.Sprintf("[%d,0,0,%[1]d]", 2*n),
			a.last("[usage.prompt_tokens,usage.completion_tokens,timings.cache_n,timings.prompt_n]").Raw)
		require.Equal(t, "length", a.finish())
		for choice := range 2 {
			require.Equal(t, text, a.content(choice))
			logprobs, top := a.column(choice, "token_logprobs"), a.column(choice, "top_logprobs")
			require.Len(t, logprobs, n)
			require.Equal(t, "null null", logprobs[0].Raw+" "+top[0].Raw)
			for i, logprob := range want.Get("logprobs").Array() {
				require.InDelta(t, logprob.Num, logprobs[i+1].Num, tolerance, "%s, token %d", on.name, i+1)
				require.InDelta(t, want.Get("best").Array()[i].Num, likeliestOf(top[i+1]), tolerance, "%s, token %d", on.name, i+1)
			}
		}
	}
}

func TestEcho(t *testing.T) { onEach(t, testEcho) }

func testEcho(t *testing.T, on *setup) {
	s, prompts := on.shared(t), []string{"<|im_start|>Déjà vu in", "Jam"}
	jam := s.ok(t, "/tokenize", object{"content": " jam"}).last("tokens.0").Raw
	body := object{"prompt": prompts, "echo": true, "n": 2, "max_tokens": 2, "temperature": 0, "logit_bias": object{jam: 100}}
	for _, stream := range []bool{false, true} {
		body := body.with(object{"stream": stream, "stream_options": object{"include_usage": true}})
		plain, scored := s.ok(t, completionsRoute, body), s.ok(t, completionsRoute, body.with(object{"logprobs": 2}))
		require.Empty(t, plain.all("choices.0.logprobs"))
		entries := 0
		for choice := range 4 {
			text := prompts[choice/2] + " jam jam"
			require.Equal(t, text, plain.content(choice))
			require.Equal(t, text, scored.content(choice))
			tokens, spelled := scored.column(choice, "tokens"), ""
			for i, token := range tokens {
				require.EqualValues(t, len([]rune(spelled)), scored.column(choice, "text_offset")[i].Int())
				logprob, top := scored.column(choice, "token_logprobs")[i], scored.column(choice, "top_logprobs")[i]
				require.Equal(t, i == 0, logprob.Type == gjson.Null)
				require.Equal(t, logprob.Num, top.Map()[token.Str].Num, "a token is among its alternatives")
				spelled += token.Str
			}
			require.Equal(t, text, spelled)
			entries += len(tokens)
		}
		require.Equal(t, 8, scored.count(t, "usage.completion_tokens"))
		require.Equal(t, 2*scored.count(t, "usage.prompt_tokens")+8, entries)
		require.Zero(t, scored.count(t, "timings.cache_n"), "the cache holds no logits")
	}

	ended := s.ok(t, completionsRoute, object{"prompt": "Plum jam", "echo": true, "logprobs": 0, "logit_bias": object{"2": 100}})
	require.Equal(t, "Plum jam", ended.content(0))
	require.Equal(t, `[["Pl","um"," jam","<|im_end|>"],[0,2,4,8]]`, ended.last("choices.0.logprobs.[tokens,text_offset]").Raw)

	huge := s.post(t, completionsRoute, object{"prompt": strings.Repeat(" jam", 200), "echo": true, "logprobs": 100, "n": 128})
	require.Equal(t, http.StatusBadRequest, huge.status)
	require.Equal(t, "echo", huge.last("error.param").Str)
}

func TestEchoOnAnEngineThatCannotScore(t *testing.T) {
	t.Parallel()
	s := serveConfig(t, fmt.Sprintf("model \"beads\" {\nengine = \"scripted\"\nsource = %q\n}", t.TempDir()))
	body := object{"prompt": "a b", "echo": true}
	require.Equal(t, "a bab", s.ok(t, completionsRoute, body).content(0))
	refused := s.post(t, completionsRoute, body.with(object{"logprobs": 1}))
	require.Equal(t, http.StatusBadRequest, refused.status)
	require.Equal(t, `["echo","unsupported_parameter"]`, refused.last("error.[param,code]").Raw)
}
