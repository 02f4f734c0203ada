package server

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// limitCheck is how one server refuses a limit, or "". Its context is 4096 tokens, and a limit of 0 is none.
type limitCheck func(prompt, limit int) string

const contextIs = "This model's maximum context length is 4096 tokens"

// clampingVLLM is 0.35 and later, which lower by themselves any limit within the context.
func clampingVLLM(_, limit int) string {
	if limit > 4096 {
		return fmt.Sprintf("max_tokens=%d cannot be greater than max_model_len=4096. Please request fewer output tokens.", limit)
	}
	return ""
}

// reservingVLLM is 0.19, which stops counting a prompt where the limit's room begins.
func reservingVLLM(prompt, limit int) string {
	switch {
	case limit > 4096:
		return fmt.Sprintf("max_tokens=%dcannot be greater than max_model_len=max_total_tokens=4096.", limit)
	case limit == 4096:
		return contextIs + ". However, you requested 4096 output tokens and your prompt contains 9 characters (more than 0 characters"
	case prompt+limit > 4096:
		return fmt.Sprintf("%s. However, you requested %d output tokens and your prompt contains at least %d input tokens", contextIs, limit, 4097-limit)
	}
	return ""
}

// passingVLLM words the same refusal differently, and also stops counting.
func passingVLLM(prompt, limit int) string {
	if limit > 4096 || prompt+limit <= 4096 {
		return reservingVLLM(prompt, limit)
	}
	return fmt.Sprintf("You passed %d input tokens and requested %d output tokens. However, the model's context length is only 4096 tokens, "+
		"resulting in a maximum input length of %d tokens.", 4097-limit, limit, 4096-limit)
}

// subtractingVLLM is 0.11 on a text completion.
func subtractingVLLM(prompt, limit int) string {
	if prompt+limit > 4096 {
		return fmt.Sprintf("This model's maximum context length is %d tokens. However, your request has %d input tokens.", 4096-limit, prompt)
	}
	return ""
}

// countingVLLM is 0.11 on a chat.
func countingVLLM(prompt, limit int) string {
	if prompt+limit > 4096 {
		return fmt.Sprintf("'max_tokens' or 'max_completion_tokens' is too large: %d. %s and your request has %d input tokens", limit, contextIs, prompt)
	}
	return ""
}

func countingSGLang(prompt, limit int) string {
	if limit > 4096 {
		return fmt.Sprintf("max_completion_tokens is too large: %d.This model supports at most 4096 completion tokens.", limit)
	} else if prompt+limit >= 4096 {
		return fmt.Sprintf("Requested token count exceeds the model's maximum context length of 4096 tokens. "+
			"You requested a total of %d tokens: %d tokens from the input messages and %d tokens for the completion.", prompt+limit, prompt, limit)
	}
	return ""
}

func checking(t *testing.T, id identity, prompt int, tokenizes bool, check limitCheck) *mock {
	m := newMock(t, Config{}, nil)
	m.found.Store(&id)
	m.react = func(path string, body gjson.Result) answer {
		if path == "/tokenize" && tokenizes {
			return answer{200, fmt.Sprintf(`{"count":%d}`, prompt)}
		} else if path == "/tokenize" {
			return answer{404, ""}
		} else if refusal := check(prompt, int(body.Get("max_tokens").Int())); refusal != "" {
			return saying(refusal)
		}
		return events(finished)
	}
	return m
}

func (m *mock) lastLimit() int { return int(m.bodies[len(m.bodies)-1].Get("max_tokens").Int()) }

