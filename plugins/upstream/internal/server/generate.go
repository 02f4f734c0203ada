package server

import (
	"context"
	"errors"
	"time"

	"github.com/tacho/tacho/sdk"
)

// Generate relays one reply. It emits nothing until the first token or the end, since some servers refuse a request
// only after their status and a first, empty chunk. Until then, the request may go elsewhere.
func (s *Server) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	id, asked := s.found.Load(), *r
	// Servers refuse a limit of 0, or take it for none. So they are asked for one token, which is not shown.
	if r.MaxTokens == sdk.Some(0) {
		asked.MaxTokens = sdk.Some(1)
	}
	reply := newReply(r, emit)
	err := s.relay(ctx, id, &asked, reply)
	if limit, ok := clamped(&asked, err); ok && !reply.started {
		asked.MaxTokens, reply = limit, newReply(r, emit)
		err = s.relay(ctx, id, &asked, reply)
	}
	if err != nil {
		return sdk.Result{}, err
	}
	result := reply.result()
	if cached := result.Usage.Cached; cached.Or(0) > 0 {
		s.reportedHit.Store(true)
	} else if result.Usage.Known() && (s.config.CacheReport || id.quietMiss && s.reportedHit.Load()) {
		result.Usage.Cached = sdk.Some(0)
	}
	return result, nil
}

func (s *Server) relay(ctx context.Context, id *identity, r *sdk.Request, reply *reply) error {
	write := s.openAIRequest
	if id.kind == ollama {
		write = s.ollamaRequest
	}
	url, body, err := write(id, r)
	if err != nil {
		return err
	}
	reply.sent = time.Now()
	stream, err := s.send(ctx, url, body)
	if err != nil {
		return err
	}
	defer stream.Close()
	return s.read(stream, reply)
}

// clamped returns a limit that fits, if the upstream refused one beyond the room left where Tacho would clamp it.
func clamped(r *sdk.Request, err error) (sdk.Opt[int], bool) {
	f, ok := errors.AsType[*failure](err)
	switch {
	case !ok || !f.blamesLimit:
		return sdk.Opt[int]{}, false
	case f.typed.PromptTokens == 0:
		// With no limit, a chat runs to the end of the context.
		return sdk.Opt[int]{}, r.Chat != nil && r.MaxTokens.IsSet()
	}
	// Some want a token to spare.
	room := f.typed.ContextTokens - f.typed.PromptTokens - 1
	return sdk.Some(room), room > 0 && room < r.MaxTokens.Or(room+1)
}
