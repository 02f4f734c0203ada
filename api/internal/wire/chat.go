package wire

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// NewChat completes a dialect's messages and tools with the keys that all the dialects share.
// list is the request's array of messages, which errors refer to.
func NewChat(body Object, list Value, messages []sdk.Message, tools *Tools) *sdk.Chat {
	if len(messages) == 0 {
		list.Fail("must hold at least one message")
	}
	called, images, arguments := map[string]string{}, 0, 0
	for i, m := range messages {
		for _, call := range m.Calls {
			called[call.ID], arguments = call.Name, arguments+len(call.Arguments)
		}
		if m.Role == "tool" {
			messages[i].Name = cmp.Or(m.Name, called[m.CallID])
		}
		for _, part := range m.Content {
			if part.Image != nil {
				images++
			}
		}
	}
	// Past the limit, the oldest images from tools are replaced by notes, so that an agent keeps its latest screenshots.
	messages = infer.NoteImages(&sdk.Chat{Messages: messages}, func([]byte) bool {
		tooMany := images > maxImages
		if tooMany {
			images--
		}
		return tooMany
	}).Messages
	if images > maxImages {
		list.Fail("may hold at most %d images", maxImages)
	}
	if arguments > maxArgumentBytes {
		list.Fail("may hold at most %d MiB of calls' arguments", maxArgumentBytes>>20)
	}
	choice := tools.readChoice(body)
	return &sdk.Chat{
		Messages: messages, Tools: tools.list, ToolChoice: choice, Effort: ReadEffort(body),
		Kwargs: body.Get("chat_template_kwargs", "template_vars").RawObject(), NoGenerationPrompt: !body.Peek("add_generation_prompt").BoolOr(true),
	}
}

// ReadRole reads a message's role. It accepts the four roles that every dialect has, and those in others.
func ReadRole(message Object, others ...string) string {
	v, roles := message.Get("role").Required(), append([]string{"system", "developer", "user", "assistant"}, others...)
	role := v.Text()
	if !slices.Contains(roles, role) {
		v.Fail("must be one of %s, not %.40q", report.Own(strings.Join(roles, ", ")), role)
	}
	return role
}

// ReadEffort reads the reasoning effort, in any dialect's spelling. It returns "none" if reasoning is turned off.
func ReadEffort(body Object) string {
	v := body.Get("reasoning_effort").
		Else(body.Get("reasoning").ObjectOrNone().Get("effort")).
		Else(body.Get("output_config").Object().Get("effort"))
	effort, thinking := v.Text(), body.Get("thinking").ObjectOrNone().Get("type").Text()
	enabled := body.Get("enable_thinking").Else(body.Get("reasoning").ObjectOrNone().Get("enabled"))
	if len(effort) > maxNameBytes {
		v.Fail("must be a word such as low, medium or high")
	}
	switch {
	case thinking == "disabled" || !enabled.BoolOr(true):
		return "none"
	case thinking != "" || enabled.IsSet():
		return cmp.Or(effort, infer.SomeEffort)
	}
	return effort
}

// readThinkingBudget takes Anthropic's, OpenRouter's, llama-server's and vLLM's spellings. −1 is no limit.
func readThinkingBudget(body Object) sdk.Opt[int] {
	return body.Get("thinking").ObjectOrNone().Get("budget_tokens").
		Else(body.Get("reasoning").ObjectOrNone().Get("max_tokens")).
		Else(body.Get("thinking_budget_tokens", "reasoning_budget_tokens", "thinking_token_budget", "reasoning_budget", "thinking_budget")).
		Int(-1, 1<<53)
}
