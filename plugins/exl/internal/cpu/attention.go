package cpu

import (
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/internal/cpu/attention"
	"github.com/tacho/tacho/plugins/internal/model"
)

type selfAttention struct {
	current *model.Attention
	// withQueries is false while only keys and values are computed.
	withQueries           bool
	queries, keys, values []float32
	// angles has the RoPE cosines and then the sines, for each RoPE variant and each token.
	angles [][]float32
	// ones serves as the weights of an unweighted norm.
	ones []float32

	driver  *attention.Driver
	problem attention.Problem
	// plans has one attention plan for each size of sliding window, with 0 for full attention.
	plans   map[int]*windowPlan
	planned bool
}

// windowPlan is shared by all the layers with one size of sliding window. layer is any one of them.
type windowPlan struct {
	attention.Plan
	layer *model.Attention
}

// writeKVJob applies RoPE to a step's keys and queries, and writes the keys and values to the cache.
type writeKVJob pass

func (p *pass) allocateAttention() {
	p.driver, p.plans = attention.New(p.set.ISA, p.team), map[int]*windowPlan{}
	for _, layer := range p.Layers {
		if a := layer.Attention; a != nil {
			p.queries = resize(p.queries, max(len(p.queries), batch*a.Query.Out))
			p.keys = resize(p.keys, max(len(p.keys), batch*a.Key.Out))
			p.plans[a.Window] = &windowPlan{layer: a}
		}
	}
	p.values, p.ones = make([]float32, len(p.keys)), slices.Repeat([]float32{1}, model.MaxHeadSize)
	for _, rope := range p.Ropes {
		p.angles = append(p.angles, make([]float32, batch*2*len(rope.Frequencies)))
	}
}

func (p *pass) computeRopeAngles() {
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

// attend computes a layer's attention into p.update.
func (p *pass) attend(i int) {
	a := p.Layers[i].Attention
	p.writeKV(a, true)
	if p.dropUnwanted(i, p.queries, a.Query.Out); len(p.tokens) == 0 {
		return
	}
	if !p.planned {
		p.plan()
	}
	p.driver.Run(&p.problem)
	if a.Gated {
		p.gateHeads(a)
	}
	p.multiply(len(p.tokens), p.queries, output{p.matrix(a.Output), p.update})
}

// writeKV projects the tokens' keys and values into the cache. With withQueries, it prepares their queries too.
func (p *pass) writeKV(a *model.Attention, withQueries bool) {
	query := output{p.matrix(a.Query), p.queries}
	if p.withQueries = withQueries; !withQueries {
		query.matrix = nil
	}
	p.multiply(len(p.tokens), p.normed, query, output{p.matrix(a.Key), p.keys}, output{p.matrix(a.Value), p.values})
	queries := attention.Vectors{Data: p.queries, Width: a.HeadSize, RowStride: a.Query.Out, HeadStride: a.Query.Out / a.Heads}
	p.current, p.problem = a, attention.Problem{
		Plan: &p.plans[a.Window].Plan, Heads: a.Heads, KVHeads: a.KVHeads, Q: queries, Out: queries, Scale: a.Scale, Sinks: p.vector(a.Sinks),
	}
	p.problem.K, p.problem.V = p.cache.layer(a.CacheLayer)
	p.team.Run(len(p.tokens)*a.KVHeads, (*writeKVJob)(p))
}

// Do handles one KV head of one token, and the query heads that share it.
func (p *writeKVJob) Do(at, _ int) {
	a, vectors := p.current, p.weights.vectors
	group, i, head := a.Heads/a.KVHeads, at/a.KVHeads, at%a.KVHeads
	t, growth := p.tokens[i], float32(1)
	var angles []float32
	if a.Rope != model.NoRope {
		rope := &p.Ropes[a.Rope]
		if angles = row(p.angles[a.Rope], i, 2*len(rope.Frequencies)); rope.Config.QueryGrowth != 0 {
			growth = rope.QueryScale(t.position)
		}
	}
	for q := 0; p.withQueries && q < group; q++ {
		query := row(p.queries, at*group+q, p.problem.Q.HeadStride)[:a.HeadSize]
		if p.rotate(query, vectors[a.QueryNorm.Name], angles); growth != 1 {
			p.set.Scale(query, growth)
		}
	}
	if !a.HasOwnKV() {
		return
	}
	key, value := row(p.keys, at, a.HeadSize), row(p.values, at, a.HeadSize)
	if a.Value.Name == "" {
		copy(value, key)
	}
	if a.NormalizeValues {
		p.set.Norm(value, value, p.ones, p.NormEpsilon)
	}
	p.rotate(key, vectors[a.KeyNorm.Name], angles)
	cell := int(p.cache.cellsOf(a, t.seq)[t.position])
	p.driver.Store(&p.problem.K, cell, head, key)
	p.driver.Store(&p.problem.V, cell, head, value)
}

func (p *writeKVJob) rotate(x, norm, angles []float32) {
	if norm != nil {
		p.set.Norm(x, x, norm, p.NormEpsilon)
	}
	p.set.Rotate(x, angles)
}

// gateHeads multiplies each head's output by the sigmoid of the gate stored after it, and packs the results together.
func (p *pass) gateHeads(a *model.Attention) {
	for head := range len(p.tokens) * a.Heads {
		both := row(p.queries, head, 2*a.HeadSize)
		p.set.SigmoidGate(row(p.queries, head, a.HeadSize), both, both[a.HeadSize:])
	}
}

func sigmoid(x float32) float32 { return float32(1 / (1 + math.Exp(float64(-x)))) }

func (p *pass) plan() {
	p.planned = true
	for window, plan := range p.plans {
		plan.Rows = plan.Rows[:0]
		for _, t := range p.tokens {
			sees := attention.Row{Cells: p.cache.cellsOf(plan.layer, t.seq), To: t.position + 1}
			if window > 0 {
				sees.From = max(0, sees.To-window)
			}
			plan.Rows = append(plan.Rows, sees)
		}
		plan.Group()
	}
}
