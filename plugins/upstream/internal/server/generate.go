package server

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/sdk"
)

// Generate relays one reply. It emits nothing until the first token or the end, since some servers refuse a request
// only after their status and a first, empty chunk. Until then, the request may be mended, or go elsewhere.
func (s *Server) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	id, asked, write := s.found.Load(), attempt{Request: *r}, s.openAIRequest
	if id.kind == ollama {
		write = s.ollamaRequest
	}
	// Servers refuse a limit of 0, or take it for none. So they are asked for one token, which is not shown.
	if r.MaxTokens == sdk.Some(0) {
		asked.MaxTokens = sdk.Some(1)
	}
	for {
		url, body, err := write(id, &asked.Request)
		if err != nil {
			return sdk.Result{}, err
		}
		asked.edit(body)
		reply := newReply(r, emit)
		if err = s.relay(ctx, url, body, reply); err == nil {
			return s.withMiss(id, reply.result()), nil
		} else if reply.started || !asked.mend(body, err) {
			return sdk.Result{}, err
		}
		hclog.Default().Debug("sending a request again, without what was refused", "id", r.ID, "error", err.Error())
	}
}

func (s *Server) relay(ctx context.Context, url string, body object, reply *reply) error {
	reply.sent = time.Now()
	stream, err := s.send(ctx, url, body)
	if err != nil {
		return err
	}
	defer stream.Close()
	return s.read(stream, reply)
}

// withMiss reads no cached count as 0, if the server is known to report its hits.
func (s *Server) withMiss(id *identity, result sdk.Result) sdk.Result {
	if result.Usage.Cached.Or(0) > 0 {
		s.reportedHit.Store(true)
	} else if result.Usage.Known() && (s.config.CacheReport || id.quietMiss && s.reportedHit.Load()) {
		result.Usage.Cached = sdk.Some(0)
	}
	return result
}
