package kv

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
)

const testPage = 4

func attends(window int) model.Layer {
	return model.Layer{Attention: &model.Attention{Window: window, Key: model.Linear{Name: "k"}}}
}

var recurs = model.Layer{DeltaNet: &model.DeltaNet{}}

// needsOf returns Needs in which a token takes one byte in each layer.
func needsOf(layers ...model.Layer) Needs {
	return Needs{
		Model: &model.Model{Layers: layers}, PageTokens: testPage, Batch: 40,
		TokenBytes: func(*model.Attention) int { return 1 }, StateBytes: func(*model.DeltaNet) int { return 1000 },
	}
}

// fakeMemory is a Memory whose pages hold the tokens themselves. A state is the list of its sequence's tokens.
type fakeMemory struct {
	pages  [Pools][][testPage]byte
	states [][]byte
}

func (b *fakeMemory) CopyPage(pool Pool, dst, src int) { b.pages[pool][dst] = b.pages[pool][src] }

func (b *fakeMemory) SavePage(pool Pool, page, tokens int, to []byte) error {
	clear(to[copy(to, b.pages[pool][page][:tokens]):])
	return nil
}

func (b *fakeMemory) LoadPage(pool Pool, page int, from []byte) error {
	copy(b.pages[pool][page][:], from)
	return nil
}

func (b *fakeMemory) CopyState(dst, src sched.Seq) { b.states[dst] = slices.Clone(b.states[src]) }

func (b *fakeMemory) SavedStateBytes(e Extent) int { return e.Len }

func (b *fakeMemory) SaveState(s sched.Seq, _ Extent, to []byte) error {
	copy(to, b.states[s])
	return nil
}

func (b *fakeMemory) LoadState(s sched.Seq, _ Extent, from []byte) error {
	b.states[s] = slices.Clone(from)
	return nil
}

type rig struct {
	*Cache
	*fakeMemory
	t      *testing.T
	random *rand.Rand
	want   [][]byte
}

// step adds random tokens, after checking every cached token that they would attend to.
func (r *rig) step(spans ...sched.Span) {
	if err := r.Extend(spans); err != nil {
		require.ErrorIs(r.t, err, sched.ErrNoSpace)
		r.want[spans[0].Seq] = r.want[spans[0].Seq][:r.Truncate(spans[0].Seq, 0)]
		return
	}
	for _, span := range spans {
		s, first := span.Seq, len(r.want[span.Seq])
		require.Equal(r.t, first, r.Before(s).Len)
		if r.recurrent {
			require.True(r.t, bytes.Equal(r.want[s], r.states[s][:first]))
		}
		for range span.Tokens {
			r.want[s] = append(r.want[s], byte(r.random.Int()))
		}
		r.states[s] = slices.Clone(r.want[s])
		for _, layer := range r.plan.Model.Layers {
			if a := layer.Attention; a != nil {
				pool, from := r.plan.Pool(a), 0
				if a.Window > 0 {
					from = max(first+1-a.Window, 0)
				}
				for at := from; at < len(r.want[s]); at++ {
					if cell := &r.pages[pool][r.Pages(pool, s)[at/testPage]][at%testPage]; at >= first {
						*cell = r.want[s][at]
					} else if *cell != r.want[s][at] {
						r.t.Fatalf("position %d of %d in pool %d is lost", at, first, pool)
					}
				}
			}
		}
	}
}

func TestSequencesSeeTheirOwnTokens(t *testing.T) {
	for name, layers := range map[string][]model.Layer{
		"full": {attends(0)}, "window": {attends(0), attends(9)}, "only windows": {attends(10)}, "a window of one": {attends(1)},
		"hybrid": {recurs, attends(0)}, "only recurrent": {recurs}, "all": {recurs, attends(0), attends(7)},
	} {
		t.Run(name, func(t *testing.T) {
			plan := Plans(native.Sizes{Context: 1000, Parallel: 4, KVTokens: 1000}, needsOf(layers...))[0]
			plan.Sequences = 4
			b := &fakeMemory{states: make([][]byte, plan.Sequences)}
			for pool := range Pools {
				b.pages[pool] = make([][testPage]byte, plan.Pages(pool))
			}
			r := &rig{NewCache(plan, b), b, t, rand.New(rand.NewPCG(1, 2)), make([][]byte, plan.Sequences)}
			lost := r.play()
			require.Equal(t, name == "full", lost == 0, "only full attention can be cut anywhere")
			for s := range r.want {
				r.Truncate(sched.Seq(s), 0)
			}
			for pool, table := range r.tables {
				require.Equal(t, plan.Pages(Pool(pool)), table.freePages())
			}
		})
	}
}

