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
	// Turns are dropped in steps of 1/dropShare of the context, counted from the chat's start. The next requests are
	// then cut at the same message, and find their prompt in the cache.
	dropShare = 4
)

// laterTurns returns the index of the first message of each turn after the first. It is empty if no turn may be
// dropped.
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

// checkRoom returns a ContextLength error for a chat that can be shortened, and leaves too little room for its reply. A
// chat that it cannot count is left to the engine.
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
	// before has the estimated tokens of the turns before each message, including the turns that were already dropped.
	messages, before := r.Chat.Messages, []int{r.dropped.tokens}
	for i, m := range messages {
		before = append(before, before[i]+tokensOfMessage(m)*oneIf(!isSystem(m)))
	}
	total := before[len(messages)]
	size = cmp.Or(e.ContextTokens, size, total/2)
	// A chat that is still twice the context is not worth trying.
	step, least := max(size/dropShare, 1), max(r.dropped.tokens, total-2*size)
	at := slices.IndexFunc(starts, func(i int) bool { return before[i] >= (least/step+1)*step })
	if at < 0 {
		at = len(starts) - 1
	}
	short, paths := *r, r.messagePaths()
	short.Chat, short.dropped.tokens = new(*r.Chat), before[starts[at]]
	short.Chat.Messages, short.MessagePaths = nil, nil
	for i, m := range messages {
		if i >= starts[at] || isSystem(m) {
			short.Chat.Messages, short.MessagePaths = append(short.Chat.Messages, m), append(short.MessagePaths, paths[i])
		}
	}
	short.dropped.messages += len(messages) - len(short.Chat.Messages)
	return &short
}
