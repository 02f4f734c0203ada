package embeddings

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
)

func readRerank(body wire.Object) answer {
	r := &infer.RerankRequest{Model: body.Get("model").Text(), Query: nonEmpty(body.Get("query")).Text(), Keys: wire.ReadVectorKeys(body)}
	nonEmpty(body.Get("documents")).Each(wire.MaxInputs, func(item wire.Value) {
		if !item.Required().IsString() {
			item = item.Object().Get("text").Required()
		}
		r.Documents = append(r.Documents, item.Text())
	})
	top, withDocuments := body.Get("top_n").Int(1, math.MaxInt32).Or(wire.MaxInputs), body.Get("return_documents").Bool()
	return func(ctx context.Context, service *infer.Service, call infer.Call) (any, error) {
		scores, receipt, err := service.Rerank(ctx, call, r)
		if err != nil {
			return nil, err
		}
		results := make([]result, len(scores))
		for i, score := range scores {
			if results[i] = (result{Index: i, Score: score}); withDocuments {
				results[i].Document = &document{r.Documents[i]}
			}
		}
		slices.SortStableFunc(results, func(a, b result) int { return cmp.Compare(b.Score, a.Score) })
		return rerankReply{ID: call.ID, Object: "list", Results: results[:min(top, len(results))], cost: newCost(receipt)}, nil
	}
}
