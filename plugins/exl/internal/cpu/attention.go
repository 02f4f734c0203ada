package cpu

import (
	"math"

	"github.com/tacho/tacho/plugins/exl/internal/kernel"
)

type attention struct {
	// current is the index of the layer.
	current               int
	queries, keys, values []float32
	// angles has, for each rope and token, the cosines and then the sines.
	angles [][]float32

	// A block is queries of one sequence that attend together, and each does so in parts of its context.
	blocks   []block
	parts    int
	partials []kernel.Partial
	// asked is each thread's block.
	asked [][kernel.MaxQueries]kernel.Query
}

// block counts the queries of one KV head, by token and then by head.
type block struct{ first, count int }

// The jobs of attention.
type (
	storing   pass
	attending pass
	joining   pass
)

// tasksPerThread evens out tasks of unequal length.
const tasksPerThread = 4

func (p *pass) allocateAttention() {
	p.queries = make([]float32, batch*p.Heads*p.HeadSize)
	p.keys, p.values = make([]float32, batch*p.KVHeads*p.HeadSize), make([]float32, batch*p.KVHeads*p.HeadSize)
	for _, rope := range p.Ropes {
		p.angles = append(p.angles, make([]float32, batch*2*len(rope.Frequencies)))
	}
	p.asked = make([][kernel.MaxQueries]kernel.Query, p.team.Size())
	p.partials = make([]kernel.Partial, max(batch*p.Heads, tasksPerThread*p.team.Size()*kernel.MaxQueries))
	sums := make([]float32, len(p.partials)*p.HeadSize)
	for i := range p.partials {
		p.partials[i].Sum = row(sums, i, p.HeadSize)
	}
}

func (p *pass) findAngles() {
	for r, rope := range p.Ropes {
		half := len(rope.Frequencies)
		for i, t := range p.tokens {
			angles := row(p.angles[r], i, 2*half)
			for j, frequency := range rope.Frequencies {
				sin, cos := math.Sincos(float64(t.position) * frequency)
				angles[j], angles[half+j] = float32(cos*rope.Scale), float32(sin*rope.Scale)
			}
		}
	}
}

// remember computes a layer's queries, and puts its keys and values into the cache.
func (p *pass) remember(i int) {
	layer := &p.Layers[i]
	p.multiply(len(p.tokens), p.normed,
		output{p.matrix(layer.Query), p.queries}, output{p.matrix(layer.Key), p.keys}, output{p.matrix(layer.Value), p.values})
	p.current = i
	p.team.Run(p.KVHeads, (*storing)(p))
}

// Do takes a KV head, as neighbouring tokens' keys share cache lines.
func (p *storing) Do(head, member int) {
	layer, group := &p.Layers[p.current], p.Heads/p.KVHeads
	queryNorm, keyNorm := p.weights.norms[layer.QueryNorm], p.weights.norms[layer.KeyNorm]
	shares, width := p.cache.shares(p.current, head), 2*len(p.Ropes[layer.Rope].Frequencies)
	for i, t := range p.tokens {
		at, angles := i*p.KVHeads+head, row(p.angles[layer.Rope], i, width)
		for query := range group {
			p.turn(row(p.queries, at*group+query, p.HeadSize), queryNorm, angles)
		}
		key := row(p.keys, at, p.HeadSize)
		p.turn(key, keyNorm, angles)
		share := shares[p.cache.offsets[t.seq][t.position/kernel.PageTokens]:]
		p.cache.layout.Store(share, t.position%kernel.PageTokens, key, row(p.values, at, p.HeadSize), p.scratches[member])
	}
}

func (p *storing) turn(x, norm, angles []float32) {
	if norm != nil {
		p.set.Norm(x, x, norm, p.NormEpsilon)
	}
	half := len(angles) / 2
	a, b, sines := x[:half], x[half:][:half], angles[half:][:half]
	for i, cos := range angles[:half] {
		a[i], b[i] = a[i]*cos-b[i]*sines[i], b[i]*cos+a[i]*sines[i]
	}
}

// attend sets the update to a layer's attention.
func (p *pass) attend(i int) {
	if len(p.tokens) == 0 {
		return
	}
	p.planBlocks()
	p.team.Run(p.KVHeads*len(p.blocks)*p.parts, (*attending)(p))
	p.team.Run(len(p.tokens), (*joining)(p))
	p.multiply(len(p.tokens), p.queries, output{p.matrix(p.Layers[i].Output), p.update})
}

func (p *pass) planBlocks() {
	const leastPart = 256
	group, longest := p.Heads/p.KVHeads, 0
	p.blocks = p.blocks[:0]
	for start, end := 0, 1; start < len(p.tokens); end++ {
		if end < len(p.tokens) && p.tokens[end].seq == p.tokens[start].seq {
			continue
		}
		for first := start * group; first < end*group; first += kernel.MaxQueries {
			p.blocks = append(p.blocks, block{first, min(kernel.MaxQueries, end*group-first)})
		}
		start, longest = end, max(longest, p.tokens[end-1].position)
	}
	// With few KV heads and one stream, only cutting the context gives every thread work.
	p.parts = max(1, min(tasksPerThread*p.team.Active()/(p.KVHeads*len(p.blocks)), longest/leastPart))
}

func (p *attending) Do(task, member int) {
	part, b, head := task%p.parts, p.blocks[task/p.parts%len(p.blocks)], task/p.parts/len(p.blocks)
	group, queries := p.Heads/p.KVHeads, p.asked[member][:b.count]
	for i := range queries {
		t := (b.first + i) / group
		at := t*p.Heads + head*group + (b.first+i)%group
		from, to := 0, p.tokens[t].position+1
		if window := p.Layers[p.current].Window; window > 0 {
			from = max(0, to-window)
		}
		queries[i] = kernel.Query{Vector: row(p.queries, at, p.HeadSize), From: from, To: to, Result: &p.partials[at*p.parts+part]}
	}
	start, length := queries[0].From, queries[b.count-1].To-queries[0].From
	from, to := start+length*part/p.parts, start+length*(part+1)/p.parts
	for i := range queries {
		queries[i].From, queries[i].To = max(queries[i].From, from), min(queries[i].To, to)
	}
	offsets := p.cache.offsets[p.tokens[b.first/group].seq]
	p.cache.layout.Attend(queries, p.AttentionScale, p.cache.shares(p.current, head), offsets, p.scratches[member])
}

// Do overwrites a token's queries with their results.
func (p *joining) Do(t, _ int) {
	for at := t * p.Heads; at < (t+1)*p.Heads; at++ {
		p.set.Join(row(p.queries, at, p.HeadSize), p.partials[at*p.parts:][:p.parts])
	}
}
