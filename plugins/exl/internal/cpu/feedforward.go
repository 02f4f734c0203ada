package cpu

import (
	"math"

	"github.com/tacho/tacho/plugins/exl/internal/arch"
)

type feedForward struct {
	gates, ups []float32

	// shares has each token's weight for each expert, which is 0 for most.
	shares, likelihoods []float32
	// routed lists one expert's tokens, whose rows are gathered in inputs.
	routed          []int
	inputs, outputs []float32
}

func (p *pass) mlp(mlp *arch.MLP, rows int, dst, x []float32) {
	p.gates, p.ups = resize(p.gates, batch*mlp.Gate.Out), resize(p.ups, batch*mlp.Up.Out)
	p.multiply(rows, x, output{p.matrix(mlp.Gate), p.gates}, output{p.matrix(mlp.Up), p.ups})
	p.gate(rows, mlp.Gate.Out, p.gates, p.ups, p.Activation)
	if p.observe != nil {
		p.observe(p.matrix(mlp.Down), p.gates[:rows*mlp.Down.In]) // An observer has no use for the layer's output.
		return
	}
	p.multiply(rows, p.gates, output{p.matrix(mlp.Down), dst})
}

// mixExperts takes one expert at a time, so that its weights are read once for all its tokens.
func (p *pass) mixExperts(layer *arch.Layer) {
	experts := len(layer.Experts)
	p.shares, p.likelihoods = resize(p.shares, batch*experts), resize(p.likelihoods, batch*experts)
	p.inputs, p.outputs = resize(p.inputs, batch*p.Hidden), resize(p.outputs, batch*p.Hidden)
	p.multiply(len(p.tokens), p.normed, output{p.matrix(layer.Router.Linear), p.likelihoods})
	for i := range p.tokens {
		route(row(p.shares, i, experts), row(p.likelihoods, i, experts), layer.Router)
	}
	clear(p.update[:len(p.tokens)*p.Hidden])
	for expert := range layer.Experts {
		p.routed = resize(p.routed, batch)[:0]
		for i := range p.tokens {
			if p.shares[i*experts+expert] != 0 || p.observe != nil {
				copy(row(p.inputs, len(p.routed), p.Hidden), row(p.normed, i, p.Hidden))
				p.routed = append(p.routed, i)
			}
		}
		if len(p.routed) == 0 {
			continue
		}
		p.mlp(&layer.Experts[expert], len(p.routed), p.outputs, p.inputs)
		for at, i := range p.routed {
			p.set.Add(row(p.update, i, p.Hidden), row(p.outputs, at, p.Hidden), p.shares[i*experts+expert])
		}
	}
}

// route turns a router's logits, which it overwrites, into the shares of the active experts.
func route(shares, logits []float32, router *arch.Router) {
	most := logits[likeliest(logits)]
	var all, chosen float32
	for i, logit := range logits {
		logits[i] = float32(math.Exp(float64(logit - most)))
		all += logits[i]
	}
	clear(shares)
	for range router.Active {
		i := likeliest(logits)
		shares[i], chosen, logits[i] = logits[i], chosen+logits[i], -1
	}
	if router.Normalize {
		all = chosen
	}
	for i := range shares {
		shares[i] /= all
	}
}

func likeliest(values []float32) (best int) {
	for i, value := range values {
		if value > values[best] {
			best = i
		}
	}
	return best
}
