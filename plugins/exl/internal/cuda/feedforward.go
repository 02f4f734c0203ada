package cuda

import (
	"cmp"
	"unsafe"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/model"
)

// feedForward queues a layer's feed-forward block, and returns its output. If the layer's experts are on the CPU, their
// sum must already be in p.mixed.
func (p *pass) feedForward(i int) (output product) {
	layer, moe, experts := &p.Layers[i], p.Layers[i].MoE, p.experts[i]
	norm := layer.FeedForwardNorm
	norms := []model.Vector{norm}
	if experts != 0 {
		norms, p.between.normed = append(norms, norm, norm, cmp.Or(moe.RouterNorm, norm), cmp.Or(moe.ExpertNorm, norm)), p.normed
	}
	inputs := p.project(feedForwardInputs(layer, experts != 0), norms...)
	if layer.MLP != nil {
		output = p.gate(inputs.each[0], inputs.each[1], layer.MLP.Down, p.Activation)
	}
	if moe == nil {
		return output
	}
	m := mixing{
		shared: output, sharedGate: inputs.each[sharedGateSlot], mixed: p.mixed,
		expertNorm: p.vectors[moe.AfterExpertNorm.Name], sharedNorm: p.vectors[moe.AfterSharedNorm.Name],
		size: p.between.size, width: p.between.width, epsilon: p.NormEpsilon,
	}
	if experts != 0 {
		m.routes = routes{p.choices, experts, int32(moe.Active)}
		m.down = p.runExperts(moe, m.routes, inputs.each[routerSlot])
	}
	driver.Launch(p.device, "mix", byRow(p.tokens, m.width), m)
	return p.rows(p.mixed, exl3.Pad(p.Hidden))
}

// maxGroups bounds a step's groups of rows, whatever the router chooses. Each expert's first row may start a group, and
// each further group takes a full set of rows.
func maxGroups(moe *model.MoE, tokens int) int {
	rows := tokens * moe.Active
	chosen := min(rows, len(moe.Experts))
	return chosen + (rows-chosen)/groupRows(tokens)
}

func (w *workspace) needExperts(b *buffers, moe *model.MoE, s *Inventory) {
	shapes := s.shapes(expertLinears(moe)[:3]...)
	for i := range shapes {
		shapes[i].rate = plainRate // Experts are never expanded to fp16, so they need no buffer for that.
	}
	w.routed.need(b, batch, moe.Active, shapes[:2]...)
	w.routed.need(b, batch, moe.Active, shapes[2])
	b.need(&w.choices, batch*moe.Active*int(unsafe.Sizeof(choice{})))
	b.need(&w.counts, 4*len(moe.Experts))
	b.need(&w.groups, max(maxGroups(moe, batch), maxGroups(moe, maxFusedTokens))*int(unsafe.Sizeof(group{})))
}

// runExperts queues the routing and the chosen experts, and returns the product of their down projections.
func (p *pass) runExperts(moe *model.MoE, r routes, router product) product {
	groups := int32(maxGroups(moe, p.tokens))
	routing := routing{
		router: router, routes: r, choiceBias: p.vectors[moe.ChoiceBias.Name], expertScales: p.vectors[moe.ExpertScales.Name],
		counts: p.counts, groups: p.groups, expertCount: int32(len(moe.Experts)), groupCount: groups, groupRows: int32(groupRows(p.tokens)),
		sigmoid: flag(moe.Sigmoid), normalize: flag(moe.Normalize), scale: moe.Scale,
	}
	driver.Launch(p.device, "route", tasks(p.tokens, 1), routing)
	driver.Launch(p.device, "group", driver.Grid{X: 1, Y: 1, Threads: groupThreads}, routing)

	// The first expert gives the shapes.
	bind := func(role int, linears ...model.Linear) products {
		all := p.routed.bind(p.tokens, moe.Active, p.find(linears...)...)
		all.experts, all.groups, all.groupCount = r.experts.Plus(role*int(unsafe.Sizeof(product{}))), p.groups, groups
		return all
	}
	wide, down := bind(0, moe.Experts[0].Gate, moe.Experts[0].Up), bind(2, moe.Experts[0].Down)
	gate, up := wide.each[0], wide.each[1]
	driver.Launch(p.device, "dispatch", tasks(moe.Active*int(gate.inputs)/blockSize, p.tokens), dispatch{gate, up, r, p.normed})
	p.routed.multiply(p.tokens, wide)
	p.activate(gating{gate: gate, up: up, down: down.each[0], routes: r}, p.Activation)
	p.routed.multiply(p.tokens, down)
	return down.each[0]
}
