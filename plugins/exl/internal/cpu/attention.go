package cpu

import (
	"math"

	"github.com/tacho/tacho/plugins/internal/cpu/attention"
)

type selfAttention struct {
	// current is the index of the layer.
	current               int
	queries, keys, values []float32
	// angles has, for each rope and token, the cosines and then the sines.
	angles [][]float32

	driver  *attention.Driver
	problem attention.Problem
	// plans has one for each size of window.
	plans map[int]*attention.Plan
}

// storing is the job of putting keys and values into the cache.
type storing pass

func (p *pass) allocateAttention() {
	p.queries = make([]float32, batch*p.Heads*p.HeadSize)
	p.keys, p.values = make([]float32, batch*p.KVHeads*p.HeadSize), make([]float32, batch*p.KVHeads*p.HeadSize)
	for _, rope := range p.Ropes {
		p.angles = append(p.angles, make([]float32, batch*2*len(rope.Frequencies)))
	}
	p.driver, p.plans = attention.New(p.set.ISA, p.team), map[int]*attention.Plan{}
	for _, layer := range p.Layers {
		p.plans[layer.Window] = new(attention.Plan)
	}
	queries := attention.Vectors{Data: p.queries, Width: p.HeadSize, RowStride: p.Heads * p.HeadSize, HeadStride: p.HeadSize}
	p.problem = attention.Problem{Heads: p.Heads, KVHeads: p.KVHeads, Q: queries, Out: queries, Scale: p.AttentionScale}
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
	p.problem.K, p.problem.V = p.cache.layer(i)
	p.team.Run(len(p.tokens)*p.KVHeads, (*storing)(p))
}

// Do takes a KV head of a token.
func (p *storing) Do(at, _ int) {
	layer, group, i, head := &p.Layers[p.current], p.Heads/p.KVHeads, at/p.KVHeads, at%p.KVHeads
	angles, queryNorm := row(p.angles[layer.Rope], i, 2*len(p.Ropes[layer.Rope].Frequencies)), p.weights.norms[layer.QueryNorm]
	for query := range group {
		p.turn(row(p.queries, at*group+query, p.HeadSize), queryNorm, angles)
	}
	key, cell := row(p.keys, at, p.HeadSize), int(p.cache.cells[p.tokens[i].seq][p.tokens[i].position])
	p.turn(key, p.weights.norms[layer.KeyNorm], angles)
	p.driver.Store(&p.problem.K, cell, head, key)
	p.driver.Store(&p.problem.V, cell, head, row(p.values, at, p.HeadSize))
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
	// The last layer has only the tokens whose logits are wanted.
	if i == 0 || i == len(p.Layers)-1 {
		p.plan()
	}
	p.problem.Plan = p.plans[p.Layers[i].Window]
	p.driver.Run(&p.problem)
	p.multiply(len(p.tokens), p.queries, output{p.matrix(p.Layers[i].Output), p.update})
}

func (p *pass) plan() {
	for window, plan := range p.plans {
		plan.Rows = plan.Rows[:0]
		for _, t := range p.tokens {
			sees := attention.Row{Cells: p.cache.cells[t.seq], To: t.position + 1}
			if window > 0 {
				sees.From = max(0, sees.To-window)
			}
			plan.Rows = append(plan.Rows, sees)
		}
		plan.Group()
	}
}
