package sdk

import (
	"encoding/json"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/tacho/tacho/sdk/internal/protov1"
	"github.com/tacho/tacho/sdk/internal/wire"
)

func requestFromWire(r *pb.GenerateRequest) *Request {
	request := &Request{
		ID: r.GetId(), Prompt: wire.Map(r.GetPrompt(), partFromWire), MaxTokens: optFromWire[int](r.MaxTokens),
		Stop: r.GetStop(), IgnoreEOS: r.GetIgnoreEos(), Logprobs: optFromWire[int](r.Logprobs),
		CacheScope: r.GetCacheScope(), Extra: wire.Retype[json.RawMessage](r.GetExtra()), Prediction: r.GetPrediction(),
		Chat: chatFromWire(r.GetChat()), Infill: infillFromWire(r.GetInfill()), Constraint: constraintFromWire(r.GetConstraint()),
		Reasoning: reasoningFromWire(r.GetReasoning()), Active: r.GetActive(), Tenant: r.GetTenant(), Priority: Priority(r.GetPriority()),
		Adapters: wire.Map(r.GetAdapters(), func(a *pb.Adapter) Adapter { return Adapter{int(a.GetId()), a.GetScale()} }),
	}
	if s := r.GetSampling(); s != nil {
		request.Sampling = Sampling{
			Temperature:      optFromWire[float64](s.Temperature),
			TopK:             optFromWire[int](s.TopK),
			TopP:             optFromWire[float64](s.TopP),
			MinP:             optFromWire[float64](s.MinP),
			RepeatPenalty:    optFromWire[float64](s.RepeatPenalty),
			PresencePenalty:  optFromWire[float64](s.PresencePenalty),
			FrequencyPenalty: optFromWire[float64](s.FrequencyPenalty),
			LogitBias:        s.GetLogitBias(),
			Seed:             optFromWire[uint64](s.Seed),
		}
	}
	return request
}

func infillFromWire(in *pb.Infill) *Infill {
	if in == nil {
		return nil
	}
	return &Infill{
		Prefix: in.GetPrefix(), Suffix: in.GetSuffix(), Line: in.GetLine(), Window: in.GetWindow(),
		Files: wire.Map(in.GetFiles(), func(f *pb.InfillFile) InfillFile { return InfillFile{f.GetName(), f.GetText()} }),
	}
}

func scoringFromWire(s *pb.Scoring) Scoring {
	return Scoring{Top: int(s.GetTop()), Distribution: s.GetDistribution()}
}

func partFromWire(p *pb.Part) Part {
	return Part{Text: p.GetText(), Control: p.GetControl(), Tokens: p.GetTokens(), Image: p.GetImage(), AddedBOS: p.GetAddedBos()}
}

func eventToWire(event Event) *pb.GenerateResponse {
	var r pb.GenerateResponse
	switch e := event.(type) {
	case Started:
		r.Kind = &pb.GenerateResponse_Started{Started: &pb.Started{
			Prompt: int64(e.Prompt), Cached: wire.Optional[int64](e.Cached.Get()),
		}}
	case Progress:
		r.Kind = &pb.GenerateResponse_Progress{Progress: &pb.Progress{
			Processed: int64(e.Processed), Elapsed: durationpb.New(e.Elapsed),
		}}
	case Scored:
		r.Kind = &pb.GenerateResponse_Scored{Scored: &pb.Scored{
			Id: e.ID, Logprob: e.Logprob, Top: wire.Map(e.Top, candidateToWire), Distribution: e.Distribution,
		}}
	case Delta:
		r.Kind = &pb.GenerateResponse_Delta{Delta: &pb.Delta{
			Bytes: e.Bytes, Tokens: wire.Map(e.Tokens, tokenToWire),
			Reasoning: e.Reasoning, Calls: wire.Map(e.Calls, callToWire),
			Usage: usageToWire(e.Usage), Timings: timingsToWire(e.Timings),
		}}
	}
	return &r
}

func tokenToWire(t Token) *pb.Token {
	return &pb.Token{
		Id: t.ID, Len: int64(t.Len), Control: t.Control, Logprob: t.Logprob,
		Top: wire.Map(t.Top, candidateToWire),
	}
}

func candidateToWire(c Candidate) *pb.Candidate {
	return &pb.Candidate{Id: c.ID, Bytes: c.Bytes, Logprob: c.Logprob}
}

func resultToWire(r Result) *pb.Result {
	return &pb.Result{
		Reason: pb.Result_Reason(r.Finish.Reason), Stop: r.Finish.Stop,
		Usage: usageToWire(r.Usage), Timings: timingsToWire(r.Timings),
	}
}

func usageToWire(u Usage) *pb.Usage {
	return &pb.Usage{
		Prompt: int64(u.Prompt), Cached: wire.Optional[int64](u.Cached.Get()), Completion: int64(u.Completion),
		Drafted: int64(u.Drafted), Accepted: int64(u.Accepted), Reasoning: wire.Optional[int64](u.Reasoning.Get()),
		Tier: pb.Usage_Tier(u.Tier), Recomputed: int64(u.Recomputed), CachedInScope: u.CachedInScope,
		AcceptedFrom: draftCountsToWire(u.AcceptedFrom),
	}
}

func draftCountsToWire(c DraftCounts) *pb.DraftCounts {
	return &pb.DraftCounts{
		Ngram: int64(c.NGram), History: int64(c.History), Prediction: int64(c.Prediction),
		Grammar: int64(c.Grammar), Model: int64(c.Model), Mtp: int64(c.MTP),
	}
}

func timingsToWire(t Timings) *pb.Timings {
	return &pb.Timings{
		Queue: durationToWire(t.Queue), Prefill: durationToWire(t.Prefill), Decode: durationToWire(t.Decode),
		DecodeTokens: int64(t.DecodeTokens), Outside: t.Outside, Restore: durationToWire(t.Restore),
		Recompute: durationToWire(t.Recompute), DraftSaved: durationToWire(t.DraftSaved),
		Prepare: durationToWire(t.Prepare), Busy: durationToWire(t.Busy), Prefix: durationToWire(t.Prefix),
		PrefillWait: durationToWire(t.PrefillWait), OthersPrefill: durationToWire(t.OthersPrefill), Preempted: durationToWire(t.Preempted),
		BatchSize: wire.Optional[float64](t.BatchSize.Get()), BandwidthShare: wire.Optional[float64](t.BandwidthShare.Get()),
	}
}
