package sched

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache/kvcachetest"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

// The fake vocabulary is the letters, then an end token and a control token.
const (
	fakeEnd       = 26
	fakeVocabSize = 28
)

func fakeVocab() *vocab.Vocab {
	var tokens []vocab.Token
	for letter := 'a'; letter <= 'z'; letter++ {
		tokens = append(tokens, vocab.Token{Piece: string(letter)})
	}
	tokens = append(tokens, vocab.Token{Piece: "<end>", Control: true, End: true}, vocab.Token{Piece: "<trim>", Control: true, TrimRight: true})
	v := vocab.New(tokens, func(text string) (ids []int32) {
		for _, b := range []byte(text) {
			ids = append(ids, int32(b-'a')%26)
		}
		return ids
	})
	v.ReadImage = fakeImage
	return v
}

// fakeLogits depend on the whole history, so that one wrong cell shows. The letter after the last one gains repeatBias,
// which makes replies repeat and drafts get accepted.
func fakeLogits(history []int32, salt uint64, repeatBias float32) []float32 {
	hash := salt
	for _, token := range history {
		hash = (hash ^ uint64(token+1)) * 0x100000001b3
	}
	random := rand.New(rand.NewPCG(hash, 1))
	logits := make([]float32, fakeVocabSize)
	for i := range logits {
		logits[i] = 4 * random.Float32()
	}
	logits[(history[len(history)-1]+1)%7] += repeatBias
	return logits
}

// fakeModel keeps the Model contract strictly, and charges a clock for each step.
type fakeModel struct {
	// Its cells depend on images and adapters, as well as on the tokens.
	*kvcachetest.Model
	t          *testing.T
	adapters   int
	repeatBias float32
	// cost is the time that a step of that many tokens takes.
	cost     func(tokens int) time.Duration
	rebuilds bool
	clock    *time.Time
	fault    error
	// shortlist, if not 0, keeps the rest of each row back until it is fetched.
	shortlist, fetched int
	fetchFault         error
	fetchCost          time.Duration

	steps    [][]Span
	computed int
}

func newFake(t *testing.T) *fakeModel {
	return &fakeModel{
		Model: kvcachetest.New(t), t: t, clock: new(time.Time),
		cost: func(tokens int) time.Duration { return time.Duration(20+tokens) * time.Millisecond },
	}
}

const fakeBatch = 32

func (m *fakeModel) Limits() Limits {
	return Limits{
		Sequences: m.Sequences, Capacity: m.Capacity, Batch: fakeBatch, MixedBatch: fakeBatch,
		CanTruncate: m.CanTruncate, Rollback: m.Rollback, SlidingWindow: m.SlidingWindow, Adapters: m.adapters, Rebuilds: m.rebuilds,
	}
}

func (m *fakeModel) Step(spans []Span) (rows []Row, err error) {
	size, wanted, seen := 0, 0, map[Seq]bool{}
	for _, span := range spans {
		require.False(m.t, seen[span.Seq] || len(span.Tokens) == 0 || span.Rows > len(span.Tokens), "%v", spans)
		size, wanted, seen[span.Seq] = size+len(span.Tokens), wanted+span.Rows, true
		require.Equal(m.t, spans[0].Scales, span.Scales)
		if tile, ok := span.Tile.(fakeTile); ok {
			require.True(m.t, len(spans) == 1 && span.Rows == 0 && len(span.Tokens) == len(tile))
		} else {
			require.NotContains(m.t, span.Tokens, int32(vocab.ImageCell))
		}
	}
	require.True(m.t, size > 0 && (size <= fakeBatch || spans[0].Tile != nil), "a batch of %d", size)
	require.LessOrEqual(m.t, wanted, fakeBatch)
	if size > m.Free() {
		return nil, ErrNoSpace
	}
	if m.fault != nil {
		return nil, m.fault
	}
	m.steps, m.computed, *m.clock = append(m.steps, spans), m.computed+size, m.clock.Add(m.cost(size))
	for _, span := range spans {
		m.AppendDraft(span.Seq, fakeCells(span), span.Drafts)
		cells := m.Cells[span.Seq]
		for back := span.Rows - 1; back >= 0; back-- {
			rows = append(rows, m.row(fakeLogits(cells[:len(cells)-back], m.Salt, m.repeatBias)))
		}
	}
	return rows, nil
}

