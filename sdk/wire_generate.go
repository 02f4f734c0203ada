package sdk

import (
	"encoding/json"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/tacho/tacho/sdk/proto/v1"
)

func requestToWire(r *Request) *pb.GenerateRequest {
	s := r.Sampling
	return &pb.GenerateRequest{
		Id: r.ID, Prompt: mapSlice(r.Prompt, partToWire), MaxTokens: optToWire[int64](r.MaxTokens),
		Stop: r.Stop, IgnoreEos: r.IgnoreEOS, Logprobs: optToWire[int64](r.Logprobs),
		CacheScope: r.CacheScope, Extra: retype[[]byte](r.Extra), Prediction: r.Prediction,
		Chat: chatToWire(r.Chat), Constraint: constraintToWire(r.Constraint), Reasoning: reasoningToWire(r.Reasoning),
		Adapters: mapSlice(r.Adapters, func(a Adapter) *pb.Adapter { return &pb.Adapter{Id: int64(a.ID), Scale: a.Scale} }),
		Sampling: &pb.Sampling{
			Temperature:      optToWire[float64](s.Temperature),
			TopK:             optToWire[int64](s.TopK),
			TopP:             optToWire[float64](s.TopP),
			MinP:             optToWire[float64](s.MinP),
			RepeatPenalty:    optToWire[float64](s.RepeatPenalty),
			PresencePenalty:  optToWire[float64](s.PresencePenalty),
			FrequencyPenalty: optToWire[float64](s.FrequencyPenalty),
			LogitBias:        s.LogitBias,
			Seed:             optToWire[uint64](s.Seed),
		},
	}
}

