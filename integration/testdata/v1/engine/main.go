// Command engine is a plugin as it was written for the first release. Never edit it: every later release must
// build and serve it. Its model repeats the prompt, a byte for a token, and remembers the last one.
package main

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"strings"
	"sync"

	"github.com/tacho/tacho/sdk"
)

func main() {
	sdk.Serve(sdk.Plugin{
		Name: "v1", Version: "1.0.0",
		Options: sdk.Schema{{Name: "vram", Type: sdk.TypeInt, Min: sdk.Some(0.0), Doc: "The GPU memory to report, in bytes."}},
		Params:  sdk.Schema{{Name: "shout", Type: sdk.TypeBool, Doc: "Replies in capitals."}},
		Inspect: func(_ context.Context, m sdk.ModelSpec) (sdk.Info, error) {
			return (&backend{spec: m}).Info(), nil
		},
		Open: func(_ context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
			if os.Getenv("V1_READY") == "" {
				return nil, &sdk.Relaunch{Env: map[string]string{"V1_READY": "1"}}
			}
			r.Progress("opening")
			b := &backend{spec: r.Model, last: map[string][]byte{}}
			return b, r.Model.Options.Decode(b)
		},
	})
}

type backend struct {
	VRAM int64 `json:"vram"`
	spec sdk.ModelSpec

	mu   sync.Mutex
	last map[string][]byte
}

var _ interface {
	sdk.Backend
	sdk.Tokenizer
	sdk.Scorer
	sdk.Embedder
	sdk.Reranker
	sdk.StatsReporter
} = (*backend)(nil)

func (b *backend) Info() sdk.Info {
	return sdk.Info{
		Context: cmp.Or(b.spec.Context, 1024), Parallel: 1, RAM: sdk.Some[int64](1 << 20),
		ChatTemplate: "{{ messages[-1].content }}", Vocab: sdk.Vocab{Size: 256},
		Abilities: sdk.Abilities{Logprobs: true, Draft: b.spec.Draft.NGram},
	}
}

func (b *backend) cached(scope string, prompt []byte) (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for last := b.last[scope]; n < min(len(last), len(prompt)-1) && last[n] == prompt[n]; {
		n++
	}
	b.last[scope] = prompt
	return n
}

func (b *backend) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	return b.answer(ctx, r, false, emit)
}

func (b *backend) Score(ctx context.Context, r *sdk.Request, _ sdk.Scoring, emit func(sdk.Event) error) (sdk.Result, error) {
	return b.answer(ctx, r, true, emit)
}

func (b *backend) answer(ctx context.Context, r *sdk.Request, score bool, emit func(sdk.Event) error) (sdk.Result, error) {
	var params struct {
		Shout bool `json:"shout"`
	}
	if err := r.Extra.Decode(&params); err != nil {
		return sdk.Result{}, sdk.Errorf(sdk.Invalid, "%v", err)
	}
	g, text := sdk.NewGeneration(r, emit), []byte(r.Prompt.Text())
	g.Admit(len(text), sdk.Some(b.cached(r.CacheScope, text)), b.Info().Context)
	g.Progress(len(text))
	for i := 1; score && !g.Done() && i < len(text); i++ {
		if err := emit(sdk.Scored{ID: int32(text[i]), Logprob: -1}); err != nil {
			return sdk.Result{}, err
		}
	}
	if params.Shout {
		text = bytes.ToUpper(text)
	}
	for i := 0; !g.Done() && ctx.Err() == nil; i++ {
		if i == len(text) {
			g.End()
			break
		}
		if b.spec.Draft.NGram && i > 0 {
			g.Drafted(i%2 == 0)
		}
		g.Add(sdk.Token{ID: int32(text[i]), Logprob: -1}, text[i:i+1])
	}
	return g.Result()
}

func (*backend) Tokenize(_ context.Context, p sdk.Prompt) (ids []int32, _ error) {
	for _, b := range []byte(p.Text()) {
		ids = append(ids, int32(b))
	}
	return ids, nil
}

func (*backend) Detokenize(_ context.Context, ids []int32) (pieces [][]byte, _ error) {
	for _, id := range ids {
		pieces = append(pieces, []byte{byte(id)})
	}
	return pieces, nil
}

func (*backend) Embed(_ context.Context, r *sdk.EmbedRequest) (e sdk.Embeddings, _ error) {
	for _, input := range r.Inputs {
		e.Vectors, e.Usage.Prompt = append(e.Vectors, []float32{0.6, 0.8}), e.Usage.Prompt+len(input.Text)
	}
	return e, nil
}

func (*backend) Rerank(_ context.Context, r *sdk.RerankRequest) (ranking sdk.Ranking, _ error) {
	for _, document := range r.Documents {
		ranking.Scores = append(ranking.Scores, float32(strings.Count(document, r.Query)))
		ranking.Usage.Prompt += len(r.Query) + len(document)
	}
	return ranking, nil
}

func (b *backend) Stats(context.Context) (sdk.Stats, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := sdk.Stats{KVCapacity: b.Info().Context, RAM: sdk.Some[int64](1 << 20)}
	for _, prompt := range b.last {
		s.KVUsed += len(prompt)
	}
	if b.VRAM > 0 {
		s.VRAM, s.VRAMFree, s.VRAMTotal = sdk.Some(b.VRAM), sdk.Some(b.VRAM), sdk.Some(2*b.VRAM)
	}
	return s, nil
}

func (*backend) Close(context.Context) error { return nil }
