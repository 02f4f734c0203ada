package offload

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

const mb = 1 << 20

var megabyte = []Cache{{K: 1024, V: 1024}}

// dense has ten blocks of 100 MB and an output of 50. A step of 256 tokens takes 1 MB in each block, and computing nothing.
func dense() Request {
	return Request{
		Model:    Model{Layers: slices.Repeat([]Layer{{Weights: 100 * mb, Caches: megabyte}}, 10), Input: 40 * mb, Output: 50 * mb},
		KVTokens: 100 * cellStep, MinKVTokens: 10 * cellStep, Context: Context{Parallel: 1, KBits: 16, VBits: 16},
	}
}

// withExperts gives all blocks but the first 400 MB of experts.
func withExperts(r *Request) {
	for i := 1; i < len(r.Model.Layers); i++ {
		r.Model.Layers[i].Experts = 400 * mb
	}
}

func beyondMargin(free ...int64) (bytes []int64) {
	for _, n := range free {
		bytes = append(bytes, Margin+n*mb)
	}
	return bytes
}

func TestFit(t *testing.T) {
	for name, c := range map[string]struct {
		change            func(*Request)
		free              []int64
		layers            []int
		kvTokens, experts int
		ram               int64
	}{
		"all of it":                  {nil, []int64{9000}, []int{11}, 100, 0, 40},
		"half of the room for cache": {nil, []int64{1050 + 600}, []int{11}, 30, 0, 40},
		"an 8-bit cache":             {func(r *Request) { r.KBits, r.VBits = 8, 8 }, []int64{1050 + 660}, []int{11}, 55, 0, 40},
		"exactly the least cache":    {nil, []int64{1150}, []int{11}, 10, 0, 40},
		"a megabyte short":           {nil, []int64{1149}, []int{10}, 10, 0, 150},
		"one block":                  {nil, []int64{160}, []int{2}, 10, 0, 1030},
		"a cache that was set":       {func(r *Request) { r.MinKVTokens = r.KVTokens }, []int64{1150}, []int{6}, 100, 0, 1040},
		"room to copy a tensor in":   {func(r *Request) { r.Model.LargestTensor = 30 * mb }, []int64{1050}, []int{9}, 10, 0, 260},
		"recurrent state":            {func(r *Request) { r.Model.Layers[9].State, r.Parallel = 10*mb, 12 }, []int64{1150}, []int{9}, 10, 0, 260 + 120},

		"a second device is spared":  {nil, []int64{9000, 9000}, []int{11, 0}, 100, 0, 40},
		"a second device is needed":  {nil, []int64{700, 500}, []int{6, 5}, 10, 0, 40},
		"a full device is passed by": {nil, []int64{-400, 600, 600}, []int{0, 5, 6}, 10, 0, 40},
		"a split":                    {func(r *Request) { r.Split = []float64{1, 0, 3} }, []int64{9000, 0, 9000}, []int{3, 0, 8}, 100, 0, 40},
		"a split that is too much":   {func(r *Request) { r.Split = []float64{1, 1} }, []int64{330, 9000}, []int{3, 3}, 10, 0, 590},

		"some experts in RAM":    {withExperts, []int64{1150 + 1200}, []int{11}, 10, 7, 40 + 2400},
		"experts before layers":  {withExperts, []int64{1149}, []int{10}, 10, 10, 150 + 3600},
		"experts kept on":        {func(r *Request) { withExperts(r); r.CPUExperts = sdk.Some(0) }, []int64{1150}, []int{3}, 10, 0, 920 + 2800},
		"all experts set in RAM": {func(r *Request) { withExperts(r); r.CPUExperts = sdk.Some(99) }, []int64{9000}, []int{11}, 100, 10, 3640},

		"layers that were set":     {func(r *Request) { r.Layers = sdk.Some(4) }, []int64{9000}, []int{4}, 10, 0, 810},
		"more layers than it has":  {func(r *Request) { r.Layers = sdk.Some(99) }, []int64{9000}, []int{11}, 100, 0, 40},
		"set layers that overflow": {func(r *Request) { r.Layers = sdk.Some(99) }, []int64{-312, -412}, []int{7, 4}, 10, 0, 40},

		"tensors overridden to RAM":   {func(r *Request) { r.OverriddenInRAM = 7 * mb }, []int64{9000}, []int{11}, 100, 0, 47},
		"tensors overridden to a GPU": {func(r *Request) { r.Overridden = []int64{mb} }, []int64{1150}, []int{10}, 10, 0, 150},
		"a cache of experts":          {func(r *Request) { withExperts(r); r.ExpertCache = 800 * mb }, []int64{1150 + 1200}, []int{11}, 10, 9, 40 + 3200},

		"a projector":   {func(r *Request) { r.AddOns = 100 * mb }, []int64{1150}, []int{9}, 10, 0, 260},
		"a draft model": {func(r *Request) { r.Draft = r.Model }, []int64{1150, 1200}, []int{11, 0}, 10, 0, 80},
	} {
		t.Run(name, func(t *testing.T) {
			r := dense()
			if c.change != nil {
				c.change(&r)
			}
			p, err := r.Fit(beyondMargin(c.free...))
			require.NoError(t, err)
			require.Equal(t, []any{c.layers, c.kvTokens, c.experts, c.ram}, []any{p.Layers, p.KVTokens / cellStep, p.CPUExperts, p.RAM / mb})
		})
	}
}

