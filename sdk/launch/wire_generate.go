package launch

import (
	"github.com/tacho/tacho/sdk"
	pb "github.com/tacho/tacho/sdk/internal/protov1"
	"github.com/tacho/tacho/sdk/internal/wire"
)

func requestToWire(r *sdk.Request) *pb.GenerateRequest {
	s := r.Sampling
	return &pb.GenerateRequest{
		Id: r.ID, Prompt: wire.Map(r.Prompt, partToWire), MaxTokens: wire.Optional[int64](r.MaxTokens.Get()),
		Stop: r.Stop, IgnoreEos: r.IgnoreEOS, Logprobs: wire.Optional[int64](r.Logprobs.Get()),
		CacheScope: r.CacheScope, Extra: wire.Retype[[]byte](r.Extra), Active: r.Active, Prediction: r.Prediction,
		Tenant: r.Tenant, Priority: int32(r.Priority),
		Chat: chatToWire(r.Chat), Infill: infillToWire(r.Infill), Constraint: constraintToWire(r.Constraint), Reasoning: reasoningToWire(r.Reasoning),
		Adapters: wire.Map(r.Adapters, func(a sdk.Adapter) *pb.Adapter { return &pb.Adapter{Id: int64(a.ID), Scale: a.Scale} }),
		Sampling: &pb.Sampling{
			Temperature:      wire.Optional[float64](s.Temperature.Get()),
			TopK:             wire.Optional[int64](s.TopK.Get()),
			TopP:             wire.Optional[float64](s.TopP.Get()),
			MinP:             wire.Optional[float64](s.MinP.Get()),
			RepeatPenalty:    wire.Optional[float64](s.RepeatPenalty.Get()),
			PresencePenalty:  wire.Optional[float64](s.PresencePenalty.Get()),
			FrequencyPenalty: wire.Optional[float64](s.FrequencyPenalty.Get()),
			LogitBias:        s.LogitBias,
			Seed:             wire.Optional[uint64](s.Seed.Get()),
		},
	}
}

func infillToWire(in *sdk.Infill) *pb.Infill {
	if in == nil {
		return nil
	}
	return &pb.Infill{
		Prefix: in.Prefix, Suffix: in.Suffix, Line: in.Line, Window: in.Window,
		Files: wire.Map(in.Files, func(f sdk.InfillFile) *pb.InfillFile { return &pb.InfillFile{Name: f.Name, Text: f.Text} }),
	}
}

func scoringToWire(s sdk.Scoring) *pb.Scoring {
	return &pb.Scoring{Top: int64(s.Top), Distribution: s.Distribution}
}

func partToWire(p sdk.Part) *pb.Part {
	return &pb.Part{Text: p.Text, Control: p.Control, Tokens: p.Tokens, Image: p.Image, AddedBos: p.AddedBOS}
}

// eventFromWire returns nil for a kind of event that this version does not know.
func eventFromWire(r *pb.GenerateResponse) sdk.Event {
	if e := r.GetStarted(); e != nil {
		return sdk.Started{Prompt: int(e.GetPrompt()), Cached: optFromWire[int](e.Cached)}
	}
	if e := r.GetProgress(); e != nil {
		return sdk.Progress{Processed: int(e.GetProcessed()), Elapsed: e.GetElapsed().AsDuration()}
	}
	if e := r.GetScored(); e != nil {
		return sdk.Scored{
			ID: e.GetId(), Logprob: e.GetLogprob(), Top: wire.Map(e.GetTop(), candidateFromWire), Distribution: e.GetDistribution(),
		}
	}
	if e := r.GetDelta(); e != nil {
		return sdk.Delta{
			Bytes: e.GetBytes(), Tokens: wire.Map(e.GetTokens(), tokenFromWire),
			Reasoning: e.GetReasoning(), Calls: wire.Map(e.GetCalls(), callFromWire),
			Usage: usageFromWire(e.GetUsage()), Timings: timingsFromWire(e.GetTimings()),
		}
	}
	return nil
}

func tokenFromWire(t *pb.Token) sdk.Token {
	return sdk.Token{
		ID: t.GetId(), Len: int(t.GetLen()), Control: t.GetControl(), Logprob: t.GetLogprob(),
		Top: wire.Map(t.GetTop(), candidateFromWire),
	}
}

func candidateFromWire(c *pb.Candidate) sdk.Candidate {
	return sdk.Candidate{ID: c.GetId(), Bytes: c.GetBytes(), Logprob: c.GetLogprob()}
}

func resultFromWire(r *pb.Result) sdk.Result {
	return sdk.Result{
		Finish: sdk.Finish{Reason: sdk.FinishReason(r.GetReason()), Stop: r.GetStop()},
		Usage:  usageFromWire(r.GetUsage()), Timings: timingsFromWire(r.GetTimings()),
	}
}

func usageFromWire(u *pb.Usage) sdk.Usage {
	if u == nil {
		return sdk.Usage{}
	}
	return sdk.Usage{
		Prompt: int(u.GetPrompt()), Cached: optFromWire[int](u.Cached), Completion: int(u.GetCompletion()),
		Drafted: int(u.GetDrafted()), Accepted: int(u.GetAccepted()), Reasoning: optFromWire[int](u.Reasoning),
		Tier: sdk.Tier(u.GetTier()), Recomputed: int(u.GetRecomputed()), CachedInScope: u.GetCachedInScope(),
		AcceptedFrom: draftCountsFromWire(u.GetAcceptedFrom()),
	}
}

func draftCountsFromWire(c *pb.DraftCounts) sdk.DraftCounts {
	return sdk.DraftCounts{
		NGram: int(c.GetNgram()), History: int(c.GetHistory()), Prediction: int(c.GetPrediction()),
		Grammar: int(c.GetGrammar()), Model: int(c.GetModel()), MTP: int(c.GetMtp()),
	}
}

func timingsFromWire(t *pb.Timings) sdk.Timings {
	if t == nil {
		return sdk.Timings{}
	}
	return sdk.Timings{
		Queue: durationFromWire(t.GetQueue()), Prefill: durationFromWire(t.GetPrefill()),
		Decode: durationFromWire(t.GetDecode()), DecodeTokens: int(t.GetDecodeTokens()), Outside: t.GetOutside(),
		Restore: durationFromWire(t.GetRestore()), Recompute: durationFromWire(t.GetRecompute()),
		DraftSaved: durationFromWire(t.GetDraftSaved()), PrefillWait: durationFromWire(t.GetPrefillWait()),
		Prepare: durationFromWire(t.GetPrepare()), Busy: durationFromWire(t.GetBusy()), Prefix: durationFromWire(t.GetPrefix()),
		OthersPrefill: durationFromWire(t.GetOthersPrefill()), Preempted: durationFromWire(t.GetPreempted()),
		BatchSize: optFromWire[float64](t.BatchSize), BandwidthShare: optFromWire[float64](t.BandwidthShare),
	}
}
