package sched

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

func cheap(tokens int) time.Duration { return time.Duration(1000+50*tokens) * time.Microsecond }

// cycle is what a model with an overwhelming repeatBias generates.
var cycle = strings.Repeat("abcdefg", 10)

func repetitive(t *testing.T) *fakeModel {
	m := newFake(t)
	m.repeatBias = 100
	return m
}

func TestDraftCountsAreThoseOfTheSteps(t *testing.T) {
	m := newFake(t)
	m.repeatBias = 3.2
	got := newRig(t, m, Config{Parallel: 1, NGram: true}).ask(greedy("abcdefgab", 300))
	checked := 0
	for _, step := range m.steps {
		checked += step[0].Rows - 1
	}
	require.Equal(t, checked, got.Usage.Drafted)
	require.Equal(t, 300-len(m.steps), got.Usage.Accepted, "each step gives one token of its own")
	require.Greater(t, got.Usage.Drafted, got.Usage.Accepted)
	require.Positive(t, got.Usage.Accepted)
}

func TestDraftsPastTheEndAreNotCounted(t *testing.T) {
	m := repetitive(t)
	r := newRig(t, m, Config{Parallel: 1, NGram: true})
	r.ask(greedy(cycle, 5)) // Learns what a step costs.

	request := greedy(cycle, 60)
	request.Stop = []string{"de"}
	got := r.ask(request)
	require.Greater(t, m.steps[len(m.steps)-1][0].Rows, 10, "the stop falls inside a long run")
	require.Equal(t, "abc", got.text)
	require.Equal(t, sdk.Usage{Prompt: 70, Cached: sdk.Some(69), Tier: sdk.TierLive, Completion: 5, Drafted: 4, Accepted: 4, AcceptedFrom: sdk.DraftCounts{NGram: 4}}, got.Usage)

	got = r.ask(greedy(cycle, 9))
	require.Equal(t, 1, m.steps[len(m.steps)-2][0].Rows, "the cached prompt's one token is a prefill, and takes no draft")
	require.Equal(t, cycle[:9], got.text)
	require.Equal(t, [3]int{9, 7, 7}, [3]int{got.Usage.Completion, got.Usage.Drafted, got.Usage.Accepted})
}

func TestRequestLimitsItsDrafts(t *testing.T) {
	for _, most := range []int{0, 2} {
		m, request := repetitive(t), greedy(cycle, 50)
		request.Extra = sdk.Extra{"max_draft": []byte(strconv.Itoa(most))}
		newRig(t, m, Config{Parallel: 1, NGram: true}).ask(request)
		widest := 0
		for _, step := range m.steps {
			widest = max(widest, step[0].Rows)
		}
		require.Equal(t, most+1, widest)
	}
}

func TestDraftsKeepToWhatRecurrentModelsCanRollBack(t *testing.T) {
	for _, c := range []struct{ target, draft, longest int }{{3, 8, 3}, {8, 2, 2}, {0, 8, 0}} {
		m, small := newFake(t), repetitive(t)
		m.repeatBias, m.CanTruncate, m.Rollback = 3.8, false, c.target
		small.cost, small.CanTruncate, small.Rollback = cheap, false, c.draft
		r, prompt := newRig(t, m, Config{Parallel: 1, DraftModel: small}), letters(1, 50)
		request := greedy(prompt, 300)
		request.Sampling.LogitBias = map[int32]float64{fakeEnd + 1: -100} // Text cannot bring a control token back.
		first := r.ask(request)
		require.Equal(t, c.longest > 0, first.Usage.Drafted > first.Usage.Accepted, "some draft tokens must be rejected")
		r.ask(greedy(prompt+first.text+"more", 100))

		longest := 0
		for _, step := range m.steps {
			longest = max(longest, step[0].Drafts)
		}
		require.Equal(t, c.longest, longest)
		for _, model := range []*fakeModel{m, small} {
			starts := slices.DeleteFunc(model.steps, func(step []Span) bool { return len(step[0].Tokens) < fakeBatch })
			require.LessOrEqual(t, len(starts), 1, "neither model reads the chat twice")
		}
	}
}

func TestPredictionSeedsTheDraft(t *testing.T) {
	request := greedy("hello", 120)
	want := alone(t, 0, *request)
	// The reply's control tokens cannot be predicted, and neither can what an edit changed.
	text := strings.ReplaceAll(want.text, "<trim>", "")
	request.Prediction = text[:50] + "zzz" + text[52:]
	got := newRig(t, newFake(t), Config{Parallel: 1}).ask(request)
	require.Equal(t, want.trace, got.trace)
	require.Greater(t, got.Usage.Accepted, 80)
}

