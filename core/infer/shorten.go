package infer

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/sdk"
)

const (
	// A chat that can be shortened leaves 1/replyShare of the context for the reply, unless that needs less.
	replyShare = 8
	// Turns go in steps of 1/dropShare of the context, counted from the chat's start. So the next requests are cut
	// at the same place, and find their prompt in the cache.
	dropShare = 4
)

// laterTurns returns the index of each message that begins a turn, but for the first such. It is empty if none may be dropped.
func (r *Request) laterTurns() (starts []int) {
	if !r.DropsTurns || r.truncates() {
		return nil
	}
	begun, afterTool := false, false
	for i, m := range r.Chat.Messages {
		fromTool := FromTool(m.Role, afterTool)
		if m.Role == "user" && !fromTool && begun {
			starts = append(starts, i)
		}
		begun, afterTool = begun || !isSystem(m), fromTool || len(m.Calls) > 0
	}
	return starts
}

func isSystem(m sdk.Message) bool { return m.Role == "system" || m.Role == "developer" }

// checkRoom refuses a chat that should be shortened for its reply's sake. What it cannot count is left to the engine.
func checkRoom(ctx context.Context, r *Request, request sdk.Request, instance *pool.Instance) error {
	size := instance.Info.Context
	if size <= 0 || !takesContext(instance) || len(r.laterTurns()) == 0 {
		return nil
	}
	limit, bytes := size-min(request.MaxTokens.Or(size), size/replyShare), 0
	for _, part := range request.Prompt {
		bytes += len(part.Text) + len(part.Control) + limit*oneIf(part.Image != nil)
	}
	if bytes <= limit || bytes > maxTokenizeBytes {
		return nil
	}
	if ids, err := instance.Backend.(sdk.Tokenizer).Tokenize(ctx, request.Prompt); err == nil && len(ids) > limit {
		return sdk.ContextLengthError(len(ids), size)
	}
	return nil
}

// shortened returns the request to try after that error, without its oldest turns, or nil. System messages stay.
func (r *Request) shortened(err error, size int) *Request {
	e, typed := errors.AsType[*sdk.Error](err)
	starts := r.laterTurns()
	if !typed || e.Kind != sdk.ContextLength || len(starts) == 0 {
		return nil
	}
	// before has the estimated tokens of the turns before each message, those that have gone included.
	messages, before := r.Chat.Messages, []int{r.dropped.tokens}
	for i, m := range messages {
		before = append(before, before[i]+tokensOfMessage(m)*oneIf(!isSystem(m)))
	}
	total := before[len(messages)]
	size = cmp.Or(e.ContextTokens, size, total/2)
	// What is twice too long is not worth a try.
	step, least := max(size/dropShare, 1), max(r.dropped.tokens, total-2*size)
	at := slices.IndexFunc(starts, func(i int) bool { return before[i] >= (least/step+1)*step })
	if at < 0 {
		at = len(starts) - 1
	}
	short, places := *r, r.places()
	short.Chat, short.dropped.tokens = new(*r.Chat), before[starts[at]]
	short.Chat.Messages, short.Places = nil, nil
	for i, m := range messages {
		if i >= starts[at] || isSystem(m) {
			short.Chat.Messages, short.Places = append(short.Chat.Messages, m), append(short.Places, places[i])
		}
	}
	short.dropped.messages += len(messages) - len(short.Chat.Messages)
	return &short
}
