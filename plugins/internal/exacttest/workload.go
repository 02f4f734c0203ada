package exacttest

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// tightContext is that of the schedules whose KV cache holds a single context.
const tightContext = 256

var noDrafts = sdk.Draft{NoNGram: true, NoMTP: true}

// workload is requests that share prefixes, each with the reply that it gets alone.
type workload struct {
	Subject
	random *rand.Rand
	// long is a conversation that is long enough to be swapped out, and to have its attention split between threads.
	short, long []*request
	// longReplies has two requests whose replies together outgrow a tight cache.
	longReplies []*request
}

type request struct {
	sdk.Request
	scoring bool
	// earlier is the length of the previous turn's prompt, or 0 for a first turn.
	earlier   int
	reference reply
}

// reply has a line for each scored and each sampled token, with every bit of its figures.
type reply struct {
	lines  []string
	tokens []int32
	sdk.Result
}

func newWorkload(t *testing.T, s Subject, id int) *workload {
	options := sdk.Values{"kv_type": []string{"f16", "q8"}[id%2]}
	maps.Copy(options, s.Options)
	s.Options = options
	w := &workload{Subject: s, random: rand.New(rand.NewPCG(uint64(id), 1))}
	system := w.text(20, 70)
	for range 2 {
		w.short = append(w.short, w.converse(t, slices.Concat(system, w.text(1, 60)))...)
	}
	for _, most := range []int{1, 30, 180} {
		w.short = append(w.short, w.add(t, w.text(1, most), 0, between(w.random, 10, 30)))
	}
	for range 2 {
		w.longReplies = append(w.longReplies, w.add(t, w.text(75, 85), 0, 80))
	}
	w.long = w.converse(t, w.text(1100, Context-300))
	return w
}

// converse makes a first turn, and a second that includes its reply.
func (w *workload) converse(t *testing.T, prompt []int32) []*request {
	first := w.add(t, prompt, 0, between(w.random, 10, 40))
	return []*request{first, w.add(t, slices.Concat(prompt, first.reference.tokens, w.text(1, 20)), len(prompt), between(w.random, 10, 30))}
}

func (w *workload) text(least, most int) []int32 {
	ids := make([]int32, between(w.random, least, most))
	for i := range ids {
		ids[i] = int32(between(w.random, 3, 127))
	}
	return ids
}

func (w *workload) add(t *testing.T, prompt []int32, earlier, tokens int) *request {
	r := &request{earlier: earlier, scoring: len(w.short) == 5 || len(w.short) == 6, Request: sdk.Request{
		Prompt: sdk.Prompt{{Tokens: prompt}}, MaxTokens: sdk.Some(tokens), IgnoreEOS: true, Logprobs: sdk.Some(3),
		Sampling: sdk.Sampling{Temperature: sdk.Some(pick(w.random, 0, 0.7, 1)), Seed: sdk.Some(w.random.Uint64())},
	}}
	// A random model neither repeats itself nor agrees with another, unless it has few tokens to choose from.
	if w.random.IntN(3) > 0 {
		r.Sampling.LogitBias = map[int32]float64{}
		for _, id := range w.text(2, 3) {
			r.Sampling.LogitBias[id] = 30
		}
	}
	// The second conversation uses no adapter, so it shares time slices with the rest.
	if w.Options["adapters"] != nil && len(w.short) != 2 {
		r.Adapters = []sdk.Adapter{{Scale: 0.75}}
	}
	b := w.open(t, sdk.ModelSpec{Context: Context, Parallel: 1, Draft: noDrafts}, sdk.Values{"threads": 1})
	defer func() { require.NoError(t, b.Close(t.Context())) }()
	var err error
	r.reference, err = r.send(t.Context(), b, func(int) {})
	require.NoError(t, err)
	require.Len(t, r.reference.tokens, tokens)
	return r
}

func (w *workload) open(t *testing.T, spec sdk.ModelSpec, options sdk.Values) sdk.Backend {
	maps.Copy(options, w.Options)
	spec.Source.Path, spec.Devices, spec.Options = w.Model, []string{"cpu"}, options
	b, err := w.Plugin.Open(t.Context(), sdk.OpenRequest{Model: spec, Dir: t.TempDir(), Progress: func(string) {}})
	require.NoError(t, err)
	return b
}

// send calls progress with the number of tokens so far, after each event.
func (r *request) send(ctx context.Context, b sdk.Backend, progress func(tokens int)) (got reply, err error) {
	line := func(kind string, id int32, logprob float64, top []sdk.Candidate) {
		// Go prints as many digits as tell a number from its neighbours.
		text := fmt.Sprintf("%s %d: %v, among", kind, id, logprob)
		for _, c := range top {
			text += fmt.Sprintf(" %d: %v", c.ID, c.Logprob)
		}
		got.lines = append(got.lines, text)
	}
	emit := func(e sdk.Event) error {
		switch e := e.(type) {
		case sdk.Scored:
			line("scored", e.ID, e.Logprob, e.Top)
		case sdk.Delta:
			for _, token := range e.Tokens {
				line("sampled", token.ID, token.Logprob, token.Top)
				got.tokens = append(got.tokens, token.ID)
			}
		}
		progress(len(got.tokens))
		return nil
	}
	if r.scoring {
		got.Result, err = b.(sdk.Scorer).Score(ctx, &r.Request, sdk.Scoring{Top: 3}, emit)
	} else {
		got.Result, err = b.Generate(ctx, &r.Request, emit)
	}
	return got, err
}

func between(random *rand.Rand, least, most int) int { return least + random.IntN(most-least+1) }

func pick[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }
