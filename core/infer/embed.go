package infer

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
	"github.com/tacho/tacho/sdk"
)

// EmbedRequest asks for a vector for each input.
type EmbedRequest struct {
	Model string
	// Inputs are texts or token ids.
	Inputs []sdk.Part
	// Dimensions, if not 0, keeps that many of each vector's first values.
	Dimensions int
	// Truncate cuts an input that is too long, on an engine that has truncate_prompt_tokens. Any other refuses that input.
	Truncate bool
	// Keys are as in a [Request].
	Keys []Key
}

// RerankRequest asks how well each document answers a query.
type RerankRequest struct {
	Model, Query string
	Documents    []string
	Keys         []Key
}

// Receipt says which model answered a request that generates nothing, and what that cost.
type Receipt struct {
	Model   string
	Figures report.Figures
	// Duration runs from the request's arrival.
	Duration time.Duration
}

// Embed returns the vectors in the order of the inputs.
func (s *Service) Embed(ctx context.Context, call Call, r *EmbedRequest) (vectors [][]float32, receipt Receipt, err error) {
	receipt, err = s.runOnce(ctx, call, r.Model, r.estimate(), func(ctx context.Context, model *pool.Model, instance *pool.Instance) (sdk.Usage, sdk.Timings, error) {
		if err := checkInputs(r.Inputs, model, instance); err != nil {
			return sdk.Usage{}, sdk.Timings{}, err
		}
		extra, err := admitKeys(r.Keys, model, instance.Plugin)
		if err != nil {
			return sdk.Usage{}, sdk.Timings{}, err
		}
		const key = "truncate_prompt_tokens"
		if _, declared := instance.Plugin.Params.Lookup(key); declared && r.Truncate && extra[key] == nil {
			extra[key] = []byte("-1")
		}
		e, err := instance.Backend.(sdk.Embedder).Embed(ctx, &sdk.EmbedRequest{
			ID: call.ID, Inputs: r.Inputs, Extra: extra, Tenant: call.Caller.tenant(), Priority: call.Priority,
		})
		if vectors = e.Vectors; err == nil {
			err = cutVectors(vectors, r, model)
		}
		return e.Usage, e.Timings, err
	})
	return vectors, receipt, err
}

// Rerank returns the scores in the order of the documents.
func (s *Service) Rerank(ctx context.Context, call Call, r *RerankRequest) (scores []float32, receipt Receipt, err error) {
	receipt, err = s.runOnce(ctx, call, r.Model, r.estimate(), func(ctx context.Context, model *pool.Model, instance *pool.Instance) (sdk.Usage, sdk.Timings, error) {
		if !instance.Info.Abilities.Reranker {
			return sdk.Usage{}, sdk.Timings{}, wrongModel(model, instance, "rerank")
		}
		extra, err := admitKeys(r.Keys, model, instance.Plugin)
		if err != nil {
			return sdk.Usage{}, sdk.Timings{}, err
		}
		ranking, err := instance.Backend.(sdk.Reranker).Rerank(ctx, &sdk.RerankRequest{
			ID: call.ID, Query: r.Query, Documents: r.Documents, Extra: extra, Tenant: call.Caller.tenant(), Priority: call.Priority,
		})
		scores = ranking.Scores
		return ranking.Usage, ranking.Timings, err
	})
	return scores, receipt, err
}

// runOnce admits, runs, charges and records a request that is a single call to an engine, such as one for embeddings.
func (s *Service) runOnce(
	ctx context.Context, call Call, name string, size estimate,
	compute func(context.Context, *pool.Model, *pool.Instance) (sdk.Usage, sdk.Timings, error),
) (receipt Receipt, err error) {
	model, err := s.Find(call.Caller, name)
	if err != nil {
		s.Reject(call, nil, err)
		return Receipt{}, err
	}
	ctx, reservation, err := s.admit(ctx, call, model, 1, size)
	if err != nil {
		s.reporter.Finish(call.record(model.Name, err))
		return Receipt{}, err
	}
	defer reservation.release()
	var figures report.Figures
	clock := new(report.ModelClock)
	flight := s.reporter.Begin(call.record(model.Name, nil), clock)
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		reservation.settle(figures)
		receipt.Duration = flight.Finish(figures, nil, err)
	}()

	instance, err := call.acquire(ctx, model, clock)
	if err != nil {
		return Receipt{}, err
	}
	defer instance.Release()
	flight.Reset(1)
	flight.Update(0, func(s *report.Sequence) {
		s.Admitted, s.Start = true, time.Since(call.Arrived)
		s.Waited, _ = clock.Read()
	})
	usage, timings, err := compute(ctx, model, instance)
	// No earlier inputs are kept, so a hit on a shared cache can never be shown to be the caller's own.
	withheld := s.sharesCache(instance, call.Caller.Key != "") && usage.Cached.IsSet()
	flight.Update(0, func(s *report.Sequence) {
		s.Usage, s.Timings, s.Withheld = usage, timings, withheld
		// A call that was cut short ran on after the last input that it timed, so its end does not tell when it began.
		if s.Timings.Decode = sdk.Some(time.Duration(0)); err == nil {
			s.End = time.Since(call.Arrived)
		}
	})
	if err == nil {
		reservation.charge(flight) // Without counts, this charges the estimate.
	}
	figures = report.Combine(flight.Sequences())
	return Receipt{Model: model.Name, Figures: s.reporter.ForClient(figures)}, err
}

// wrongModel refuses a task that the model cannot do, and says what the model is for.
func wrongModel(model *pool.Model, instance *pool.Instance, task string) error {
	purpose := "it generates text"
	switch abilities := instance.Info.Abilities; {
	case abilities.Embedder:
		purpose = "it is an embedding model, for /v1/embeddings"
	case abilities.Reranker:
		purpose = "it is a reranking model, for /v1/rerank"
	}
	return refusal(sdk.Unsupported, "model", "model %q cannot %s: %s", model.Name, report.Own(task), report.Own(purpose))
}

func checkInputs(inputs []sdk.Part, model *pool.Model, instance *pool.Instance) error {
	if !instance.Info.Abilities.Embedder {
		return wrongModel(model, instance, "make embeddings")
	}
	for i, input := range inputs {
		if len(input.Tokens) == 0 {
			continue
		}
		if !instance.Info.Abilities.TokenPrompts {
			return refusal(sdk.Unsupported, "input", "the %s engine of model %q takes no token ids: send text", model.Engine(), model.Name)
		}
		if err := checkTokens(fmt.Sprintf("input[%d]", i), instance, input.Tokens...); err != nil {
			return err
		}
	}
	return nil
}

// cutVectors keeps the dimensions asked for.
func cutVectors(vectors [][]float32, r *EmbedRequest, model *pool.Model) error {
	for i, vector := range vectors {
		if r.Dimensions > len(vector) {
			return refusal(sdk.Invalid, "dimensions", "dimensions must be at most %d for model %q, not %d", len(vector), model.Name, r.Dimensions)
		}
		if r.Dimensions > 0 && r.Dimensions < len(vector) {
			vectors[i] = vector[:r.Dimensions]
			normalize(vectors[i])
		}
	}
	return nil
}

// normalize scales a vector to length 1, unless it is all zeros.
func normalize(vector []float32) {
	var squares float64
	for _, x := range vector {
		squares += float64(x) * float64(x)
	}
	if length := math.Sqrt(squares); length > 0 {
		for i, x := range vector {
			vector[i] = float32(float64(x) / length)
		}
	}
}
