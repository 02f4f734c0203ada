package engine

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/tacho/tacho/sdk"
)

// encoder is a model that generates nothing. It is served as an embedder or as a reranker.
type encoder struct {
	info  sdk.Info
	vocab *encoderVocab
	queue *encoderQueue
	free  func()
}

type (
	embedder struct{ *encoder }
	reranker struct{ *encoder }
)

var (
	_ sdk.Embedder = embedder{}
	_ sdk.Reranker = reranker{}
)

func (e *encoder) Info() sdk.Info { return e.info }

func (e *encoder) Close(context.Context) error {
	e.queue.close()
	e.free()
	return nil
}

func (embedder) Generate(context.Context, *sdk.Request, func(sdk.Event) error) (sdk.Result, error) {
	return sdk.Result{}, cannotGenerate("an embedding model, for /v1/embeddings")
}

func (reranker) Generate(context.Context, *sdk.Request, func(sdk.Event) error) (sdk.Result, error) {
	return sdk.Result{}, cannotGenerate("a reranking model, for /v1/rerank")
}

func cannotGenerate(purpose string) error {
	return &sdk.Error{Kind: sdk.Unsupported, Param: "model", Message: "this model cannot generate text: it is " + purpose}
}

func (e embedder) Embed(ctx context.Context, r *sdk.EmbedRequest) (sdk.Embeddings, error) {
	result, err := e.encode(ctx, "input", len(r.Inputs), func(i int) ([]int32, bool) {
		if input := r.Inputs[i]; len(input.Tokens) > 0 {
			return input.Tokens, true
		}
		ids, whole := e.vocab.encode(r.Inputs[i].Text, e.info.Context)
		return e.vocab.single(ids), whole
	})
	for _, vector := range result.Vectors {
		normalize(vector)
	}
	return result, err
}

func (e reranker) Rerank(ctx context.Context, r *sdk.RerankRequest) (sdk.Ranking, error) {
	query, whole := e.vocab.encode(r.Query, e.info.Context)
	if n := len(e.vocab.pair(query, nil)); n > e.info.Context {
		return sdk.Ranking{}, e.tooLong("query", n, whole)
	}
	result, err := e.encode(ctx, "documents", len(r.Documents), func(i int) ([]int32, bool) {
		document, whole := e.vocab.encode(r.Documents[i], e.info.Context)
		return e.vocab.pair(query, document), whole
	})
	ranking := sdk.Ranking{Usage: result.Usage, Timings: result.Timings}
	for _, labels := range result.Vectors {
		ranking.Scores = append(ranking.Scores, labels[0])
	}
	return ranking, err
}

// encode computes the n items under a request's key, once it has seen that they all fit.
func (e *encoder) encode(ctx context.Context, key string, n int, tokenize func(i int) (ids []int32, whole bool)) (sdk.Embeddings, error) {
	arrived, inputs := time.Now(), make([][]int32, n)
	usage := sdk.Usage{Cached: sdk.Some(0)}
	for i := range inputs {
		if err := ctx.Err(); err != nil {
			return sdk.Embeddings{}, err
		}
		ids, whole := tokenize(i)
		switch param := fmt.Sprintf("%s[%d]", key, i); {
		case len(ids) > e.info.Context:
			return sdk.Embeddings{}, e.tooLong(param, len(ids), whole)
		case len(ids) == 0:
			return sdk.Embeddings{}, &sdk.Error{Kind: sdk.Invalid, Param: param, Message: param + " has no tokens"}
		}
		inputs[i], usage.Prompt = ids, usage.Prompt+len(ids)
	}
	job, err := e.queue.run(ctx, inputs)
	if err != nil {
		return sdk.Embeddings{}, err
	}
	timings := sdk.Timings{Queue: sdk.Some(job.begun.Sub(arrived)), Prefill: sdk.Some(job.ended.Sub(job.begun))}
	return sdk.Embeddings{Vectors: job.outputs, Usage: usage, Timings: timings}, nil
}

func (e *encoder) tooLong(param string, tokens int, whole bool) error {
	err := sdk.ContextLengthError(tokens, e.info.Context)
	err.Param, err.Message = param, param+": "+err.Message
	if !whole {
		err.Message += " Counting stopped there: the whole text is longer."
	}
	if e.info.Abilities.Reranker && param != "query" {
		err.Message += " The query counts with each document."
	}
	return err
}

// normalize gives a vector the length 1, unless it has none.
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