func TestDraftingAdaptsToWhatPays(t *testing.T) {
	linear := func(tokens int) time.Duration { return time.Duration(tokens) * 21 * time.Millisecond }
	drafter := func(repeatBias float32, cost func(int) time.Duration) Config {
		small := newFake(t)
		small.Salt, small.repeatBias, small.cost = 1, repeatBias, cost
		return Config{DraftModel: small}
	}
	for name, c := range map[string]struct {
		repeatBias  float32
		config      Config
		cost        func(int) time.Duration
		least, most float64
	}{
		"n-grams that hit":            {repeatBias: 100, config: Config{NGram: true}, least: 8, most: 21},
		"n-grams that miss":           {config: Config{NGram: true}, least: 0.98, most: 1.1},
		"rows that cost a whole step": {repeatBias: 3.2, config: Config{NGram: true}, cost: linear, least: 0.97, most: 1.001},
		"a good draft model":          {repeatBias: 100, config: drafter(100, cheap), least: 4, most: 21},
		"a useless draft model":       {config: drafter(0, func(n int) time.Duration { return 4 * cheap(n) }), least: 0.95, most: 1.1},
		"a slow draft model":          {repeatBias: 100, config: drafter(100, func(n int) time.Duration { return 30 * cheap(n) }), least: 0.97, most: 1.1},
	} {
		t.Run(name, func(t *testing.T) {
			elapsed := func(config Config) float64 {
				m := newFake(t)
				if m.repeatBias, config.Parallel = c.repeatBias, 1; c.cost != nil {
					m.cost = c.cost
				}
				newRig(t, m, config).ask(greedy("abcdefgab", 900))
				return m.clock.Sub(time.Time{}).Seconds()
			}
			speedup := elapsed(Config{}) / elapsed(c.config)
			require.True(t, speedup >= c.least && speedup <= c.most, "a speedup of %.3f", speedup)
		})
	}
}

func TestDraftsRunInsideABatch(t *testing.T) {
	m := repetitive(t)
	r := newRig(t, m, Config{Parallel: 3, NGram: true})
	for _, start := range []string{"x", "y", "z"} {
		r.start(greedy(start+cycle[:21], 60))
	}
	r.finishAll()
	together := 0
	for _, step := range m.steps {
		if len(step) == 3 && step[0].Rows > 1 && step[1].Rows > 1 && step[2].Rows > 1 {
			together++
		}
	}
	require.Positive(t, together)
}

// The third token's distribution is known exactly by summing over the two before it.
func TestSampledRepliesKeepTheTargetsDistribution(t *testing.T) {
	const (
		repeatBias = 4
		samples    = 6000
	)
	softmax := func(history ...int32) []float64 {
		p, total := make([]float64, fakeVocabSize), 0.0
		for id, logit := range fakeLogits(history, 0, repeatBias) {
			if id != fakeEnd {
				p[id] = math.Exp(float64(logit))
				total += p[id]
			}
		}
		for id := range p {
			p[id] /= total
		}
		return p
	}
	prompt := fakeVocab().Encode(cycle[:21])
	expected := make([]float64, fakeVocabSize)
	for a, pa := range softmax(prompt...) {
		for b, pb := range softmax(append(prompt[:21:21], int32(a))...) {
			for c, pc := range softmax(append(prompt[:21:21], int32(a), int32(b))...) {
				expected[c] += samples * pa * pb * pc
			}
		}
	}
	small := repetitive(t)
	small.cost = cheap
	for name, config := range map[string]Config{"n-grams": {NGram: true}, "a draft model": {DraftModel: small}} {
		m := newFake(t)
		m.repeatBias, config.Parallel = repeatBias, 1
		r, counts, usage := newRig(t, m, config), make([]float64, fakeVocabSize), sdk.Usage{}
		for seed := range uint64(samples) {
			request := greedy(cycle[:21], 5)
			request.Sampling = sdk.Sampling{
				Temperature: sdk.Some(1.0), TopK: sdk.Some(0), TopP: sdk.Some(1.0), MinP: sdk.Some(0.0), Seed: sdk.Some(seed),
			}
			c := r.start(request)
			for !c.job.out.ended {
				r.iterate()
			}
			counts[c.job.Tokens[21+2]]++
			usage.Drafted += c.job.out.result.Usage.Drafted
			usage.Accepted += c.job.out.result.Usage.Accepted
		}
		require.Greater(t, usage.Accepted, samples/4, name)
		require.Greater(t, usage.Drafted-usage.Accepted, samples/4, name)
		chiSquared := 0.0
		for id, want := range expected {
			if id != fakeEnd {
				chiSquared += (counts[id] - want) * (counts[id] - want) / want
			}
		}
		require.Less(t, chiSquared, 54.05, "%s: the 99.9th percentile for 26 degrees of freedom", name)
	}
}
