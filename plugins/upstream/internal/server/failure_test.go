package server

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func saying(message string) answer {
	return answer{400, fmt.Sprintf(`{"error":{"message":%q,"code":400}}`, message)}
}

func TestARefusalNamesNoAddressOrPath(t *testing.T) {
	for said, want := range map[string]string{
		"The model `/data/models/big` does not support tools":    "The model `[redacted]` does not support tools",
		"worker 10.0.0.7:9000 (http://gpu1/x) found no messages": "worker [redacted] ([redacted]) found no messages",
		"at gpu1:8000 or [::1]:8000, line:12":                    "at [redacted] or [redacted], line:12",
		"use /v1/chat/completions; #/properties/a is bad and/or": "use /v1/chat/completions; #/properties/a is bad and/or",
	} {
		require.EqualError(t, ready(t, generic, saying(said)).ask(t, sdk.Request{}).err, "the upstream answered 400: "+want)
	}
}

func TestOverflowIsRewritten(t *testing.T) {
	for _, a := range []answer{
		{400, `{"error":{"code":400,"message":"too much","type":"exceed_context_size_error","n_prompt_tokens":952,"n_ctx":512}}`},
		saying("Prompt length 952 exceeds the available context size of 512 tokens"),
		fixture(t, "freetoken-overflow"),
		saying("This model's maximum context length is 512 tokens. However, your prompt contains 952 input tokens, which exceeds this"),
		saying("Input length (952) exceeds model's maximum context length (512)."),
		saying("The decoder prompt (length 952) is longer than the maximum model length of 512."),
		{400, `{"object":"error","message":"Input length (952 tokens) exceeds the maximum allowed length (512 tokens). ` +
			`This model's maximum context length is 512 tokens on this server.","code":400}`},
		saying("The input (952 tokens) is longer than the model's context length (512 tokens)."),
		saying(sdk.ContextLengthError(952, 512).Message),
	} {
		o := ready(t, generic, a).ask(t, sdk.Request{})
		require.Equal(t, sdk.ContextLengthError(952, 512), sdk.AsError(o.err), a.body)
		require.False(t, o.started)
	}
	for context, a := range map[int]answer{
		512:  saying("This model's maximum context length is 512 tokens. However, your prompt contains at least 513 input tokens"),
		4096: {400, `{"error":"the input length exceeds the context length"}`},
	} {
		require.Equal(t, &sdk.Error{
			Kind: sdk.ContextLength, ContextTokens: context,
			Message: fmt.Sprintf("prompt is too long. This model's maximum context length is %d tokens.", context),
		}, sdk.AsError(ready(t, generic, a).ask(t, sdk.Request{}).err))
	}
}

func TestALimitBeyondTheRoomIsClamped(t *testing.T) {
	for limit, message := range map[string]string{
		"411": "This model's maximum context length is 512 tokens on this server. You requested a total of 1100 tokens: " +
			"100 tokens from the input messages and 1000 tokens for the completion.",
		"": "This model's maximum context length is 512 tokens. However, you requested 1000 output tokens and your prompt " +
			"contains at least 1 input tokens",
	} {
		m := ready(t, sglang, saying(message), fixture(t, "sglang"))
		require.NoError(t, m.ask(t, sdk.Request{MaxTokens: sdk.Some(1000)}).err)
		require.Equal(t, limit, m.bodies[1].Get("max_tokens").Raw)
	}
}

func TestErrorKinds(t *testing.T) {
	for _, c := range []struct {
		answer
		kind sdk.ErrorKind
		want string
	}{
		{answer{401, `{"error":{"message":"bad key sk-ab***yz"}}`}, sdk.Internal, "401: it refused Tacho's credentials; check the model's api_key option"},
		{answer{307, ``}, sdk.Internal, "307: it redirects elsewhere; put the final address in the model's urls option"},
		{answer{404, `{"error":"model 'm' not found"}`}, sdk.Unavailable, "404: model 'm' not found"},
		{answer{422, `{"detail":[{"loc":["body","top_k"],"msg":"bad","input":"all"}]}`}, sdk.Invalid, `422: [{"loc":["body","top_k"],"msg":"bad"}]`},
		{answer{400, `{"error":{"message":"logit_bias is not supported"}}`}, sdk.Unsupported, "400: logit_bias is not supported"},
		{answer{501, `{"error":{"message":"no"}}`}, sdk.Unsupported, "501: no"},
		{answer{429, ``}, sdk.Overloaded, "429: Too Many Requests"},
		{answer{503, `{"error":"server busy"}`}, sdk.Overloaded, "503: server busy"},
		{answer{503, `{"detail":"No models are loaded"}`}, sdk.Unavailable, "503: No models are loaded"},
		{answer{502, `Bad gateway`}, sdk.Unavailable, "502: Bad gateway"},
		{events(`{"error":{"message":"bad template","type":"invalid_request_error"}}`), sdk.Invalid, "400: bad template"},
		{events(`{"object":"error","message":"lost","code":500}`), sdk.Internal, "500: lost"},
	} {
		o := ready(t, generic, c.answer).ask(t, sdk.Request{})
		require.Equal(t, sdk.Errorf(c.kind, "the upstream answered %s", c.want), sdk.AsError(o.err))
		require.False(t, o.started)
	}
}
