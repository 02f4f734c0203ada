package cpu

import (
	"math"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/arch"
	"github.com/tacho/tacho/plugins/internal/cpu/matmul"
)

type feedForward struct {
	gates, ups []float32

	// shares has each token's weight for each expert, which is 0 for most.
	shares, likelihoods []float32
	// routed lists the tokens of each expert in turn, and outputs has a row for each entry.
	routed  []int
	outputs []float32
	// chosen has the experts that some token goes to.
	chosen []chosenExpert
}

// chosenExpert is an expert whose tokens are routed[from:to].
type chosenExpert struct{ index, from, to int }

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

// mixExperts computes all the experts together, so that the threads meet as seldom as in a dense layer.
func (p *pass) mixExperts(layer *arch.Layer) {
	p.chooseExperts(layer)
	if p.observe != nil {
		for i := range layer.Experts {
			p.mlp(&layer.Experts[i], len(p.tokens), nil, p.normed)
		}
		return
	}
	most, width := batch*layer.Router.Active, layer.Experts[0].Gate.Out
	p.gates, p.ups, p.outputs = resize(p.gates, most*width), resize(p.ups, most*width), resize(p.outputs, most*p.Hidden)
	for _, e := range p.chosen {
		mlp := &layer.Experts[e.index]
		for _, out := range [...]output{{p.matrix(mlp.Gate), p.gates}, {p.matrix(mlp.Up), p.ups}} {
			p.queue(out.matrix, e.to-e.from, func(i int) matmul.Row {
				return matmul.Row{In: row(p.normed, p.routed[e.from+i], p.Hidden), Out: row(out.y, e.from+i, width)}
			})
		}
	}
	p.multiplyQueued()
	p.gate(len(p.routed), width, p.gates, p.ups, p.Activation)
	for _, e := range p.chosen {
		p.queue(p.matrix(layer.Experts[e.index].Down), e.to-e.from, func(i int) matmul.Row {
			return matmul.Row{In: row(p.gates, e.from+i, width), Out: row(p.outputs, e.from+i, p.Hidden)}
		})
	}
	p.multiplyQueued()
	p.team.Run(len(p.tokens), (*mixing)(p))
}

func (p *pass) chooseExperts(layer *arch.Layer) {
	experts := len(layer.Experts)
	p.shares, p.likelihoods = resize(p.shares, batch*experts)[:len(p.tokens)*experts], resize(p.likelihoods, batch*experts)
	p.multiply(len(p.tokens), p.normed, output{p.matrix(layer.Router.Linear), p.likelihoods})
	for i := range p.tokens {
		route(row(p.shares, i, experts), row(p.likelihoods, i, experts), layer.Router)
	}
	p.routed, p.chosen = p.routed[:0], p.chosen[:0]
	for expert := range experts {
		from := len(p.routed)
		for i := range p.tokens {
			if p.shares[i*experts+expert] != 0 {
				p.routed = append(p.routed, i)
			}
		}
		if len(p.routed) > from {
			p.chosen = append(p.chosen, chosenExpert{expert, from, len(p.routed)})
		}
	}
}

type mixing pass

// Do sets a token's update to the weighted sum of its experts' outputs, in the order of the experts.
func (p *mixing) Do(token, _ int) {
	update, shares := row(p.update, token, p.Hidden), row(p.shares, token, len(p.shares)/len(p.tokens))
	clear(update)
	for _, e := range p.chosen {
		if share := shares[e.index]; share != 0 {
			at, _ := slices.BinarySearch(p.routed[e.from:e.to], token)
			p.set.Add(update, row(p.outputs, e.from+at, p.Hidden), share)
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
	for i, share := range shares {
		// A sum that is not a number must not make every expert active.
		if share != 0 {
			shares[i] /= all
		}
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
