package cpu

import (
	"math"

	"github.com/tacho/tacho/plugins/internal/sched"
)

// perLayer holds the buffers for a model with per-layer embeddings, such as Gemma 4.
type perLayer struct {
	// layerInputs has, for each token, each layer's input.
	layerInputs []float32
	embedded    []float32
}

func (p *pass) embedPerLayer(spans []sched.Span) {
	e, width := p.PerLayer, p.PerLayer.Projection.Out
	p.layerInputs, p.embedded = resize(p.layerInputs, batch*width), resize(p.embedded, width)
	p.multiply(len(p.tokens), p.hidden, output{p.matrix(e.Projection), p.layerInputs})
	rows := p.layerInputs[:len(p.tokens)*width]
	p.set.Scale(rows, float32(1/math.Sqrt(float64(p.Hidden))))
	p.norm(len(rows)/e.Width, rows, rows, p.vector(e.Norm))
	for _, span := range spans {
		for _, id := range span.Tokens {
			p.matrix(e.Embedding).Row(p.embedded, int(id), float32(math.Sqrt(float64(e.Width))))
			p.set.Add(rows[:width], p.embedded, 1)
			p.set.Scale(rows[:width], 1/math.Sqrt2)
			rows = rows[width:]
		}
	}
}

func (p *pass) addLayerInput(layer int) {
	block, width := p.Layers[layer].PerLayer, p.PerLayer.Width
	p.gates = resize(p.gates, batch*width)
	p.multiply(len(p.tokens), p.hidden, output{p.matrix(block.Gate), p.gates})
	for i := range p.tokens {
		p.set.Gate(row(p.gates, i, width), row(p.layerInputs, i*len(p.Layers)+layer, width), p.Activation)
	}
	p.multiply(len(p.tokens), p.gates, output{p.matrix(block.Down), p.update})
	p.addUpdate(block.Norm, 1)
}
