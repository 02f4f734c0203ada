package cuda

import (
	"math"

	"github.com/tacho/tacho/plugins/exl/internal/cuda/driver"
	"github.com/tacho/tacho/plugins/exl/internal/exl3"
	"github.com/tacho/tacho/plugins/internal/model"
)

// pass queues a step's kernel launches on one card.
type pass struct {
	*card
	layout
	// between holds the last block's output. The launch that starts the next block adds it to the residual stream.
	between residual
}

func (c *card) begin(l layout) *pass {
	return &pass{c, l, residual{hidden: c.hidden, size: int32(c.Hidden), width: int32(exl3.Pad(c.Hidden)), epsilon: c.NormEpsilon}}
}

// forward queues the segment's blocks, which leave their result in hidden. For a small step, a dense layer takes ten launches.
func (s segment) forward(l layout) {
	p := s.begin(l)
	if s.from == 0 && p.PerLayer != nil {
		p.projectLayerInputs()
	}
	p.blocks(s.from, s.to)
}

func (p *pass) blocks(from, to int) {
	for block := from; block < to; block++ {
		i, layer := block/2, &p.Layers[block/2]
		if block%2 == 0 {
			inputs, mix := p.project(mixerInputs(layer), layer.MixerNorm), p.attend
			if layer.DeltaNet != nil {
				mix = p.runDeltaNet
			}
			p.add(mix(layer, inputs), layer.AfterMixerNorm, p.ResidualScale)
			continue
		}
		p.add(p.feedForward(i), layer.AfterFeedForwardNorm, p.ResidualScale)
		if layer.PerLayer != nil {
			p.add(p.layerInput(i), layer.PerLayer.Norm, 1)
		}
		if layer.Scale.Name != "" {
			p.between.hiddenScale = p.scales[layer.Scale.Name]
		}
	}
	p.project(nil)
}

// mixerInputs and feedForwardInputs list the matrices that read the hidden state together. An entry is empty if the
// layer lacks it.
func mixerInputs(layer *model.Layer) []model.Linear {
	if d := layer.DeltaNet; d != nil {
		return []model.Linear{d.QKV, d.A, d.B, d.Z}
	}
	return []model.Linear{layer.Attention.Query, layer.Attention.Key, layer.Attention.Value}
}

const sharedGateSlot, routerSlot = 2, 3

func feedForwardInputs(layer *model.Layer, routes bool) []model.Linear {
	linears := make([]model.Linear, 4)
	if layer.MLP != nil {
		linears[0], linears[1] = layer.MLP.Gate, layer.MLP.Up
	}
	if layer.MoE != nil {
		if linears[sharedGateSlot] = layer.MoE.SharedGate; routes {
			linears[routerSlot] = layer.MoE.Router
		}
	}
	return linears
}

func (p *pass) bind(linears ...model.Linear) products {
	return p.dense.bind(p.tokens, 1, p.find(linears...)...)
}

// project adds the pending update to the hidden state, normalizes it and multiplies it by the matrices. Each matrix has
// its own norm, and the last norm is repeated if there are too few.
func (p *pass) project(linears []model.Linear, norms ...model.Vector) products {
	r := p.between
	r.next = p.bind(linears...)
	for i := 0; len(norms) > 0 && i < len(r.norms); i++ {
		r.norms[i] = p.vectors[norms[min(i, len(norms)-1)].Name]
	}
	driver.Launch(p.device, "residual", byRow(p.tokens, r.width), r)
	p.dense.multiply(p.tokens, r.next)
	p.between.update, p.between.updateNorm, p.between.normed = product{}, 0, 0
	return r.next
}

func (p *pass) add(update product, norm model.Vector, scale float32) {
	b := &p.between
	b.update, b.updateNorm, b.updateScale, b.hiddenScale = update, p.vectors[norm.Name], scale, 1
}

// gate queues the gated activation of gate and up, and then the down projection.
func (p *pass) gate(gate, up product, down model.Linear, activation model.Activation) product {
	output := p.bind(down)
	p.activate(gating{gate: gate, up: up, down: output.each[0], routes: routes{active: 1}}, activation)
	p.dense.multiply(p.tokens, output)
	return output.each[0]
}

func (p *pass) activate(g gating, a model.Activation) {
	g.activation, g.alpha, g.limit = int32(a.Kind), a.Alpha, a.Limit
	driver.Launch(p.device, "gate", tasks(int(g.routes.active*g.down.inputs)/blockSize, p.tokens), g)
}

// rows wraps a buffer that already holds outputs as a product.
func (p *pass) rows(at driver.Pointer, width int) product {
	return product{sums: at, outputs: int32(width), rows: int32(p.tokens)}
}

// projectLayerInputs adds the embedding's projection to the per-layer embedding, which the host has sent.
func (p *pass) projectLayerInputs() {
	e := p.PerLayer
	projection := p.project([]model.Linear{e.Projection})
	p.dense.finish(finishing{products: projection, scale: 1})
	driver.Launch(p.device, "normParts", tasks(len(p.Layers), p.tokens), norming{
		from: projection.each[0].sums, weights: p.vectors[e.Norm.Name], to: p.layerInputs,
		parts: int32(len(p.Layers)), size: int32(e.Width),
		fromWidth: projection.each[0].outputs, toWidth: int32(layerInputsWidth(p.Model)), toPartWidth: int32(exl3.Pad(e.Width)),
		epsilon: p.NormEpsilon, before: float32(1 / math.Sqrt(float64(p.Hidden))), kept: 1, after: 1 / math.Sqrt2,
	})
}

func (p *pass) layerInput(layer int) product {
	block := p.Layers[layer].PerLayer
	input := p.rows(p.layerInputs.Plus(4*layer*exl3.Pad(p.PerLayer.Width)), layerInputsWidth(p.Model))
	return p.gate(p.project([]model.Linear{block.Gate}).each[0], input, block.Down, p.Activation)
}