func (m *fakeModel) row(logits []float32) Row {
	if m.shortlist == 0 {
		return Row{Logits: logits}
	}
	step, fetched := len(m.steps), false
	return Row{Top: sample.Top(nil, logits, m.shortlist), Norm: sdk.Some(sample.LogSumExp(logits)), Fetch: func() ([]float32, error) {
		require.False(m.t, fetched || len(m.steps) != step, "a row is fetched twice, or late")
		if m.fetchCost > 0 {
			*m.clock = m.clock.Add(m.fetchCost)
		}
		if m.fetched, fetched = m.fetched+1, true; m.fetchFault != nil {
			return nil, m.fetchFault
		}
		return logits, nil
	}}
}

// rig drives a scheduler by hand, so that tests need neither goroutines nor sleeps.
type rig struct {
	*Scheduler
	t    *testing.T
	fake *fakeModel
}

func newRig(t *testing.T, m *fakeModel, config Config) *rig {
	if config.Context == 0 {
		config.Context = 1024
	}
	if config.Threads == nil {
		config.Threads = func() int { return 3 }
	}
	if drafter, ok := config.DraftModel.(*fakeModel); ok {
		config.DraftVocab, drafter.clock = fakeVocab(), m.clock
	}
	return &rig{newScheduler(m, fakeVocab(), config, func() time.Time { return *m.clock }), t, m}
}

type call struct {
	job    *job
	cancel context.CancelFunc
}

func greedy(prompt string, maxTokens int) *sdk.Request {
	return &sdk.Request{
		Prompt: sdk.Prompt{{Text: prompt}}, MaxTokens: sdk.Some(maxTokens), IgnoreEOS: true, Logprobs: sdk.Some(0),
		Sampling: sdk.Sampling{Temperature: sdk.Some(0.0)},
	}
}

func (r *rig) start(request *sdk.Request) call { return r.startScoring(request, nil) }

func (r *rig) startScoring(request *sdk.Request, scoring *sdk.Scoring) call {
	ctx, cancel := context.WithCancel(r.t.Context())
	j, err := r.newJob(ctx, request, scoring)
	require.NoError(r.t, err)
	r.enqueue(j)
	return call{j, cancel}
}

// tick runs one iteration, and checks that each running job has as many tokens as its sequence.
func (r *rig) tick() {
	r.iterate()
	for _, j := range r.running {
		require.Len(r.t, r.fake.Cells[j.Seq()], len(j.Computed()))
	}
	require.LessOrEqual(r.t, len(r.running), r.config.Parallel)
}

func (r *rig) finishAll() {
	for ticks := 0; len(r.waiting)+len(r.running) > 0; ticks++ {
		require.Less(r.t, ticks, 100_000, "the scheduler is stuck")
		if r.tick(); r.stalled && r.cache.Reading() != nil {
			<-r.cache.Reading()
		}
	}
}

func (r *rig) ask(request *sdk.Request) reply {
	c := r.start(request)
	r.finishAll()
	return c.reply(r.t)
}

type reply struct {
	sdk.Result
	text string
	// trace holds each token with its log probability.
	trace []string
}

func (c call) reply(t *testing.T) (r reply) {
	require.True(t, c.job.out.ended)
	require.NoError(t, c.job.out.err)
	r.Result = c.job.out.result
	for _, event := range c.job.out.events {
		if delta, ok := event.(sdk.Delta); ok {
			r.text += string(delta.Bytes)
			for _, token := range delta.Tokens {
				r.trace = append(r.trace, fmt.Sprint(token.ID, token.Logprob))
			}
		}
	}
	return r
}

// alone returns the reference reply: with nothing cached, no other request and no draft.
func alone(t *testing.T, repeatBias float32, request sdk.Request) reply {
	m := newFake(t)
	m.repeatBias, m.adapters, request.Prediction = repeatBias, 2, ""
	return newRig(t, m, Config{Parallel: 1}).ask(&request)
}

func letters(seed uint64, n int) string {
	random, text := rand.New(rand.NewPCG(seed, 0)), make([]byte, n)
	for i := range text {
		text[i] = 'a' + byte(random.IntN(26))
	}
	return string(text)
}
