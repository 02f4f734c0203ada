package integration

import (
	"errors"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func openaiClient(s *server) *openai.Client {
	return new(openai.NewClient(option.WithBaseURL(s.url+"/v1"), option.WithAPIKey("unused"), option.WithMaxRetries(0)))
}

// requireTimings checks a timings object against the counts that came with it.
func requireTimings(t *testing.T, raw string, prompt, cached, completion int64) {
	t.Helper()
	get := func(key string) float64 {
		require.Equal(t, gjson.Number, gjson.Get(raw, key).Type, "%s in %s", key, raw)
		return gjson.Get(raw, key).Num
	}
	require.Equal(t, []float64{float64(cached), float64(prompt - cached), float64(completion)},
		[]float64{get("cache_n"), get("prompt_n"), get("predicted_n")})
	require.Positive(t, get("queue_ms"))
	require.InEpsilon(t, 1000*get("prompt_n")/get("prompt_ms"), get("prompt_per_second"), 1e-9)
	require.InEpsilon(t, 1000*(get("predicted_n")-1)/get("predicted_ms"), get("predicted_per_second"), 1e-9)
}

func TestOpenAIChat(t *testing.T) { onEach(t, testOpenAIChat) }

func testOpenAIChat(t *testing.T, on *setup) {
	client := openaiClient(on.serve(t, "context=512"))
	params := openai.ChatCompletionNewParams{
		Model: "smol", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Describe a lighthouse.")},
		MaxCompletionTokens: openai.Int(12), Temperature: openai.Float(0), Logprobs: openai.Bool(true), TopLogprobs: openai.Int(3),
	}
	_, err := client.Chat.Completions.New(t.Context(), params)
	require.NoError(t, err)
	whole, err := client.Chat.Completions.New(t.Context(), params)
	require.NoError(t, err)
	u := whole.Usage
	require.Equal(t, u.PromptTokens-1, u.PromptTokensDetails.CachedTokens)
	requireTimings(t, whole.JSON.ExtraFields["timings"].Raw(), u.PromptTokens, u.PromptTokens-1, 12)
	spelled := ""
	for _, entry := range whole.Choices[0].Logprobs.Content {
		require.Len(t, entry.TopLogprobs, 3)
		require.Equal(t, entry.TopLogprobs[0].Logprob, entry.Logprob, "greedy takes the likeliest")
		require.Len(t, entry.Bytes, len(entry.Token))
		spelled += entry.Token
	}
	require.Equal(t, whole.Choices[0].Message.Content, spelled)

	params.StreamOptions.IncludeUsage = openai.Bool(true)
	var streamed openai.ChatCompletionAccumulator
	stream := client.Chat.Completions.NewStreaming(t.Context(), params)
	for stream.Next() {
		require.True(t, streamed.AddChunk(stream.Current()))
	}
	require.NoError(t, stream.Err())
	require.Equal(t, spelled, streamed.Choices[0].Message.Content)
	require.Len(t, streamed.Choices[0].Logprobs.Content, 12)
	require.Equal(t, u.TotalTokens, streamed.Usage.TotalTokens)
	requireTimings(t, stream.Current().JSON.ExtraFields["timings"].Raw(), u.PromptTokens, u.PromptTokens-1, 12)

	params.Model = "gpt-nope"
	_, err = client.Chat.Completions.New(t.Context(), params)
	failure, ok := errors.AsType[*openai.Error](err)
	require.True(t, ok)
	require.Equal(t, http.StatusNotFound, failure.StatusCode)
	require.Equal(t, `there is no model "gpt-nope": the models are smol`, failure.Message)

	models, err := client.Models.List(t.Context())
	require.NoError(t, err)
	require.Equal(t, "smol", models.Data[0].ID)
}

func TestOpenAICompletions(t *testing.T) { onEach(t, testOpenAICompletions) }

func testOpenAICompletions(t *testing.T, on *setup) {
	s := on.shared(t)
	prompts := []string{"1, 2, 3, 4, 5, 6,", "a b c a b c a b c a b"}
	var ids [][]int64
	for _, prompt := range prompts {
		var tokens []int64
		for _, id := range s.ok(t, "/tokenize", object{"content": prompt}).last("tokens").Array() {
			tokens = append(tokens, id.Int())
		}
		ids = append(ids, tokens)
	}
	var texts [2][]string
	for form, prompt := range []openai.CompletionNewParamsPromptUnion{{OfArrayOfStrings: prompts}, {OfArrayOfTokenArrays: ids}} {
		reply, err := openaiClient(s).Completions.New(t.Context(), openai.CompletionNewParams{
			Model: "smol", Prompt: prompt, N: openai.Int(2), MaxTokens: openai.Int(2), Temperature: openai.Float(0), Logprobs: openai.Int(2),
		})
		require.NoError(t, err)
		require.EqualValues(t, len(ids[0])+len(ids[1]), reply.Usage.PromptTokens)
		require.EqualValues(t, 8, reply.Usage.CompletionTokens)
		for i, c := range reply.Choices {
			require.EqualValues(t, i, c.Index)
			require.Equal(t, c.Text, strings.Join(c.Logprobs.Tokens, ""))
			require.Equal(t, []int64{0, int64(len(c.Logprobs.Tokens[0]))}, c.Logprobs.TextOffset)
			require.Len(t, c.Logprobs.TopLogprobs[0], 2)
			texts[form] = append(texts[form], c.Text)
		}
	}
	require.Equal(t, texts[0], texts[1])
	require.Equal(t, []string{texts[0][0], texts[0][0], texts[0][2], texts[0][2]}, texts[0])
	require.NotEqual(t, texts[0][0], texts[0][2])
}

func TestSamplingReachesTheEngine(t *testing.T) { onEach(t, testSamplingReachesTheEngine) }

func testSamplingReachesTheEngine(t *testing.T, on *setup) {
	s := on.shared(t)
	body := object{"prompt": "1, 2, 3,", "max_tokens": 4, "temperature": 0, "logprobs": 0}
	jam := s.ok(t, "/tokenize", object{"content": " jam"}).last("tokens.0").Raw
	biased := s.ok(t, "/completions", body.with(object{"logit_bias": object{jam: 100}}))
	require.Equal(t, " jam jam jam jam", biased.content(0))
	require.Less(t, math.Exp(biased.last("choices.0.logprobs.token_logprobs.0").Num), 0.01, "logprobs are the model's own")

	ending := body.with(object{"logit_bias": [][]int{{2, 100}}})
	ended := s.ok(t, completionsRoute, ending)
	require.Equal(t, []any{"", "stop", 1}, []any{ended.content(0), ended.finish(), ended.count(t, completionTokens)})
	require.Equal(t, 4, s.ok(t, completionsRoute, ending.with(object{"ignore_eos": true})).count(t, completionTokens))

	looping := object{"prompt": strings.Repeat(" jam", 12), "max_tokens": 1, "temperature": 0, "repetition_penalty": 100, "logit_bias": object{jam: 100}}
	require.NotEqual(t, " jam", s.ok(t, completionsRoute, looping).content(0))
	require.Equal(t, " jam", s.ok(t, completionsRoute, looping.with(object{"penalty_range": 0})).content(0))
}

func TestOpenAIResponses(t *testing.T) { onEach(t, testOpenAIResponses) }

func testOpenAIResponses(t *testing.T, on *setup) {
	s := on.serve(t, "context=512")
	client := openaiClient(s)
	params := responses.ResponseNewParams{
		Model: "smol", Instructions: openai.String("Be brief."), MaxOutputTokens: openai.Int(6), Temperature: openai.Float(0),
		Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("Describe a long river journey.")},
	}
	first, err := client.Responses.New(t.Context(), params, option.WithJSONSet("ignore_eos", true))
	require.NoError(t, err)
	require.Equal(t, responses.ResponseStatusIncomplete, first.Status)
	require.EqualValues(t, "max_output_tokens", first.IncompleteDetails.Reason)
	requireTimings(t, first.JSON.ExtraFields["timings"].Raw(), first.Usage.InputTokens, 0, 6)

	// The next turn replays the output item as it came.
	replayed := []any{user("Describe a long river journey.")[0], gjson.Parse(first.Output[0].RawJSON()).Value(), user("Go on.")[0]}
	stream, text := client.Responses.NewStreaming(t.Context(), params, option.WithJSONSet("input", replayed), option.WithJSONSet("ignore_eos", true)), ""
	for stream.Next() {
		text += stream.Current().Delta
	}
	require.NoError(t, stream.Err())
	last := stream.Current().AsResponseIncomplete()
	u := last.Response.Usage
	require.Equal(t, text, last.Response.OutputText())
	require.GreaterOrEqual(t, u.InputTokensDetails.CachedTokens, first.Usage.InputTokens)
	requireTimings(t, last.JSON.ExtraFields["timings"].Raw(), u.InputTokens, u.InputTokensDetails.CachedTokens, 6)
	require.Equal(t, last.JSON.ExtraFields["timings"].Raw(), last.Response.JSON.ExtraFields["timings"].Raw())

	overflow := object{"input": filler(80)}
	require.Equal(t, http.StatusBadRequest, s.post(t, responsesRoute, overflow).status)
	failed := s.post(t, responsesRoute, overflow.with(object{"stream": true}))
	require.Equal(t, []string{"response.created", "response.in_progress", "response.failed"}, failed.strings("type"))
	require.Equal(t, "context_length_exceeded", failed.last("response.error.code").Str)
}