// hybrid has a state of 10 MB for each of its two sequences, and a cache of 100 MB.
func hybrid() Request {
	r := dense()
	r.Model.Layers[9].State, r.Model.KeepsStates, r.Parallel, r.KVTokens = 10*mb, true, 2, r.MinKVTokens
	return r
}

func TestDraftsGetOnlyWhatIsLeftOfAGPU(t *testing.T) {
	for _, c := range []struct {
		head, ngram bool
		spare       int64
		want        Rollback
	}{
		{true, true, 1000, Rollback{Depth: 3, OnDevice: true}},
		{true, true, 130, Rollback{Depth: 3}},
		{true, true, 60, Rollback{Depth: 1}},
		{true, true, 30, Rollback{OnDevice: true}},
		{true, true, 10, Rollback{}},
		{false, true, 1000, Rollback{OnDevice: true}},
		{false, false, 1000, Rollback{}},
	} {
		r := hybrid()
		r.Head, r.NGram = c.head, c.ngram
		free := beyondMargin(1170 + c.spare)
		p, err := r.Fit(free)
		require.NoError(t, err)
		require.Equal(t, []any{c.want, 11, r.KVTokens}, []any{p.Rollback, p.Offloaded(), p.KVTokens}, "%+v", c)
		require.LessOrEqual(t, p.VRAM[0], free[0])
	}
}

func TestDraftsGetHalfOfWhatIsLeftOfRAM(t *testing.T) {
	r := hybrid()
	r.Head = true
	for spare, want := range map[int64]Rollback{1000: {Depth: 3}, 200: {Depth: 1}, 50: {}, 20: {Off: true}} {
		require.Equal(t, want, r.RollbackOnCPU(r.CacheBytes(r.Model, r.KVTokens)+spare*mb), spare)
	}
	require.Zero(t, dense().RollbackOnCPU(0))
}

func TestNoRoom(t *testing.T) {
	_, err := dense().Fit(beyondMargin(159))
	require.ErrorIs(t, err, ErrNoRoom)
	require.ErrorContains(t, err, "needs 672 MB with its buffers, and 671 MB are free")
}

func TestPlansFitAndLoseNothing(t *testing.T) {
	random, planned := rand.New(rand.NewPCG(1, 2)), 0
	for range 2000 {
		r := dense()
		r.Model.Layers = r.Model.Layers[:1+random.IntN(10)]
		for i := range r.Model.Layers {
			r.Model.Layers[i] = Layer{Weights: 1 + random.Int64N(200*mb), Experts: random.Int64N(2) * 300 * mb, Caches: megabyte[:random.IntN(2)]}
		}
		free := make([]int64, 1+random.IntN(3))
		for i := range free {
			free[i] = random.Int64N(2000 * mb)
		}
		p, err := r.Fit(free)
		if err != nil {
			continue
		}
		planned++
		total := p.RAM
		for device, bytes := range p.VRAM {
			require.LessOrEqual(t, bytes, free[device])
			total += max(bytes-Margin, 0)
		}
		require.True(t, p.KVTokens >= r.MinKVTokens && p.KVTokens <= r.KVTokens)
		r.KVTokens = p.KVTokens
		require.Equal(t, r.OnCPU().RAM, total)
	}
	require.Greater(t, planned, 1000)
}
