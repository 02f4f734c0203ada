package host

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/tacho/tacho/sdk"
	"github.com/tacho/tacho/sdk/fair"
)

// fullBackend is the backend of a launched engine, which has the methods of every optional interface.
type fullBackend interface {
	sdk.Backend
	sdk.Scorer
	sdk.Tokenizer
	sdk.StatsReporter
	sdk.Embedder
	sdk.Reranker
	sdk.CacheLimiter
}

// backend wraps an open model in the guard's checks. Close and LimitCache pass through, so their callers must set
// timeouts.
type backend struct {
	fullBackend
	guard *guard
	info  sdk.Info
	// gate queues requests fairly for an engine that does not do so itself, and is nil for others. Embed and Rerank
	// bypass it, because Parallel does not say how many inputs an engine computes together.
	gate *fair.Gate
}

func newBackend(opened fullBackend, g *guard) *backend {
	b := &backend{fullBackend: opened, guard: g, info: withInfill(opened.Info())}
	if b.info.Parallel > 0 && !b.info.Abilities.FairShare {
		b.gate = &fair.Gate{}
		b.gate.Resize(b.info.Parallel)
	}
	if bandwidth, reported := b.info.Bandwidth.Get(); reported && (bandwidth <= 0 || bandwidth > maxBytes) {
		g.warn("the engine reported an impossible bandwidth, which is dropped", "bytes_per_second", bandwidth)
		b.info.Bandwidth = sdk.Opt[int64]{}
	}
	return b
}

func (b *backend) Info() sdk.Info { return b.info }

// context is the most tokens that one sequence can have. The server behind a Chat engine may accept more than its Info
// says, because it may be a larger replica, have been restarted, or have reported no limit.
func (b *backend) context() int {
	if b.info.Abilities.Chat {
		return maxTokens
	}
	return cmp.Or(b.info.Context, maxTokens)
}

// unary makes a call that has a single answer, and validates the answer with check.
func unary[T any](ctx context.Context, g *guard, name string, call func() (T, error), check func(*T) error) (T, error) {
	w := g.watch(ctx, "call", name)
	defer w.stop()
	answer, err := call()
	if err == nil {
		err = check(&answer)
	}
	if err != nil {
		var none T
		return none, g.logFault(g.unanswered(err), "call", name)
	}
	return answer, nil
}

func (b *backend) Tokenize(ctx context.Context, prompt sdk.Prompt) ([]int32, error) {
	return unary(ctx, b.guard, "Tokenize", func() ([]int32, error) { return b.fullBackend.Tokenize(ctx, prompt) },
		func(ids *[]int32) error {
			for _, id := range *ids {
				if id < 0 || int(id) >= cmp.Or(b.info.Vocab.Size, maxTokens) {
					return malformed("token %d is outside the vocabulary", id)
				}
			}
			return nil
		})
}

func (b *backend) Detokenize(ctx context.Context, ids []int32) ([][]byte, error) {
	return unary(ctx, b.guard, "Detokenize", func() ([][]byte, error) { return b.fullBackend.Detokenize(ctx, ids) },
		func(pieces *[][]byte) error {
			if len(*pieces) != len(ids) {
				return malformed("%d spellings for %d tokens", len(*pieces), len(ids))
			}
			return nil
		})
}

func (b *backend) Embed(ctx context.Context, r *sdk.EmbedRequest) (sdk.Embeddings, error) {
	limits := b.inputLimits(r.ID, len(r.Inputs))
	var cost sdk.Embeddings
	embeddings, err := unary(ctx, b.guard, "Embed",
		func() (sdk.Embeddings, error) {
			e, err := b.fullBackend.Embed(ctx, r)
			if limits.enforce(&e.Usage, &e.Timings); err != nil {
				cost = sdk.Embeddings{Usage: e.Usage, Timings: e.Timings}
			}
			return e, err
		},
		func(e *sdk.Embeddings) error {
			if len(e.Vectors) != len(r.Inputs) {
				return malformed("%d vectors for %d inputs", len(e.Vectors), len(r.Inputs))
			}
			for _, vector := range e.Vectors {
				if len(vector) == 0 || len(vector) != len(e.Vectors[0]) || !finite(vector) {
					return malformed("a vector is empty, differs in length, or is not finite")
				}
			}
			b.guard.progress.Add(1)
			return nil
		})
	if b.guard.recordOutcome(err); err != nil {
		return cost, err
	}
	return embeddings, nil
}

func (b *backend) Rerank(ctx context.Context, r *sdk.RerankRequest) (sdk.Ranking, error) {
	limits := b.inputLimits(r.ID, len(r.Documents))
	var cost sdk.Ranking
	ranked, err := unary(ctx, b.guard, "Rerank",
		func() (sdk.Ranking, error) {
			ranking, err := b.fullBackend.Rerank(ctx, r)
			if limits.enforce(&ranking.Usage, &ranking.Timings); err != nil {
				cost = sdk.Ranking{Usage: ranking.Usage, Timings: ranking.Timings}
			}
			return ranking, err
		},
		func(ranking *sdk.Ranking) error {
			if len(ranking.Scores) != len(r.Documents) {
				return malformed("%d scores for %d documents", len(ranking.Scores), len(r.Documents))
			} else if !finite(ranking.Scores) {
				return malformed("a score is not finite")
			}
			b.guard.progress.Add(1)
			return nil
		})
	if b.guard.recordOutcome(err); err != nil {
		return cost, err
	}
	return ranked, nil
}

func (b *backend) inputLimits(id string, inputs int) *limits {
	return &limits{guard: b.guard, id: id, began: time.Now(), context: inputs * b.context()}
}

func finite(values []float32) bool {
	return !slices.ContainsFunc(values, func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) })
}

func (b *backend) Stats(ctx context.Context) (sdk.Stats, error) {
	stats, err := b.fullBackend.Stats(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		b.guard.warn("the engine did not report its state in time")
	} else if impossible := checkStats(stats); err == nil && impossible != nil {
		stats, err = sdk.Stats{}, impossible
	}
	return stats, b.guard.logFault(err, "call", "Stats")
}
