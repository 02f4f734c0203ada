package cpu

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/exl/internal/kernel"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/exl/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/draft/headtest"
	references "github.com/tacho/tacho/plugins/internal/reference"
	"github.com/tacho/tacho/plugins/internal/sched"
)

func TestMTPMatchesTheReference(t *testing.T) {
	for _, r := range references.WithMTP(t) {
		t.Run(r.Name, func(t *testing.T) {
			require.Less(t, testmodel.MTPError(t, load(t, r.Write(t), Config{}), r), 0.03)
		})
	}
}

func TestAQuantizedMTPHeadMatchesItsDequantizedCopy(t *testing.T) {
	r := references.WithMTP(t)[0]
	dir, dequantized := testmodel.Temp(t, r.Config, testmodel.FourBits()), t.TempDir()
	require.NoError(t, testmodel.WriteDequantized(dequantized, dir))
	var drafted [][]float32
	for _, dir := range []string{dir, dequantized} {
		m := load(t, dir, Config{Kernels: kernel.Precise()})
		step(t, m, sched.Span{Tokens: r.Tokens[:40]})
		drafted = append(drafted, testmodel.DraftLogits(t, m, 0, r.Tokens[40:41]))
	}
	require.Less(t, distance(drafted[:1], drafted[1:]), 0.05)
}

func TestMTPDraftsDoNotDependOnHowASequenceWasBuilt(t *testing.T) {
	for i, r := range references.WithMTP(t) {
		t.Run(r.Name, func(t *testing.T) {
			m := load(t, testmodel.Temp(t, r.Config, []testmodel.Options{testmodel.FourBits(), {}}[i]), Config{KVBits: []int{16, 4}[i]})
			headtest.Check(t, headtest.Subject{Model: m, Head: m.Drafter(), Vocabulary: m.Vocab})
		})
	}
}

// Here forks, checkpoints and snapshots also happen in the middle of a draft, and a step may be a whole batch.
func TestMTPFollowsRandomChangesAndLeavesTheModelsLogits(t *testing.T) {
	r, random := references.WithMTP(t)[0], rand.New(rand.NewPCG(1, 2))
	dir := r.Write(t)
	m, fresh := load(t, dir, Config{KVTokens: 4096}), load(t, dir, Config{})
	headless := load(t, reference(t, r.Name).Write(t), Config{})
	require.Nil(t, headless.Drafter())
	require.NotEqual(t, headless.Layout(), m.Layout())
	draw := func(n int) (tokens []int32) {
		for range n {
			tokens = append(tokens, random.Int32N(int32(m.Vocab)))
		}
		return tokens
	}
	replay := func(m *Model, tokens []int32) (last [][]float32) {
		m.Truncate(0, 0)
		for part := range slices.Chunk(tokens, batch) {
			last = step(t, m, sched.Span{Tokens: part, Rows: 1})
		}
		return last
	}
	var texts [4][]int32
	var checkpoint []byte
	var checkpointed []int32
	happened := map[int]int{}
	for range 400 {
		s := sched.Seq(random.IntN(len(texts)))
		other, e := (s+1)%sched.Seq(len(texts)), m.Extent(s)
		n := e.Committed + random.IntN(e.Len-e.Committed+1)
		event := random.IntN(9)
		switch {
		case e.Len > 400:
			m.Truncate(s, 0)
			texts[s] = nil
		case event < 3 || n == 0:
			tokens, more := draw(1+random.IntN([]int{3, 40, batch - 9}[event%3])), draw(9)
			rows := step(t, m, sched.Span{Seq: other, Tokens: more}, sched.Span{Seq: s, Tokens: tokens, Rows: 1, Drafts: random.IntN(min(len(tokens), kv.Rollback+1))})
			texts[s], texts[other] = slices.Concat(texts[s], tokens), slices.Concat(texts[other], more)
			require.Equal(t, replay(headless, texts[s]), rows)
		case event == 3:
			texts[s] = texts[s][:m.Truncate(s, n)]
		case event == 4:
			m.Truncate(other, 0)
			texts[other] = texts[s][:m.Fork(other, s, n)]
		case event == 5:
			state := make([]byte, m.StateSize(s))
			require.NoError(t, m.Save(s, state))
			m.Truncate(other, 0)
			require.NoError(t, m.Restore(other, e.Len, state))
			texts[other] = texts[s]
		case event == 6:
			if at := len(checkpointed); at == 0 || at > e.Len || !slices.Equal(checkpointed, texts[s][:at]) {
				checkpoint, checkpointed = make([]byte, m.CheckpointSize(s)), texts[s]
				require.NoError(t, m.SaveCheckpoint(s, checkpoint))
				continue
			}
			dst := s
			if random.IntN(2) == 0 {
				dst = other
				m.Truncate(dst, 0)
			}
			require.NoError(t, m.RollBack(dst, s, len(checkpointed), checkpoint))
			texts[dst] = checkpointed
		default:
			replay(fresh, texts[s])
			for run, depth := draw(3), 1; depth <= len(run); depth++ {
				require.Equal(t, testmodel.DraftLogits(t, fresh, 0, run[:depth]), testmodel.DraftLogits(t, m, s, run[:depth]))
			}
		}
		happened[event]++
	}
	require.Len(t, happened, 9)
	for s := range texts {
		m.Truncate(sched.Seq(s), 0)
	}
	require.Equal(t, m.Limits().Capacity, m.Free())
}

func TestMTPLeavesNothingOfItsDrafts(t *testing.T) {
	r := references.WithMTP(t)[0]
	m := load(t, r.Write(t), Config{KVTokens: 2 * PageTokens})
	save := func() []byte {
		state := make([]byte, m.StateSize(0))
		require.NoError(t, m.Save(0, state))
		return state
	}
	declines := func(s sched.Seq, run []int32) {
		t.Helper()
		rows, err := m.Drafter().Predict([]draft.HeadSpan{{Seq: s, Tokens: run}})
		require.NoError(t, err)
		require.Equal(t, []sched.Row{{}}, rows)
	}
	declines(0, r.Tokens[:1]) // The sequence is empty.
	step(t, m, sched.Span{Tokens: r.Tokens[:PageTokens-1]})
	before := save()
	declines(0, r.Tokens[:2]) // No draft has begun.
	testmodel.DraftLogits(t, m, 0, r.Tokens[:1])
	testmodel.DraftLogits(t, m, 0, r.Tokens[:2])
	require.True(t, bytes.Equal(before, save()))

	// The next step gets the page that the head borrowed.
	step(t, m, sched.Span{Seq: 1, Tokens: r.Tokens[:1]})
	testmodel.DraftLogits(t, m, 0, r.Tokens[:1])
	declines(0, r.Tokens[:2])
}

func TestAnUnaskedMTPHeadGetsOnlyKeptTokensInBatches(t *testing.T) {
	r := references.WithMTP(t)[0]
	m := load(t, r.Write(t), Config{})
	var fed []int32
	batches := 0
	m.FeedWith(func(entries []kv.Entry) error {
		for _, e := range entries {
			fed = append(fed, e.Token)
		}
		batches++
		return nil
	})
	text := slices.Repeat(r.Tokens, 4)
	for i, token := range text {
		step(t, m, sched.Span{Tokens: []int32{token, 7, 7}, Rows: 3, Drafts: 2})
		m.Truncate(0, i+1)
	}
	require.Equal(t, text[:len(fed)], fed)
	require.Greater(t, len(fed), len(text)-64)
	require.LessOrEqual(t, batches, len(text)/48)
}
