package server

import (
	"context"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tacho/tacho/sdk"
)

// Embed relays a request for vectors.
func (s *Server) Embed(ctx context.Context, r *sdk.EmbedRequest) (sdk.Embeddings, error) {
	id, inputs := s.found.Load(), make([]any, len(r.Inputs))
	for i, part := range r.Inputs {
		if inputs[i] = part.Text; len(part.Tokens) > 0 {
			inputs[i] = part.Tokens
		}
	}
	url, body := s.Address.api+"/embeddings", object{"model": id.model, "input": inputs, "encoding_format": "float"}
	if id.kind == ollama {
		url, body = s.Address.root+"/api/embed", object{"model": id.model, "input": inputs, "truncate": false, "options": s.ollamaOptions(&sdk.Request{})}
	}
	s.putPriority(body, id, r.Priority)
	const bytesPerVector = 512 << 10
	reply, cost, err := s.fetchPooled(ctx, id, url, body, r.Extra, (len(inputs)+1)*bytesPerVector)
	if err != nil {
		return sdk.Embeddings{}, err
	}
	rows := reply.Get("embeddings").Array()
	if id.kind != ollama {
		rows = inOrder(reply.Get("data"), "embedding")
	}
	e := sdk.Embeddings{Usage: cost.Usage, Timings: cost.Timings}
	for _, row := range rows {
		var vector []float32
		for _, value := range row.ForEach {
			if value.Type != gjson.Number {
				return sdk.Embeddings{}, sdk.Errorf(sdk.Internal, "the upstream sent a vector that is not a list of numbers")
			}
			vector = append(vector, float32(value.Num))
		}
		if len(vector) > 0 {
			e.Vectors = append(e.Vectors, vector)
		}
	}
	if len(e.Vectors) != len(inputs) {
		return sdk.Embeddings{}, sdk.Errorf(sdk.Internal, "the upstream sent %d vectors for %d inputs", len(e.Vectors), len(inputs))
	}
	return e, nil
}

// Rerank relays a request for scores.
func (s *Server) Rerank(ctx context.Context, r *sdk.RerankRequest) (sdk.Ranking, error) {
	// The reply may repeat the documents, with each byte escaped.
	limit := 1 << 20
	for _, document := range r.Documents {
		limit += 1024 + 6*len(document)
	}
	id := s.found.Load()
	body := object{"model": id.model, "query": r.Query, "documents": r.Documents, "top_n": len(r.Documents)}
	s.putPriority(body, id, r.Priority)
	reply, cost, err := s.fetchPooled(ctx, id, s.Address.api+"/rerank", body, r.Extra, limit)
	if err != nil {
		return sdk.Ranking{}, err
	}
	scores := inOrder(reply.Get("results"), "relevance_score")
	if reply.IsArray() { // SGLang's.
		scores = inOrder(reply, "score")
	}
	ranking := sdk.Ranking{Usage: cost.Usage, Timings: cost.Timings}
	for _, score := range scores {
		if score.Type == gjson.Number {
			ranking.Scores = append(ranking.Scores, float32(score.Num))
		}
	}
	if len(ranking.Scores) != len(r.Documents) {
		return sdk.Ranking{}, sdk.Errorf(sdk.Internal, "the upstream sent %d scores for %d documents", len(ranking.Scores), len(r.Documents))
	}
	return ranking, nil
}

// fetchPooled sends a request for embeddings or scores, which is all prefill, and returns its reply and its cost.
func (s *Server) fetchPooled(ctx context.Context, id *identity, url string, body object, keys sdk.Extra, limit int) (gjson.Result, sdk.Result, error) {
	ifTooLong, err := id.putVectorKeys(body, keys)
	if err != nil {
		return gjson.Result{}, sdk.Result{}, err
	}
	sent := time.Now()
	reply, err := s.fetch(ctx, url, body, limit)
	if missing(err) {
		err = sdk.Errorf(sdk.Unsupported, "%v", err)
	} else if err != nil && ifTooLong != nil && sdk.AsError(err).Kind == sdk.ContextLength {
		err = ifTooLong
	}
	cost := sdk.Result{Timings: sdk.Timings{Prefill: sdk.Some(time.Since(sent)), Decode: sdk.Some(time.Duration(0)), Outside: true}}
	f := figures{timings: reply.Get("timings")}
	if own, ok := f.durations(0); ok {
		cost.Timings = own
	}
	cost.Usage.Prompt = count(reply, "usage.prompt_tokens", "usage.total_tokens", "prompt_eval_count").Or(0)
	if cost.Usage.Known() {
		cost.Usage.Cached = atMost(count(reply, "timings.cache_n", "usage.prompt_tokens_details.cached_tokens"), cost.Usage.Prompt)
	}
	return reply, cost, err
}

// inOrder returns the value under key of each item, ordered by the items' index fields.
func inOrder(list gjson.Result, key string) []gjson.Result {
	items := list.Array()
	values := make([]gjson.Result, len(items))
	for i, item := range items {
		if at := count(item, "index").Or(i); at < len(values) {
			values[at] = item.Get(key)
		}
	}
	return values
}
