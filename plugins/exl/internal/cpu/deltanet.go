package cpu

import (
	"github.com/tacho/tacho/plugins/exl/internal/deltanet"
)

type deltaNet struct {
	// These hold the outputs of the layer's projections, with a row for each token.
	qkv, z, a, b []float32
	recurrence   *deltanet.Driver
	// recurrent is indexed by layer, and is nil for attention layers.
	recurrent []*deltanet.Layer
	spans     []deltanet.Span
}

// prepareDeltaNets sets up the recurrent layers. The model's vectors must be loaded first.
func (p *pass) prepareDeltaNets() {
	p.recurrence, p.recurrent = deltanet.New(p.set, p.team), make([]*deltanet.Layer, len(p.Layers))
	for i, layer := range p.Layers {
		if layer.DeltaNet != nil {
			p.recurrent[i] = deltanet.NewLayer(layer.DeltaNet, p.vector, p.NormEpsilon)
		}
	}
}

// runDeltaNet computes a layer's Gated DeltaNet into p.update.
func (p *pass) runDeltaNet(layer int) {
	d := p.Layers[layer].DeltaNet
	p.qkv, p.z = resize(p.qkv, batch*d.QKV.Out), resize(p.z, batch*d.Z.Out)
	p.a, p.b = resize(p.a, batch*d.ValueHeads), resize(p.b, batch*d.ValueHeads)
	p.multiply(len(p.tokens), p.normed,
		output{p.matrix(d.QKV), p.qkv}, output{p.matrix(d.Z), p.z}, output{p.matrix(d.A), p.a}, output{p.matrix(d.B), p.b})
	p.spans = p.spans[:0]
	for i, t := range p.tokens {
		if before := p.cache.Before(t.seq); t.position == before.Len {
			p.spans = append(p.spans, deltanet.Span{State: p.cache.state(layer, t.seq), Before: before, After: p.cache.Extent(t.seq), Row: i})
		}
	}
	p.recurrence.Run(deltanet.Problem{Layer: p.recurrent[layer], Spans: p.spans, QKV: p.qkv, Z: p.z, A: p.a, B: p.b})
	p.dropUnwanted(layer, p.z, d.Z.Out)
	p.multiply(len(p.tokens), p.z, output{p.matrix(d.Output), p.update})
}
