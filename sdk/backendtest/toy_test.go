package backendtest_test

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"image/png"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/tacho/tacho/sdk"
)

// The toy's vocabulary is the bytes, one control token, and the words that it replies with.
const (
	endID, endSpelling = 256, "<end>"
	toyVocab           = 1000
	toyContext         = 1024
	// toyReply is the number of words after which the toy would rather end.
	toyReply = 12
)

// toy is a correct engine with every ability. A reply is a hash of its prompt.
type toy struct {
	delay time.Duration
	seen  sync.Map
}

func (*toy) Info() sdk.Info {
	return sdk.Info{
		Context: toyContext, Parallel: 2, Adapters: []string{"one"}, Bandwidth: sdk.Some[int64](20e9),
		Vocab: sdk.Vocab{Size: toyVocab, Control: []string{endSpelling}, BOS: endSpelling, EOS: endSpelling, AddBOS: true},
		Abilities: sdk.Abilities{
			Constraints: true, CallConstraints: true, Images: true, TokenPrompts: true, Logprobs: true, LogitBias: true, IgnoreEOS: true,
		},
	}
}

func (*toy) Close(context.Context) error { return nil }

func (*toy) Stats(context.Context) (sdk.Stats, error) { return sdk.Stats{KVCapacity: toyContext}, nil }

func (*toy) Tokenize(_ context.Context, prompt sdk.Prompt) (ids []int32, err error) {
	for _, part := range prompt {
		for _, b := range []byte(part.Text) {
			ids = append(ids, int32(b))
		}
		if ids = append(ids, part.Tokens...); part.Control != "" || part.Image != nil {
			ids = append(ids, endID)
		}
		if _, err := png.Decode(bytes.NewReader(part.Image)); part.Image != nil && err != nil {
			return nil, sdk.Errorf(sdk.Invalid, "the image: %v", err)
		}
	}
	return ids, nil
}

func spell(id int32) []byte {
	switch {
	case id < endID:
		return []byte{byte(id)}
	case id == endID:
		return []byte(endSpelling)
	}
	return fmt.Appendf(nil, " %c%d", 'a'+id%26, id)
}

func (*toy) Detokenize(_ context.Context, ids []int32) (pieces [][]byte, err error) {
	for _, id := range ids {
		pieces = append(pieces, spell(id))
	}
	return pieces, nil
}

func hash(values ...any) uint32 { return crc32.ChecksumIEEE(fmt.Append(nil, values...)) }

func candidates(n int) (top []sdk.Candidate) {
	for i := range n {
		top = append(top, sdk.Candidate{ID: int32(i), Logprob: -float64(i+1) * math.Ln2})
	}
	return top
}

var toyLanguages = map[sdk.ConstraintKind]string{sdk.JSONSchema: `{"q": "zx"}`, sdk.Regex: "qzzx", sdk.GBNF: "qxz"}

// next is the reply's token at that position.
func next(r *sdk.Request, prompt uint32, at int) int32 {
	if text, constrained := toyLanguages[r.Constraint.Kind]; constrained && at < len(text) {
		return int32(text[at])
	} else if constrained || at >= toyReply && !r.IgnoreEOS {
		return endID
	}
	for id := range r.Sampling.LogitBias {
		if id != endID || !r.IgnoreEOS {
			return id
		}
	}
	return endID + 1 + int32(hash(prompt, at)%(toyVocab-endID-1))
}

func (t *toy) Generate(ctx context.Context, r *sdk.Request, emit func(sdk.Event) error) (sdk.Result, error) {
	g := sdk.NewGeneration(r, emit)
	ids, err := t.Tokenize(ctx, r.Prompt)
	if err != nil {
		return sdk.Result{}, err
	} else if source := r.Constraint.Source; strings.Count(source, "(") != strings.Count(source, ")") {
		return sdk.Result{}, sdk.Errorf(sdk.Invalid, "a bracket is not closed")
	}
	prompt, cached := hash(r.Prompt), 0
	if _, seen := t.seen.LoadOrStore(fmt.Sprint(r.CacheScope, r.Adapters, prompt), true); seen {
		cached = len(ids) - 1
	}
	g.Prepared()
	g.Admit(len(ids), sdk.Some(cached), toyContext)
	g.Progress(len(ids))
	for at := 0; !g.Done() && ctx.Err() == nil; at++ {
		time.Sleep(t.delay)
		g.Decoded(1, t.delay, t.delay/2)
		if id := next(r, prompt, at); id == endID {
			g.End()
		} else {
			var places []sdk.Place
			if r.Constraint.Kind != sdk.Unconstrained {
				places = []sdk.Place{sdk.Inside}
			}
			g.AddPlaced(sdk.Token{ID: id, Logprob: -math.Ln2, Top: candidates(r.Logprobs.Or(0))}, spell(id), places)
		}
	}
	return g.Result()
}

func (t *toy) Score(ctx context.Context, r *sdk.Request, s sdk.Scoring, emit func(sdk.Event) error) (sdk.Result, error) {
	return t.Generate(ctx, r, func(e sdk.Event) error {
		err := emit(e)
		if started, ok := e.(sdk.Started); ok {
			for i := 1; i < started.Prompt && err == nil; i++ {
				err = emit(sdk.Scored{Logprob: -5, Top: candidates(s.Top)})
			}
		}
		return err
	})
}

func (*toy) Embed(_ context.Context, r *sdk.EmbedRequest) (e sdk.Embeddings, err error) {
	for _, input := range r.Inputs {
		if len(input.Text) > toyContext {
			return e, sdk.ContextLengthError(len(input.Text), toyContext)
		}
		e.Vectors = append(e.Vectors, []float32{float32(len(input.Text)), 1})
	}
	return e, nil
}

func (*toy) Rerank(_ context.Context, r *sdk.RerankRequest) (ranking sdk.Ranking, err error) {
	for _, document := range r.Documents {
		ranking.Scores = append(ranking.Scores, float32(len(document)))
	}
	return ranking, nil
}