func TestAReplyGetsTheRoomThatIsLeft(t *testing.T) {
	for name, c := range map[string]struct {
		kind  *kind
		check limitCheck
	}{
		"clamping": {vLLM, clampingVLLM}, "reserving": {vLLM, reservingVLLM}, "counting": {vLLM, countingVLLM}, "sglang": {sglang, countingSGLang},
		"passing": {vLLM, passingVLLM}, "subtracting": {vLLM, subtractingVLLM},
	} {
		// A gateway may hide the context.
		for _, context := range []int{4096, 0} {
			for _, limit := range []sdk.Opt[int]{{}, sdk.Some(4000), sdk.Some(4096), sdk.Some(32000), sdk.Some(1 << 53)} {
				for _, prompt := range []sdk.Prompt{nil, {{Text: "Once"}}, {{Tokens: make([]int32, 1000)}}} {
					if name == "subtracting" && prompt == nil {
						continue
					}
					m := checking(t, identity{c.kind, "m", context}, 1000, true, c.check)
					label := fmt.Sprint(name, " ", context, " ", limit, " ", len(prompt))
					require.NoError(t, m.ask(t, sdk.Request{MaxTokens: limit, Prompt: prompt}).err, label)
					if got := m.lastLimit(); got != 0 || prompt != nil {
						require.GreaterOrEqual(t, got, 3095, label)
						require.LessOrEqual(t, got, limit.Or(got), label)
					}
					require.LessOrEqual(t, len(m.bodies), 4, label)
				}
			}
		}
	}
}

func TestAnAgentsLimitCostsNoRefusal(t *testing.T) {
	m := checking(t, identity{vLLM, "m", 4096}, 1000, true, reservingVLLM)
	require.NoError(t, m.ask(t, sdk.Request{MaxTokens: sdk.Some(32000)}).err)
	require.Len(t, m.bodies, 1)
}

func TestACompletionWhoseRoomIsUnknown(t *testing.T) {
	completion := sdk.Request{Prompt: sdk.Prompt{{Text: "Once"}}}
	m := checking(t, identity{vLLM, "m", 4096}, 3000, false, reservingVLLM)
	require.NoError(t, m.ask(t, completion).err)
	require.Equal(t, 1024, m.lastLimit())

	err := checking(t, identity{vLLM, "m", 4096}, 5000, false, reservingVLLM).ask(t, completion).err
	require.Equal(t, sdk.ContextLength, sdk.AsError(err).Kind)
	err = checking(t, identity{vLLM, "m", 4096}, 5000, true, reservingVLLM).ask(t, completion).err
	require.Equal(t, sdk.ContextLengthError(5000, 4096), sdk.AsError(err))
	completion.MaxTokens = sdk.Some(100)
	err = checking(t, identity{vLLM, "m", 4096}, 5000, true, subtractingVLLM).ask(t, completion).err
	require.Equal(t, sdk.ContextLengthError(5000, 4096), sdk.AsError(err))
}

func TestACompletionThatVLLMIsToCutKeepsItsPrompt(t *testing.T) {
	for _, c := range []struct {
		prompt    int
		cut, want string
	}{{1000, "-1", "[1000,3096]"}, {1000, "50", "[50,4046]"}, {1000, "4096", "[1000,3096]"}, {5000, "-1", "[4095,1]"}} {
		m := checking(t, identity{vLLM, "m", 4096}, c.prompt, true, clampingVLLM)
		require.NoError(t, m.ask(t, active("truncate_prompt_tokens="+c.cut)).err)
		require.Equal(t, c.want, m.bodies[len(m.bodies)-1].Get("[truncate_prompt_tokens,max_tokens]").Raw)
	}
}

func TestWordingsOfTooLarge(t *testing.T) {
	for wording, want := range map[string]int{
		"max_tokens is too large: 32000. This model supports at most 8192 completion tokens, whereas you provided 32000.": 8192,
		"`max_completion_tokens` must be less than or equal to `8192`":                                                    8192,
		"Invalid max_tokens value, the valid range of max_tokens is [1, 8192]":                                            8192,
		"max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens":                                  8192,
		"`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 300 `inputs` tokens":                                  8192,
		"max_output_tokens exceeds the limit of this model":                                                               8000,
	} {
		m := checking(t, identity{generic, "m", 0}, 0, false, func(_, limit int) string { return map[bool]string{true: wording}[limit > 8192] })
		require.NoError(t, m.ask(t, sdk.Request{MaxTokens: sdk.Some(32000)}).err, wording)
		require.Equal(t, want, m.lastLimit(), wording)
	}
	for _, wording := range []string{
		"min_tokens must be less than or equal to max_tokens=50, got 60.", "`max_tokens` must be greater than `thinking.budget_tokens`",
	} {
		m := ready(t, vLLM, saying(wording))
		require.ErrorContains(t, m.ask(t, sdk.Request{MaxTokens: sdk.Some(50)}).err, wording)
		require.Len(t, m.bodies, 1)
	}
}
