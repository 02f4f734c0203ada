package sdk

import pb "github.com/tacho/tacho/sdk/proto/v1"

func embedRequestToWire(r EmbedRequest) *pb.EmbedRequest {
	return &pb.EmbedRequest{Id: r.ID, Inputs: mapSlice(r.Inputs, partToWire)}
}

func embedRequestFromWire(r *pb.EmbedRequest) EmbedRequest {
	return EmbedRequest{ID: r.GetId(), Inputs: mapSlice(r.GetInputs(), partFromWire)}
}

func embeddingsToWire(e Embeddings) *pb.EmbedResponse {
	return &pb.EmbedResponse{
		Vectors: mapSlice(e.Vectors, func(v []float32) *pb.Vector { return &pb.Vector{Values: v} }),
		Usage:   usageToWire(e.Usage), Timings: timingsToWire(e.Timings),
	}
}

func embeddingsFromWire(e *pb.EmbedResponse) Embeddings {
	return Embeddings{
		Vectors: mapSlice(e.GetVectors(), (*pb.Vector).GetValues),
		Usage:   usageFromWire(e.GetUsage()), Timings: timingsFromWire(e.GetTimings()),
	}
}

func rerankRequestToWire(r RerankRequest) *pb.RerankRequest {
	return &pb.RerankRequest{Id: r.ID, Query: r.Query, Documents: r.Documents}
}

func rerankRequestFromWire(r *pb.RerankRequest) RerankRequest {
	return RerankRequest{ID: r.GetId(), Query: r.GetQuery(), Documents: r.GetDocuments()}
}

func rankingToWire(r Ranking) *pb.RerankResponse {
	return &pb.RerankResponse{Scores: r.Scores, Usage: usageToWire(r.Usage), Timings: timingsToWire(r.Timings)}
}

func rankingFromWire(r *pb.RerankResponse) Ranking {
	return Ranking{Scores: r.GetScores(), Usage: usageFromWire(r.GetUsage()), Timings: timingsFromWire(r.GetTimings())}
}
