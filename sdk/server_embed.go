package sdk

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/tacho/tacho/sdk/internal/protov1"
)

func (s *server) Embed(ctx context.Context, r *pb.EmbedRequest) (*pb.EmbedResponse, error) {
	embedder, err := opened[Embedder](s)
	if err != nil {
		return nil, err
	}
	ctx, done := s.cancellable(ctx, r.GetCall())
	defer done()
	embeddings, err := embedder.Embed(ctx, new(embedRequestFromWire(r)))
	return embeddingsToWire(embeddings), errorToWire(err, usageToWire(embeddings.Usage), timingsToWire(embeddings.Timings))
}

func (s *server) Rerank(ctx context.Context, r *pb.RerankRequest) (*pb.RerankResponse, error) {
	reranker, err := opened[Reranker](s)
	if err != nil {
		return nil, err
	}
	ctx, done := s.cancellable(ctx, r.GetCall())
	defer done()
	ranking, err := reranker.Rerank(ctx, new(rerankRequestFromWire(r)))
	return rankingToWire(ranking), errorToWire(err, usageToWire(ranking.Usage), timingsToWire(ranking.Timings))
}

// cancellable returns a context that a Cancel of that call ends.
func (s *server) cancellable(ctx context.Context, call uint64) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	s.calls.Store(call, cancel)
	return ctx, func() {
		s.calls.Delete(call)
		cancel()
	}
}

func (s *server) Cancel(_ context.Context, r *pb.CancelRequest) (*pb.CancelResponse, error) {
	cancel, running := s.calls.Load(r.GetCall())
	if !running {
		return nil, status.Error(codes.NotFound, "no such call is running")
	}
	cancel.(context.CancelFunc)()
	return &pb.CancelResponse{}, nil
}
