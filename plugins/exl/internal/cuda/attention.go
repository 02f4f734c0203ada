package cuda

import (
	"fmt"
	"math/bits"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/kv"
	"github.com/tacho/tacho/plugins/internal/model"
)

const (
	// Attention splits the context until each multiprocessor has attentionBlocks thread blocks, into at most maxSplits parts.
	attentionBlocks = 3
	maxSplits       = 32
)

// headWidth is the size of the narrowest attention kernel that holds a head.
func headWidth(a *model.Attention) int { return powerOfTwo(max(a.HeadSize, 64)) }

// powerOfTwo rounds n up to a power of two.
func powerOfTwo(n int) int { return 1 << bits.Len(uint(n-1)) }

func (w *workspace) needAttention(b *buffers, a *model.Attention, processors int) {
	partials := max(batch*a.Heads, processors*attentionBlocks*tileQueries)
	b.need(&w.queries, 2*batch*a.Heads*headWidth(a))
	b.need(&w.partials, 4*partials*headWidth(a))
	b.need(&w.masses, 8*partials)
	if a.Gated {
		b.need(&w.gates, 4*batch*a.Heads*a.HeadSize)
	}
}

// writeKV applies RoPE to a layer's projections and writes the keys and values to the cache. It also prepares the
// queries, if there are any.
func (p *pass) writeKV(l *model.Attention, inputs products) attention {
	location, queries := p.locations[l.CacheLayer], 0
	a := attention{
		query: inputs.each[0], key: inputs.each[1], value: inputs.each[2],
		tokens: p.plan, tiles: p.plan.Plus(p.tiles[l.Heads/l.KVHeads]), tables: p.plan.Plus(p.tables + 4*int(location.pool)),
		queryNorm: p.vectors[l.QueryNorm.Name], keyNorm: p.vectors[l.KeyNorm.Name], sinks: p.vectors[l.Sinks.Name],
		queries: p.queries, partials: p.partials, masses: p.masses,
		cache: p.pools[location.pool].entry(0).Plus(location.offset), pageBytes: int64(p.pools[location.pool].size),
		kvHeads: int32(l.KVHeads), headSize: int32(l.HeadSize), headWidth: int32(headWidth(l)),
		normalizeValues: flag(l.NormalizeValues), bits: int32(p.bits), pools: int32(kv.Pools),
		window: int32(l.Window), scale: l.Scale, epsilon: p.NormEpsilon,
	}
	if a.query.rows > 0 {
		a.heads, queries = int32(l.Heads), l.Query.Out
	}
	if l.Rope != model.NoRope {
		a.angles, a.frequencies = p.plan.Plus(p.angles[l.Rope]), int32(len(p.Ropes[l.Rope].Frequencies))
	}
	if l.Gated {
		a.gates = p.gates
	}
	driver.Launch(p.device, "ropeAndCache", tasks((queries+2*l.Key.Out)/l.HeadSize, p.tokens), a)
	return a
}

// attend queues a layer's attention, from its input projections through its output projection.
func (p *pass) attend(layer *model.Layer, inputs products) product {
	l, output := layer.Attention, p.bind(layer.Attention.Output)
	width, tiles := headWidth(l), p.tileCount(l.Heads/l.KVHeads)
	blocks := tiles * l.KVHeads * parts(width, widestSlice)
	cuts := max(1, min(p.device.Processors*attentionBlocks/blocks, maxSplits))
	if l.Window > 0 {
		cuts = min(cuts, parts(l.Window, pageTokens))
	}
	a := p.writeKV(l, inputs)
	a.output, a.tileCount, a.parts = output.each[0], int32(tiles), int32(cuts)
	driver.Launch(p.device, fmt.Sprint("attend", width), driver.Grid{X: blocks * cuts, Y: 1, Threads: 32 * taskWarps}, a)
	if p.bits == 4 {
		driver.Launch(p.device, "rotateBack", tasks(l.Heads*cuts, p.tokens), a)
	}
	driver.Launch(p.device, "join", tasks(int(a.output.inputs)/blockSize, p.tokens), a)
	p.dense.multiply(p.tokens, output)
	return a.output
}
