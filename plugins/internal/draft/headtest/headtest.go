// Package headtest checks an engine's [draft.Head]. A miswired head still gives correct replies, so only its logits
// show a fault. Start at [Check].
package headtest

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// Subject is a model whose sequences are empty, and its head. It needs three sequences, a context of 256
// tokens, and a cache of 768.
type Subject struct {
	Model sched.Model
	Head  draft.Head
	// Tokens are drawn from below Vocabulary.
	Vocabulary int
	// Tolerance is how far the head's logits may differ between two ways to the same tokens, as a share of their spread.
	Tolerance float64
}

// Check requires a head to give the same logits for the same tokens, however they got into the sequence.
func Check(t *testing.T, s Subject) {
	const length, cut = 150, 90
	r := rig{s, t}
	text, other := r.random(1, length), r.random(2, length)
	// run follows the text: the token that the target computes next, and then draft tokens.
	run := r.random(3, min(s.Head.Depth(), 3))
	r.feed(0, text)
	want := r.predict(0, run)
	r.clear()

	otherStart := slices.Concat(other[:length-1], text[length-1:])
	r.feed(0, otherStart)
	require.Greater(t, distance(want[0], r.predict(0, run)[0]), 4*s.Tolerance, "the head's logits must depend on the earlier tokens, or nothing is checked")
	r.clear()

	// Each way leaves the text in sequence 0.
	ways := map[string]func(r rig){
		"after an earlier run": func(r rig) {
			r.feed(0, text)
			r.predict(0, other[:len(run)])
		},
		"in a sequence that was used before": func(r rig) {
			r.feed(0, other)
			r.predict(0, run)
			r.Model.Truncate(0, 0)
			r.feed(0, text)
		},
		"after steps without drafts": func(r rig) {
			r.feed(0, text[:10])
			r.predict(0, run)
			for _, token := range text[10:] {
				r.step(sched.Span{Tokens: []int32{token}, Rows: 1})
			}
		},
		"after rejected drafts": func(r rig) {
			r.feed(0, text[:cut])
			for at := cut; at < length; {
				most := min(r.Model.Limits().Rollback, 3)
				if r.Model.Limits().CanTruncate {
					most = 3
				}
				accepted := min(at%(most+1), length-at-1)
				tokens := slices.Concat(text[at:at+1+accepted], other[:most-accepted])
				if at%5 > 0 {
					r.predict(0, tokens[:min(len(tokens), len(run))])
				}
				r.step(sched.Span{Tokens: tokens, Rows: len(tokens), Drafts: most})
				at += 1 + accepted
				require.Equal(r.t, at, r.Model.Truncate(0, at))
			}
		},
		"beside other sequences": func(r rig) {
			for at := 0; at < length; at += 5 {
				r.step(sched.Span{Seq: 2, Tokens: other[at : at+3]}, sched.Span{Tokens: text[at : at+5], Rows: 1}, sched.Span{Seq: 1, Tokens: other[at : at+1], Rows: 1})
			}
			for n := range run {
				rows, err := r.Head.Predict([]draft.HeadSpan{{Seq: 1, Tokens: other[:n+1]}, {Tokens: run[:n+1]}})
				require.NoError(r.t, err)
				r.same(want[n], r.logits(&rows[1]))
			}
		},
		"after a fork": func(r rig) {
			r.feed(1, text[:cut])
			r.predict(1, run)
			require.Equal(r.t, cut, r.Model.Fork(0, 1, cut))
			r.feed(1, other[cut:])
			r.predict(1, run)
			r.feed(0, text[cut:])
		},
	}
	if limits := s.Model.Limits(); limits.CanTruncate && !limits.SlidingWindow {
		ways["after a cut"] = func(r rig) {
			r.feed(0, slices.Concat(text[:cut], other[cut:]))
			r.predict(0, run)
			require.Equal(r.t, cut, r.Model.Truncate(0, cut))
			r.feed(0, text[cut:])
		}
	} else if model, ok := s.Model.(kvcache.Checkpointer); ok {
		ways["from a checkpoint"] = func(r rig) {
			r.feed(1, text[:cut])
			state := make([]byte, model.CheckpointSize(1))
			require.NoError(r.t, model.SaveCheckpoint(1, state))
			r.feed(1, other[cut:])
			r.predict(1, run)
			require.NoError(r.t, model.RollBack(0, 1, cut, state))
			r.feed(0, text[cut:])
		}
	}
	if model, ok := s.Model.(kvcache.Snapshotter); ok {
		ways["from a snapshot"] = func(r rig) {
			r.feed(1, text[:cut])
			r.predict(1, run)
			r.step(sched.Span{Seq: 1, Tokens: text[cut : cut+1], Rows: 1})
			state := make([]byte, model.StateSize(1))
			require.NoError(r.t, model.Save(1, state))
			r.clear()
			require.NoError(r.t, model.Restore(0, cut+1, state))
			r.feed(0, text[cut+1:])
		}
	}
	for name, way := range ways {
		t.Run(name, func(t *testing.T) {
			r := rig{s, t}
			defer r.clear()
			way(r)
			for i, got := range r.predict(0, run) {
				r.same(want[i], got)
			}
		})
	}
}

type rig struct {
	Subject
	t *testing.T
}

func (r rig) random(seed uint64, n int) []int32 {
	random, tokens := rand.New(rand.NewPCG(seed, 0)), make([]int32, n)
	for i := range tokens {
		tokens[i] = random.Int32N(int32(r.Vocabulary))
	}
	return tokens
}

func (r rig) clear() {
	for seq := range r.Model.Limits().Sequences {
		r.Model.Truncate(sched.Seq(seq), 0)
	}
}

func (r rig) step(spans ...sched.Span) []sched.Row {
	rows, err := r.Model.Step(spans)
	require.NoError(r.t, err)
	return rows
}

// feed prefills the tokens.
func (r rig) feed(seq sched.Seq, tokens []int32) {
	for batch := min(r.Model.Limits().Batch, 64); len(tokens) > batch; tokens = tokens[batch:] {
		r.step(sched.Span{Seq: seq, Tokens: tokens[:batch]})
	}
	r.step(sched.Span{Seq: seq, Tokens: tokens, Rows: 1})
}

// predict returns the head's logits after each token of a run.
func (r rig) predict(seq sched.Seq, run []int32) (all [][]float32) {
	for n := range run {
		all = append(all, r.predictOnce(seq, run[:n+1]))
	}
	return all
}

func (r rig) predictOnce(seq sched.Seq, run []int32) []float32 {
	rows, err := r.Head.Predict([]draft.HeadSpan{{Seq: seq, Tokens: run}})
	require.NoError(r.t, err)
	return r.logits(&rows[0])
}

func (r rig) logits(row *sample.Row) []float32 {
	require.True(r.t, row.Logits != nil || row.Fetch != nil, "there is no row")
	logits, err := row.Whole()
	require.NoError(r.t, err)
	return slices.Clone(logits)
}

func (r rig) same(want, got []float32) {
	r.t.Helper()
	require.LessOrEqual(r.t, distance(want, got), r.Tolerance)
}

// distance is the largest difference, as a share of a's spread. A head with a vocabulary of its own rules some tokens out.
func distance(a, b []float32) float64 {
	most, low, high := 0.0, math.Inf(1), math.Inf(-1)
	for i, logit := range a {
		if !math.IsInf(float64(logit), -1) {
			most, low, high = max(most, math.Abs(float64(logit-b[i]))), min(low, float64(logit)), max(high, float64(logit))
		}
	}
	return most / (high - low)
}
