package engine

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

// maxBytesPerToken bounds the bytes of a text, as a multiple of the model's context. Prose has about 4 bytes a token,
// but WordPiece turns any word of over 100 letters into one token.
const maxBytesPerToken = 64

// encoder serves a model that embeds or reranks, and does not generate. It keeps nothing between steps, so it needs no
// scheduler, only an [encoderQueue].
type encoder struct {
	info  sdk.Info
	gpus  gpus
	vocab *encoderVocab
	pair  pairer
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

func (e *encoder) Stats(context.Context) (sdk.Stats, error) {
	return native.WithMemory(sdk.Stats{}, e.info, e.gpus), nil
}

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
	var cut vocab.Truncation
	if err := r.Extra.Decode(&cut); err != nil {
		return sdk.Embeddings{}, sdk.Errorf(sdk.Invalid, "%v", err)
	}
	result, err := e.encode(ctx, requester{r.ID, r.Tenant, r.Priority}, time.Now(), "input", len(r.Inputs), func(i int) ([]int32, error) {
		ids := r.Inputs[i].Tokens
		if len(ids) == 0 {
			return e.truncate(r.Inputs[i].Text, e.vocab.single, cut)
		}
		if cut.Tokens != 0 {
			ids = cut.Cut(ids, cut.Limit(e.info.Context), 0, 0)
		}
		return ids, e.fits(ids)
	})
	for _, vector := range result.Vectors {
		normalize(vector)
	}
	return result, err
}

func (e reranker) Rerank(ctx context.Context, r *sdk.RerankRequest) (sdk.Ranking, error) {
	arrived := time.Now()
	var cut vocab.Truncation
	if err := r.Extra.Decode(&cut); err != nil {
		return sdk.Ranking{}, sdk.Errorf(sdk.Invalid, "%v", err)
	}
	var withQuery func(document string) []int32
	if _, err := e.tokenize(r.Query, func(query string) []int32 { withQuery = e.pair(query); return withQuery("") }); err != nil {
		return sdk.Ranking{}, withParam("query", err)
	}
	result, err := e.encode(ctx, requester{r.ID, r.Tenant, r.Priority}, arrived, "documents", len(r.Documents), func(i int) ([]int32, error) {
		ids, err := e.truncate(r.Documents[i], withQuery, cut)
		if err != nil {
			err = fmt.Errorf("%w The query counts with each document.", err) //nolint:revive,staticcheck // The wrapped message is made of whole sentences.
		}
		return ids, err
	})
	ranking := sdk.Ranking{Usage: result.Usage, Timings: result.Timings}
	for _, labels := range result.Vectors {
		ranking.Scores = append(ranking.Scores, labels[0])
	}
	return ranking, err
}

// encode tokenizes n items, and computes them if they all fit. key is the request's field that holds them, for errors.
func (e *encoder) encode(
	ctx context.Context, who requester, arrived time.Time, key string, n int, item func(i int) ([]int32, error),
) (sdk.Embeddings, error) {
	inputs := make([][]int32, n)
	for i := range inputs {
		if err := ctx.Err(); err != nil {
			return sdk.Embeddings{}, err
		}
		ids, err := item(i)
		if err != nil {
			return sdk.Embeddings{}, withParam(fmt.Sprintf("%s[%d]", key, i), err)
		}
		inputs[i] = ids
	}
	prepared := time.Now()
	job, err := native.UnlessAborted(func() (*encoderJob, error) { return e.queue.run(ctx, who, inputs) })
	if job == nil {
		return sdk.Embeddings{}, err
	}
	var result sdk.Embeddings
	if done := job.progress.Load(); done != nil {
		result.Usage = sdk.Usage{Prompt: done.tokens, Cached: sdk.Some(0)}
		result.Timings = done.timings(arrived, prepared)
	}
	if err == nil {
		result.Vectors = job.outputs
	}
	return result, err
}

// tokenize builds the model's input from a text, and fails if it does not fit. It reads only a bounded part of the text.
func (e *encoder) tokenize(text string, input func(string) []int32) ([]int32, error) {
	limit := maxBytesPerToken * e.info.Context
	if len(text) <= limit {
		ids := input(text)
		return ids, e.fits(ids)
	}
	err := sdk.ContextLengthError(len(e.vocab.encode(strings.ToValidUTF8(text[:limit], ""))), e.info.Context)
	err.Message = fmt.Sprintf("prompt is too long: %d bytes > %d maximum. This model's maximum context length is %d tokens.", len(text), limit, e.info.Context)
	return nil, err
}

// truncate is like tokenize, but may cut the text. It keeps the special tokens around the text, and a reranker's query.
func (e *encoder) truncate(text string, input func(string) []int32, cut vocab.Truncation) ([]int32, error) {
	if cut.Tokens == 0 {
		return e.tokenize(text, input)
	}
	if excess := len(text) - maxBytesPerToken*e.info.Context; excess > 0 && cut.Side == "left" {
		text = text[excess:]
	} else if excess > 0 {
		text = text[:len(text)-excess]
	}
	ids, frame, limit := input(strings.ToValidUTF8(text, "")), input(""), cut.Limit(e.info.Context)
	head, tail, most := 0, 0, min(len(ids), len(frame))
	for head < most && ids[head] == frame[head] {
		head++
	}
	for head+tail < most && ids[len(ids)-1-tail] == frame[len(frame)-1-tail] {
		tail++
	}
	if len(ids) > limit && head+tail >= limit {
		return nil, sdk.Errorf(sdk.Invalid, "truncate_prompt_tokens leaves no room for the text in %d tokens, as %d go around it.", limit, head+tail)
	}
	ids = cut.Cut(ids, limit, head, tail)
	return ids, e.fits(ids)
}

func (e *encoder) fits(ids []int32) error {
	switch {
	case len(ids) > e.info.Context:
		return sdk.ContextLengthError(len(ids), e.info.Context)
	case len(ids) == 0:
		return sdk.Errorf(sdk.Invalid, "the text has no tokens.")
	}
	return nil
}

// withParam attributes an error to a field of the request.
func withParam(param string, err error) error {
	attributed := sdk.AsError(fmt.Errorf("%s: %w", param, err))
	attributed.Param = param
	return attributed
}

// normalize scales a vector to unit length, unless it is zero.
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
