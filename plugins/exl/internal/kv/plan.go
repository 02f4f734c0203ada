package kv

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/model"
	"github.com/tacho/tacho/plugins/internal/native"
)

// Rollback is the most draft tokens that a recurrent model can roll back. A state keeps the inputs of that many tokens.
const Rollback = 16

// The sliding windows and recurrent states of idle sequences may take 1/idleDivisor as much memory as the Full pool.
const idleDivisor = 4

// Pool is a set of pages, each of which holds the same tokens in several layers.
type Pool int

const (
	// Full is for the layers that keep every token.
	Full Pool = iota
	// Sliding is for the layers with a sliding window.
	Sliding
	// Pools is the number of pools.
	Pools
)

// Needs describes how a device stores a model's KV cache and recurrent states.
type Needs struct {
	Model      *model.Model
	PageTokens int
	// Batch is the most tokens in a step.
	Batch int
	// TokenBytes is what a token takes in a layer that stores keys and values.
	TokenBytes func(*model.Attention) int
	// StateBytes is what a sequence takes in a recurrent layer.
	StateBytes func(*model.DeltaNet) int
}

// Size is the capacity of a cache.
type Size struct {
	Sequences, Tokens int
	// Window is the longest sliding window in the Sliding pool. If it is 0, every layer keeps every token.
	Window int
}

// Plan is the layout and the size of a model's cache. It allocates nothing.
type Plan struct {
	Needs
	Size
}

// Plans sizes the caches of a model and of its draft model, which get the same number of sequences. A sliding window or
// a recurrent state makes each sequence costly, so such a model gets few idle ones.
func Plans(sizes native.Sizes, models ...Needs) []Plan {
	plans, forIdle := make([]Plan, len(models)), int64(0)
	for i, needs := range models {
		p := Plan{needs, Size{Sequences: sizes.Parallel, Tokens: sizes.KVTokens}}
		for _, layer := range p.Model.Layers {
			if a := layer.Attention; a != nil && a.Window < sizes.Context {
				p.Window = max(p.Window, a.Window)
			}
		}
		if p.Pages(Sliding) >= p.Pages(Full) {
			p.Window = 0 // Keeping every token takes no more memory than the windows would.
		}
		plans[i], forIdle = p, forIdle+int64(p.Pages(Full))*int64(p.PageBytes(Full))/idleDivisor
	}
	most := Bytes(plans) + forIdle
	for sequences := sizes.Sequences(); ; sequences-- {
		for i := range plans {
			plans[i].Sequences = sequences
		}
		if Bytes(plans) <= most {
			return plans
		}
	}
}

// Bytes is the memory that the caches take.
func Bytes(plans []Plan) (bytes int64) {
	for _, p := range plans {
		for i := range p.Model.LayersWithMTP() {
			bytes += p.LayerBytes(i)
		}
		bytes += p.PendingBytes()
	}
	return bytes
}

// LayerBytes is the memory that one layer's share of the cache takes.
func (p Plan) LayerBytes(layer int) int64 {
	switch l := p.Model.Layer(layer); {
	case l.DeltaNet != nil:
		return int64(p.Sequences) * int64(p.StateBytes(l.DeltaNet))
	case l.Attention.HasOwnKV():
		return int64(p.Pages(p.Pool(l.Attention))) * int64(p.PageTokens*p.TokenBytes(l.Attention))
	}
	return 0
}

// Pool returns the pool with a layer's keys and values, which may be those of an earlier layer.
func (s Size) Pool(a *model.Attention) Pool {
	if a.Window > 0 && a.Window <= s.Window {
		return Sliding
	}
	return Full
}

// Pages returns the number of pages in a pool. The Sliding pool is sized never to run out: it holds one step's tokens
// and, for each sequence, a window, a draft and a partly used page at each end.
func (p Plan) Pages(pool Pool) int {
	switch {
	case pool == Full:
		return (p.Tokens + p.PageTokens - 1) / p.PageTokens
	case p.Window == 0:
		return 0
	}
	return (p.Sequences*(p.Window+draft.MaxDraftTokens+2*p.PageTokens) + p.Batch) / p.PageTokens
}

// PageBytes is what a page of a pool takes in all its layers.
func (p Plan) PageBytes(pool Pool) (bytes int) {
	for i := range p.Model.LayersWithMTP() {
		if a := p.Model.Layer(i).Attention; a != nil && a.HasOwnKV() && p.Pool(a) == pool {
			bytes += p.PageTokens * p.TokenBytes(a)
		}
	}
	return bytes
}

// Recurrent reports whether the model has recurrent layers.
func (p Plan) Recurrent() bool {
	return slices.ContainsFunc(p.Model.Layers, func(l model.Layer) bool { return l.DeltaNet != nil })
}
