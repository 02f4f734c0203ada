package anthropic

import (
	"context"
	"strings"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/sdk"
)

func read(body wire.Object, meta *wire.Meta) (*infer.Request, wire.Encoder) {
	if v := body.Get("compaction"); v.IsSet() {
		v.Unsupported("is not supported: ask the model for a summary in a message")
	}
	r := wire.ReadCommon(body)
	r.Chat, r.MessagePaths = readChat(body)
	wire.ReadFormat(r, body.Get("output_format"), true)
	wire.ReadFormat(r, body.Get("output_config").Object().Get("format"), true)
	return r, &encoder{meta: meta, maxTokens: r.MaxTokens.Or(0)}
}

func countTokens(body wire.Object) wire.Answer {
	chat, _ := readChat(body)
	r := &infer.Request{Chat: chat, CacheSalt: body.Get("cache_salt").Text()}
	return func(ctx context.Context, v *infer.Vocabulary) (any, error) {
		n, err := v.Count(ctx, r)
		return tokenCount{n}, err
	}
}

// readChat returns the chat, and the path in the request of each of its messages.
func readChat(body wire.Object) (*sdk.Chat, []string) {
	if v := body.Get("thread").Object().Get("previous_message_id"); v.IsSet() {
		v.Unsupported("names no thread, as this server keeps none: send the whole conversation")
	}
	var c conversation
	list := body.Get("messages").Required()
	list.Each(wire.MaxMessages, func(item wire.Value) { c.read(item) })
	c.endTurn()
	messages, continued := c.messages, false
	// If the last turn is the assistant's, the reply continues it.
	if n := len(messages); n > 0 && messages[n-1].Role == "assistant" && len(messages[n-1].Calls) == 0 {
		if continued = len(messages[n-1].Content) > 0; !continued {
			messages = messages[:n-1]
		}
	}
	if system := readSystem(body.Get("system")); system != "" && len(c.messages) > 0 {
		messages, c.paths = append([]sdk.Message{wire.TextMessage("system", system)}, messages...), append([]string{"system"}, c.paths...)
	}
	chat := wire.NewChat(body, list, messages, readTools(body))
	chat.Continue = continued
	return chat, c.paths
}

// readSystem drops the line that Claude Code opens with: it differs in each request, and would defeat the cache.
func readSystem(v wire.Value) string {
	system := wire.ReadText(v)
	if strings.HasPrefix(system, "x-anthropic-billing-header:") {
		_, system, _ = strings.Cut(system, "\n")
	}
	return system
}
