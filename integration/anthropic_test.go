package integration

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestAnthropicMessages(t *testing.T) { onEach(t, testAnthropicMessages) }

func testAnthropicMessages(t *testing.T, on *setup) {
	s := on.serve(t, "context=128")
	client := anthropic.NewClient(option.WithBaseURL(s.url), option.WithAPIKey("unused"), option.WithMaxRetries(0))
	const prefill = "1, 2, 3, 4, 5, 6,"
	params := anthropic.MessageNewParams{
		Model: "smol", MaxTokens: 9, System: []anthropic.TextBlockParam{{Text: "You count."}, {Text: "You never stop."}},
		Messages: []anthropic.MessageParam{
			anthropic.NewUserMessage(anthropic.NewTextBlock("Count to 100.")),
			anthropic.NewAssistantMessage(anthropic.NewTextBlock(prefill)),
		},
	}
	greedy := []option.RequestOption{option.WithJSONSet("temperature", 0), option.WithJSONSet("ignore_eos", true)}
	whole, err := client.Messages.New(t.Context(), params, greedy...)
	require.NoError(t, err)
	require.Equal(t, anthropic.StopReasonMaxTokens, whole.StopReason)
	prompt, text := whole.Usage.InputTokens, whole.Content[0].Text
	requireTimings(t, whole.JSON.ExtraFields["timings"].Raw(), prompt, 0, 9)

	raw := s.ok(t, completionsRoute, object{"max_tokens": 9, "temperature": 0, "ignore_eos": true, "prompt": "<|im_start|>system\n" +
		"You count.\nYou never stop.<|im_end|>\n<|im_start|>user\nCount to 100.<|im_end|>\n<|im_start|>assistant\n" + prefill})
	require.EqualValues(t, prompt-1, raw.count(t, cachedTokens), "the prefill is continued, not closed")
	counted, err := client.Messages.CountTokens(t.Context(), anthropic.MessageCountTokensParams{
		Model: "smol", Messages: params.Messages, System: anthropic.MessageCountTokensParamsSystemUnion{OfTextBlockArray: params.System},
	})
	require.NoError(t, err)
	require.Equal(t, prompt, counted.InputTokens)

	var (
		streamed anthropic.Message
		events   []string
	)
	stop := text[len(text)-3:]
	params.StopSequences = []string{stop}
	stream := client.Messages.NewStreaming(t.Context(), params, greedy...)
	for stream.Next() {
		event := stream.Current()
		require.NoError(t, streamed.Accumulate(event))
		switch events = append(events, event.Type); event.Type {
		case "message_start", "message_delta":
			require.Equal(t, []int64{1, prompt - 1}, []int64{streamed.Usage.InputTokens, streamed.Usage.CacheReadInputTokens})
		}
		if event.Type == "message_delta" {
			requireTimings(t, gjson.Get(event.RawJSON(), "timings").Raw, prompt, prompt-1, streamed.Usage.OutputTokens)
		}
	}
	require.NoError(t, stream.Err())
	require.Equal(t, []string{"message_start", "content_block_start", "content_block_delta", "content_block_stop", "message_delta", "message_stop"},
		slices.Compact(events))
	require.Equal(t, []string{"stop_sequence", stop, strings.Split(text, stop)[0]},
		[]string{string(streamed.StopReason), streamed.StopSequence, streamed.Content[0].Text})

	params.StopSequences, params.MaxTokens = nil, 1000
	full, err := client.Messages.New(t.Context(), params, greedy...)
	require.NoError(t, err)
	require.EqualValues(t, "model_context_window_exceeded", full.StopReason)
	require.Equal(t, 128-prompt, full.Usage.OutputTokens)

	params.System[0].Text = filler(20)
	_, err = client.Messages.New(t.Context(), params)
	failure, ok := errors.AsType[*anthropic.Error](err)
	require.True(t, ok)
	require.Equal(t, http.StatusBadRequest, failure.StatusCode)
	require.Regexp(t, `"message":"prompt is too long: \d+ tokens > 128 maximum.*"type":"invalid_request_error"`, failure.RawJSON())
}
