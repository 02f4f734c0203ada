package responses

import (
	"cmp"
	"encoding/json"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/history"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

// maxMetadata is more than the most that OpenAI takes, 16 short pairs, however that is escaped.
const maxMetadata = 128 << 10

func read(body wire.Object, meta *wire.Meta, stored *storage) (*infer.Request, wire.Encoder) {
	for _, key := range []string{"conversation", "prompt", "background"} {
		if value := body.Get(key); !value.IsEmpty() {
			value.Unsupported("is not supported: send the conversation as input, or continue it with previous_response_id")
		}
	}
	r := wire.ReadCommon(body)
	tools := &tools{declared: map[string]declaration{}}
	tools.readList(body.Get("tools"), false)
	c := conversation{storage: stored, tools: tools, format: body.Get("text").Object().Get("format")}
	if instructions := body.Get("instructions").Text(); instructions != "" {
		c.path = "instructions"
		c.add(wire.TextMessage("system", instructions))
	}
	// Only items carry over from earlier turns: not their instructions, tools or settings.
	previous, input := body.Get("previous_response_id"), body.Get("input")
	for _, turn := range stored.chain(previous) {
		c.readInput(previous.Holding(string(turn.Input)), &previous)
		c.readInput(previous.Holding(string(turn.Output)), &previous)
	}
	if len(c.messages) > wire.MaxMessages+1 {
		previous.Fail("leads to more than %d messages", wire.MaxMessages)
	}
	if previous.IsEmpty() {
		input.Required()
	}
	c.readInput(input, nil)
	c.endReply()
	r.Chat, r.ChatKey, r.MessagePaths = wire.NewChat(body, input, c.messages, &tools.Tools), "input", c.paths
	r.Chat.Effort = cmp.Or(c.effort, r.Chat.Effort)
	wire.ReadFormat(r, c.format, false)
	alternatives := body.Get("top_logprobs").Int(0, wire.MaxTopLogprobs).Or(0)
	body.Get("include").Each(wire.MaxParts, func(item wire.Value) {
		if item.Text() == "message.output_text.logprobs" {
			r.Logprobs = sdk.Some(alternatives)
		}
	})
	if metadata := body.Get("metadata"); len(metadata.RawObject()) > maxMetadata {
		metadata.Fail("must be at most %d KiB", maxMetadata>>10)
	}
	e := &encoder{meta: meta, request: r, tools: tools, settings: readSettings(body, r)}
	if body.Get("store").BoolOr(true) && stored.store.StoresResponses() {
		e.storage, e.turn = stored, history.Turn{ID: e.id(), Previous: previous.Text(), Input: input.Raw()}
	}
	return r, e
}

func readSettings(body wire.Object, r *infer.Request) settings {
	raw := func(key, fallback string) json.RawMessage {
		if v := body.Get(key); v.IsSet() {
			return v.Raw()
		}
		return json.RawMessage(fallback)
	}
	return settings{
		PreviousResponseID: raw("previous_response_id", "null"), Instructions: raw("instructions", "null"), Metadata: raw("metadata", "{}"),
		Tools: raw("tools", "[]"), ToolChoice: raw("tool_choice", `"auto"`), ParallelToolCalls: raw("parallel_tool_calls", "true"),
		Text: raw("text", `{"format":{"type":"text"}}`), Reasoning: raw("reasoning", ""), Truncation: "disabled",
		MaxOutputTokens: wire.NilIfZero(max(r.MaxTokens.Or(0), 0)),
		Temperature:     wire.NilIfUnset(r.Sampling.Temperature), TopP: wire.NilIfUnset(r.Sampling.TopP),
	}
}
