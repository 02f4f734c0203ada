package sdk

import (
	"encoding/json"

	pb "github.com/tacho/tacho/sdk/internal/protov1"
	"github.com/tacho/tacho/sdk/internal/wire"
)

func embedRequestFromWire(r *pb.EmbedRequest) EmbedRequest {
	return EmbedRequest{
		ID: r.GetId(), Inputs: wire.Map(r.GetInputs(), partFromWire), Extra: wire.Retype[json.RawMessage](r.GetExtra()),
		Tenant: r.GetTenant(), Priority: Priority(r.GetPriority()),
	}
}

func embeddingsToWire(e Embeddings) *pb.EmbedResponse {
	return &pb.EmbedResponse{
		Vectors: wire.Map(e.Vectors, func(v []float32) *pb.Vector { return &pb.Vector{Values: v} }),
		Usage:   usageToWire(e.Usage), Timings: timingsToWire(e.Timings),
	}
}

func rerankRequestFromWire(r *pb.RerankRequest) RerankRequest {
	return RerankRequest{
		ID: r.GetId(), Query: r.GetQuery(), Documents: r.GetDocuments(), Extra: wire.Retype[json.RawMessage](r.GetExtra()),
		Tenant: r.GetTenant(), Priority: Priority(r.GetPriority()),
	}
}

func rankingToWire(r Ranking) *pb.RerankResponse {
	return &pb.RerankResponse{Scores: r.Scores, Usage: usageToWire(r.Usage), Timings: timingsToWire(r.Timings)}
}