// play applies random operations, and returns the number of truncations that lost their sequence.
func (r *rig) play() (lost int) {
	span := func(s sched.Seq, tokens, drafted int) sched.Span {
		return sched.Span{Seq: s, Tokens: make([]int32, tokens), Drafts: drafted}
	}
	for range 3000 {
		order := r.random.Perm(len(r.want))
		a, b := sched.Seq(order[0]), sched.Seq(order[1])
		length := len(r.want[a])
		switch n := r.random.IntN(length + 1); r.random.IntN(12) {
		case 0:
			can := r.CanResume(a, n)
			if r.want[a] = r.want[a][:r.Truncate(a, n)]; len(r.want[a]) < n {
				lost++
			}
			require.Equal(r.t, can || n == 0, len(r.want[a]) == n)
		case 1:
			r.Truncate(b, 0)
			r.want[b] = slices.Clone(r.want[a][:r.Fork(b, a, max(n, length-r.random.IntN(3)))])
		case 2:
			state := make([]byte, r.StateSize(a))
			require.NoError(r.t, r.Save(a, state))
			if r.want[b] = r.want[b][:r.Truncate(b, 0)]; r.Free() >= length {
				require.Error(r.t, r.Restore(b, length, append(state, 0, 0)))
				r.Truncate(b, 0)
				require.NoError(r.t, r.Restore(b, length, state))
				r.want[b] = slices.Clone(r.want[a])
			}
		case 3:
			state := make([]byte, r.CheckpointSize(a))
			require.NoError(r.t, r.SaveCheckpoint(a, state))
			if r.step(span(a, 40, 0)); len(r.want[a]) > length {
				dst := []sched.Seq{a, b}[n%2]
				r.want[b] = r.want[b][:r.Truncate(b, 0)]
				require.NoError(r.t, r.RollBack(dst, a, length, state))
				r.want[dst] = slices.Clone(r.want[a][:length])
			}
		case 4:
			// A draft model adds one token at a time, while other sequences fill the pool.
			for drafted := 1; drafted <= Rollback; drafted++ {
				r.step(span(a, 1, drafted), span(b, 9, 0))
			}
			if len(r.want[a]) == length+Rollback {
				require.Equal(r.t, length, r.Truncate(a, length))
				r.want[a] = r.want[a][:length]
			}
		default:
			r.step(span(a, 1+r.random.IntN(39), r.random.IntN(Rollback+1)), span(b, 1, 0))
		}
	}
	return lost
}

func TestTokensThatNoLayerKeepsTakeNoMemory(t *testing.T) {
	plan := Plans(native.Sizes{Context: 1000, Parallel: 1, KVTokens: 1 << 50}, needsOf(attends(10)))[0]
	c := NewCache(plan, nil)
	require.NoError(t, c.Extend([]sched.Span{{Tokens: make([]int32, testPage)}}))
	require.Equal(t, 1<<50-testPage, c.Free())
}

func TestPlans(t *testing.T) {
	sizes := native.Sizes{Context: 5000, Parallel: 2, KVTokens: 10_000}
	borrows := model.Layer{Attention: &model.Attention{Window: 101}}
	for name, c := range map[string]struct {
		layers []model.Layer
		want   Size
		bytes  int64
	}{
		"full":                   {[]model.Layer{attends(0), attends(0)}, Size{66, 10_000, 0}, 20_000},
		"a window":               {[]model.Layer{attends(0), attends(101)}, Size{19, 10_000, 101}, 10_000 + 19*140 + 40},
		"another layer's cache":  {[]model.Layer{attends(0), attends(101), borrows}, Size{19, 10_000, 101}, 10_000 + 19*140 + 40},
		"only windows":           {[]model.Layer{attends(101), attends(20)}, Size{2, 10_000, 101}, 2 * (2*140 + 40)},
		"a window past context":  {[]model.Layer{attends(5000)}, Size{66, 10_000, 0}, 10_000},
		"a window saves nothing": {[]model.Layer{attends(4990)}, Size{66, 10_000, 0}, 10_000},
		"hybrid":                 {[]model.Layer{recurs, attends(0)}, Size{4, 10_000, 0}, 14_000},
		"only recurrent":         {[]model.Layer{recurs}, Size{2, 10_000, 0}, 2000},
	} {
		plans := Plans(sizes, needsOf(c.layers...))
		require.Equal(t, c.want, plans[0].Size, name)
		require.Equal(t, c.bytes, Bytes(plans), name)
	}
	plans := Plans(sizes, needsOf(attends(0)), needsOf(recurs))
	require.Equal(t, []int{4, 4}, []int{plans[0].Sequences, plans[1].Sequences}, "a draft model has its target's sequences")
}
