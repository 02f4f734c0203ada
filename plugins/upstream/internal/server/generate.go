package server

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/sdk"
)

// Generate relays one reply. It emits nothing until the prefill's progress, the first token or the end, since some
// servers refuse a request only after a 200 status and an empty first chunk. Until then, a refused request may be
// adjusted and sent again. With an error, the result has what the upstream had counted.
func (s *Server) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	id := s.found.Load()
	if r.CacheScope != "" && !id.salt {
		return s.generateInScope(ctx, id, r, emit)
	}
	return s.generate(ctx, id, r, new(attempt), emit)
}

func (s *Server) write(id *identity, r *sdk.Request) (url string, body object, err error) {
	if id.kind == ollama {
		return s.ollamaRequest(id, r)
	}
	return s.openAIRequest(id, r)
}

// generate stores in asked the request as the upstream gets it.
func (s *Server) generate(ctx context.Context, id *identity, r *sdk.Request, asked *attempt, emit func(sdk.Event) error) (sdk.Result, error) {
	adapted, stops, err := s.adapt(ctx, id, r)
	if err != nil {
		return sdk.Result{}, err
	}
	*asked = adapted
	return s.gate.Generate(ctx, r, emit, func(emit func(sdk.Event) error) (sdk.Result, error) {
		return s.ask(ctx, id, r, asked, stops, emit)
	})
}

// ask sends the request until it is accepted, or nothing is left to adjust.
func (s *Server) ask(ctx context.Context, id *identity, r *sdk.Request, asked *attempt, stops []string, emit func(sdk.Event) error) (sdk.Result, error) {
	for {
		url, body, err := s.write(id, &asked.Request)
		if err != nil {
			return sdk.Result{}, err
		}
		asked.edit(body)
		reply := newReply(r, emit)
		reply.stopper.stops, reply.forced = stops, newForcedCall(id.kind, r.Chat)
		if err = s.relay(ctx, url, body, reply); err == nil {
			return s.withMiss(id, reply.result()), nil
		} else if reply.started || !s.lower(ctx, id, asked, body, err) && !asked.adjust(body, err) {
			return reply.soFar(), err
		}
		hclog.Default().Debug("sending a request again, without what was refused", "id", r.ID, "error", err.Error())
	}
}

// adapt returns the request as this server must get it, and the stop strings that are left for Tacho to match.
func (s *Server) adapt(ctx context.Context, id *identity, r *sdk.Request) (asked attempt, stops []string, err error) {
	asked.Request = *r
	asked.Stop, stops = id.divideStops(r)
	asked.MaxTokens = id.firstLimit(r)
	if asked.Sampling, err = id.fitSamplers(r); err != nil {
		return asked, nil, err
	}
	if asked.Extra, err = id.respell(r); err != nil {
		return asked, nil, err
	}
	s.makeRoomForCut(ctx, id, &asked.Request)
	if forced := newForcedCall(id.kind, r.Chat); forced != nil {
		asked.Constraint = forced.constraint()
	}
	if r.Chat != nil {
		if err = id.checkEnding(r.Chat); err == nil && id.kind == llama {
			asked.Chat, err = s.withControlTokensEscaped(ctx, id, r.Chat)
		}
	}
	return asked, stops, err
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

// withMiss sets a missing cached count to 0, if the server is known to report its hits.
func (s *Server) withMiss(id *identity, result sdk.Result) sdk.Result {
	if result.Usage.Cached.Or(0) > 0 {
		s.reportedHit.Store(true)
	} else if result.Usage.Known() && (s.config.CacheReport || id.quietMiss && s.reportedHit.Load()) {
		result.Usage.Cached = sdk.Some(0)
	}
	return result
}