func requestFromWire(r *pb.GenerateRequest) *Request {
	request := &Request{
		ID: r.GetId(), Prompt: mapSlice(r.GetPrompt(), partFromWire), MaxTokens: optFromWire[int](r.MaxTokens),
		Stop: r.GetStop(), IgnoreEOS: r.GetIgnoreEos(), Logprobs: optFromWire[int](r.Logprobs),
		CacheScope: r.GetCacheScope(), Extra: retype[json.RawMessage](r.GetExtra()), Prediction: r.GetPrediction(),
		Chat: chatFromWire(r.GetChat()), Constraint: constraintFromWire(r.GetConstraint()),
		Reasoning: reasoningFromWire(r.GetReasoning()),
		Adapters:  mapSlice(r.GetAdapters(), func(a *pb.Adapter) Adapter { return Adapter{int(a.GetId()), a.GetScale()} }),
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

func retype[B, A ~[]byte](in map[string]A) map[string]B {
	if len(in) == 0 {
		return nil
	}
	out := make(map[string]B, len(in))
	for key, value := range in {
		out[key] = B(value)
	}
	return out
}

func scoringToWire(s Scoring) *pb.Scoring {
	return &pb.Scoring{Top: int64(s.Top), Distribution: s.Distribution}
}

func scoringFromWire(s *pb.Scoring) Scoring {
	return Scoring{Top: int(s.GetTop()), Distribution: s.GetDistribution()}
}

func partToWire(p Part) *pb.Part {
	return &pb.Part{Text: p.Text, Control: p.Control, Tokens: p.Tokens, Image: p.Image}
}

func partFromWire(p *pb.Part) Part {
	return Part{Text: p.GetText(), Control: p.GetControl(), Tokens: p.GetTokens(), Image: p.GetImage()}
}

func eventToWire(event Event) *pb.GenerateResponse {
	var r pb.GenerateResponse
	switch e := event.(type) {
	case Started:
		r.Kind = &pb.GenerateResponse_Started{Started: &pb.Started{
			Prompt: int64(e.Prompt), Cached: optToWire[int64](e.Cached),
		}}
	case Progress:
		r.Kind = &pb.GenerateResponse_Progress{Progress: &pb.Progress{
			Processed: int64(e.Processed), Elapsed: durationpb.New(e.Elapsed),
		}}
	case Scored:
		r.Kind = &pb.GenerateResponse_Scored{Scored: &pb.Scored{
			Id: e.ID, Logprob: e.Logprob, Top: mapSlice(e.Top, candidateToWire), Distribution: e.Distribution,
		}}
	case Delta:
		r.Kind = &pb.GenerateResponse_Delta{Delta: &pb.Delta{
			Bytes: e.Bytes, Tokens: mapSlice(e.Tokens, tokenToWire),
			Reasoning: e.Reasoning, Calls: mapSlice(e.Calls, callToWire[CallDelta]),
			Usage: usageToWire(e.Usage), Timings: timingsToWire(e.Timings),
		}}
	}
	return &r
}

// eventFromWire returns nil for a kind of event that this version does not know.
func eventFromWire(r *pb.GenerateResponse) Event {
	if e := r.GetStarted(); e != nil {
		return Started{Prompt: int(e.GetPrompt()), Cached: optFromWire[int](e.Cached)}
	}
	if e := r.GetProgress(); e != nil {
		return Progress{Processed: int(e.GetProcessed()), Elapsed: e.GetElapsed().AsDuration()}
	}
	if e := r.GetScored(); e != nil {
		return Scored{
			ID: e.GetId(), Logprob: e.GetLogprob(), Top: mapSlice(e.GetTop(), candidateFromWire), Distribution: e.GetDistribution(),
		}
	}
	if e := r.GetDelta(); e != nil {
		return Delta{
			Bytes: e.GetBytes(), Tokens: mapSlice(e.GetTokens(), tokenFromWire),
			Reasoning: e.GetReasoning(), Calls: mapSlice(e.GetCalls(), callFromWire[CallDelta]),
			Usage: usageFromWire(e.GetUsage()), Timings: timingsFromWire(e.GetTimings()),
		}
	}
	return nil
}

func tokenToWire(t Token) *pb.Token {
	return &pb.Token{
		Id: t.ID, Len: int64(t.Len), Control: t.Control, Logprob: t.Logprob,
		Top: mapSlice(t.Top, candidateToWire),
	}
}

func tokenFromWire(t *pb.Token) Token {
	return Token{
		ID: t.GetId(), Len: int(t.GetLen()), Control: t.GetControl(), Logprob: t.GetLogprob(),
		Top: mapSlice(t.GetTop(), candidateFromWire),
	}
}

func candidateToWire(c Candidate) *pb.Candidate {
	return &pb.Candidate{Id: c.ID, Bytes: c.Bytes, Logprob: c.Logprob}
}

func candidateFromWire(c *pb.Candidate) Candidate {
	return Candidate{ID: c.GetId(), Bytes: c.GetBytes(), Logprob: c.GetLogprob()}
}

func resultToWire(r Result) *pb.Result {
	return &pb.Result{
		Reason: pb.Result_Reason(r.Finish.Reason), Stop: r.Finish.Stop,
		Usage: usageToWire(r.Usage), Timings: timingsToWire(r.Timings),
	}
}

func resultFromWire(r *pb.Result) Result {
	return Result{
		Finish: Finish{Reason: FinishReason(r.GetReason()), Stop: r.GetStop()},
		Usage:  usageFromWire(r.GetUsage()), Timings: timingsFromWire(r.GetTimings()),
	}
}

func usageToWire(u Usage) *pb.Usage {
	return &pb.Usage{
		Prompt: int64(u.Prompt), Cached: optToWire[int64](u.Cached), Completion: int64(u.Completion),
		Drafted: int64(u.Drafted), Accepted: int64(u.Accepted), Reasoning: optToWire[int64](u.Reasoning),
		Tier: pb.Usage_Tier(u.Tier),
	}
}

func usageFromWire(u *pb.Usage) Usage {
	if u == nil {
		return Usage{}
	}
	return Usage{
		Prompt: int(u.GetPrompt()), Cached: optFromWire[int](u.Cached), Completion: int(u.GetCompletion()),
		Drafted: int(u.GetDrafted()), Accepted: int(u.GetAccepted()), Reasoning: optFromWire[int](u.Reasoning),
		Tier: Tier(u.GetTier()),
	}
}

func timingsToWire(t Timings) *pb.Timings {
	return &pb.Timings{
		Queue: durationToWire(t.Queue), Prefill: durationToWire(t.Prefill), Decode: durationToWire(t.Decode),
		DecodeTokens: int64(t.DecodeTokens), Outside: t.Outside, Restore: durationToWire(t.Restore),
	}
}

func timingsFromWire(t *pb.Timings) Timings {
	return Timings{
		Queue: durationFromWire(t.GetQueue()), Prefill: durationFromWire(t.GetPrefill()),
		Decode: durationFromWire(t.GetDecode()), DecodeTokens: int(t.GetDecodeTokens()), Outside: t.GetOutside(),
		Restore: durationFromWire(t.GetRestore()),
	}
}
