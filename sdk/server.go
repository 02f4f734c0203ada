package sdk

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	pb "github.com/tacho/tacho/sdk/internal/protov1"
	"github.com/tacho/tacho/sdk/internal/wire"
)

// server answers the protocol from a Plugin, inside the engine's process.
type server struct {
	pb.UnimplementedEngineServer
	plugin  Plugin
	backend atomic.Pointer[Backend]
	// calls holds the context.CancelFunc of each running Embed and Rerank, by its number.
	calls sync.Map
}

// opened returns the backend as a T: Backend itself, or one of the optional interfaces.
func opened[T any](s *server) (T, error) {
	var none T
	backend := s.backend.Load()
	if backend == nil {
		return none, errorToWire(Errorf(Unavailable, "no model is open"))
	}
	able, ok := (*backend).(T)
	if !ok {
		return none, errorToWire(Errorf(Unsupported, "the %s engine cannot do this", s.plugin.Name))
	}
	return able, nil
}

func (s *server) Describe(context.Context, *pb.DescribeRequest) (*pb.DescribeResponse, error) {
	return &pb.DescribeResponse{
		Name: s.plugin.Name, Version: s.plugin.Version,
		Options: wire.Map(s.plugin.Options, fieldToWire), Params: wire.Map(s.plugin.Params, fieldToWire),
		AnyParams: s.plugin.AnyParams, Abilities: abilitiesToWire(s.plugin.Abilities), Prepares: s.plugin.Prepare != nil,
	}, nil
}

func (s *server) Inspect(ctx context.Context, r *pb.InspectRequest) (*pb.InspectResponse, error) {
	if s.plugin.Inspect == nil {
		return &pb.InspectResponse{}, nil
	}
	info, err := s.plugin.Inspect(ctx, specFromWire(r.GetModel()))
	return &pb.InspectResponse{Info: infoToWire(info)}, errorToWire(err)
}

func (s *server) Prepare(r *pb.OpenRequest, stream pb.Engine_PrepareServer) error {
	return load(r, stream, func(r OpenRequest) (*pb.Info, error) { return nil, s.plugin.Prepare(stream.Context(), r) })
}

func (s *server) Open(r *pb.OpenRequest, stream pb.Engine_OpenServer) error {
	return load(r, stream, func(r OpenRequest) (*pb.Info, error) {
		backend, err := s.plugin.Open(stream.Context(), r)
		if err != nil {
			return nil, err
		}
		s.backend.Store(&backend)
		info := backend.Info()
		_, info.Abilities.Tokenizer = backend.(Tokenizer)
		_, info.Abilities.Scorer = backend.(Scorer)
		_, info.Abilities.Stats = backend.(StatsReporter)
		_, info.Abilities.Embedder = backend.(Embedder)
		_, info.Abilities.Reranker = backend.(Reranker)
		_, info.Abilities.CacheLimiter = backend.(CacheLimiter)
		return infoToWire(info), nil
	})
}

// load streams the stages of a call to Prepare or Open, and then its answer.
func load(r *pb.OpenRequest, stream pb.Engine_OpenServer, call func(OpenRequest) (*pb.Info, error)) error {
	var sending sync.Mutex
	send := func(response *pb.OpenResponse) error {
		sending.Lock()
		defer sending.Unlock()
		return stream.Send(response)
	}
	info, err := call(OpenRequest{
		Model: specFromWire(r.GetModel()), Dir: r.GetDir(),
		Progress: func(stage string) { _ = send(&pb.OpenResponse{Kind: &pb.OpenResponse_Stage{Stage: stage}}) },
	})
	if relaunch, ok := errors.AsType[*Relaunch](err); ok {
		return send(&pb.OpenResponse{Kind: &pb.OpenResponse_Relaunch{Relaunch: &pb.Relaunch{Env: relaunch.Env}}})
	}
	if info == nil {
		return errorToWire(err)
	}
	return send(&pb.OpenResponse{Kind: &pb.OpenResponse_Info{Info: info}})
}

func (s *server) Generate(stream pb.Engine_GenerateServer) error {
	backend, err := opened[Backend](s)
	if err != nil {
		return err
	}
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	generate := backend.Generate
	if scoring := request.GetScoring(); scoring != nil {
		scorer, err := opened[Scorer](s)
		if err != nil {
			return err
		}
		generate = func(ctx context.Context, r *Request, emit func(Event) error) (Result, error) {
			return scorer.Score(ctx, r, scoringFromWire(scoring), emit)
		}
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	go func() {
		defer cancel()
		for {
			if _, err := stream.Recv(); err != nil {
				return
			}
		}
	}()
	result, err := generate(ctx, requestFromWire(request), func(e Event) error {
		return stream.Send(eventToWire(e))
	})
	if err != nil {
		return errorToWire(err)
	}
	return stream.Send(&pb.GenerateResponse{Kind: &pb.GenerateResponse_Result{Result: resultToWire(result)}})
}

func (s *server) Tokenize(ctx context.Context, r *pb.TokenizeRequest) (*pb.TokenizeResponse, error) {
	tokenizer, err := opened[Tokenizer](s)
	if err != nil {
		return nil, err
	}
	ids, err := tokenizer.Tokenize(ctx, wire.Map(r.GetPrompt(), partFromWire))
	return &pb.TokenizeResponse{Ids: ids}, errorToWire(err)
}

func (s *server) Detokenize(ctx context.Context, r *pb.DetokenizeRequest) (*pb.DetokenizeResponse, error) {
	tokenizer, err := opened[Tokenizer](s)
	if err != nil {
		return nil, err
	}
	pieces, err := tokenizer.Detokenize(ctx, r.GetIds())
	return &pb.DetokenizeResponse{Pieces: pieces}, errorToWire(err)
}

func (s *server) Stats(ctx context.Context, _ *pb.StatsRequest) (*pb.StatsResponse, error) {
	reporter, err := opened[StatsReporter](s)
	if err != nil {
		return nil, err
	}
	stats, err := reporter.Stats(ctx)
	return statsToWire(stats), errorToWire(err)
}

func (s *server) LimitCache(ctx context.Context, r *pb.LimitCacheRequest) (*pb.LimitCacheResponse, error) {
	limiter, err := opened[CacheLimiter](s)
	if err != nil {
		return nil, err
	}
	return &pb.LimitCacheResponse{}, errorToWire(limiter.LimitCache(ctx, r.GetRamBytes()))
}

func (s *server) Close(ctx context.Context, _ *pb.CloseRequest) (*pb.CloseResponse, error) {
	if backend := s.backend.Swap(nil); backend != nil {
		return &pb.CloseResponse{}, errorToWire((*backend).Close(ctx))
	}
	return &pb.CloseResponse{}, nil
}
