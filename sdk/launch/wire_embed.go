package launch

import (
	"github.com/tacho/tacho/sdk"
	pb "github.com/tacho/tacho/sdk/internal/protov1"
	"github.com/tacho/tacho/sdk/internal/wire"
)

func embedRequestToWire(r sdk.EmbedRequest) *pb.EmbedRequest {
	return &pb.EmbedRequest{
		Id: r.ID, Inputs: wire.Map(r.Inputs, partToWire), Extra: wire.Retype[[]byte](r.Extra),
		Tenant: r.Tenant, Priority: int32(r.Priority),
	}
}

func embeddingsFromWire(e *pb.EmbedResponse) sdk.Embeddings {
	return sdk.Embeddings{
		Vectors: wire.Map(e.GetVectors(), (*pb.Vector).GetValues),
		Usage:   usageFromWire(e.GetUsage()), Timings: timingsFromWire(e.GetTimings()),
	}
}

func rerankRequestToWire(r sdk.RerankRequest) *pb.RerankRequest {
	return &pb.RerankRequest{
		Id: r.ID, Query: r.Query, Documents: r.Documents, Extra: wire.Retype[[]byte](r.Extra),
		Tenant: r.Tenant, Priority: int32(r.Priority),
	}
}

func rankingFromWire(r *pb.RerankResponse) sdk.Ranking {
	return sdk.Ranking{Scores: r.GetScores(), Usage: usageFromWire(r.GetUsage()), Timings: timingsFromWire(r.GetTimings())}
}
