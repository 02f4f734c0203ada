package backendtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"

	"github.com/tacho/tacho/sdk"
)

func (s *session) embed(ctx context.Context, texts ...string) ([][]float32, error) {
	request := &sdk.EmbedRequest{ID: rand.Text()}
	for _, text := range texts {
		request.Inputs = append(request.Inputs, sdk.Part{Text: text})
	}
	e, err := s.backend.(sdk.Embedder).Embed(ctx, request)
	switch {
	case err != nil:
		return nil, fmt.Errorf("in Embed: %w", err)
	case len(e.Vectors) != len(texts):
		return nil, fmt.Errorf("%d inputs got %d vectors", len(texts), len(e.Vectors))
	}
	for _, vector := range e.Vectors {
		if len(vector) == 0 || len(vector) != len(e.Vectors[0]) {
			return nil, fmt.Errorf("the vectors have %d and %d numbers", len(e.Vectors[0]), len(vector))
		}
	}
	return e.Vectors, sdk.Result{Usage: e.Usage, Timings: e.Timings}.Check()
}

func distance(a, b []float32) (sum float64) {
	for i := range min(len(a), len(b)) {
		sum += math.Pow(float64(a[i]-b[i]), 2)
	}
	return math.Sqrt(sum)
}

func (s *session) checkEmbedder(ctx context.Context) error {
	if !s.info.Abilities.Embedder {
		return notDeclared
	}
	together, err := s.embed(ctx, openings[3], openings[2])
	if err != nil {
		return err
	}
	alone, err := s.embed(ctx, openings[2])
	if err != nil {
		return err
	}
	// Batching may move a vector a little, though far less than another text does.
	moved, apart := distance(alone[0], together[1]), distance(together[0], together[1])
	if independent := moved < apart/4; !independent {
		return fmt.Errorf("a text's vector moves by %.3g beside another text, which is %.3g away. "+
			"Keep the inputs in order, and each vector independent of the others", moved, apart)
	}
	if size := s.info.Context; size > 0 && size <= largestContextToOverflow {
		if _, err := s.embed(ctx, filler(size+16)); !is(err, sdk.Invalid) {
			return refused("an input longer than the context", err, sdk.ContextLength)
		}
	}
	return nil
}

func (s *session) checkReranker(ctx context.Context) error {
	if !s.info.Abilities.Reranker {
		return notDeclared
	}
	a, b := openings[2], openings[3]
	ranking, err := s.backend.(sdk.Reranker).Rerank(ctx, &sdk.RerankRequest{
		ID: rand.Text(), Query: "How does water get from the oceans to the clouds?", Documents: []string{b, a, b, a},
	})
	switch scores := ranking.Scores; {
	case err != nil:
		return fmt.Errorf("in Rerank: %w", err)
	case len(scores) != 4:
		return fmt.Errorf("4 documents got %d scores", len(scores))
	default:
		if inOrder := distance(scores[:2], scores[2:]) <= distance(scores[:1], scores[1:2])/2; !inOrder {
			return fmt.Errorf("two documents, each sent twice in turn, got the scores %v. Keep the documents' order", scores)
		}
	}
	return sdk.Result{Usage: ranking.Usage, Timings: ranking.Timings}.Check()
}
